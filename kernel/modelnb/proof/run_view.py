"""One run of a notebook, saved or just made, in the form in which two are set side by side."""

from dataclasses import dataclass
from pathlib import Path

from modelnb.notebook import file, parameters, record
from modelnb.notebook.cells import Notebook, code_cells, copy_of, ours, tags_of

from . import origin, provenance
from .baseline import baselines
from .provenance import FileRecord
from .runner import CleanRun


@dataclass(frozen=True)
class RunView:
    """The `notebook` holds the run's outputs. `files` and `packages` are None if the run has no record of them."""

    notebook: Notebook
    folder: Path
    files: list[FileRecord] | None
    packages: dict[str, str] | None


def of_file(path: Path) -> RunView:
    notebook = without_outdated_record(file.read(path))
    return of_notebook(notebook, origin.folder_of(path, notebook))


def of_notebook(notebook: Notebook, folder: Path) -> RunView:
    stored = ours(notebook)
    packages = record.packages(notebook) if "packages" in stored else None
    if packages is not None and (python := record.platform(notebook).get("python")):
        packages = {"python": python, **packages}
    return RunView(notebook, folder, provenance.recorded(notebook) if "files" in stored else None, packages)


def of_clean_run(saved: RunView, run: CleanRun) -> RunView:
    """Return a new run of the `saved` one. Its outputs are not filtered."""
    notebook, environment = copy_of(saved.notebook), run.setup.environment
    for index, cell in code_cells(notebook):
        cell["outputs"] = run.cells[index].outputs if index in run.cells else []
    installed = {name: each.version for name, each in environment.distributions.items()}
    installed["python"] = environment.version
    packages = {name: installed[name] for name in saved.packages or () if name in installed}
    files = list(run.files)
    if run.failed_at is not None:
        # The cells that were not reached may well use their files as before.
        used = {(each.path, each.access) for each in files}
        files += [each for each in saved.files or () if (each.path, each.access) not in used]
    return RunView(notebook, saved.folder, files, packages)


def without_outdated_record(notebook: Notebook) -> Notebook:
    """Return the notebook itself, or a copy without the record if that is of a run with other parameters."""
    if not _rerun_by_papermill(notebook):
        return notebook
    kept = {key: value for key, value in ours(notebook).items() if key not in ("files", "cells")}
    return notebook | {"metadata": notebook["metadata"] | {"modelnb": kept}}


def _rerun_by_papermill(notebook: Notebook) -> bool:
    """Return whether plain papermill injected the parameters and ran them, which leaves the old record in place."""
    for index, baseline in baselines(notebook).items():
        cell = notebook["cells"][index]
        if baseline.edited and parameters.INJECTED in tags_of(cell):
            match cell["metadata"].get("papermill"), notebook["metadata"].get("papermill"):
                case {"status": "completed"}, {"parameters": dict(given)}:
                    values = parameters.values_of({"cells": [cell]})
                    return all(given.get(name) == value for name, value in values.items())
    return False
