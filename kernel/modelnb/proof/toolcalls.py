"""The calls to host tools that a notebook records."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields

from modelnb import store
from modelnb.errors import UnavailableError
from modelnb.files import digest
from modelnb.notebook import record
from modelnb.notebook.cells import Cell, Notebook, code_cells
from modelnb.notebook.edits import Edit
from modelnb.tools.calls import CallRecord, of_cells

_STORED = [each.name for each in fields(CallRecord) if each.compare]


def recorded(notebook: Notebook) -> list[CallRecord]:
    return [CallRecord(**{name: each[name] for name in _STORED if name in each}) for each in record.calls(notebook)]


def current(notebook: Notebook, live: Iterable[CallRecord]) -> list[CallRecord]:
    """Return the calls that the cells' outputs rest on: those of the live kernel, or else the recorded ones."""
    return of_cells([digest(cell["source"]) for _, cell in code_cells(notebook)], live, recorded(notebook))


def made_by(cells: Iterable[Cell], live: Iterable[CallRecord]) -> list[CallRecord]:
    """Return the calls that these cells have made in the live kernel."""
    return current({"cells": list(cells), "metadata": {}}, live)


def edit_for(notebook: Notebook, entries: Iterable[CallRecord]) -> Edit:
    stored = [{name: value for name, value in asdict(each).items() if name in _STORED} for each in entries]
    return record.calls_edit(notebook, stored)


def require_stored(entries: Sequence[CallRecord]) -> None:
    for entry in {each.sha256: each for each in entries}.values():
        if store.find(entry.sha256) is None:
            other = "" if entry.is_write else ", or call the tools that only read with --fresh-tools"
            raise UnavailableError(
                "data-not-stored",
                f"The recorded result of the tool {entry.tool} is not in this machine's store. Replay a bundle "
                f"(`modelnb export --bundle`) from the machine that recorded it{other}.",
            )
