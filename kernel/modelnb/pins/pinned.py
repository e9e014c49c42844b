"""Comparing an environment with a notebook's pins, and making one that fits them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from modelnb.config import cache_folder
from modelnb.errors import InputError, UnavailableError
from modelnb.files import digest, read_cached, write_cached

from .building import UnsatisfiableError, resolve, with_wheels
from .environment import OLDEST_PYTHON, Environment, environment_of
from .installer import UvError, run_uv, uv_folder
from .requirements import Pin, is_met, parse_pin, parse_requires_python, pins_for

_ORIGIN = "the notebook's pins"


class Mismatch(NamedTuple):
    name: str  # "python" for the interpreter
    pinned: str
    installed: str | None


def mismatches(environment: Environment, pins: Sequence[str], requires_python: str | None) -> list[Mismatch]:
    """Return where the environment differs from the pins. A package that is installed but not pinned doesn't count."""
    found = []
    if environment.version not in parse_requires_python(requires_python):
        found.append(Mismatch("python", str(requires_python), environment.version))
    for pin in pins_for(environment, pins):
        if not is_met(Requirement(str(pin)), environment):
            installed = environment.distributions.get(pin.name)
            found.append(Mismatch(pin.name, str(pin.version), installed.version if installed else None))
    return found


def describe(found: Sequence[Mismatch]) -> str:
    shown = [f"{each.name} is pinned to {each.pinned} and is {each.installed or 'missing'} here" for each in found[:5]]
    if len(found) > 5:
        shown.append(f"and {len(found) - 5} more")
    return "; ".join(shown)


def pinned_environment(
    base: Environment,
    pins: Sequence[str],
    hashes: Mapping[str, Sequence[str]],
    requires_python: str | None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> Environment:
    """Return an environment with only the pins, their dependencies and ipykernel. Run it only in the sandbox."""
    bare = _bare_interpreter(base, parse_requires_python(requires_python))
    wanted = pins_for(bare, pins)
    recorded = read_hashes(hashes)
    chosen, notes = _complete(bare, wanted, on_progress)
    # `==2.1` also matches a build such as 2.1+cpu, which must not escape the check.
    expected = {pin.name: recorded.get(pin, ()) for pin in wanted}
    wheels = {pin: expected.get(pin.name) or recorded.get(pin, ()) for pin in chosen}
    return replace(with_wheels(bare, wheels, on_progress), pinned=True).with_notes(*notes)


def _bare_interpreter(base: Environment, fitting: SpecifierSet) -> Environment:
    """Return a Python that fits, with -S, so that it sees no installed package and runs no .pth file."""
    if base.version not in fitting and (other := _find_python(fitting)):
        return other
    bare = environment_of(base.interpreter.base_python, _ORIGIN, ("-S",))
    if base.version in fitting:
        return bare
    return bare.with_notes(
        f"The notebook asks for Python {fitting}, but none of {OLDEST_PYTHON} or later is installed. "
        f"It runs on {base.version}, so results may differ. `uv python install '{fitting}'` may provide one."
    )


def _find_python(fitting: SpecifierSet) -> Environment | None:
    request = str(fitting & f">={OLDEST_PYTHON}")
    try:
        with uv_folder() as folder:
            found = run_uv(folder, "python", "find", "--system", "--no-project", "--", request).stdout
        other = environment_of(Path(found.strip()).resolve(), _ORIGIN, ("-S",))
    except (UvError, UnavailableError):
        return None
    return other if other.version in fitting else None


def read_hashes(hashes: Mapping[str, Sequence[str]]) -> dict[Pin, Sequence[str]]:
    """Check the hashes that a notebook records, and return them by pin."""
    recorded: dict[Pin, Sequence[str]] = {}
    for text, values in hashes.items():
        pin = parse_pin(text)
        digests = [value.lower().removeprefix("sha256:") for value in values]
        if not all(re.fullmatch(r"[0-9a-f]{64}", value) for value in digests):
            raise InputError(
                "pin-invalid",
                f"A hash recorded for {pin} is not a SHA-256. Pin the notebook anew with `modelnb record`.",
            )
        recorded[pin] = [*recorded.get(pin, ()), *digests]
    return recorded


def _complete(bare: Environment, wanted: list[Pin], on_progress: Callable[[str], None]) -> tuple[list[Pin], list[str]]:
    """Add the pins' dependencies. The choice is cached, so typed pins keep giving one environment, offline too."""
    key = digest([bare.interpreter.abi, bare.version, list(map(str, wanted))])
    entry = cache_folder() / "resolved" / f"{key}.json"
    outcome = read_cached(entry)
    if not isinstance(outcome, dict):
        on_progress("Resolving the notebook's pins")
        chosen, notes = _resolve(bare, wanted)
        outcome = {"pins": list(map(str, chosen)), "notes": notes}
        write_cached(entry, outcome)
    return list(map(parse_pin, outcome["pins"])), outcome["notes"]


def _resolve(bare: Environment, wanted: list[Pin]) -> tuple[list[Pin], list[str]]:
    requirements = [Requirement(str(pin)) for pin in wanted]
    if all(pin.name != "ipykernel" for pin in wanted):
        return resolve(bare, [*requirements, Requirement("ipykernel")]), []
    try:
        return resolve(bare, requirements), []
    except UnsatisfiableError:
        # A set with ipykernel was recorded from a run that worked, even if `pip check` would object.
        chosen = resolve(bare, requirements, overrides=wanted)
    return chosen, ["Some of the notebook's pins conflict with each other. They are installed as recorded."]
