"""Telling papermill how a run goes: its progress bar, its metadata, its log, its stream files and its output."""

import logging
import time
from collections.abc import Sequence
from typing import IO, Any

import nbformat
from papermill.engines import NotebookExecutionManager
from papermill.iorw import write_ipynb

from modelnb.notebook import edits, findings, record
from modelnb.notebook.cells import Notebook, Output, code_cells, copy_of
from modelnb.notebook.turn_entries import answers_edit
from modelnb.proof import run_edits
from modelnb.proof.baseline import runs
from modelnb.proof.result import ReplayResult
from modelnb.proof.runner import CleanRun
from modelnb.sanitize import clean_output, clean_terminal
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.outputs import OUTPUT_TYPES, Collector, Displays, as_output
from modelnb.subkernel.wire import Message

_log = logging.getLogger("papermill")


def warn(*notes: str) -> None:
    for note in notes:
        _log.warning(clean_terminal(note))


class RunProgress:
    """`output` is where papermill saves, if anywhere. `on_first_save` are the notes on what that replaces."""

    def __init__(
        self,
        notebook: Notebook,
        options: dict[str, Any],
        allowed: Sequence[str],
        output: str | None,
        on_first_save: Sequence[str],
    ) -> None:
        self._notebook = notebook
        self._options = options
        self._allowed = allowed
        self._output = output
        self._notes = on_first_save
        self._saves_cells = bool(options.get("output_path")) and output != "-"
        self._saved_at = time.monotonic()
        self._indexes = [index for index, cell in code_cells(notebook) if runs(cell)]
        self._started = 0
        self._displays = Displays()
        self._collector = Collector(self._displays)
        # It gets no path, since it would save twice for each cell, and also a run that can't start.
        self.manager = NotebookExecutionManager(
            nbformat.from_dict(_without_run(notebook)),
            None,
            options.get("log_output", False),
            options.get("progress_bar", True),
        )
        self.manager.notebook_start()

    @property
    def has_begun(self) -> bool:
        return self._started > 0

    def on_cell(self, done: int, total: int) -> None:
        self._advance_to(self._indexes[done])
        self._collector = Collector(self._displays)
        if self._saves_cells:
            self.save()

    def on_message(self, channel: str, message: Message) -> None:
        self._collector.add(message)
        if message.type in OUTPUT_TYPES and not self._displays.captured(message):
            self._log_output(as_output(message.type, message.content))
            every = self._options.get("autosave_cell_every", 30)
            if self._saves_cells and every and time.monotonic() - self._saved_at >= every:
                self._show(self._started - 1, self._collector.outputs)
                self.save()

    def on_result(self, index: int, result: CellRun) -> None:
        if result.status == "stopped" and result.outputs[0].get("ename") == "KeyboardInterrupt":
            # The runner has dropped what the cell gave before it was interrupted.
            result.outputs[:0] = [each for each in self._collector.outputs if each["output_type"] != "error"]
        self._show(index, result.outputs)
        self.manager.nb.cells[index].execution_count = result.count

    def ended(self, run: CleanRun) -> None:
        cells = self.manager.nb.cells
        if run.failed_at is None:
            self._advance_to(len(cells) - 1)
        else:
            self.manager.cell_exception(cells[run.failed_at], run.failed_at)
        self._complete_current()

    def take_outputs(self) -> None:
        """Go over to the notebook that the run was saved in, with papermill's timings."""
        timed, stored = self.manager.nb, nbformat.from_dict(self._notebook)
        for theirs, own in zip([timed, *timed.cells], [stored, *stored.cells], strict=True):
            own.metadata.papermill = theirs.metadata.papermill
        self.manager.nb = stored
        self._tell_notes()

    def save(self) -> None:
        """Save the output as it is. papermill itself does so only if the engine returns."""
        if self._output:
            self._tell_notes()
            write_ipynb(self.manager.nb, self._output)
        self._saved_at = time.monotonic()

    def _tell_notes(self) -> None:
        warn(*self._notes)
        self._notes = ()

    def _show(self, index: int, outputs: Sequence[Output]) -> None:
        self.manager.nb.cells[index].outputs = nbformat.from_dict(
            [clean_output(each, self._allowed) for each in outputs]
        )

    def _advance_to(self, index: int) -> None:
        while self._started <= index:
            self._complete_current()
            self.manager.cell_start(self.manager.nb.cells[self._started], self._started)
            self._started += 1

    def _complete_current(self) -> None:
        if self._started:
            self.manager.cell_complete(self.manager.nb.cells[self._started - 1], self._started - 1)

    def _log_output(self, output: Output) -> None:
        text = output.get("text") or output.get("data", {}).get("text/plain")
        if not isinstance(text, str):
            return
        if self._options.get("log_output"):
            _log.log(logging.WARNING if output.get("name") == "stderr" else logging.INFO, clean_terminal(text))
        stream: IO[str] | None = self._options.get(f"{output.get('name')}_file")
        if stream:
            stream.write(text)
            stream.flush()


def _without_run(notebook: Notebook) -> Notebook:
    """Return a copy with no trace of an earlier run, since a kill may leave it as the output."""
    copy = copy_of(notebook)
    edits.apply(copy, [edits.SetOutputs(cell["id"], cell["source"], [], None) for _, cell in code_cells(copy)])
    verdict = run_edits.verdict_edit(copy, ReplayResult(None, "unverified", reason="The run did not finish."))
    no_run = edits.SetMetadata({"cells": None, "files": None, "calls": record.calls(copy) or None})
    edits.apply(copy, [no_run, answers_edit(copy), verdict])
    edits.apply(copy, findings.update_edits(copy))
    copy["metadata"].pop("widgets", None)
    return copy
