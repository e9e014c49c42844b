"""Reading expectations cells and their loaders, and the record of what we have written into them."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from modelnb.files import digest

from . import analysis, parameters, used_columns
from .cells import Cell, Notebook, code_cells, ours, role_of
from .edits import SetMetadata
from .parameters import literal
from .profiles import Name

NO_LINES = "pass  # Nothing uses this table yet."
_COMMENT = "# What the table was like when this was written. Edit or delete a line, or run `modelnb record --accept`."
_ABOUT_A_COLUMN = ("column", "numbers", "dates", "text")
_ABOUT_THE_TABLE = ("rows", "no_copies", "no_total")


@dataclass(frozen=True)
class Table:
    """The variable `frame` that a loader sets. `part` tells it from the other tables of the file in `path`."""

    loader: Cell
    frame: str
    path: str
    part: str

    @property
    def arguments(self) -> str:
        return f"{self.frame}, {self.path}" + (f", {literal(self.part)}" if self.part else "")

    @property
    def file_code(self) -> str:
        """The expression for the table's name in messages."""
        return f"str({self.path}) + {literal(f', {self.part}' if self.part else '')}"

    @property
    def count_code(self) -> str:
        """The expression for the number of all rows, if `frame` is a sample of a DuckDB view."""
        view = re.sub(r"_sample$", "_all", self.frame)
        if view == self.frame or f'"{view}"' not in self.loader["source"]:
            return ""
        return f'duckdb.sql("SELECT count(*) FROM {view}").fetchall()[0][0]'

    def usage(self, notebook: Notebook, answer: str = "") -> used_columns.Usage:
        sources = {self.path}
        if self.frame.endswith("_sample"):
            sources.update(name for name in analysis.analyse(self.loader["source"]).variables if self.path in name)
        return used_columns.find(notebook, self.frame, frozenset(sources), answer)


@dataclass(frozen=True)
class Line:
    """A call such as `expect.rows(10)`. Lines with the same `key` are about the same thing."""

    node: ast.stmt
    call: ast.Call
    method: str

    @property
    def columns(self) -> list[Name]:
        """The columns that it checks. For `each`, the first is the one that groups the rows."""
        if self.method in _ABOUT_THE_TABLE:
            return []
        nodes = list(self.call.args if self.method == "columns" else self.call.args[:1])
        nodes += [item for each in self.call.keywords if each.arg == "has" for item in getattr(each.value, "elts", ())]
        return [each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str | int)]

    @property
    def key(self) -> str:
        kind = "column" if self.method in _ABOUT_A_COLUMN else self.method
        return f"{kind} {self.columns[0]!r}" if self.columns and kind != "columns" else kind

    @property
    def text(self) -> str:
        """The call without its variable, in one layout."""
        return ast.unparse(self.call).partition(".")[2]


@dataclass(frozen=True)
class Block:
    """A cell's `with expect_table(frame, ...) as variable:` statement."""

    cell: Cell
    node: ast.With
    frame: str
    variable: str

    @property
    def lines(self) -> list[Line]:
        return [line for statement in self.node.body if (line := _line(statement, self.variable))]

    def rewritten(self, changes: Sequence[tuple[ast.stmt, list[str]]] = (), added: Sequence[str] = ()) -> str:
        """Return the source with other lines of code in place of some statements, and with the calls `added`."""
        source, body = str(self.cell["source"]), self.node.body
        new = {statement: list(lines) for statement, lines in changes}
        if added:
            own = [] if isinstance(body[-1], ast.Pass) else [ast.get_source_segment(source, body[-1]) or ""]
            new[body[-1]] = [*new.get(body[-1], own), *(f"{self.variable}.{call}" for call in added)]
        if all(each in new and all(line.startswith("#") for line in new[each]) for each in body):
            new[body[-1]].append(NO_LINES)
        start = source.split("\n")[body[0].lineno - 1][: body[0].col_offset]
        indent = "\n" + re.sub(r"\S", " ", start)
        # A comment after the last statement stays with it.
        if added and body[-1] not in dict(changes) and not isinstance(body[-1], ast.Pass):
            lines, end = source.split("\n"), body[-1].end_lineno or 0
            lines[end - 1] += "".join(indent + line for line in new.pop(body[-1])[1:])
            source = "\n".join(lines)
        source = source.replace(NO_LINES, "pass") if added else source
        return analysis.replace_nodes(source, [(statement, indent.join(lines)) for statement, lines in new.items()])


