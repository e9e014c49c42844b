"""Exports a notebook's pins for other tools. Each line is rebuilt from parsed parts, never copied from the notebook."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from modelnb.config import Settings
from modelnb.errors import InputError, UnavailableError
from modelnb.notebook import file, header, record
from modelnb.notebook.cells import Notebook, ours
from modelnb.pins import Environment, hashes_for, user_environment
from modelnb.pins.pinned import read_hashes
from modelnb.pins.requirements import Pin, as_pin, as_requirement, parse_pin, parse_requires_python
from modelnb.proof import run_setup
from modelnb.proof.run_setup import OnNote
from modelnb.subkernel.setup import THREAD_VARIABLES
from modelnb.text import list_first


@dataclass(frozen=True)
class Exported:
    text: str
    notes: list[str]


@dataclass(frozen=True)
class _Requirements:
    lines: list[str]
    pip_options: str
    notes: list[str]


def build_environment(path: Path, settings: Settings, on_note: OnNote) -> Environment:
    return run_setup.build_environment(user_environment(settings), *_read(path), on_note)


def requirements(path: Path, settings: Settings, on_note: OnNote) -> Exported:
    notebook, found = _read(path)
    wanted = _requirements(notebook, found, settings, on_note)
    # pip reads an encoding from the first two lines, so they hold no free text.
    lines = [
        f"# Made by modelnb export, for Python {parse_requires_python(found.python) or 3}.",
        f"# pip install {wanted.pip_options} -r requirements.txt",
        *(f"# {note}" for note in wanted.notes),
        *wanted.lines,
    ]
    return Exported("\n".join(lines) + "\n", wanted.notes)


def dockerfile(path: Path, settings: Settings, on_note: OnNote) -> Exported:
    notebook, found = _read(path)
    platform = record.platform(notebook)
    version = _python_tag(parse_requires_python(found.python), platform.get("python", ""))
    wanted = _requirements(notebook, found, settings, on_note)
    threads = platform.get("threads", {})
    variables = {"PYTHONHASHSEED": 0} | {name: int(threads[name]) for name in THREAD_VARIABLES if threads.get(name)}
    lines = [
        "# Made by modelnb export. It runs the notebook on a stock kernel, without modelnb's sandbox or comparison.",
        "#   docker build -t notebook - < Dockerfile",
        '#   docker run --rm --network none -v "$PWD:/work" notebook',
        *(f"# {note}" for note in wanted.notes),
        f"FROM python:{version}-slim",
        'COPY <<"END_OF_PINS" /opt/requirements.txt',
        *wanted.lines,
        "END_OF_PINS",
        f"RUN pip install --no-cache-dir {wanted.pip_options} -r /opt/requirements.txt",
        "RUN python -m ipykernel install --name pinned",
        "# The runner has its own environment, so that it changes no pin.",
        "RUN python -m venv /opt/runner && /opt/runner/bin/pip install --no-cache-dir nbclient",
        "ENV " + " ".join(f"{name}={value}" for name, value in variables.items()),
        "WORKDIR /work",
        'ENTRYPOINT ["/opt/runner/bin/jupyter-execute", "--kernel_name=pinned", "--output=executed.ipynb"]',
        f"CMD {json.dumps([f'./{path.name}'])}",
    ]
    return Exported("\n".join(lines) + "\n", wanted.notes)


def _read(path: Path) -> tuple[Notebook, header.Header]:
    notebook = file.read(path)
    found = header.find(notebook)
    if found is None or not found.pins:
        raise InputError("no-pins", f"{path} has no pins. `modelnb record` adds them.")
    return notebook, found


def _requirements(notebook: Notebook, found: header.Header, settings: Settings, on_note: OnNote) -> _Requirements:
    """Return the lines to install. They have all hashes or none, since pip then wants one for every package."""
    ranges = [text for text in found.pins if as_requirement(text) and not as_pin(text)]
    pins = dict(_line(text) for text in found.pins if text not in ranges)
    names = {pin.name for pin in pins.values()}
    notes = [_unpinned_note(each, names) for each in ours(notebook).get("unpinned", [])]
    if found.format is None or ranges or "ipykernel" not in names:
        try:
            built = run_setup.build_environment(user_environment(settings), notebook, found, on_note)
        except UnavailableError as error:
            if ranges:
                raise
            on_note(error.message)
            notes.append("No hashes and no indirect pins: the typed pins could not be installed here to find them.")
            lines = list(pins) if "ipykernel" in names else [*pins, "ipykernel"]
            return _Requirements(lines, "--only-binary :all:", notes)
        chosen = built.distributions.values()
        pins |= dict(_line(f"{each.name}=={each.version}") for each in chosen if each.name not in names)
    hashes = _hashes(list(pins.values()), record.hashes(notebook), user_environment(settings))
    options = "--no-deps --only-binary :all:"
    if missing := [pin.name for pin in pins.values() if not hashes[pin]]:
        notes.append(f"No hashes, since pip takes all or none, and the index gave none for {list_first(missing, 5)}.")
        return _Requirements(sorted(pins), options, notes)
    lines = [" \\\n    --hash=sha256:".join([line, *hashes[pins[line]]]) for line in sorted(pins)]
    return _Requirements(lines, f"--require-hashes {options}", notes)


def _line(text: str) -> tuple[str, Pin]:
    """Rebuild a pin's line. pip finds options and variables even in a marker's quotes, and a file in `a==1+b.zip`."""
    pin, marker = parse_pin(text), str(Requirement(text).marker or "")
    is_file = re.search(r"\.(whl|zip|tar|t?gz|t?bz2?|t?xz|t?lz|lzma|zst|egg)$", str(pin))
    if is_file or " -" in marker or not re.fullmatch(r'[\w.*+,"()<>=!~ -]*', marker):
        raise InputError("pin-invalid", f"The pin of {pin.name} holds text that pip would misread. Correct it.")
    return f"{pin} ; {marker}" if marker else str(pin), pin


def _hashes(pins: Sequence[Pin], recorded: Mapping[str, Sequence[str]], source: Environment) -> dict[Pin, list[str]]:
    known = read_hashes(recorded)
    found = hashes_for([str(pin) for pin in pins if not known.get(pin)], source).found
    return {pin: sorted(set(known.get(pin) or found.get(str(pin), ()))) for pin in pins}


def _unpinned_note(package: Mapping[str, str], pinned: set[str]) -> str:
    name, version, kind = (re.sub(r"[^A-Za-z0-9._+!-]", "_", package[key][:80]) for key in ("name", "version", "kind"))
    if name in pinned:
        return f"{name} {version} was a {kind} package; the index's wheel may be another build."
    return f"{name} {version} ({kind}) can't be pinned: install it yourself."


def _python_tag(fitting: SpecifierSet, recorded: str) -> str:
    """Return the image's Python version: the recorded one, else ours, else the newest that fits."""
    named = [clause.version for clause in fitting]
    minors = [f"3.{minor}" for minor in (sys.version_info.minor, *range(14, 9, -1))]
    for version in (recorded, *minors, *sorted(each.removesuffix(".*") for each in named)):
        if re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]{1,2})?", version) and version in fitting:
            return version
    raise InputError("pin-invalid", f"No Python 3 fits requires-python {fitting}. Correct the notebook's header.")
