"""A loader cell for each data file: a plain pandas call, with its path as a parameter."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from modelnb.errors import InputError
from modelnb.notebook.cells import code_cells, role_of

from .datafiles import DataFile
from .events import Notice
from .observation import outputs_text
from .steps import unused
from .workbench import Workbench


async def load(bench: Workbench, files: Sequence[DataFile]) -> None:
    for file in files:
        for note in filter(None, [file.note, *file.reading.notes]):
            bench.emit(Notice(note))
        if not _is_loaded(bench, file):
            await _load(bench, file)


def _is_loaded(bench: Workbench, file: DataFile) -> bool:
    loaders = "\n".join(cell["source"] for _, cell in code_cells(bench.notebook) if role_of(cell) == "loader")
    return any(value == file.path and re.search(rf"\({name}\b", loaders) for name, value in bench.parameters.items())


async def _load(bench: Workbench, file: DataFile) -> None:
    taken = await bench.names()
    stem = re.sub(r"[^a-z0-9]+", "_", PurePath(file.path).stem.lower()).strip("_")[:30] or "table"
    name = unused(f"df_{stem}", taken) if "df" in taken else "df"
    parameter = unused("data_path" if name == "df" else f"{name}_path", taken)
    await bench.provide(file.reading.packages)
    await bench.set_parameters({parameter: file.path})
    notes = "".join(f"# {note}\n" for note in file.reading.notes)
    source = f"import pandas as pd\n\n{notes}{name} = {file.reading.call(parameter)}\n{name}.shape"
    outcome = await bench.attempt("loader", source)
    if not outcome.succeeded:
        error = outputs_text(outcome.run.outputs[-1:], 1000).partition("\n")
        raise InputError(
            "data-invalid",
            f"Can't load {file.path}. {error[2] or error[0]}\nRepair the file, or export it again.",
        )
