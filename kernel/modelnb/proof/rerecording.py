"""Keeps what a new record has not changed, so that its diff is small and two branches merge."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from modelnb.notebook import edits, record
from modelnb.notebook.cells import Cell, Notebook, code_cells, ours
from modelnb.notebook.edits import SetMetadata
from modelnb.notebook.record import Entry

from .baseline import covered, recorded_entries, runs
from .cell_results import filtered
from .compare import compare, masks_of
from .runner import CleanRun

_WIDGET = "application/vnd.jupyter.widget-view+json"


def keep_unchanged(before: Notebook, notebook: Notebook, run: CleanRun, *, in_place: bool) -> None:
    """Put back what `before` has, wherever the run that is now saved in `notebook` has changed nothing but noise."""
    if "cells" not in ours(before):
        return
    # The earlier entries, by the index that their cell has now.
    earlier = recorded_entries(notebook | {"metadata": before["metadata"]})
    indexes = [index for index, _ in code_cells(notebook)]
    entries = dict(zip(indexes, map(dict, record.entries(notebook)), strict=True))
    unchanged = {index for index, entry in earlier.items() if _result(entry) == _result(entries[index])}
    _keep_outputs(before, notebook, run, unchanged)
    if in_place:
        _keep_counts(notebook, earlier, entries)
        _keep_platform(before, notebook, earlier, entries)
        edits.apply(notebook, [SetMetadata({"cells": record.as_stored(entries.values())})])
        _keep_verdict(before, notebook)


def _result(entry: Entry) -> Entry:
    return record.without(entry, "at", "files", "calls", "platform")


def _keep_outputs(before: Notebook, notebook: Notebook, run: CleanRun, unchanged: set[int]) -> None:
    masks, allowed = masks_of(notebook), run.setup.settings.output_allow
    old = {cell["id"]: cell for _, cell in code_cells(before)}
    kept = {}
    for index in unchanged & run.cells.keys():
        cell = old.get(notebook["cells"][index]["id"])
        if cell and compare(cell["outputs"], filtered(run.cells[index].outputs, allowed), masks).status == "same":
            kept[index] = cell["outputs"]
    # The state of all widgets is one value, which goes by the ids in the outputs.
    with_widgets = {index for index, cell in code_cells(notebook) if _shows_widget(cell)}
    if not with_widgets <= kept.keys():
        kept = {index: outputs for index, outputs in kept.items() if index not in with_widgets}
    elif with_widgets:
        notebook["metadata"].pop("widgets", None)
        if "widgets" in before["metadata"]:
            notebook["metadata"]["widgets"] = before["metadata"]["widgets"]
    for index, outputs in kept.items():
        notebook["cells"][index]["outputs"] = outputs
        _set_count(notebook["cells"][index], notebook["cells"][index]["execution_count"])


def _shows_widget(cell: Cell) -> bool:
    return any(_WIDGET in output.get("data", {}) for output in cell["outputs"])


def _keep_counts(notebook: Notebook, earlier: Mapping[int, Entry], entries: Mapping[int, Entry]) -> None:
    """Leave each cell its execution count. One that is added between two others shares that of the one above."""
    running = [index for index in entries if runs(notebook["cells"][index])]
    places = dict(zip(running, _filled([earlier.get(index, {}).get("at") for index in running]), strict=True))
    place: float = 0
    for index, entry in entries.items():
        entry["at"] = place = places.get(index, place)
        if notebook["cells"][index]["execution_count"] is not None:
            _set_count(notebook["cells"][index], max(1, math.floor(place)))


def _filled(places: Sequence[float | None]) -> list[float]:
    """Return rising numbers that keep those of `places` wherever they rise too."""
    filled: list[float] = []
    for position, place in enumerate(places):
        last = filled[-1] if filled else 0
        if place is None or place <= last:
            limit = next((each for each in places[position + 1 :] if each is not None and each > last), math.inf)
            place = math.floor(last) + 1 if math.floor(last) + 1 < limit else (last + limit) / 2
        filled.append(place)
    return filled


def _set_count(cell: Cell, count: int | None) -> None:
    cell["execution_count"] = count
    cell["outputs"] = [
        each | {"execution_count": count} if "execution_count" in each else each for each in cell["outputs"]
    ]


def _keep_platform(
    before: Notebook, notebook: Notebook, earlier: Mapping[int, Entry], entries: Mapping[int, Entry]
) -> None:
    """Store another machine with an edited cell, so that two people don't both rewrite the notebook's `platform`."""
    machine = record.platform(notebook)
    if machine == record.platform(before):
        holders = {index: entry["platform"] for index, entry in earlier.items() if "platform" in entry}
    else:
        changed = [
            index
            for index, entry in entries.items()
            if runs(notebook["cells"][index]) and entry["source"] != earlier.get(index, {}).get("source")
        ]
        holders = dict.fromkeys(changed[-1:], machine)
    if next(iter(holders.values()), None) == machine and "platform" in ours(before):
        for index, platform in holders.items():
            entries[index]["platform"] = platform
        edits.apply(notebook, [SetMetadata({"platform": ours(before)["platform"]})])


def _keep_verdict(before: Notebook, notebook: Notebook) -> None:
    """Keep a proof that still holds. Otherwise leave `covers` alone, so that two branches don't both rewrite it.

    That is safe, since `unverified` claims nothing, and another branch's proof does not cover this one's run.
    """
    old, new = ours(before).get("verdict"), ours(notebook)["verdict"]
    if old is None or new["verdict"] != "unverified":
        return
    is_proof = old["verdict"] == "reproduced" and not old.get("stale")
    holds = is_proof and old["covers"] == covered(notebook) and _run_of(before) == _run_of(notebook)
    edits.apply(notebook, [SetMetadata({"verdict": old if holds else new | {"covers": old["covers"]}})])


def _run_of(notebook: Notebook) -> list[Any]:
    stored = [ours(notebook).get(key) for key in ("files", "calls", "unwatched_reads")]
    return [record.entries(notebook), record.packages(notebook), record.platform(notebook), *stored]
