"""Choosing versions: what must be installed so that some requirements are met."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from modelnb.errors import UnavailableError

from .building import cannot_install
from .environment import Distribution, Environment
from .installer import UvError, run_uv, workspace, write_lines
from .requirements import Pin, declared_by, line_for, parse_pin, parse_version


class UnsatisfiableError(UnavailableError):
    """The index answered, and no set of wheels fits."""


def resolve(
    environment: Environment,
    requirements: Sequence[Requirement],
    *,
    upgrade: bool = False,
    overrides: Sequence[Pin] = (),
) -> list[Pin]:
    """Only what is missing from `environment`, or must differ. `overrides` win over any dependency's wish."""
    with workspace() as folder:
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
    """Metadata alone makes uv count it as installed, whatever layer it is in and if no index has it."""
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
