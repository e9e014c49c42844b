"""Choosing the versions that must be installed so that some requirements are met."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from modelnb.errors import UnavailableError

from .building import cannot_install, key_of, with_wheels
from .environment import Distribution, Environment
from .installer import UvError, run_uv, uv_folder, write_lines
from .requirements import (
    Pin,
    applies,
    declared_by,
    is_met,
    line_for,
    parse_pin,
    parse_requirement,
    parse_version,
    with_dependencies,
)


class UnsatisfiableError(UnavailableError):
    """The index answered, and no set of wheels fits."""


def resolve(
    environment: Environment,
    requirements: Sequence[Requirement],
    *,
    upgrade: bool = False,
    overrides: Sequence[Pin] = (),
) -> list[Pin]:
    """Return the pins that are missing from `environment` or must differ. `overrides` win over any dependency."""
    with uv_folder() as folder:
        for distribution in environment.distributions.values():
            _write_stand_in(folder / "installed", distribution)
        command = ["pip", "install", "-r", write_lines(folder / "wanted.txt", map(line_for, requirements))]
        command += ["--dry-run", "--no-build", f"--python={environment.python}", "--target=installed"]
        if upgrade:
            command += [f"--upgrade-package={requirement.name}" for requirement in requirements]
        if overrides:
            command += ["--overrides", write_lines(folder / "overrides.txt", overrides)]
        try:
            plan = _plan(folder, command)
        except UvError as error:
            failure = cannot_install({each.name: line_for(each) for each in requirements}, error)
            raise (failure if error.unreachable else UnsatisfiableError(*failure.args)) from None
    return sorted(parse_pin(text) for text in re.findall(r"^ [+~] (\S+==\S+)", plan, re.MULTILINE))


def _plan(folder: Path, command: list[str]) -> str:
    try:
        return run_uv(folder, *command).stderr
    except UvError as error:
        if not error.unreachable:
            raise
        try:
            return run_uv(folder, *command, "--offline").stderr
        except UvError:
            raise error from None


def _write_stand_in(site: Path, distribution: Distribution) -> None:
    """Write a distribution's metadata alone, so that uv counts it as installed, wherever it is or came from."""
    version = parse_version(distribution.version)
    if version is None or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", distribution.name):
        return
    requires = declared_by(distribution)
    lines = ["Metadata-Version: 2.1", f"Name: {distribution.name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in _extras(requires)]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    folder = site / f"{distribution.name.replace('-', '_')}-{version}.dist-info"
    folder.mkdir(parents=True)
    write_lines(folder / "METADATA", lines)


def _extras(requires: Iterable[Requirement]) -> set[str]:
    return {extra for each in requires for extra in re.findall(r'extra == "([\w.-]+)"', str(each.marker))}


def build_layer(environment: Environment, texts: Sequence[str], upgrade: bool) -> tuple[str | None, list[str]]:
    """Build the layer that these requirements need. Return its key, or None if none is needed, and notes."""
    wanted = [each for each in map(parse_requirement, texts) if applies(each, environment)]
    are_met = not upgrade and all(is_met(each, environment) for each in with_dependencies(environment, wanted))
    if not wanted or are_met:
        return None, []
    wheels = dict.fromkeys(resolve(environment, wanted, upgrade=upgrade), ())
    if not wheels:
        return None, []
    after = with_wheels(environment, wheels)
    return key_of(environment, wheels), _conflicts(after, {pin.name for pin in wheels})


def _conflicts(environment: Environment, changed: set[str]) -> list[str]:
    """Name the installed packages whose requirements no longer hold. As with pip, the user's request wins."""
    installed = environment.distributions
    return [
        f"{distribution.name} {distribution.version} needs {line_for(each)}, but {each.name} is now "
        f"{installed[each.name].version}. If it fails, install a version of either that fits."
        for distribution in installed.values()
        for each in declared_by(distribution)
        if each.name in changed and applies(each, environment) and not is_met(each, environment)
    ]
