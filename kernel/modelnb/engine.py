"""`papermill --engine modelnb`: papermill's door to the runner.

papermill loads this module at every start, while it is itself being imported. So nothing is imported at the top
that costs time, and `Engine` has the methods of papermill's base class without deriving from it.
"""

from __future__ import annotations

import json
import logging
import os
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from modelnb.errors import Error

if TYPE_CHECKING:
    from modelnb.agent.open_questions import Answered
    from modelnb.notebook.cells import Cell, Notebook, Output
    from modelnb.proof.runner import CleanRun
    from modelnb.subkernel.setup import Setup

_log = logging.getLogger("papermill")
# `--inject-paths` adds these to any notebook.
_PAPERMILLS_OWN = ("PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH")


class Engine:
    @classmethod
    def nb_kernel_name(cls, nb: Any, name: str | None = None) -> str:
        """No kernelspec is looked up: the `python` setting chooses the interpreter."""
        return name or str(nb.metadata.get("kernelspec", {}).get("name", "modelnb"))

    @classmethod
    def nb_language(cls, nb: Any, language: str | None = None) -> str:
        return "python"

    @classmethod
    def execute_notebook(cls, nb: Any, kernel_name: str, execution_timeout: float | None = None, **options: Any) -> Any:
        """papermill saves what this returns, and raises its own error if a cell has failed."""
        from modelnb.config import load_settings
        from modelnb.files import require_folder_for
        from modelnb.notebook import file
        from modelnb.proof import origin
        from modelnb.subkernel.setup import Setup
        from modelnb.waiting import wait_for

        try:
            # For papermill, a timeout that is not positive is none.
            settings = load_settings(cell_timeout=execution_timeout if (execution_timeout or 0) > 0 else None)
            source, target = (_local(nb.metadata.papermill.get(key)) for key in ("input_path", "output_path"))
            # The input may also be a notebook's JSON itself.
            source = source if source and os.path.isfile(source) else None
            notebook = file.parse(json.loads(json.dumps(nb, default=str)), str(source or "The input"))
            if target:
                require_folder_for(target)
            if source and not _cwd_is_given():
                setup = origin.setup_for(source, notebook, settings)
                _tell(*origin.notes(source, notebook, setup.project.folder, option="--cwd"))
            else:
                setup = Setup.for_folder(Path.cwd(), settings)
            return wait_for(_execute(notebook, setup, target, options))
        except Error as error:
            raise _for_click(error) from None


async def _execute(notebook: Notebook, setup: Setup, target: Path | None, options: dict[str, Any]) -> Any:
    from modelnb.proof import origin, run_edits, saved_run
    from modelnb.proof.runner import RunOptions, clean_run

    answered, pin_anew = await _prepare(notebook, setup)
    setup, unanswered = answered.setup, [tally.reason for tally in answered.tallies if tally.status != "answered"]
    how = RunOptions("record", calls=answered.writes, afresh="all", first_new=answered.cells_run)
    report = _Report(notebook, options)
    try:
        async with clean_run(setup, notebook, how, report.on_cell) as run:
            report.ended(run)
            pinned = await run_edits.pin(setup, notebook, run.modules) if pin_anew and run.failed_at is None else None
            saved_run.save(notebook, run, pinned)
        if target:
            origin.mark(notebook, target, setup.project.folder)
        else:
            origin.unmark(notebook)
        report.take_outputs(run)
    finally:
        report.manager.notebook_complete()
    _tell(*setup.environment.notes, *run.notes, *(pinned.notes if pinned else ()))
    if unanswered and run.failed_at is None:
        report.save_once()
        raise Error("no-answer", f"A question has no answer. {unanswered[0]} The work so far is in the output.")
    return report.manager.nb


async def _prepare(notebook: Notebook, setup: Setup) -> tuple[Answered, bool]:
    """Answers the open questions. Also returns whether to pin anew."""
    import asyncio

    from modelnb.agent import open_questions
    from modelnb.notebook import expand, header
    from modelnb.notebook.cells import KERNELSPEC
    from modelnb.proof import run_setup, saved_run

    # A stored turn may bring parameters, and holds for their defaults.
    injected = _take_injected(notebook)
    expand.expand_cells(notebook, setup.settings.output_allow)
    if injected:
        _inject(notebook, injected)
    found, questions = header.find(notebook), open_questions.find(notebook)
    pin_anew = bool(questions) or not (found and found.format and found.pins)
    surround = run_setup.to_record if pin_anew else run_setup.as_recorded
    setup = await asyncio.to_thread(surround, setup, notebook, _tell)
    notebook["metadata"].setdefault("kernelspec", dict(KERNELSPEC))
    saved_run.prepare(notebook, setup.settings.seed)
    answered = await open_questions.answer_all(notebook, setup, _tell) if questions else open_questions.Answered(setup)
    return answered, pin_anew


