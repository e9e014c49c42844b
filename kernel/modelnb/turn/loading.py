"""Adding a loader cell for each data file: plain pandas, with its path as a parameter."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from modelnb.errors import InputError
from modelnb.loaders import loader_cell
from modelnb.loaders.reading import PATH, Part, empty
from modelnb.notebook import analysis
from modelnb.notebook.cells import code_cells, role_of
from modelnb.notebook.parameters import literal

from .actions import unused_name
from .datafiles import DataFile, within_reach
from .live_notebook import LiveNotebook
from .rendering import outputs_text
from .steps import StepRunner


async def load(notebook: LiveNotebook, steps: StepRunner, files: Sequence[DataFile | Path]) -> list[str]:
    """Load each file that the notebook lacks. Return notes for the author, which hold names and no values."""
    notes = []
    for each in files:
        file = within_reach(each, notebook.live.workspace) if isinstance(each, Path) else each
        if file.note:
            notebook.notify(file.note)
        earlier = _earlier_notes(notebook, file)
        notes += await _load(notebook, steps, file) if earlier is None else earlier
    return notes


def _earlier_notes(notebook: LiveNotebook, file: DataFile) -> list[str] | None:
    """Return the notes in the cell that loads this file already, or None if there is none."""
    names = [name for name, value in notebook.parameters.items() if value == file.path]
    for _, cell in code_cells(notebook.document):
        if role_of(cell) == "loader" and not analysis.analyse(cell["source"]).read.isdisjoint(names):
            return re.findall(r"(?m)^# (.*)", cell["source"])
    return None


async def _load(notebook: LiveNotebook, steps: StepRunner, file: DataFile) -> list[str]:
    taken = await notebook.names()
    wanted = f"df_{loader_cell.slug(loader_cell.stem(file.path))}_path" if loader_cell.has_first(taken) else "data_path"
    parameter = unused_name(wanted, taken)
    await notebook.provide(file.reading.packages)
    for part in file.reading.parts:
        await _probe(notebook, file, part)
    loader = loader_cell.write(file.reading, file.path, parameter, taken, notebook.settings.sandbox_memory)
    for note in loader.notes:
        notebook.notify(note)
    await notebook.provide(loader.packages)
    await notebook.set_parameters({parameter: file.path})
    outcome = await steps.run("loader", loader.source)
    if not outcome.succeeded:
        raise _unloadable(file, outputs_text(outcome.run.outputs[-1:], 1000))
    return loader.notes


async def _probe(notebook: LiveNotebook, file: DataFile, part: Part) -> None:
    """List the tables of a file that only the sandbox may open."""
    if part.probe is None:
        return
    code = part.probe.code.replace(PATH, loader_cell.path_code(part, literal(file.path)))
    program = f"import json\nfrom pathlib import Path\n{code}\nprint(json.dumps(found))"
    # In a namespace of its own, so that the notebook's variables don't change.
    run = await notebook.live.kernel.run(f"exec({program!r}, {{}})", silent=True)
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
