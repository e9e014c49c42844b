"""Does the runs of a form. For a form in our own kernel, which is in a sandbox, it does them as a host tool."""

import ast
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from modelnb import sources
from modelnb.config import Settings, load_settings
from modelnb.errors import Error, InputError
from modelnb.notebook import file, findings, table_notes
from modelnb.notebook.cells import Notebook, Output, code_cells, role_of
from modelnb.proof import origin, provenance, run_setup, saved_run
from modelnb.sandbox.paths import real, within
from modelnb.sandbox.private import private_folder
from modelnb.subkernel.setup import Setup
from modelnb.tools.tool import Limits, Tool, from_function
from modelnb.tools.toolbox import FORM_TOOL, Toolbox
from modelnb.waiting import wait_for

from . import overrides, template, values
from .results import values_in
from .worker import Worker

# The notebook's own limit for a cell ends a run long before this.
_MAX_SECONDS = 100_000


class FormRuns:
    def __init__(self, path: Path, settings: Settings, data: Sequence[Path]) -> None:
        notebook = self._notebook = file.read(path)
        setup = origin.setup_for(path, notebook, settings, data)
        template.prepare(notebook, settings.seed)
        setup = self._setup = run_setup.as_recorded(setup, notebook, lambda text: None)
        # A notebook that ran its own form would never end.
        self._toolbox = Toolbox(setup.project.folder, forms=False)
        self._worker = Worker(setup, notebook, self._toolbox, shares=True)
        # The runs have other parameters, so the notebook's own files are not theirs to replace.
        self._writer = real(path) / "form"

    def run(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Return as JSON the `outputs` to show, and the fields of a RunResult apart from its parameters."""
        chosen = values.typed(given, values.declared(self._notebook))
        overrides.check(self._notebook, chosen)
        setup = self._setup
        notes = sources.refresh(setup.project, setup.settings)
        with private_folder() as folder, saved_run.keeping_granted(setup, self._writer, notes) as watched:
            outcome = wait_for(self._worker.run(chosen, folder, watched=watched))
        read = provenance.inputs(provenance.recorded(outcome.notebook))
        notes += sources.notes_on(list(read), setup.project, setup.settings)
        notes += findings.reminders(outcome.notebook)
        found = values_in(outcome.notebook)
        if found["answer"] is None:
            notes += table_notes.as_text(table_notes.in_cells(outcome.notebook["cells"]))
        told = [{"output_type": "stream", "name": "stderr", "text": f"{note}\n"} for note in notes]
        result = {"status": outcome.status, "seconds": outcome.seconds, "error": outcome.error or None}
        return {"outputs": [*told, *_shown(outcome.notebook)], **result, **found}

    def close(self) -> None:
        self._worker.close()
        self._toolbox.close()


def load(config: Mapping[str, str], limits: Limits) -> list[Tool]:
    """Return the tool for a kernel in `config["folder"]`. It is a write, so no proof or replay repeats a run."""
    latest: dict[object, FormRuns] = {}

    def run_form(notebook: str, given: str, data: list[str], cell_timeout: float | None) -> dict[str, Any]:
        try:
            return runs_for(notebook, data, cell_timeout).run(ast.literal_eval(given))
        except Error as error:
            return {"outputs": [], "status": "not-run", "error": error.message}

    def runs_for(notebook: str, data: list[str], cell_timeout: float | None) -> FormRuns:
        settings = load_settings(cell_timeout=cell_timeout)
        caller = Setup.for_folder(Path(config["folder"]), settings)
        path = _allowed(notebook, data, caller)
        version = path, path.stat().st_ctime_ns, repr(settings), repr(caller.project.grants(settings))
        if version not in latest:
            while latest:
                latest.popitem()[1].close()
            latest[version] = FormRuns(path, settings, ())
        return latest[version]

    return [from_function(run_form, "reversible", name=FORM_TOOL, seconds=_MAX_SECONDS)]


def _allowed(notebook: str, data: list[str], caller: Setup) -> Path:
    """Return the notebook's path, if running it gives the calling code nothing that it lacks."""
    project, grants = caller.project, caller.project.grants(caller.settings)
    for name in data:
        if not provenance.in_reach(place := project.place(name), caller):
            raise InputError("usage", f"In this kernel, `data` can't open {place}. Run: modelnb allow --read {place}")
    path = real(project.place(notebook))
    # Code that could write the notebook could choose its pins, and so what the host asks the package index for.
    if project.shows(path) and os.path.isfile(path) and not within(path, [project.outputs, *grants.write]):
        other = origin.setup_for(path, file.read(path), caller.settings).project
        is_shown = other.folder == project.folder or project.shows(other.folder)
        if is_shown and other.root.is_relative_to(project.root) and other.grants(caller.settings) == grants:
            return path
    raise InputError(
        "usage",
        "In this kernel, a form can run only a notebook that is in the same project, has the same grants, and lies "
        "where code can't write. Move the notebook beside this one, or show the form on a stock kernel.",
    )


def _shown(notebook: Notebook) -> list[Output]:
    """Return the answers and figures. For a notebook without an answer, add all that its last cell shows."""
    cells = [cell for _, cell in code_cells(notebook) if cell["outputs"]]
    whole = [cell for cell in cells if role_of(cell) == "answer"] or cells[-1:]
    return [
        output
        for cell in cells
        for output in cell["outputs"]
        if output["output_type"] != "error"
        if cell in whole or any(kind.startswith(("image/", "application/vnd.")) for kind in output.get("data", {}))
        if "application/vnd.jupyter.widget-view+json" not in output.get("data", {})
    ]
