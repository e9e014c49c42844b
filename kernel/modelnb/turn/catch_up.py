"""Bringing the kernel up to the notebook before a question: seeding it, and running the cells that have not run."""

import contextlib
import functools
import itertools
from collections.abc import Sequence

from modelnb.errors import Error
from modelnb.notebook import answer_basis, format1_answers, header, parameters, seeding
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, errors_in, name_of, new_cell, ours, role_of
from modelnb.notebook.questions import is_question
from modelnb.notebook.turn_entries import answers_edit
from modelnb.proof import provenance, toolcalls
from modelnb.proof.baseline import baselines, cells_removed, runs, stops
from modelnb.proof.cell_results import error_text
from modelnb.proof.compare import compare, masks_of
from modelnb.proof.runner import exits_well, run_cell
from modelnb.subkernel import repeats
from modelnb.subkernel.kernel import CellRun
from modelnb.text import clip

from . import grounding
from .events import confirm_repeat
from .live_notebook import LiveNotebook


async def catch_up(notebook: LiveNotebook) -> None:
    """Add the header and the parameters cell, and run the earlier cells that the kernel has not run."""
    door = notebook.door
    had_header = header.own_cell(notebook.document) is not None
    if door.repeats_cells and (upgrades := format1_answers.upgrade_edits(notebook.document)):
        door.edit(*upgrades)
    if door.repeats_cells and _is_edited(notebook.document):
        # An edit can change which parameters an answer follows.
        door.edit(*answer_basis.parameter_edits(notebook.document))
    notebook.add_top_cells()
    if door.kernel_is_users:
        await _seed(notebook, had_header)
    cells = [cell for _, cell in code_cells(notebook.document) if runs(cell) and cell["id"] not in door.ran]
    if door.repeats_cells:
        await _repeat(notebook, cells)
        return
    cells = [cell for cell in cells if not is_question(cell["source"])]
    if cells and await door.confirm_catch_up(cells):
        await _run_for_the_first_time(notebook, cells)
    for _, cell in code_cells(notebook.document):
        if runs(cell):
            _refuse_table(notebook, cell, cell["outputs"])
    if top := header.own_cell(notebook.document):
        door.ran.setdefault(top["id"], 0.0)


def _is_edited(document: Notebook) -> bool:
    return bool(cells_removed(document)) or any(each.edited for each in baselines(document).values())


def files_of_edited_cells(notebook: LiveNotebook) -> list[str]:
    """Return the paths that the record lists as written by cells which have since been edited or deleted."""
    document, project = notebook.document, notebook.live.setup.project
    written = [each for each in provenance.recorded(document) if each.access == "written"]
    if not written:
        return []
    unchanged = {document["cells"][index]["id"] for index, each in baselines(document).items() if not each.edited}
    return [str(project.place(each.path)) for each in written if each.cell not in unchanged]


async def run_again(notebook: LiveNotebook, cells: Sequence[Cell]) -> list[tuple[Cell, CellRun]]:
    """Run cells that have run before, without repeating an effect. Return those that didn't fail."""
    dispatcher, succeeded = notebook.live.dispatcher, []
    calls = toolcalls.current(notebook.document | {"cells": list(cells)}, dispatcher.entries)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(dispatcher.without_writes(calls))
        if cells:
            await stack.enter_async_context(guarded(notebook))
        for cell in filter(runs, cells):
            run = await run_cell(notebook.live.kernel, cell["source"], track=True)
            notebook.note_run(cell, run)
            _refuse_early_end(notebook, cell, run)
            if not stops(cell, run.status):
                succeeded.append((cell, run))
                continue
            _refuse_table(notebook, cell, run.outputs)
            # A figure can follow the error.
            why = next((each["evalue"] for each in reversed(errors_in(run.outputs))), "")
            text = f"An earlier cell failed, {_name(notebook, cell)}: {why}"
            if notebook.live.kernel.death is not None:
                raise Error("cell-failed", f"{text} Mend the cell, or ask in a new notebook.")
            notebook.notify(clip(text, 500))
    return succeeded


async def _seed(notebook: LiveNotebook, had_header: bool) -> None:
    """Run the header's statements in a kernel that the user has worked in already."""
    door, found = notebook.door, header.find(notebook.document)
    top, defaults = header.own_cell(notebook.document), parameters.cell_of(notebook.document)
    assert top is not None and defaults is not None and found is not None and found.seed is not None
    if top["id"] not in door.ran:
        code = [cell["source"] for _, cell in code_cells(notebook.document) if cell is not top]
        # In a clean run the header comes first, so a stream that the user has seeded since must keep its state.
        keep = seeding.seeded_streams(cell["source"] for cell in notebook.cells_that_ran())
        statements = seeding.statements(found.seed, *code, workers=found.seed_workers)
        await notebook.call("seed", source="\n".join(statements), keep=keep)
        await notebook.define_helpers(header.calling_helpers(notebook.document))
    if not had_header:
        door.ran[top["id"]] = 0.0
    if defaults["source"].strip() == parameters.HEADING:
        door.ran.setdefault(defaults["id"], 0.0)


