"""Reading requirements. What reaches uv is rebuilt from parsed parts, never the text as it came."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from modelnb.errors import InputError

from .environment import Distribution, Environment

_LONGEST = 500
_ARCHIVES = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".egg")


class Pin(NamedTuple):
    name: str
    version: Version

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


def parse_pin(text: str) -> Pin:
    if pin := as_pin(text):
        return pin
    raise InputError(
        "pin-invalid",
        f"{_shown(text)} is not a pin. Write name==version, such as pandas==2.2.3; a marker may follow.",
    )


def as_pin(text: str) -> Pin | None:
    """Parse `name==version`, with or without a marker. Return None for anything else."""
    requirement = as_requirement(text)
    if requirement and not requirement.extras and len(requirement.specifier) == 1:
        (clause,) = requirement.specifier
        if clause.operator == "==" and (version := parse_version(clause.version)):
            return Pin(requirement.name, version)
    return None


def exact_pins(requirements: Iterable[Requirement]) -> list[Pin]:
    """Return the requirements that name one version, without their extras."""
    return [pin for each in requirements if (pin := as_pin(f"{each.name}{each.specifier}"))]


def parse_requirement(text: str) -> Requirement:
    if requirement := as_requirement(text):
        return requirement
    raise InputError(
        "requirement-invalid",
        f"Can't install {_shown(text)}. Give a package's name, with extras and versions if you like, "
        "such as 'pandas[excel]>=2'. For a URL, a path or an option, run pip in a terminal.",
    )


def as_requirement(text: str) -> Requirement | None:
    """Parse a requirement that we can install and whose marker can be evaluated. Return None for anything else."""
    requirement = _parse(text)
    try:
        if requirement and requirement.marker:
            requirement.marker.evaluate()
    except (ValueError, KeyError):
        return None
    return requirement


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def parse_requires_python(text: str | None) -> SpecifierSet:
    try:
        if not text or (len(text) <= _LONGEST and "===" not in text):
            return SpecifierSet(text or "")
    except ValueError:
        pass
    raise InputError("pin-invalid", f"requires-python must be like '>=3.11', not {_shown(text or '')}.")


def dependencies_for(environment: Environment, texts: Iterable[str]) -> list[Requirement]:
    """Return those of a header's dependencies whose marker is true in the environment, sorted and without it."""
    lines = set()
    for text in texts:
        if (requirement := as_requirement(text)) is None:
            raise InputError(
                "pin-invalid",
                f"Can't install {_shown(text)}. Write a package's name with its versions, such as pandas==2.2.3 or "
                "pandas>=2; a URL, a path or an option is not accepted.",
            )
        if applies(requirement, environment):
            lines.add(str(as_pin(text) or line_for(requirement)))
    return sorted(map(Requirement, lines), key=lambda each: (each.name, str(each)))


def line_for(requirement: Requirement) -> str:
    """Write a requirement without its marker, whose strings may hold any text."""
    extras = ",".join(sorted(map(canonicalize_name, requirement.extras)))
    return requirement.name + (f"[{extras}]" if extras else "") + str(requirement.specifier)


def applies(requirement: Requirement, environment: Environment, extra: str = "") -> bool:
    if requirement.marker is None:
        return True
    try:
        return requirement.marker.evaluate({**environment.interpreter.markers, "extra": extra})
    except (ValueError, KeyError):
        return False


def is_met(requirement: Requirement, environment: Environment) -> bool:
    """Return whether the installed version fits, whatever its own dependencies."""
    installed = environment.distributions.get(requirement.name)
    if installed is None or not requirement.specifier:
        return installed is not None
    version = parse_version(installed.version)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def is_installed(environment: Environment, text: str) -> bool:
    requirement = parse_requirement(text)
    return not applies(requirement, environment) or is_met(requirement, environment)


def declared_by(distribution: Distribution) -> list[Requirement]:
    return [requirement for line in distribution.requires if (requirement := _parse(line))]


def with_dependencies(
    environment: Environment, requirements: Iterable[Requirement], skip: str = ""
) -> Iterator[Requirement]:
    """Yield the requirements, and all that the installed distributions behind them require in turn."""
    waiting = list(requirements)
    seen: set[tuple[str, str]] = set()
    while waiting:
        requirement = waiting.pop()
        if requirement.name == skip:
            continue
        yield requirement
        installed = environment.distributions.get(requirement.name)
        for extra in ("", *requirement.extras):
            if installed and (installed.name, extra) not in seen:
                seen.add((installed.name, extra))
                waiting += [each for each in declared_by(installed) if applies(each, environment, extra)]


def _parse(text: str) -> Requirement | None:
    """Parse a requirement and make its name canonical, or return None. `===` is refused: any text may follow it."""
    if len(text) > _LONGEST or not (text.isascii() and text.isprintable()):
        return None
    try:
        requirement = Requirement(text)
    except (ValueError, SyntaxError, RecursionError):
        return None
    arbitrary = any(clause.operator == "===" for clause in requirement.specifier)
    is_file = requirement.name.lower().endswith(_ARCHIVES) and not requirement.specifier
    if requirement.url or arbitrary or is_file:
        return None
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def _shown(text: str) -> str:
    return repr(re.sub(r"://\S+", "://...", text)[:80])
