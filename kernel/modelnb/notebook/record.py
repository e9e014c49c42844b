"""The shape of the recorded run in a notebook's metadata, which is short and which git can merge.

What belongs to one cell stands in that cell's entry of `cells`. Git merges two changes only if an unchanged line lies
between them, so each entry starts with `at`, which an edit leaves alone, and the list ends with an empty entry.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .cells import Notebook, ours
from .edits import SetMetadata
from .header import by_initial

Entry = dict[str, Any]


def entries(notebook: Notebook) -> list[Entry]:
    """Return the entry of each code cell of the recorded run, in order."""
    return [entry for entry in ours(notebook).get("cells", []) if entry]


def as_stored(cells: Iterable[Entry]) -> list[Entry]:
    return [*cells, {}]


def without(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}


def calls(notebook: Notebook) -> list[Entry]:
    """Return the calls to host tools: those of the recorded cells, and then those of cells that have no entry."""
    return [*(call for entry in entries(notebook) for call in entry.get("calls", ())), *ours(notebook).get("calls", ())]


def calls_edit(notebook: Notebook, made: Iterable[Entry]) -> SetMetadata:
    """Return the edit that puts these calls in the place of the recorded ones."""
    cells, others = with_calls(entries(notebook), made)
    values: dict[str, object] = {"calls": others or None}
    if cells != entries(notebook):
        values["cells"] = as_stored(cells)
    return SetMetadata(values)


def with_calls(cells: Iterable[Entry], made: Iterable[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Return the entries, each with its cell's calls, and the calls that are left."""
    new, others = [without(entry, "calls") for entry in cells], []
    by_source = {entry["source"]: entry for entry in reversed(new)}
    for call in made:
        if call["source"] in by_source:
            by_source[call["source"]].setdefault("calls", []).append(call)
        else:
            others.append(call)
    return new, others


def platform(notebook: Notebook) -> dict[str, Any]:
    """Return the machine of the recorded run. An edited cell has it, if the rest was recorded on another."""
    own = (entry["platform"] for entry in entries(notebook) if "platform" in entry)
    found: dict[str, Any] = next(own, ours(notebook).get("platform", {}))
    return found


def hashes(notebook: Notebook) -> dict[str, list[str]]:
    """Return the SHA-256 of each pin's files. A pin for which none is known is left out."""
    return {pin: found for pin, found in recorded_pins(notebook).items() if found}


def recorded_pins(notebook: Notebook) -> dict[str, list[str]]:
    """Return the pins of the recorded run, whatever the header says now, each with its hashes."""
    stored = ours(notebook).get("hashes", [])
    if isinstance(stored, dict):
        # As format 1 has them.
        return dict(stored)
    parts = (part.rpartition(":") for line in stored for part in line.split(" | "))
    return {pin: found.split() for pin, _, found in parts}


def hash_lines(pins: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the value of `hashes`: a line of `pin: hash hash | pin: hash` for each first letter."""
    names = sorted(pin for pin in pins if pin and ":" not in pin and "|" not in pin)
    return [" | ".join(" ".join([f"{pin}:", *pins[pin]]) for pin in group) for group in by_initial(names)]


def packages(notebook: Notebook) -> dict[str, str]:
    """Return the version of each package in the recorded run."""
    if "packages" not in ours(notebook):
        return {}
    pinned = (pin.partition("==") for pin in recorded_pins(notebook))
    versions: dict[str, str] = {name: version for name, _, version in pinned} | ours(notebook)["packages"]
    return versions
