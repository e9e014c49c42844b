"""The notebook's record of files, set against what the user's runs have left on disk."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

from modelnb import store
from modelnb.files import open_beneath
from modelnb.notebook.cells import Notebook, ours
from modelnb.notebook.edits import Edit, SetMetadata
from modelnb.proof import provenance
from modelnb.proof.baseline import record_without_hidden, unchanged_cells
from modelnb.proof.compare import compare_files
from modelnb.proof.provenance import FileRecord
from modelnb.proof.runner import CleanRun
from modelnb.sandbox import Project

Content = Callable[[FileRecord], bytes | None]


def record_update(notebook: Notebook, ran_at: Mapping[str, float], run: CleanRun) -> Edit:
    """Return the edit that takes into the record each file of `run` that the user's own runs account for.

    That is an input which a cell has read since it changed, and a written file which is on disk as `run` gives it.
    `ran_at` has the time at which each cell last ran.
    """
    if "files" not in ours(notebook):
        return SetMetadata({})
    project, unchanged = run.setup.project, unchanged_cells(notebook)
    now = {(each.access, each.path): each for each in run.files}
    record = {
        key: each
        for each in provenance.recorded(notebook)
        if (key := (each.access, each.path)) in now or (each.cell in unchanged and each.cell not in ran_at)
    }
    content_of = partial(provenance.written_content, workspace=run.workspace)
    for key, each in now.items():
        if key in record and record[key].sha256 == each.sha256:
            continue
        if each.access == "read":
            is_accounted_for = _changed_at(project.place(each.path)) <= ran_at.get(each.cell, 0.0)
        else:
            is_accounted_for = _is_on_disk(each, project, content_of) is True
        if is_accounted_for:
            record[key] = each
    same_inputs = provenance.inputs(list(record.values())) == provenance.inputs(provenance.recorded(notebook))
    outdated = ran_at.keys() - (unchanged if same_inputs else set())
    return SetMetadata(
        {"files": list(map(asdict, record.values())), "cells": record_without_hidden(notebook, outdated)}
    )


def on_disk(notebook: Notebook, project: Project) -> dict[FileRecord, bool | None]:
    """Return for each written file of the record whether it is so on disk, or None if it is not there."""
    written = provenance.written(provenance.recorded(notebook)).values()
    return {each: _is_on_disk(each, project, _stored) for each in written}


def _is_on_disk(record: FileRecord, project: Project, content_of: Content) -> bool | None:
    path = project.place(record.path)
    # The notebook names the path, so one that its code could not read is not opened.
    if path.is_relative_to(project.root) and project.shows(path):
        with contextlib.suppress(OSError), open_beneath(project.root, path.relative_to(project.root)) as file:
            size, sha256 = provenance.fingerprint(file)
            if sha256 == record.sha256:
                return True
            if size > store.MAX_BLOB_BYTES or (content := content_of(record)) is None:
                return False
            file.seek(0)
            return compare_files(record.path, file.read(size), content).status != "differs"
    return None


def _stored(record: FileRecord) -> bytes | None:
    blob = store.find(record.sha256)
    return blob.read_bytes() if blob else None


def _changed_at(path: Path) -> float:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return float("inf")
