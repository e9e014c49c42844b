"""The parameters cell: lines of `name = literal`, which papermill can list and override."""

import ast
import warnings
from collections.abc import Collection, Iterator, Mapping

from . import analysis
from .cells import Cell, Notebook, code_cells, tags_of

# The tag of the cell with one run's values, as papermill has it.
INJECTED = "injected-parameters"
HEADING = "# Parameters. Change them here, or for one run with papermill's -p."


def cell_of(notebook: Notebook) -> Cell | None:
    return next((cell for _, cell in code_cells(notebook) if "parameters" in tags_of(cell)), None)


def is_parameters(cell: Cell) -> bool:
    return not {"parameters", INJECTED}.isdisjoint(tags_of(cell))


def values_of(notebook: Notebook) -> dict[str, object]:
    """The literal values that a run gets, after papermill's overrides. Other lines are passed over."""
    values: dict[str, object] = {}
    for _, cell in code_cells(notebook):
        if is_parameters(cell):
            try:
                values |= dict(filter(None, _assignments(cell["source"])))
            except ValueError:
                continue
    return values


def parse(text: str) -> dict[str, object]:
    """Raises ValueError unless all of `text` is `name = literal`."""
    found = list(_assignments(text))
    if None in found:
        raise ValueError("each line must be `name = value`, with a plain number, string, list or dict")
    return dict(filter(None, found))


def lines(values: Mapping[str, object]) -> str:
    return "\n".join(f"{name} = {literal(value)}" for name, value in values.items())


def merged(source: str, values: Mapping[str, object], replacing: Mapping[str, object]) -> str:
    """`source` with `values` added. A line that we wrote for an old value in `replacing` is dropped."""
    old = {lines({name: value}) for name, value in replacing.items() if name in values}
    kept = [line for line in source.rstrip().split("\n") if line not in old]
    return "\n".join([*kept, lines(values)]).strip("\n")


def rebound(source: str, names: Collection[str]) -> dict[str, ast.stmt]:
    """Top-level statements that give one of `names` a value which doesn't depend on its old one."""
    found: dict[str, ast.stmt] = {}
    for statement in analysis.analyse(source).statements:
        match statement:
            case ast.Assign([ast.Name(name)], node) | ast.AnnAssign(ast.Name(name), _, ast.expr() as node):
                if name in names and name not in analysis.names_in(node):
                    found[name] = statement
    return found


def literal(value: object) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value and "'" not in value else text


def _assignments(text: str) -> Iterator[tuple[str, object] | None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"it is not valid Python ({error})") from None
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], node) | ast.AnnAssign(ast.Name(name), _, ast.expr() as node):
                try:
                    value = ast.literal_eval(node)
                    yield (name, value) if ast.literal_eval(repr(value)) == value else None
                except (ValueError, TypeError, SyntaxError):
                    yield None
            case _:
                yield None
