"""The parameters cell: lines of `name = literal`, which papermill can list and override."""

import ast
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from . import analysis, header
from .cells import Cell, Notebook, code_cells, tags_of

# papermill's tag for the cell with one run's values.
INJECTED = "injected-parameters"
HEADING = "# Parameters. Change them here, or for one run with papermill's -p."
# Stands for the value of an expression that is not a literal.
COMPUTED = object()


class Assignment(NamedTuple):
    name: str
    node: ast.expr
    annotation: ast.expr | None = None

    @property
    def value(self) -> object:
        """Return the literal that is assigned, or COMPUTED. Nothing is run."""
        try:
            value = ast.literal_eval(self.node)
            # 1e999 and `...` are literals, but can't be written back as such.
            return value if ast.literal_eval(repr(value)) == value else COMPUTED
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
            return COMPUTED


def cell_of(notebook: Notebook) -> Cell | None:
    """Return the first cell that is tagged `parameters`."""
    return next((cell for _, cell in code_cells(notebook) if "parameters" in tags_of(cell)), None)


def last_setting(notebook: Notebook, names: Collection[str]) -> Cell | None:
    """Return the last `parameters` cell that sets one of `names`, or else the first. Their values go below it."""
    tagged = [cell for _, cell in code_cells(notebook) if "parameters" in tags_of(cell)]
    setting = [cell for cell in tagged if any(name in names for name in analysis.analyse(cell["source"]).defined)]
    return setting[-1] if setting else cell_of(notebook)


def top_cells(notebook: Notebook) -> list[Cell]:
    """Return the header and the parameters cell, as far as the notebook has them."""
    return [cell for cell in (header.own_cell(notebook), cell_of(notebook)) if cell]


def is_parameters(cell: Cell) -> bool:
    """Return whether the cell holds the defaults, or one run's values."""
    return not {"parameters", INJECTED}.isdisjoint(tags_of(cell))


def assignments(source: str) -> Iterator[Assignment]:
    """Yield the top-level assignments to names, also those of `a = b = 1` and `a, b = 1, 2`."""
    for statement in analysis.analyse(source).statements:
        if single := _single(statement):
            yield single
        elif isinstance(statement, ast.Assign):
            for target in statement.targets:
                yield from _unpacked(target, statement.value)


def values_of(notebook: Notebook) -> dict[str, object]:
    """Return the literal values that a run gets, after papermill's overrides. Other lines are passed over."""
    sources = [cell["source"] for _, cell in code_cells(notebook) if is_parameters(cell)]
    pairs = [(each.name, each.value) for source in sources for each in assignments(source)]
    return {name: value for name, value in pairs if value is not COMPUTED}


def parse(text: str) -> dict[str, object]:
    """Return the values in `text`. Raises ValueError unless all of it is `name = literal`."""
    code = analysis.analyse(text)
    if code.tree is None:
        raise ValueError(f"it is not valid Python ({code.error})")
    values = {}
    for each in map(_single, code.tree.body):
        if each is None or (value := each.value) is COMPUTED:
            raise ValueError("each line must be `name = value`, with a plain number, string, list or dict")
        values[each.name] = value
    return values


def lines(values: Mapping[str, object]) -> str:
    """Return a line of `name = literal` for each value."""
    return "\n".join(f"{name} = {literal(value)}" for name, value in values.items())


def merged(source: str, values: Mapping[str, object], replacing: Mapping[str, object]) -> str:
    """Return `source` with `values` added. A line that we wrote for an old value in `replacing` is dropped."""
    old = {lines({name: value}) for name, value in replacing.items() if name in values}
    kept = [line for line in source.rstrip().split("\n") if line not in old]
    return "\n".join([*kept, lines(values)]).strip("\n")


def with_values(source: str, values: Mapping[str, object]) -> str | None:
    """Return `source` with other values in the lines that set these names, or None if a line can't take its own."""
    found = [each for each in assignments(source) if each.name in values]
    if not found:
        return source
    nodes = [each.node for each in assignments(source)]
    # In `a = b = 1`, two names share one value.
    if not analysis.analyse(source).is_plain_python or any(nodes.count(each.node) > 1 for each in found):
        return None
    return analysis.replace_nodes(source, [(each.node, literal(values[each.name])) for each in found])


def rebound(source: str, names: Collection[str]) -> dict[str, ast.stmt]:
    """Return the top-level statements that give one of `names` a value which doesn't depend on its old one."""
    return {
        each.name: statement
        for statement in analysis.analyse(source).statements
        if (each := _single(statement)) and each.name in names and each.name not in analysis.names_in(each.node)
    }


def literal(value: object) -> str:
    """Return the source of a plain value, with text in double quotes where that needs no escape."""
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value and "'" not in value else text


def as_json(value: object) -> object:
    """Return a plain value as JSON can hold it."""
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, dict):
        return {str(key): as_json(each) for key, each in value.items()}
    return value if isinstance(value, str | int | float | None) else repr(value)


def _single(statement: ast.stmt) -> Assignment | None:
    match statement:
        case ast.Assign([ast.Name(name)], node):
            return Assignment(name, node)
        case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as node):
            return Assignment(name, node, annotation)
    return None


def _unpacked(target: ast.expr, node: ast.expr) -> Iterator[Assignment]:
    match target, node:
        case ast.Name(name), _:
            yield Assignment(name, node)
        case ast.Tuple(names), ast.Tuple(nodes) if len(names) == len(nodes):
            for pair in zip(names, nodes, strict=True):
                yield from _unpacked(*pair)
