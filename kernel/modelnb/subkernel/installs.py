"""Carrying out `%pip install` lines. The host reads them from a cell's source before the cell runs.

Running code has no way to ask for a package, since a name sent to an index could carry data out. The lines are found by
a pattern and not by parsing the cell, whose syntax may be that of a newer Python than ours.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from modelnb import pins
from modelnb.errors import InputError
from modelnb.files import open_beneath
from modelnb.sandbox import Project

from .live import LiveKernel

# The guest has the same pattern, and does nothing for such a line.
_LINE = re.compile(r"(?m)^[ \t]*+[%!](?:(?:python3?|\{sys\.executable\}) -m |uv )?pip3? +install\b(.*)")
_WITHOUT_EFFECT = re.compile(
    r"-q+|--(quiet|user|no-cache-dir|prefer-binary|disable-pip-version-check|only-binary=:all:)"
)
# Where the output goes means nothing to us. A marker's `>` or `<` stands in quotes or before a version.
_REDIRECTED = re.compile(r"""\s(?:[12&]?>>? ?[&/a-zA-Z]|\|)(?=[^'"]*$)""")
_MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class Install:
    requirements: tuple[str, ...]
    upgrade: bool = False


def mentioned(source: str) -> bool:
    """Return whether the cell seems to have an install line. This is fast enough to ask of every cell."""
    return "pip" in source and _LINE.search(source) is not None


def requested(source: str, project: Project) -> list[Install]:
    """Return the installs that a cell asks for. Raises InputError for a line that can't be carried out."""
    if not mentioned(source) or re.match(r"\s*%%(?!capture|time\b)", source):
        return []
    return [_parse(line, project) for line in _LINE.findall(_without_strings(source.replace("\\\n", " ")))]


async def carry_out(install: Install, live: LiveKernel, tell: Callable[[str], None], *, attended: bool) -> None:
    """Install into the live kernel. Unless a user is attending, only exact pins are, and nothing is remembered."""
    environment = live.setup.environment
    wanted = install.requirements if attended else _pins_among(install, environment)
    if attended:
        tell(f"Installing {', '.join(wanted)}…")
    added = await live.install(wanted, upgrade=install.upgrade and attended)
    for note in live.setup.environment.notes[len(environment.notes) :]:
        tell(note)
    if added and attended:
        pins.remember_packages(live.setup.project.root, wanted, upgrade=install.upgrade)
    replaced = [pin for pin in added if pin.partition("==")[0] in environment.distributions]
    if added:
        tell(f"Installed {', '.join(added)} in a layer of modelnb's; your environment is not changed.")
    elif attended:
        tell("Already installed.")
    if replaced and attended:
        tell(f"If you have imported another version already, restart the kernel to use {', '.join(replaced)}.")


def _pins_among(install: Install, environment: pins.Environment) -> list[str]:
    """Return the requirements that are missing. Raises InputError if one of them is not an exact pin."""
    missing = [text for text in install.requirements if not pins.is_installed(environment, text)]
    for text in missing:
        if pins.as_pin(text) is None:
            raise InputError(
                "pin-needed",
                f"{text} is not installed, and a kernel that nobody attends installs only pins. Write it as "
                "name==version, or let `modelnb record` pin it.",
            )
    return missing


def _without_strings(source: str) -> str:
    return re.sub(r"""(?s)('''|\"\"\").*?(\1|\Z)""", "''", source)


def _parse(line: str, project: Project) -> Install:
    try:
        words = iter(shlex.split(_REDIRECTED.split(line)[0], comments=True))
    except ValueError as error:
        raise InputError("usage", f"Can't read `pip install{line[:80]}`: {error}.") from None
    requirements: list[str] = []
    upgrade = False
    for word in words:
        if re.fullmatch(r"--upgrade|-q*Uq*", word):
            upgrade = True
        elif word in ("-r", "--requirement"):
            requirements += _in_file(next(words, ""), project)
        elif word.startswith("-") and not _WITHOUT_EFFECT.fullmatch(word):
            raise InputError(
                "requirement-invalid",
                f"`pip install {word[:40]}` is not supported: a notebook can name packages, but no index, path or "
                "build option. Set the index in your uv or pip configuration, or run pip in a terminal.",
            )
        elif not word.startswith("-"):
            requirements.append(word)
    if not requirements:
        raise InputError("usage", "`pip install` needs the name of a package.")
    return Install(tuple(requirements), upgrade)


def _in_file(name: str, project: Project) -> Iterator[str]:
    path = (project.folder / name).resolve()
    # Code can write to outputs/, so a list there is not the user's word.
    if not project.shows(Path(name)) or path.is_relative_to(project.outputs) or not path.is_file():
        raise InputError("usage", f"There is no file of requirements {name} in the project. Check the path.")
    with open_beneath(project.root, path.relative_to(project.root)) as file:
        text = file.read(_MAX_FILE_BYTES).decode("utf-8-sig", "replace")
    return filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()))
