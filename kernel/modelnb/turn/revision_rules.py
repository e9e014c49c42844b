"""What a revision may change: which cells, which parameters, and when the user must agree."""

from collections.abc import Mapping
from pathlib import Path

from modelnb.errors import InputError
from modelnb.notebook import analysis, expectation_cells, parameters
from modelnb.notebook.cells import Cell, code_cells, ours, role_of, tags_of
from modelnb.notebook.turn_entries import short_digest
from modelnb.text import clip

from .approval import Refused
from .datafiles import within_reach
from .live_notebook import LiveNotebook

_FIXED = {
    "header": "is the header, which is written for you",
    "expectations": "holds a table's expectations, which only the user may change",
}


def target(notebook: LiveNotebook, id: str, kind: str) -> Cell:
    """Return the cell that an action of this kind names. Raise Refused if it can't be revised in that way."""
    cells = notebook.document["cells"]
    cell: Cell | None = next((each for each in cells if each["id"] == id), None)
    if cell is None:
        raise Refused(_unknown(cells, id))
    role = role_of(cell)
    if cell["cell_type"] != "code":
        raise Refused(f"Cell {id} is text. Only code and answers can be revised.")
    if role in _FIXED:
        raise Refused(f"Cell {id} {_FIXED[role]}.")
    if parameters.is_parameters(cell):
        raise Refused(f"Cell {id} holds the parameters. Change them with `parameters replace`.")
    if kind == "retract" and role == "loader":
        raise Refused(f"Cell {id} is a loader, which can't be retracted. Replace it, or change its path parameter.")
    if (role == "answer") != (kind == "answer"):
        how = "an answer: reword it with `answer replace`" if role == "answer" else "code, which only code can replace"
        raise Refused(f"Cell {id} is {how}.")
    if not notebook.door.can_change(cell):
        raise Refused(f"Cell {id} can't be changed in this client. Add a step, or say what the user should edit.")
    return cell


def is_users(notebook: LiveNotebook, cell: Cell) -> bool:
    """Return whether the user wrote a cell or has edited it. Without a record of how we wrote it, they may have."""
    if role_of(cell) is None or cell["id"] in notebook.state.edited_by_user:
        return True
    if role_of(cell) == "parameters" or ours(cell).get("turn") == notebook.state.number:
        return False
    return not any(short_digest(cell) in turn.get("sources", ()) for turn in ours(notebook.document).get("turns", ()))


def changed_values(notebook: LiveNotebook, text: str) -> dict[str, object]:
    """Return the parameters that `text` gives other values. A data file gets the path by which code can read it."""
    try:
        values = parameters.parse(text)
    except ValueError as error:
        raise Refused(f"The parameters were refused: {error}.") from None
    known, document = notebook.parameters, notebook.document
    injected = [cell["source"] for _, cell in code_cells(document) if parameters.INJECTED in tags_of(cell)]
    loaders = expectation_cells.loaders_of(document)
    paths = {table.path for loader in loaders for table in expectation_cells.tables_of(document, loader)}
    for name in values:
        if name not in known:
            raise Refused(f"There is no parameter `{name}`. A plain `parameters` fence adds one.")
        if any(name in analysis.analyse(source).defined for source in injected):
            raise Refused(f"`{name}` was given for this run with -p, which overrides its default. Ask for another run.")
        if name in paths and values[name] != known[name]:
            values[name] = _data_path(notebook, name, values[name])
    changed = {name: value for name, value in values.items() if repr(value) != repr(known[name])}
    if not changed:
        raise Refused("The parameters have these values already.")
    return changed


def with_values(cell: Cell, values: Mapping[str, object]) -> str:
    """Return the source of a parameters cell with other values. Its comments and the order of its lines stay."""
    if (source := parameters.with_values(cell["source"], values)) is None:
        raise Refused(f"The parameters in cell {cell['id']} are not `name = value` lines. The user can edit them.")
    return source


def _data_path(notebook: LiveNotebook, name: str, value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise Refused(f"`{name}` must be the path of a data file.")
    try:
        file = within_reach(Path(value), notebook.live.workspace, notebook.live.setup.notebook)
    except InputError as error:
        # The reason why a file is no table may quote it.
        if notebook.settings.privacy == "schema" and error.code not in ("data-missing", "data-hidden"):
            notebook.notify(error.message)
            raise Refused(f"{clip(value, 200)} can't be read as a table.") from None
        raise Refused(error.message) from None
    if file.note:
        notebook.notify(file.note)
    return file.path


def _unknown(cells: list[Cell], id: str) -> str:
    details = next((ours(cell) for cell in cells if ours(cell).get("was") == id), {})
    if "replaced_by" in details:
        return f"Cell {id} has been replaced by cell {clip(details['replaced_by'], 64)}."
    if details:
        return f"Cell {id} has been retracted."
    if not id:
        return "Name the cell by its id, as in `replace=1a2b3c4d`."
    return f"There is no cell {clip(id, 64)} above the question. Use an id that you were shown."