async def _run_for_the_first_time(notebook: LiveNotebook, cells: Sequence[Cell]) -> None:
    """Run cells that this kernel has not run. Only one that the user has never run has its effects for real."""

    def is_repeat(cell: Cell) -> bool:
        return cell["execution_count"] is not None or not notebook.door.kernel_is_users

    for are_repeats, group in itertools.groupby(cells, is_repeat):
        async with guarded(notebook) if are_repeats else contextlib.nullcontext():
            for cell in group:
                run = await notebook.door.run_cell(cell)
                notebook.note_run(cell, run)
                notebook.door.edit(notebook.output_edit(cell, run))
                if notebook.door.kernel_is_users:
                    _refuse_early_end(notebook, cell, run)
                if stops(cell, run.status):
                    _refuse_table(notebook, cell, run.outputs)
                    raise Error("earlier-cell-failed", f"The question was not asked: {_name(notebook, cell)} failed.")


def guarded(notebook: LiveNotebook) -> contextlib.AbstractAsyncContextManager[None]:
    """Keep the cells that run in this context from repeating an effect outside the notebook."""
    confirm = functools.partial(confirm_repeat, notebook.door.approve)
    return repeats.guarded(notebook.live.kernel, confirm, is_users=notebook.door.kernel_is_users)


def _refuse_table(notebook: LiveNotebook, cell: Cell, outputs: Sequence[Output]) -> None:
    """Raise if a loader or its expectations have refused a table. Where the file is missing, there is no table."""
    errors = [each for each in errors_in(outputs) if each["ename"] not in ("FileNotFoundError", "NameError")]
    if errors and role_of(cell) in ("loader", "expectations"):
        text = f"The question was not asked: {_name(notebook, cell)} failed.\n{error_text(errors)}"
        raise Error("earlier-cell-failed", text)


def _refuse_early_end(notebook: LiveNotebook, cell: Cell, run: CellRun) -> None:
    if exits_well(run):
        raise Error(
            "earlier-cell-failed",
            f"The question was not asked: {_name(notebook, cell)} ends the notebook with sys.exit, so no later cell "
            "would run. Remove that call, or ask in a new notebook.",
        )


async def _repeat(notebook: LiveNotebook, cells: Sequence[Cell]) -> None:
    """Run a saved notebook in a new kernel. If its results have changed, nothing stale may stand unmarked."""
    succeeded = await run_again(notebook, cells)
    succeeded_ids = {cell["id"] for cell, _ in succeeded}
    failed = [cell for cell in cells if cell["id"] not in succeeded_ids]
    if "files" in ours(notebook.document) and any(not errors_in(cell["outputs"]) for cell in failed):
        notebook.state.keeps_record = True
        notebook.notify("The notebook keeps the outputs and the record of its last good run.")
        return
    masks = masks_of(notebook.document)
    changed = [
        cell
        for cell, run in succeeded
        if cell["outputs"] and compare(cell["outputs"], run.outputs, masks).status == "differs"
    ]
    old_numbers = grounding.known_numbers(notebook.document) if changed else set()
    notebook.door.edit(*(notebook.output_edit(cell, run) for cell, run in succeeded))
    if changed:
        first = _name(notebook, changed[0])
        notebook.notify(f"The notebook now gives other outputs than it held, first at {first}. They are updated.")
        _mark_stale_answers(notebook, old_numbers)


def _mark_stale_answers(notebook: LiveNotebook, old_numbers: set[float]) -> None:
    numbers = grounding.known_numbers(notebook.document)
    for cell in [cell for _, cell in code_cells(notebook.document) if role_of(cell) == "answer"]:
        wording = format1_answers.wording_in(cell["source"])
        flagged = grounding.unsupported(wording, old_numbers)
        if stale := [number for number in grounding.unsupported(wording, numbers) if number not in flagged]:
            text = f"**Out of date.** This was typed into the answer above, and no longer holds: {', '.join(stale)}."
            notebook.door.edit(notebook.insertion(new_cell("plan", ours(cell).get("turn", 0), text), after=cell))
    notebook.door.edit(answers_edit(notebook.document))


def _name(notebook: LiveNotebook, cell: Cell) -> str:
    return name_of(notebook.document["cells"].index(cell), cell)
