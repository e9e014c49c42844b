"""The edits that store a run in its notebook: outputs, pins, hashes, files and digests."""

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from modelnb.files import digest
from modelnb.notebook import header, record
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, ours
from modelnb.notebook.edits import Edit, Remove, Replace, SetMetadata, SetOutputs
from modelnb.pins import Environment, hashes_for, needed
from modelnb.sanitize import clean_output, unsaved
from modelnb.subkernel.setup import Setup

from .baseline import covered, last_error, runs, source_digest
from .compare import hidden, masks_of, outputs_digest
from .provenance import FileRecord
from .result import ReplayResult
from .run_setup import asked_for, describe_machine
from .runner import CleanRun


@dataclass(frozen=True)
class Pinned:
    """The Python version and the packages that a run used, with their hashes."""

    python: str
    pins: list[str]
    hashes: dict[str, list[str]]
    unpinned: list[dict[str, str]]
    notes: list[str]


async def pin(setup: Setup, notebook: Notebook, modules: Mapping[str, str], *, hashes: bool = True) -> Pinned:
    """Pin the imported `modules`, and all that `%pip` lines and typed blocks name, which a rerun also needs."""
    asked = asked_for(setup, notebook)
    return await asyncio.to_thread(_pin, setup.environment, modules, asked, hashes)


def pin_edits(notebook: Notebook, pinned: Pinned) -> list[Edit]:
    """Write the pins into the header's block and the metadata. The header's statements have run, so they stay."""
    cell, found = header.own_cell(notebook), header.find(notebook)
    assert cell is not None and found is not None
    source = header.with_block(cell["source"], replace(found, pins=tuple(pinned.pins), python=pinned.python))
    # Offline, the hashes that the notebook already has for a pin still hold.
    known = record.hashes(notebook) | pinned.hashes
    hashes = record.hash_lines({pin: known.get(pin, []) for pin in pinned.pins})
    packages = {each["name"]: each["version"] for each in pinned.unpinned}
    metadata = SetMetadata({"hashes": hashes, "unpinned": pinned.unpinned or None, "packages": packages})
    return [Replace(cell["id"], cell["source"], source), metadata]


def output_edit(cell: Cell, outputs: Sequence[Output], count: int | None, allowed: Collection[str]) -> Edit:
    return SetOutputs(cell["id"], cell["source"], [clean_output(output, allowed) for output in outputs], count)


def output_edits(notebook: Notebook, run: CleanRun) -> list[Edit]:
    allowed = run.setup.settings.output_allow
    return [
        output_edit(notebook["cells"][index], result.outputs, result.count, allowed)
        for index, result in run.cells.items()
    ]


def widget_metadata(outputs: Iterable[Output], allowed: Collection[str]) -> dict[str, Any] | None:
    """Return the filtered `metadata.widgets` for a run's unfiltered outputs, or None if they show no widget."""
    widgets = next((found for output in outputs if (found := unsaved(output).widgets)), None)
    return None if widgets is None else widgets.as_metadata(allowed)


def run_edit(
    notebook: Notebook,
    setup: Setup,
    outputs: Mapping[int, Sequence[Output]],
    files: Sequence[FileRecord] | None,
    *,
    unwatched_reads: bool = False,
) -> Edit:
    """Record a run's digests. `outputs` are unfiltered, by index. `files` is None if nothing watched the run."""
    cells: dict[str, record.Entry] = {}
    masks, count = masks_of(notebook), 0
    for index, cell in code_cells(notebook):
        given = outputs.get(index, cell["outputs"])
        count += runs(cell)
        entry = {"at": count, "source": source_digest(cell), "outputs": outputs_digest(given, masks)}
        cells[cell["id"]] = entry | hidden.summary(given, masks)
        if (error := last_error(given)) is not None:
            cells[cell["id"]]["error"] = error
    others = []
    for each in files or ():
        listed = {key: value for key, value in asdict(each).items() if value is not None}
        if each.cell in cells and cells[each.cell]["source"] != digest(""):
            cells[each.cell].setdefault("files", []).append(record.without(listed, "cell"))
        else:
            others.append(listed)
    entries, calls = record.with_calls(cells.values(), record.calls(notebook))
    values = {"cells": record.as_stored(entries), "files": None if files is None else others, "calls": calls or None}
    machine = {"platform": describe_machine(setup), "sandbox": setup.tier.name}
    return SetMetadata({**values, **machine, "unwatched_reads": unwatched_reads or None})


def notice_removals(notebook: Notebook) -> list[Edit]:
    """Remove our notices about an earlier run."""
    return [Remove(cell["id"], cell["source"]) for cell in notebook["cells"] if ours(cell).get("notice")]


def verdict_edit(notebook: Notebook, result: ReplayResult) -> Edit:
    # A count would change with each added cell, and so conflict with another branch's verdict.
    reason = re.sub(r"\bin (\d+) of \1 code cells", "in all code cells", result.reason)
    claim = {"verdict": result.verdict, "causes": result.causes, "reason": reason}
    # `digest` also keeps `covers` and `reason` apart, so that git merges a change to one with a change to the other.
    return SetMetadata({"verdict": {**claim, "covers": covered(notebook), "digest": "sha256"}})


def _pin(environment: Environment, modules: Mapping[str, str], asked: Sequence[str], with_hashes: bool) -> Pinned:
    found = needed(environment, modules, asked)
    hashes = hashes_for(found.pins if with_hashes else [], environment)
    unpinned = [{"name": each.name, "version": each.version, "kind": each.kind} for each in found.unpinnable]
    notes = [*filter(None, [hashes.note]), *unpinned_notes(unpinned)]
    python = "==" + ".".join(environment.version.split(".")[:2]) + ".*"
    return Pinned(python, found.pins, hashes.found, unpinned, notes)


def unpinned_notes(unpinned: Sequence[Mapping[str, str]]) -> list[str]:
    kinds = dict.fromkeys(each["kind"] for each in unpinned)
    return [
        f"These are {kind} packages, which a pin can't bring back as they are: "
        + ", ".join(f"{each['name']} {each['version']}" for each in unpinned if each["kind"] == kind)
        + "."
        for kind in kinds
    ]
