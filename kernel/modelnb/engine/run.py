"""One run under papermill: its parameters, its open questions, and the clean run that is saved."""

import asyncio
import contextlib
import json
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from papermill.iorw import papermill_io

from modelnb import sources
from modelnb.config import load_settings
from modelnb.errors import Error
from modelnb.files import digest, require_folder_for
from modelnb.kept import Owner
from modelnb.notebook import answer, edits, expand, file, findings, header, parameters, table_notes
from modelnb.notebook.cells import KERNELSPEC, Cell, Notebook, code_cells, tags_of
from modelnb.notebook.parameters import INJECTED
from modelnb.notebook.questions import is_question
from modelnb.proof import origin, replaced_outputs, run_edits, run_setup, saved_run
from modelnb.proof.baseline import runs
from modelnb.proof.runner import RunOptions, clean_run
from modelnb.subkernel.setup import Setup
from modelnb.sweep import overrides
from modelnb.sweep.values import declared, typed
from modelnb.waiting import wait_for

from .progress import RunProgress, warn

# `--inject-paths` adds these to any notebook.
_PAPERMILLS_OWN = ("PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH")


def execute(nb: Any, execution_timeout: float | None, options: dict[str, Any]) -> Any:
    """Run papermill's notebook object, and return the one that it is to save."""
    if execution_timeout is not None and execution_timeout <= 0:
        # For papermill this means no limit, which the setting has no value for.
        settings = replace(load_settings(), cell_timeout=math.inf)
    else:
        settings = load_settings(cell_timeout=execution_timeout)
    source, target = (_local(nb.metadata.papermill.get(key)) for key in ("input_path", "output_path"))
    # The input may also be a notebook's JSON itself.
    source = source if source and os.path.isfile(source) else None
    notebook = file.parse(json.loads(json.dumps(nb, default=str)), str(source or "The input"))
    if target:
        require_folder_for(target)
    if source and not _cwd_is_given():
        setup = origin.setup_for(source, notebook, settings)
        warn(*origin.notes(source, notebook, setup.project.folder, option="--cwd"))
    else:
        setup = Setup.for_folder(Path.cwd(), settings)
    warn(*sources.refresh(setup.project, settings))
    with _sigterm_as_interrupt():
        return wait_for(_execute(notebook, setup, source, target, options))