def _take_injected(notebook: Notebook) -> Cell | None:
    """The cell of this call's parameters: papermill has put its metadata on all that it read from the file."""
    from modelnb.notebook.cells import tags_of
    from modelnb.notebook.parameters import INJECTED

    cells: list[Cell] = notebook["cells"]
    for index, cell in enumerate(cells):
        if INJECTED in tags_of(cell) and "papermill" not in cell["metadata"]:
            return cells.pop(index)
    return None


def _inject(notebook: Notebook, cell: Cell) -> None:
    from modelnb.notebook import edits, parameters
    from modelnb.sweep.values import declared, typed

    given = notebook["metadata"]["papermill"]["parameters"]
    paths = {name: value for name, value in given.items() if name in _PAPERMILLS_OWN}
    chosen = {name: value for name, value in given.items() if name not in paths}
    values = (typed(chosen, declared(notebook)) if chosen else {}) | paths
    # The metadata is JSON, which has no sets.
    given |= json.loads(json.dumps(values, default=list))
    defaults = parameters.cell_of(notebook)
    cell["source"] = f"# Parameters\n{parameters.lines(values)}\n"
    edits.apply(notebook, [edits.Insert(cell, defaults["id"] if defaults else None)])


class _Report:
    """Tells papermill how the run goes: its progress bar, its metadata, its log and its stream files."""

    def __init__(self, notebook: Notebook, options: dict[str, Any]) -> None:
        import nbformat
        from papermill.engines import NotebookExecutionManager

        from modelnb.notebook.cells import code_cells
        from modelnb.proof.baseline import runs

        self._notebook = notebook
        self._options = options
        self._indexes = [index for index, cell in code_cells(notebook) if runs(cell)]
        self._started = 0
        # It gets no path to save to before there are outputs, so a run that can't start leaves no file.
        self.manager = NotebookExecutionManager(
            nbformat.from_dict(notebook), None, options.get("log_output", False), options.get("progress_bar", True)
        )
        self.manager.notebook_start()

    def on_cell(self, done: int, total: int) -> None:
        self._advance_to(self._indexes[done])

    def ended(self, run: CleanRun) -> None:
        cells = self.manager.nb.cells
        if run.failed_at is None:
            self._advance_to(len(cells) - 1)
        else:
            self.manager.cell_exception(cells[run.failed_at], run.failed_at)
        self._complete_current()

    def take_outputs(self, run: CleanRun) -> None:
        import nbformat

        timed, stored = self.manager.nb, nbformat.from_dict(self._notebook)
        for theirs, own in zip([timed, *timed.cells], [stored, *stored.cells], strict=True):
            own.metadata.papermill = theirs.metadata.papermill
        self.manager.nb = stored
        for index in run.cells:
            for output in self._notebook["cells"][index]["outputs"]:
                self._log_output(output)

    def save_once(self) -> None:
        """For an error of ours, after which papermill saves nothing."""
        self.manager.output_path = self.manager.nb.metadata.papermill.get("output_path")
        self.manager.save()

    def _advance_to(self, index: int) -> None:
        while self._started <= index:
            self._complete_current()
            self.manager.cell_start(self.manager.nb.cells[self._started], self._started)
            self._started += 1

    def _complete_current(self) -> None:
        if self._started:
            self.manager.cell_complete(self.manager.nb.cells[self._started - 1], self._started - 1)

    def _log_output(self, output: Output) -> None:
        from modelnb.sanitize import clean_terminal

        text = output.get("text") or output.get("data", {}).get("text/plain")
        if text and self._options.get("log_output"):
            _log.log(logging.WARNING if output.get("name") == "stderr" else logging.INFO, clean_terminal(text))
        stream: IO[str] | None = self._options.get(f"{output.get('name')}_file")
        if text and stream:
            stream.write(text)
            stream.flush()


def _local(path: object) -> Path | None:
    """None for a stream, a URL, or a notebook that was given as an object."""
    from papermill.iorw import papermill_io

    handler = papermill_io.get_handler("local")
    if not isinstance(path, str) or papermill_io.get_handler(path) is not handler:
        return None
    # papermill has changed to `--cwd` by now. Its handler tells where it started, when given another place.
    start = handler.cwd(None)
    handler.cwd(start)
    return Path(start or ".", path).resolve()


def _cwd_is_given() -> bool:
    """papermill doesn't pass `cwd` on, and a change of folder would not show `--cwd .`."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "papermill.execute":
        frame = frame.f_back
    return frame is not None and frame.f_locals.get("cwd") is not None


def _tell(*notes: str) -> None:
    from modelnb.sanitize import clean_terminal

    for note in notes:
        _log.warning(clean_terminal(note))


def _for_click(error: Error) -> Exception:
    """The same error, which papermill's command shows without a traceback, and exits with its code."""
    from click import ClickException

    from modelnb.sanitize import clean_terminal

    class Refusal(type(error), ClickException):  # type: ignore[misc]
        def __init__(self) -> None:
            ClickException.__init__(self, clean_terminal(error.message))
            self.code = error.code

        def __reduce__(self) -> tuple[type[Error], tuple[str, str]]:
            """A process pool sends errors back by pickle."""
            return type(error), (error.code, error.message)

    return Refusal()
