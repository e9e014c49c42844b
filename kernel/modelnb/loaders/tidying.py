"""From a scanned grid to the arguments of a pandas reader, and the statements after it."""

from dataclasses import dataclass

from . import kinds, recipes
from .cells import MISSING, PANDAS_MISSING, WORDS, Column
from .grid import Grid
from .reading import FRAME, spelled
from .recipes import ISO, Recipe


@dataclass
class Tidying:
    arguments: dict[str, object]
    statements: list[str]
    notes: list[str]
    recipes: dict[str, Recipe]
    missing: list[str]


def tidy(grid: Grid, separator: str = "", *, whole: bool = True) -> Tidying:
    """A sheet has no `separator`. `whole` is false if only the start of the file was scanned."""
    columns = [grid.columns[index] for index in grid.used]
    found = kinds.recipes(columns, separator)
    has_words = any(each.gaps & WORDS and found[each.name].kind in ("text", "id") for each in columns) or not whole
    missing = MISSING if has_words else sorted(PANDAS_MISSING)
    found = {each.name: kinds.cleaned(each, found[each.name], missing) for each in columns}
    arguments = _position(grid) | ({"keep_default_na": False, "na_values": MISSING} if has_words else {})
    padded = not grid.header.own and any(cell != cell.strip() for cell in grid.header.cells)
    if separator and whole and not (padded or grid.rules or grid.has_blank_rows):
        types, statements = _while_reading(found)
    else:
        # Rows that are not data would spoil the types that pandas infers, so types come after they are gone.
        types = {"dtype": "object"}
        rename = padded or any(cell.startswith("\0") for cell in grid.header.cells)
        statements = [f"{FRAME} = {FRAME}.rename(columns=lambda name: str(name).strip())"] * rename
        statements += _drop_rows(grid, columns) + _guards(found) * (not whole) + _afterwards(columns, found)
    return Tidying(arguments | types, statements, grid.notes + kinds.notes(found), found, missing)


def _position(grid: Grid) -> dict[str, object]:
    header, used = grid.header, grid.used
    arguments: dict[str, object] = {}
    if header.own:
        arguments = {"skiprows": header.first_data, "header": None, "names": [grid.columns[i].name for i in used]}
    elif header.units is not None:
        arguments = {"skiprows": [*range(header.row), header.units]}
    elif header.row:
        arguments = {"skiprows": header.row}
    if len(used) < max(len(grid.columns), grid.widest):
        arguments["usecols"] = used
    return arguments


def _while_reading(found: dict[str, Recipe]) -> tuple[dict[str, object], list[str]]:
    dates = [name for name, each in found.items() if each.kind == "date"]
    later = {name: each for name, each in found.items() if each.edits or name in dates}
    as_text = [name for name, each in found.items() if each.kind == "id" or (name in later and each.kind != "text")]
    as_text = [name for name in as_text if found[name].format != ISO]
    return {"dtype": dict.fromkeys(as_text, "str")} if as_text else {}, recipes.statements(later)


def _drop_rows(grid: Grid, columns: list[Column]) -> list[str]:
    lines = [rule.pandas for rule in grid.rules]
    if grid.has_blank_rows:
        spaces = r'.replace(r"^\s+$", None, regex=True)' * any(each.padded for each in columns)
        lines.insert(0, f'{FRAME} = {FRAME}{spaces}.dropna(how="all")')
    return [*lines, f"{FRAME} = {FRAME}{'.reset_index(drop=True)' * bool(lines)}.infer_objects()"]


def _guards(found: dict[str, Recipe]) -> list[str]:
    """Every other surprise in the rows that were not scanned makes a conversion fail by itself."""
    names = [name for name, each in found.items() if each.kind == "whole"]
    test = rf'{FRAME}[{spelled(names)}].apply(lambda values: values.str.match(r"0\d").any()).any()'
    return [f'assert not {test}, "A column of numbers has leading zeros further down: keep it as text."'] * bool(names)


def _afterwards(columns: list[Column], found: dict[str, Recipe]) -> list[str]:
    return as_text(columns, found) + recipes.statements(found)


def as_text(columns: list[Column], found: dict[str, Recipe]) -> list[str]:
    """For ids of which only some are stored as text."""
    names = [each.name for each in columns if each.types and found[each.name].kind in ("id", "text")]
    return [f"{FRAME} = {FRAME}.astype({spelled(dict.fromkeys(names, 'string'))})"] * bool(names)