async def _execute(
    notebook: Notebook, setup: Setup, source: Path | None, target: Path | None, options: dict[str, Any]
) -> Any:
    # A stored turn may bring parameters, and holds for their defaults.
    injected = _take_injected(notebook)
    expand.expand_cells(notebook, setup.settings.output_allow)
    if injected:
        _inject(notebook, injected)
    questions = [cell for _, cell in code_cells(notebook) if runs(cell) and is_question(cell["source"])]
    found = header.find(notebook)
    pin_anew = bool(questions) or not (found and found.format and found.pins)
    setup = await asyncio.to_thread(run_setup.to_record if pin_anew else run_setup.as_recorded, setup, notebook, warn)
    notebook["metadata"].setdefault("kernelspec", dict(KERNELSPEC))
    saved_run.prepare(notebook, setup.settings.seed)
    output = str(target) if target else notebook["metadata"]["papermill"].get("output_path")
    if source and not target:
        # No file holds this run, so its files belong to a name that stands for this input and output.
        owner, displaced = Owner(source.with_name(digest([source.name, output]))), list[str]()
        owner.note_source(source)
    else:
        owner, displaced = replaced_outputs.take_over(target, source)
    answered, how, notes = None, RunOptions("record"), list(setup.environment.notes)

    def begin() -> RunProgress:
        return RunProgress(notebook, options, setup.settings.output_allow, output, displaced)

    if questions:
        # Most runs have no question, and needn't load the agent.
        from .door import answer_all

        try:
            answered = await answer_all(notebook, questions, replace(setup, notebook=owner.notebook))
        except asyncio.CancelledError:
            begin().save()
            raise
        setup, owner = replace(answered.setup, notebook=setup.notebook), Owner(owner.notebook)
        how = RunOptions("record", calls=answered.writes, afresh="all", first_new=answered.cells_run)
    progress = begin()
    how = replace(how, on_message=progress.on_message, on_result=progress.on_result, ends_on_cancel=True)
    try:
        with saved_run.keeping_granted(setup, owner.notebook, notes) as watched:
            async with clean_run(setup, notebook, how, progress.on_cell) as run:
                watched(run)
                progress.ended(run)
                pinned = (
                    await run_edits.pin(setup, notebook, run.modules) if pin_anew and run.failed_at is None else None
                )
                verdict = answered.verdict_on(notebook, run) if answered else None
                # On a stock kernel these would still hold what earlier runs put there, so that must be kept.
                owner.claim(dict.fromkeys(map(str, run.appended)))
                saved_run.save(notebook, run, pinned, owner)
                notes += [*run.notes, *(pinned.notes if pinned else ())]
                notes += table_notes.as_text(table_notes.in_cells(notebook["cells"]))
                remarks = answer.remarks_in(notebook["cells"])
                notes += answer.marks_as_text(remarks)
                notes += [] if questions else findings.reminders(notebook)
        if verdict:
            edits.apply(notebook, [run_edits.verdict_edit(notebook, verdict)])
        if target:
            origin.mark(notebook, target, setup.project.folder)
        else:
            origin.unmark(notebook)
        progress.take_outputs()
        owner.sign(replaced_outputs.signature(notebook, source))
    except BaseException as error:
        if progress.has_begun or isinstance(error, asyncio.CancelledError):
            progress.save()
        raise
    finally:
        progress.manager.notebook_complete()
        warn(*notes)
    refusal = answered.error(verdict) if answered and verdict else None
    if refusal is None and remarks.false_claims and run.failed_at is None:
        refusal = Error("false-claims", f"{answer.false_claims_error(remarks.false_claims)} The output is saved.")
    task = asyncio.current_task()
    if refusal or (task and task.cancelling()):
        progress.save()
    if refusal:
        raise refusal
    return progress.manager.nb


@contextlib.contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Let SIGTERM save the run so far as Ctrl-C does, and then end the process. A program's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is not interrupt:
            signal.raise_signal(signal.SIGTERM)


def _take_injected(notebook: Notebook) -> Cell | None:
    """Take out the cell of this call's parameters. Only one that was read from the file has papermill's metadata."""
    cells: list[Cell] = notebook["cells"]
    for index, cell in enumerate(cells):
        if INJECTED in tags_of(cell) and "papermill" not in cell["metadata"]:
            return cells.pop(index)
    return None


def _inject(notebook: Notebook, cell: Cell) -> None:
    given = notebook["metadata"]["papermill"]["parameters"]
    paths = {name: value for name, value in given.items() if name in _PAPERMILLS_OWN}
    chosen = {name: value for name, value in given.items() if name not in paths}
    values = (typed(chosen, declared(notebook)) if chosen else {}) | paths
    # The metadata is JSON, which has no sets.
    given |= json.loads(json.dumps(values, default=list))
    overrides.check(notebook, chosen)
    defaults = parameters.last_setting(notebook, chosen)
    cell["source"] = f"# Parameters\n{parameters.lines(values)}\n"
    edits.apply(notebook, [edits.Insert(cell, defaults["id"] if defaults else None)])


def _local(path: object) -> Path | None:
    """Return a local file's path, or None for a stream, a device, a URL, or a notebook that was given as an object."""
    handler = papermill_io.get_handler("local")
    if not isinstance(path, str) or papermill_io.get_handler(path) is not handler:
        return None
    # papermill has changed to `--cwd` by now. Its handler tells where it started, when given another place.
    start = handler.cwd(None)
    handler.cwd(start)
    local = Path(start or ".", path)
    return None if local.is_char_device() or local.is_fifo() else local.resolve()


def _cwd_is_given() -> bool:
    """Look up `cwd` in papermill's frame: it isn't passed on, and `--cwd .` changes no folder."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "papermill.execute":
        frame = frame.f_back
    return frame is not None and frame.f_locals.get("cwd") is not None
