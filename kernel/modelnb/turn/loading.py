"""Adding a loader cell for each data file: plain pandas, with its path as a parameter."""

import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelnb.errors import InputError
from modelnb.loaders import loader_cell, progress, trials
from modelnb.loaders.reading import PATH, Part, Table, Trial, empty, quote_names
from modelnb.notebook import analysis, helper_source
from modelnb.notebook.cells import Cell, ours
from modelnb.notebook.expectation_cells import loaders_of
from modelnb.notebook.parameters import literal
from modelnb.notebook.turn_entries import short_digest

from .actions import unused_name
from .datafiles import DataFile, within_reach
from .live_notebook import LiveNotebook
from .model_view import has_doubtful_header
from .rendering import outputs_text
from .steps import StepRunner


async def load(notebook: LiveNotebook, steps: StepRunner, files: Sequence[DataFile | Path]) -> list[str]:
    """Load each file that the notebook lacks. Return notes for the author, which hold names and no values."""
    notes = []
    for each in files:
        file = await _examined(notebook, each) if isinstance(each, Path) else each
        if file.note:
            notebook.notify(file.note)
        earlier = _earlier_notes(notebook, file)
        notes += await _load(notebook, steps, file) if earlier is None else earlier
    return notes


async def _examined(notebook: LiveNotebook, path: Path) -> DataFile:
    live = notebook.live
    return await progress.run(lambda: within_reach(path, live.workspace, live.setup.notebook), notebook.door.show)


def _earlier_notes(notebook: LiveNotebook, file: DataFile) -> list[str] | None:
    """Return the notes in the cell that loads this file already, or None if there is none."""
    names = [name for name, value in notebook.parameters.items() if value == file.path]
    for cell in loaders_of(notebook.document):
        if not analysis.analyse(cell["source"]).read.isdisjoint(names):
            notes = re.findall(r"(?m)^# (.*)", cell["source"])
            return _without_values(notebook, cell, notes) if notebook.settings.privacy == "schema" else notes
    return None


def _without_values(notebook: LiveNotebook, loader: Cell, notes: list[str]) -> list[str]:
    """The loader may have been written under another privacy setting, and a user's comment may quote the data."""
    written = {digest for turn in ours(notebook.document).get("turns", ()) for digest in turn.get("sources", ())}
    if short_digest(loader) not in written or has_doubtful_header(loader) or "revised_in" in ours(loader):
        return []
    return [note for note in notes if "Its title has the words" not in note]


async def _load(notebook: LiveNotebook, steps: StepRunner, file: DataFile) -> list[str]:
    taken = await notebook.names()
    # A step may have deleted a table. Its expectations still go by its variable.
    taken.update(name for cell in loaders_of(notebook.document) for name in analysis.analyse(cell["source"]).variables)
    wanted = f"df_{loader_cell.slug(loader_cell.stem(file.path))}_path" if loader_cell.has_first(taken) else "data_path"
    parameter = unused_name(wanted, taken)
    await notebook.provide(file.reading.packages)
    await _examine(notebook, file)
    loader = loader_cell.write(file.reading, file.path, parameter, taken, notebook.settings.sandbox_memory)
    for note in loader.notes:
        notebook.notify(note)
    await notebook.provide(loader.packages)
    await notebook.set_parameters({parameter: file.path})
    outcome = await steps.run("loader", loader.source)
    if not outcome.succeeded:
        raise _unloadable(file, outputs_text(outcome.run.outputs[-1:], 1000))
    return loader.notes


async def _examine(notebook: LiveNotebook, file: DataFile) -> None:
    """Find the tables of each part. A folder's file that has none is left out, unless no file has any."""
    errors = []
    for part in file.reading.parts:
        try:
            await _probe(notebook, file, part)
            part.tables = [await _settled(notebook, file, part, table) for table in part.tables]
        except InputError as error:
            part.tables, part.notes = [], []
            errors.append(error)
            # The error may quote the file, so it is for the user and not for the author.
            file.reading.notes.append(f"Not loaded, since no table can be read from it: {quote_names(part.member)}.")
    if errors and not any(part.tables for part in file.reading.parts):
        raise errors[0]
    for each in errors:
        notebook.notify(each.message)


async def _probe(notebook: LiveNotebook, file: DataFile, part: Part) -> None:
    """List the tables of a file that only the sandbox may open."""
    if part.probe is None:
        return
    code = part.probe.code.replace(PATH, loader_cell.path_code(part, literal(file.path)))
    await notebook.define_helpers([code])
    try:
        part.tables = part.probe.tables(await _found_by(notebook, file, part, code))
    except (ValueError, TypeError, LookupError):
        raise _unloadable(file, "Its list of tables can't be read.", part.member) from None
    if not part.tables:
        raise empty(part.member or file.path, "has no tables")


async def _settled(notebook: LiveNotebook, file: DataFile, part: Part, table: Table) -> Table:
    """Return a table with the code that stays in its cell."""
    if table.without_header and notebook.settings.privacy == "schema":
        hidden = table.without_header()
        table = replace(hidden, name=hidden.name or table.name, origin=table.origin)
    if table.corrected is None or loader_cell.is_too_large(table, notebook.settings.sandbox_memory):
        return table
    path, trial = loader_cell.path_code(part, literal(file.path)), Trial()
    await notebook.define_helpers([trials.code(table, path)])
    for _ in range(trials.MAX_TRIALS):
        try:
            found = await _found_by(notebook, file, part, trials.program(table, path))
            trial = trials.updated(trial, found)
        except (ValueError, TypeError, LookupError):
            raise _unloadable(file, "A trial of its loader gave no result.", part.member) from None
        table = trials.corrected(table, trial)
        if trials.is_settled(found):
            break
    return table


async def _found_by(notebook: LiveNotebook, file: DataFile, part: Part, code: str) -> Any:
    """Run code out of sight, and return its variable `found`, which is untrusted."""
    program = f"import json\nfrom pathlib import Path\n{code}\nprint(json.dumps(found))"
    # In a namespace of its own, so that the notebook's variables don't change, and with none of them but our helpers.
    namespace = f"{{name: value for name, value in globals().items() if name in {helper_source.names()!r}}}"
    note = f"Examining {part.member or file.path}."
    timer = asyncio.get_running_loop().call_later(progress.QUIET_SECONDS * 2, notebook.notify, note)
    try:
        run = await notebook.live.kernel.run(f"exec({program!r}, {namespace})", silent=True)
    finally:
        timer.cancel()
    if run.status != "ok":
        # The traceback would only quote the program. There is none if a reader has crashed the kernel.
        causes = [f"{each['ename']}: {each['evalue']}" for each in run.outputs if each["output_type"] == "error"]
        cause = " ".join(causes[-1].split())[:500] if causes else "its reader stopped"
        raise _unloadable(file, f"It may be damaged or incomplete ({cause}).", part.member)
    return json.loads("".join(each.get("text", "") for each in run.outputs if each.get("name") == "stdout"))


def _unloadable(file: DataFile, error: str, member: str = "") -> InputError:
    path = f"{file.path}/{member}" if member else file.path
    first, _, rest = error.partition("\n")
    return InputError("data-invalid", f"Can't load {path}. {rest or first}\nRepair the file, or export it again.")
