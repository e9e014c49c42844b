"""Telling papermill how a run goes: its progress bar, its metadata, its log and its stream files."""

import logging
from typing import IO, Any

import nbformat
from papermill.engines import NotebookExecutionManager

from modelnb.notebook.cells import Notebook, Output, code_cells
from modelnb.proof.baseline import runs
from modelnb.proof.runner import CleanRun
from modelnb.sanitize import clean_terminal

_log = logging.getLogger("papermill")


def warn(*notes: str) -> None:
    for note in notes:
        _log.warning(clean_terminal(note))


class RunProgress:
    def __init__(self, notebook: Notebook, options: dict[str, Any]) -> None:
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
        timed, stored = self.manager.nb, nbformat.from_dict(self._notebook)
        for theirs, own in zip([timed, *timed.cells], [stored, *stored.cells], strict=True):
            own.metadata.papermill = theirs.metadata.papermill
        self.manager.nb = stored
        for index in run.cells:
            for output in self._notebook["cells"][index]["outputs"]:
                self._log_output(output)

    def save_once(self) -> None:
        """Save the output ourselves, since papermill saves nothing after an error of ours."""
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
        text = output.get("text") or output.get("data", {}).get("text/plain")
        if text and self._options.get("log_output"):
            _log.log(logging.WARNING if output.get("name") == "stderr" else logging.INFO, clean_terminal(text))
        stream: IO[str] | None = self._options.get(f"{output.get('name')}_file")
        if text and stream:
            stream.write(text)
            stream.flush()
