"""A loader cell for each data file: plain pandas, with its path as a parameter."""

import json
import re
from collections.abc import Sequence

from modelnb.errors import InputError
from modelnb.loaders import loader_cell
from modelnb.loaders.reading import PATH, Part, empty
from modelnb.notebook.cells import code_cells, role_of
from modelnb.notebook.parameters import literal

from .datafiles import DataFile
from .events import Notice
from .observation import outputs_text
from .steps import unused
from .workbench import Workbench


async def load(bench: Workbench, files: Sequence[DataFile]) -> list[str]:
    """Returns notes for the model. They hold names, and no value from the data."""
    notes = []
    for file in files:
        if file.note:
            bench.emit(Notice(file.note))
        earlier = _earlier_notes(bench, file)
        notes += await _load(bench, file) if earlier is None else earlier
    return notes


def _earlier_notes(bench: Workbench, file: DataFile) -> list[str] | None:
    """None unless the file is loaded already."""
    names = [name for name, value in bench.parameters.items() if value == file.path]
    for _, cell in code_cells(bench.notebook):
        if role_of(cell) == "loader" and any(re.search(rf"\(\s*{name}\b", cell["source"]) for name in names):
            return re.findall(r"(?m)^# (.*)", cell["source"])
    return None


async def _load(bench: Workbench, file: DataFile) -> list[str]:
    taken = await bench.names()
    wanted = f"df_{loader_cell.slug(loader_cell.stem(file.path))}_path" if loader_cell.has_first(taken) else "data_path"
    parameter = unused(wanted, taken)
    await bench.provide(file.reading.packages)
    for part in file.reading.parts:
        await _probe(bench, file, part)
    loader = loader_cell.write(file.reading, file.path, parameter, taken, bench.live.setup.settings.sandbox_memory)
    for note in loader.notes:
        bench.emit(Notice(note))
    await bench.provide(loader.packages)
    await bench.set_parameters({parameter: file.path})
    outcome = await bench.attempt("loader", loader.source)
    if not outcome.succeeded:
        raise _unloadable(file, outputs_text(outcome.run.outputs[-1:], 1000))
    return loader.notes


async def _probe(bench: Workbench, file: DataFile, part: Part) -> None:
    if part.probe is None:
        return
    code = part.probe.code.replace(PATH, loader_cell.path_code(part, literal(file.path)))
    program = f"import json\nfrom pathlib import Path\n{code}\nprint(json.dumps(found))"
    # In a namespace of its own, so that the notebook's variables don't change.
    run = await bench.live.kernel.run(f"exec({program!r}, {{}})", silent=True)
    if run.status != "ok":
        raise _unloadable(file, outputs_text(run.outputs[-1:], 1000))
    printed = "".join(each.get("text", "") for each in run.outputs if each.get("name") == "stdout")
    try:
        part.tables = part.probe.tables(json.loads(printed))
    except (ValueError, TypeError, LookupError):
        raise _unloadable(file, "Its list of tables can't be read.") from None
    if not part.tables:
        raise empty(part.member or file.path, "has no tables")


def _unloadable(file: DataFile, error: str) -> InputError:
    first, _, rest = error.partition("\n")
    return InputError("data-invalid", f"Can't load {file.path}. {rest or first}\nRepair the file, or export it again.")
