"""`tidy`: a copy with only what the answers need. The graph chooses the cells, and a clean run checks the choice."""

import ast
import asyncio
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from modelnb import kept
from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.files import digest, mode_of_copy, write_atomically
from modelnb.notebook import analysis, answer, answer_basis, edits, file, record
from modelnb.notebook.cells import Cell, Notebook, code_cells, copy_of, name_of, ours, role_of
from modelnb.notebook.code_scan import called_name
from modelnb.notebook.edits import Replace, SetMetadata
from modelnb.notebook.explain import needed_for_words
from modelnb.notebook.graph import Graph
from modelnb.subkernel.setup import Setup

from . import origin, provenance, replaced_outputs, run_edits, run_setup, saved_run, toolcalls
from .baseline import recorded_entries, source_digest
from .cell_results import compare_cells
from .result import ReplayResult
from .runner import RunOptions, clean_run
from .verdict import decide_verdict

MAX_NARROW_TRIES = 2
_CHANGES_A_RESULT = "a clean run without the unused steps up to here gives another result"


@dataclass(frozen=True)
class TidyResult:
    """The saved copy. `removed` has the ids of the cells left out, and `kept` says why an unused step stays."""

    notebook: Path
    verdict: Literal["reproduced"]
    removed: list[str]
    kept: dict[str, str]
    notes: list[str] = field(default_factory=list)


async def tidy(path: Path, destination: Path, settings: Settings, data: Sequence[Path] = ()) -> TidyResult:
    notebook, original = file.read(path), path.read_bytes()
    file.check_destination(destination)
    if not _ids(notebook, "answer"):
        raise InputError("usage", f"{path} has no answer, so nothing tells which cells it needs. Ask a question first.")
    toolcalls.require_stored(toolcalls.recorded(notebook))
    setup = origin.setup_for(path, notebook, settings, data)
    notes = origin.notes(path, notebook, setup.project.folder)
    setup = await asyncio.to_thread(run_setup.as_recorded, setup, notebook, notes.append, current_env=False)
    reasons = _reasons_to_keep(notebook)
    tries = 0
    while True:
        tries += 1
        unused = _unused_steps(notebook, reasons)
        copy = _without(notebook, unused)
        outcome = await _prove(copy, setup, is_last=not unused)
        if isinstance(outcome, ReplayResult):
            break
        ids = [cell["id"] for cell in notebook["cells"]]
        above = [id for id in unused if ids.index(id) < ids.index(outcome) and tries <= MAX_NARROW_TRIES]
        reasons |= dict.fromkeys(above or unused, _CHANGES_A_RESULT)
    if outcome.verdict != "reproduced":
        text = f"No copy was saved, since {path} doesn't give its saved results.\n{outcome.describe()}"
        raise Error("not-reproduced", f"{text}\nIf the new results are right, run `modelnb record` first.")
    if path.read_bytes() != original:
        raise InputError("notebook-changed", f"{path} was saved again while it ran. Tidy it once more.")
    origin.mark(copy, destination, setup.project.folder)
    notes += _save(copy, path, destination)
    notes += origin.notes_on_saved(destination, copy, setup.project.folder)
    places = {cell["id"]: index for index, cell in enumerate(copy["cells"])}
    for id, reason in reasons.items():
        notes.append(f"No answer needs {name_of(places[id], copy['cells'][places[id]])}, but it stays: {reason}.")
    removed = [cell["id"] for cell in notebook["cells"] if cell["id"] not in places]
    return TidyResult(destination, "reproduced", removed, reasons, [*notes, *outcome.notes])


async def _prove(copy: Notebook, setup: Setup, *, is_last: bool) -> ReplayResult | str:
    """Run the copy, and store the run in it if it agrees. Unless this try `is_last`, return a differing cell's id."""
    async with clean_run(setup, copy, RunOptions("replay", calls=toolcalls.recorded(copy))) as run:
        cells = compare_cells(copy, run)
        wrong = [cell.id for cell in cells if cell.status in ("differs", "error")]
        if wrong and not is_last:
            return wrong[0]
        for cell in cells:
            if cell.id in _ids(copy, "answer") and cell.status == "unchecked" and not cell._partly:
                name = name_of(cell.index, copy["cells"][cell.index])
                raise Error("not-reproduced", f"No copy was saved: {name} has no saved result that can be checked.")
        result = await decide_verdict(copy, run, setup.notebook)
        if result.verdict == "reproduced":
            saved_run.write_outputs(copy, run, None)
            edits.apply(copy, [run_edits.verdict_edit(copy, result)])
        return result


def _ids(notebook: Notebook, role: str) -> list[str]:
    return [cell["id"] for _, cell in code_cells(notebook) if role_of(cell) == role]


def _unused_steps(notebook: Notebook, staying: Collection[str] = ()) -> list[str]:
    """Return the steps that neither the other kinds of cell need, nor the steps that are `staying`."""
    others = [cell["id"] for _, cell in code_cells(notebook) if role_of(cell) != "step"]
    needed = set(needed_for_words(notebook, [*others, *staying]))
    return [id for id in _ids(notebook, "step") if id not in needed]


