"""The edits that store a run in its notebook: outputs, pins, hashes, files and digests."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from modelnb.notebook import header
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, ours
from modelnb.notebook.edits import Edit, Remove, Replace, SetMetadata, SetOutputs
from modelnb.pins import Environment, hashes_for, needed
from modelnb.sanitize import clean_output
from modelnb.subkernel import installs
from modelnb.subkernel.setup import Setup

from . import machine
from .baseline import covered, runs, source_digest
from .compare import outputs_digest
from .provenance import FileRecord
from .result import ReplayResult
from .runner import CleanRun


@dataclass(frozen=True)
class Pinned:
    python: str
    pins: list[str]
    hashes: dict[str, list[str]]
    unpinned: list[dict[str, str]]
    notes: list[str]


async def pin(setup: Setup, notebook: Notebook, modules: Mapping[str, str], *, hashes: bool = True) -> Pinned:
    """What `%pip` installs is pinned even if nothing imports it, or its line would fail in a rerun."""
    sources = (cell["source"] for _, cell in code_cells(notebook) if runs(cell))
    asked = [
        text for source in sources for each in installs.requested(source, setup.project) for text in each.requirements
    ]
    return await asyncio.to_thread(_pin, setup.environment, modules, asked, hashes)


def pin_edits(notebook: Notebook, pinned: Pinned) -> list[Edit]:
    """Only the header's block changes: its statements have run as they are."""
    cell, found = header.own_cell(notebook), header.find(notebook)
    assert cell is not None and found is not None
    source = header.with_block(cell["source"], replace(found, pins=tuple(pinned.pins), python=pinned.python))
    packages = dict(pin.split("==", 1) for pin in pinned.pins) | {
        each["name"]: each["version"] for each in pinned.unpinned
    }
    # Offline, the hashes that the notebook already has for a pin still hold.
    known = ours(notebook).get("hashes", {}) | pinned.hashes
    metadata = SetMetadata(
        {
            "hashes": {pin: known[pin] for pin in pinned.pins if pin in known},
            "unpinned": pinned.unpinned or None,
            "packages": packages,
        }
    )
    return [Replace(cell["id"], cell["source"], source), metadata]


def output_edit(cell: Cell, outputs: Sequence[Output], count: int | None, allowed: Collection[str]) -> Edit:
    filtered = [clean_output(output, allowed) for output in outputs]
    return SetOutputs(cell["id"], cell["source"], filtered, count)


def output_edits(notebook: Notebook, run: CleanRun) -> list[Edit]:
    allowed = run.setup.settings.output_allow
    return [
        output_edit(notebook["cells"][index], result.outputs, result.count, allowed)
        for index, result in run.cells.items()
    ]


def run_edit(
    notebook: Notebook,
    setup: Setup,
    outputs: Mapping[int, Sequence[Output]],
    files: Sequence[FileRecord] | None,
) -> Edit:
    """`outputs` are unfiltered, by index. `files` is None when nothing watched the run."""
    entries = []
    for index, cell in code_cells(notebook):
        given = outputs.get(index, cell["outputs"])
        errors = [output["ename"] for output in given if output["output_type"] == "error"]
        entry = {"source": source_digest(cell), "outputs": outputs_digest(given)}
        entries.append(entry | ({"error": errors[-1]} if errors else {}))
    return SetMetadata(
        {
            "cells": entries,
            "files": None
            if files is None
            else [{key: value for key, value in asdict(each).items() if value is not None} for each in files],
            "platform": machine.describe(setup),
            "sandbox": setup.tier.name,
        }
    )


def notice_removals(notebook: Notebook) -> list[Edit]:
    """Our remarks about an earlier run."""
    return [Remove(cell["id"], cell["source"]) for cell in notebook["cells"] if ours(cell).get("notice")]


def verdict_edit(notebook: Notebook, result: ReplayResult) -> Edit:
    claim = {"verdict": result.verdict, "causes": result.causes, "reason": result.reason}
    return SetMetadata({"verdict": {**claim, "covers": covered(notebook)}})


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