@dataclass
class Written:
    """What we have written for one table. It tells our lines from the user's, and what the user has deleted."""

    columns: list[Name] = field(default_factory=list)
    # By each line's key, the digests of its text; and the digests of the cells.
    lines: dict[str, list[str]] = field(default_factory=dict)
    cells: list[str] = field(default_factory=list)

    def has_line(self, line: Line) -> bool:
        return _short(line.text) in self.lines.get(line.key, ())

    def has_cell(self, cell: Cell) -> bool:
        return _short(cell["source"]) in self.cells

    def add_lines(self, calls: Sequence[str]) -> None:
        for line in map(parse_call, calls):
            self.lines.setdefault(line.key, []).append(_short(line.text))
            self.columns += [name for name in line.columns if name not in self.columns]

    def drop_line(self, line: Line) -> None:
        if left := [each for each in self.lines.pop(line.key, ()) if each != _short(line.text)]:
            self.lines[line.key] = left

    def set_cell(self, old: str, new: str) -> None:
        self.cells = [each for each in self.cells if each != _short(old)] + ([_short(new)] if new else [])


def record_of(notebook: Notebook) -> dict[str, Written]:
    """Return a copy of what we have written, by each table's variable."""
    record = {}
    for frame, each in ours(notebook).get("expectations", {}).items():
        record[frame] = Written(list(each["columns"]), {}, each["cells"].split())
        for line in filter(None, each["lines"].split("\n")):
            short, _, key = line.partition(" ")
            record[frame].lines.setdefault(key, []).append(short)
    return record


def record_edit(record: dict[str, Written]) -> SetMetadata:
    """Store the digests as text, which takes one line of the file however many there are."""
    stored = {}
    for frame, each in record.items():
        lines = "\n".join(f"{short} {key}" for key, shorts in sorted(each.lines.items()) for short in shorts)
        stored[frame] = {"columns": each.columns, "lines": lines, "cells": " ".join(each.cells)}
    return SetMetadata({"expectations": stored or None})


def loaders_of(notebook: Notebook) -> list[Cell]:
    return [cell for _, cell in code_cells(notebook) if role_of(cell) == "loader"]


def tables_of(notebook: Notebook, loader: Cell) -> list[Table]:
    """Return the variables of a loader that may be tables."""
    code, values = analysis.analyse(loader["source"]), parameters.values_of(notebook)
    paths = sorted((name for name in code.read if name in values or name.endswith("_path")), key=_is_no_path)
    path = paths[0] if paths else '"the data"'
    checked = {block.frame for block in blocks_of(notebook)}
    frames = [name for name in code.variables if re.fullmatch(r"df(_\w+)?", name) or name in checked]
    frames = [name for name in frames if not name.startswith(path)]
    tables = []
    for frame in frames:
        origin = re.search(rf"(?m)^# `{frame}` is from (.*)\.$", loader["source"])
        part = origin[1].removesuffix(f" of {PurePath(str(values.get(path))).name!r}") if origin else frame
        tables.append(Table(loader, frame, path, part if len(frames) > 1 else ""))
    return tables


def blocks_of(notebook: Notebook, frame: str | None = None) -> list[Block]:
    cells = (cell for _, cell in code_cells(notebook) if role_of(cell) == "expectations")
    return [block for cell in cells for block in _blocks(cell) if frame in (None, block.frame)]


def source_for(table: Table, variable: str, calls: Sequence[str], *, continued: bool = False) -> str:
    lines = [f"{variable}.{call}" for call in calls] or [NO_LINES]
    opening = f"with expect_table({table.arguments}{', continued=True' if continued else ''}) as {variable}:"
    comment = "# More columns, for a later question." if continued else _COMMENT
    return "\n".join([comment, opening, *(f"    {line}" for line in lines)])


def parse_call(call: str) -> Line:
    line = _line(ast.parse(f"expect.{call}").body[0], "expect")
    assert line is not None
    return line


def _blocks(cell: Cell) -> Iterator[Block]:
    code = analysis.analyse(cell["source"])
    for node in code.statements if code.is_plain_python else ():
        match node:
            case ast.With([ast.withitem(ast.Call(ast.Name("expect_table"), [ast.Name(frame), *_]), ast.Name(name))]):
                yield Block(cell, node, frame, name)
                # Two changes to one cell would undo each other.
                return


def _line(statement: ast.stmt, variable: str) -> Line | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method)) as call) if name == variable:
            return Line(statement, call, method)
    return None


def _is_no_path(name: str) -> tuple[bool, str]:
    return "_path" not in name, name


def _short(text: str) -> str:
    return digest(text)[:8]