def _reasons_to_keep(notebook: Notebook) -> dict[str, str]:
    """Return why each unused step stays that checks the data, or whose work is seen outside the notebook."""
    unused, graph, reasons = _unused_steps(notebook), Graph(notebook), {}
    with_data = {cell["id"] for _, cell in code_cells(notebook) if role_of(cell) != "header"} - set(unused)
    written = {each.cell: each.path for each in provenance.recorded(notebook) if each.access == "written"}
    tools = {each.source: each.tool for each in toolcalls.recorded(notebook) if each.is_write}
    is_watched = "files" in ours(notebook)
    for cell in (cell for _, cell in code_cells(notebook) if cell["id"] in unused):
        id = cell["id"]
        if id in written:
            reasons[id] = f"it writes {written[id]}"
        # The record names only the first cell that writes a file. With other data, a later one may change it.
        elif (written or not is_watched) and any(key.startswith("file:") for key in graph.effects(id).changes):
            reasons[id] = "it may write a file"
        elif digest(cell["source"]) in tools:
            reasons[id] = f"it writes through the tool {tools[digest(cell['source'])]}"
        elif _asserts(cell) and not with_data.isdisjoint(graph.needed_by([id])):
            reasons[id] = "it checks data that is used"
    return reasons


def _asserts(cell: Cell) -> bool:
    for node in (each for statement in analysis.analyse(cell["source"]).statements for each in ast.walk(statement)):
        if isinstance(node, ast.Assert | ast.Raise):
            return True
        if isinstance(node, ast.Call) and (
            called_name(node).startswith("assert") or any(each.arg == "validate" for each in node.keywords)
        ):
            return True
    return False


def _without(notebook: Notebook, unused: Collection[str]) -> Notebook:
    """Return a copy without the attempts, the `unused` steps and their plans, and with the record of the rest."""
    copy = copy_of(notebook)
    edits.apply(copy, _digest_edits(notebook, unused))
    gone = {*unused, *(cell["id"] for cell in notebook["cells"] if role_of(cell) == "attempt")}
    gone |= _plans_of(notebook["cells"], gone)
    copy["cells"] = [cell for cell in copy["cells"] if cell["id"] not in gone]
    edits.apply(copy, run_edits.notice_removals(copy))
    if unused:
        edits.apply(copy, answer_basis.parameter_edits(copy))
    if "cells" not in ours(notebook):
        return copy
    now = {cell["id"]: cell for cell in copy["cells"]}
    entries, files = [], []
    for index, entry in recorded_entries(notebook).items():
        old = notebook["cells"][index]
        # A file stands with the first cell that has read it.
        files += entry.get("files", ())
        if old["id"] in now:
            source = source_digest(now[old["id"]]) if entry["source"] == source_digest(old) else entry["source"]
            entries.append(entry | {"source": source} | ({"files": files} if files else {}))
            files = []
    edits.apply(copy, [SetMetadata({"cells": record.as_stored(entries)})])
    return copy


def _digest_edits(notebook: Notebook, unused: Collection[str]) -> list[Replace]:
    """Return the edits by which answers forget the digests of variables that only the `unused` steps gave."""
    graph, lost, changes = Graph(notebook), frozenset[str](), []
    for _, cell in code_cells(notebook):
        effects = graph.effects(cell["id"])
        lost = lost | effects.changes if cell["id"] in unused else lost - effects.replaces
        options = answer.options_in(cell["source"]) if role_of(cell) == "answer" else None
        if options and isinstance(digests := options.get("written_for"), dict):
            left = {key: value for key, value in digests.items() if str(key).partition("[")[0] not in lost}
            changes.append(Replace(cell["id"], cell["source"], answer.with_options(cell["source"], written_for=left)))
    return changes


def _plans_of(cells: Sequence[Cell], gone: Collection[str]) -> set[str]:
    """Return the plans whose steps and attempts are all gone."""
    found = set()
    for index, cell in enumerate(cells):
        if role_of(cell) == "plan":
            own = list(itertools.takewhile(lambda each: role_of(each) in ("step", "attempt"), cells[index + 1 :]))
            if own and all(each["id"] in gone for each in own):
                found.add(cell["id"])
    return found


def _save(copy: Notebook, path: Path, destination: Path) -> list[str]:
    """Save the copy, and keep what it replaces. Return the notes on that."""
    try:
        if destination.resolve() == path.resolve():
            with path.open("rb") as content:
                notes = [f"{path} is replaced. What it held is kept as {kept.keep(content, path.resolve())}"]
        else:
            notes = replaced_outputs.take_over(destination, path)[1]
        write_atomically(destination.resolve(), file.as_bytes(copy), mode_of_copy(path))
    except OSError as error:
        raise kept.unsaved(destination, error) from None
    return notes
