"""What an answer rests on, read from the code above it. In doubt, it rests on a statement.

It rests on the steps of its own turn, on what its fields read, and on all that these are computed from.
"""

import ast
import functools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import analysis, answer, expectation_cells, parameters
from .cells import Cell, Notebook, Output, code_cells, ours, role_of
from .changed_variables import changed_variables
from .code_scan import strings_in
from .edits import Replace
from .helpers import answer_comparisons
from .helpers.answer_template import Field

MAX_VARIABLES = 40
_LOOK_UP_NAMES = frozenset({"eval", "exec", "globals", "locals", "vars"})
_CHANGING = frozenset(
    {"fit", "append", "extend", "insert", "pop", "add", "update", "sort", "execute", "sql", "register"}
)
# What these give differs in every run, although the data is the same.
_UNSTEADY = re.compile(
    r"\b(?:time|\w+_ns|perf_counter|monotonic|process_time|default_timer|now|utcnow|today|uuid[14]|urandom|token_\w+"
    r"|mk[ds]temp|\w*Temporary\w+|getpid|getcwd|cwd|resolve|abspath|id|hash|cross_validate)\("
)
_FILE = re.compile(r"(?<![\w./:-])[\w./-]*\w\.[a-z][a-z0-9]{1,7}(?![\w(])")
_WRITES = re.compile(
    r"(?i)\.to_(?:csv|excel|parquet|feather|pickle|json|html|file)\((?!\))|(?:save|write|dump)\w*\("
    r"|\bopen\(.*'[wax][bt+]*'"
)


@dataclass(frozen=True, eq=False)
class _Statement:
    """It holds no syntax tree, since those of a long notebook would take many megabytes."""

    cell: Cell
    source: str
    variables: tuple[str, ...]
    defined: tuple[str, ...]
    # With the variables that its strings name, as SQL does, and the files and views that they name.
    reads: frozenset[str]
    changes: frozenset[str]

    @property
    def node(self) -> ast.stmt:
        try:
            return ast.parse(self.source).body[0]
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            # It was too intricate to be written out, so `source` is its whole cell.
            return ast.Pass()


@dataclass(frozen=True)
class Examined:
    """What `examine_answer` has found. `typed` has the names, numbers and comparisons that nothing guards."""

    written_for: dict[str, str]
    names: list[str]
    typed: list[str]


class Basis:
    """The basis of an answer in the turn `turn`. `cells` are the code cells above it."""

    def __init__(self, notebook: Notebook, cells: Sequence[Cell], template: str, turn: object) -> None:
        self._notebook, self._template = notebook, template
        self._cell = answer.source(template)
        self._read = analysis.analyse(self._cell).read
        self._defaults = parameters.values_of(
            {"cells": [cell for _, cell in code_cells(notebook) if "parameters" in cell["metadata"].get("tags", ())]}
        )
        above = [cell for cell in cells if role_of(cell) in (None, "loader", "step")]
        self._all = _statements([cell for cell in above if not parameters.is_parameters(cell)])
        own = [each for each in self._all if role_of(each.cell) == "step" and ours(each.cell).get("turn") == turn]
        needed = {*self._read, *_named_in(self._cell)}
        has_fields = any(each.changes & needed for each in self._all)
        self._statements = _needed_by(self._all, own or ([] if has_fields else self._all), needed)

    def ignored_parameters(self) -> dict[str, object]:
        """Return the defaults of the parameters that the answer's numbers don't follow."""
        used = self._used_parameters(self._statements) | {name for each in self._all for name in each.defined}
        only_named = self._read.difference(self.typed_parameters())
        return {name: value for name, value in self._defaults.items() if name not in used | only_named}

    def typed_parameters(self) -> list[str]:
        """Return the parameters that only the wording uses, while the code has their values typed in."""
        unused = self._read.intersection(self._defaults) - self._used_parameters(self._statements)
        nodes = [each.node for each in self._statements if role_of(each.cell) != "loader"]
        nodes += analysis.analyse(self._cell).answer
        constants = [each.value for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant)]
        return [name for name in self._defaults if name in unused and _is_typed(self._defaults[name], constants)]

    def computes(self) -> dict[str, str]:
        """Return which comparison each variable comes from, for those that the answer reads."""
        kinds: dict[str, str] = {}
        for each in self._statements:
            value = each.node.value if isinstance(each.node, ast.Assign | ast.AnnAssign) else None
            if isinstance(each.node, ast.Assign) and isinstance(value, ast.Tuple):
                pairs = parameters.assignments(each.source)
                kinds |= {pair.name: answer_comparisons.kind_of(pair.node, kinds) for pair in pairs}
            elif value is not None:
                kinds |= dict.fromkeys(each.variables, answer_comparisons.kind_of(value, kinds))
        limits = {name for each in self._statements for name in _limits(each.node)} & self._defaults.keys()
        kinds |= dict.fromkeys(limits, answer_comparisons.LIMIT)
        # Without an entry, a variable is judged by its name.
        guessed = {name: answer_comparisons.kind_of(ast.Name(name), {}) for name in kinds}
        return {name: kinds[name] for name in sorted(self._read & kinds.keys()) if kinds[name] != guessed[name]}

    def examining_code(self) -> str:
        """Return the code that prints what `examined` reads."""
        arguments = (self._template, *self._to_examine(), self.computes())
        return f"examine_answer({', '.join(map(repr, arguments))})"

    def examined_names(self) -> list[str]:
        """Return the variables that `examining_code` looks at, beside those of the answer's own expressions."""
        named, variables, files, _ = self._to_examine()
        of_files = [name for path, holders in files for name in (path, *holders) if name.isidentifier()]
        return [*named, *variables, *of_files]

    def _to_examine(self) -> tuple[list[str], list[str], list[tuple[str, list[str]]], dict[str, str | None]]:
        """Return the parameters, the variables, the files with the variables that hold them, and the tables."""
        steps = [each for each in self._statements if role_of(each.cell) != "loader"]
        named = self._used_parameters(steps) | self._read.intersection(self._defaults)
        tables = self._tables()
        variables = [*tables, *[name for name in self._variables() if name not in tables][-MAX_VARIABLES:]]
        readers = [(each.reads, each.variables) for each in steps if not _WRITES.search(each.source)]
        calls = [each for each in answer.expressions_of(self._template) if "(" in each]
        readers += [(frozenset(analysis.analyse(each).read | _named_in(each)), ()) for each in calls]
        files = [(name, sorted(holders)) for reads, holders in readers for name in self._files_among(reads)]
        return sorted(named), variables, files, tables

    def _files_among(self, reads: Collection[str]) -> list[str]:
        """Return the files that a statement with these names reads, or the parameters that hold their paths."""
        names = set(reads)
        for each in self._statements:
            # A large table's view reads the file of its loader.
            if role_of(each.cell) == "loader" and any(f"create_view('{name}')" in each.source for name in reads):
                names |= each.reads
        paths = {name: str(self._defaults.get(name, name)) for name in sorted(names)}
        return [name for name, path in paths.items() if _FILE.search(path) and "outputs/" not in path]

    def _used_parameters(self, statements: Sequence[_Statement]) -> set[str]:
        if any(each.reads & _LOOK_UP_NAMES or "run_line_magic('run'" in each.source for each in statements):
            return set(self._defaults)
        used = {name for each in statements for name in each.reads}
        for part in answer.parts_of(self._template):
            if not isinstance(part, str):
                read = (analysis.analyse(part.expression).read | _named_in(part.expression)) - analysis.BUILTINS
                # A field that reads only a parameter is wording.
                if len(read) > 1 or not isinstance(part, Field):
                    used |= read
        return used & self._defaults.keys()

    def _variables(self) -> list[str]:
        found: dict[str, None] = {}
        unsteady: set[str] = set()
        for each in self._statements:
            if _UNSTEADY.search(each.source) or each.reads & unsteady:
                unsteady.update(each.changes)
            elif role_of(each.cell) != "loader":
                # What a loop leaves behind is only its last pass.
                is_loop = isinstance(each.node, ast.For | ast.While)
                found |= dict.fromkeys(name for name in each.variables if not is_loop or name in self._read)
        return [name for name in found if name not in unsteady and name not in self._defaults and name[0] != "_"]

    def _tables(self) -> dict[str, str | None]:
        """Return for each loaded table the words by which the code may name its columns, or None if it uses all."""
        ids = {each.cell["id"] for each in self._statements}
        cells = [cell for _, cell in code_cells(self._notebook) if cell["id"] in ids or parameters.is_parameters(cell)]
        tables: dict[str, str | None] = {}
        for loader in [cell for cell in cells if role_of(cell) == "loader"]:
            frames = {each.frame: each for each in expectation_cells.tables_of(self._notebook, loader)}
            for frame, table in frames.items():
                usage = table.usage({"cells": cells}, self._cell)
                if usage.is_used and not usage.is_whole and not usage.patterns:
                    tables[frame] = "\n".join(sorted({*usage.strings, *map(str, usage.names)})).lower()
                elif usage.is_used or any(frame in each.reads for each in self._statements) or self._is_all:
                    tables[frame] = None
        return tables

    @property
    def _is_all(self) -> bool:
        return len(self._statements) == len(self._all)


def of_cell(notebook: Notebook, cell: Cell) -> Basis | None:
    """Return the basis of an answer's cell, or None if its markdown or its options can't be read."""
    template = answer.template_in(cell["source"])
    if template is None or answer.options_in(cell["source"]) is None:
        return None
    try:
        answer.parts_of(template)
    except ValueError:
        return None
    cells = [each for _, each in code_cells(notebook)]
    return Basis(notebook, cells[: [each["id"] for each in cells].index(cell["id"])], template, ours(cell).get("turn"))


def parameter_edits(notebook: Notebook) -> list[Replace]:
    """Return the edits that tell each answer which of the present parameters it ignores."""
    changes: list[Replace] = []
    for _, cell in code_cells(notebook):
        if role_of(cell) == "answer" and (basis := of_cell(notebook, cell)):
            source = answer.with_options(cell["source"], ignores=basis.ignored_parameters())
            if source != cell["source"]:
                changes.append(Replace(cell["id"], cell["source"], source))
    return changes


def examined(outputs: Sequence[Output]) -> Examined | None:
    """Read what `Basis.examining_code` has printed, which is untrusted."""
    try:
        found = json.loads("".join(each.get("text", "") for each in outputs if each.get("name") == "stdout"))
        written_for = {str(name): str(value) for name, value in found["written_for"].items()}
        return Examined(written_for, list(map(str, found["names"])), list(map(str, found["typed"])))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _statements(cells: Sequence[Cell]) -> list[_Statement]:
    found = []
    for cell, changed in zip(cells, changed_variables([cell["source"] for cell in cells]), strict=True):
        is_loader = role_of(cell) == "loader"
        for source, variables, defined, reads, changes in _analysed(cell["source"], is_loader=is_loader):
            if not is_loader:
                changes |= changed.get(source, set())
            found.append(_Statement(cell, source, variables, defined, reads, changes))
    return found


# Each answer of a notebook asks about all the cells above it.
@functools.lru_cache(maxsize=1024)
def _analysed(cell_source: str, *, is_loader: bool) -> list[tuple[Any, ...]]:
    tree, found = analysis.analyse(cell_source).tree, []
    body = tree.body if tree else []
    for node in body:
        if isinstance(node, ast.Assert | ast.Import | ast.ImportFrom):
            continue
        try:
            source = ast.unparse(node)
        except (RecursionError, ValueError):
            source = cell_source
        code, named = analysis.analyse(source), _named_in(source)
        changes = {*code.defined, *_changed_in_place(node, is_last=node is body[-1])}
        if is_loader and re.search(r"duckdb|_all\b", cell_source):
            # It may make views, which any query can read.
            changes.add("duckdb")
        elif not is_loader and re.search(r"(?i)\b(?:to_\w+|save\w*|write\w*|open|create|copy)\b", source):
            changes |= {name for name in named if "." in name or "create" in source.lower()}
        found.append((source, code.variables, code.defined, frozenset(code.read | named), frozenset(changes)))
    return found


def _changed_in_place(statement: ast.stmt, *, is_last: bool) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(value, _, ast.Store() | ast.Del()) | ast.Attribute(value, _, ast.Store() | ast.Del()):
                yield from analysis.names_in(value)
            case ast.Expr(ast.Call(ast.Name("print" | "display"))):
                continue
            case ast.Expr(ast.Call(function, _, keywords) as call):
                is_changing = getattr(function, "attr", "") in _CHANGING or any(k.arg == "inplace" for k in keywords)
                # A cell's last call mostly shows a result.
                if is_changing or not (is_last and node is statement) or "plt" in analysis.names_in(function):
                    yield from analysis.names_in(function if isinstance(function, ast.Attribute) else call)
                elif getattr(function, "attr", "").startswith(("set", "plot", "bar")) or isinstance(function, ast.Name):
                    yield from analysis.names_in(call) - analysis.BUILTINS
            case ast.keyword("ax", value):
                yield from analysis.names_in(value)


def _named_in(source: str) -> set[str]:
    """Return the variables, views and files that the strings of some code name."""
    code, found = analysis.analyse(source), set[str]()
    for text in (each for node in code.answer or ([code.tree] if code.tree else []) for each in strings_in(node)):
        found.update(re.findall(r"[@${]\s*(\w+)", text), _FILE.findall(text[:2000]))
        found.update(re.findall(r'(?i)\b(?:from|join|table|view|summarize|pivot)\s+"?(\w+)', text))
        if re.search(r"(?i)\bselect\b", text):
            found.update(re.findall(r'(?i),\s*"?(\w+)', text.lower().rpartition("from")[2].partition("where")[0]))
    return found


def _needed_by(statements: list[_Statement], chosen: list[_Statement], names: set[str]) -> list[_Statement]:
    """Return `chosen`, and each statement that changes one of `names` or a name that such a statement reads."""
    kept, count = set(chosen), -1
    while count != len(kept):
        count = len(kept)
        names = (names | {name for each in statements if each in kept for name in each.reads}) - analysis.BUILTINS
        kept |= {each for each in statements if each.changes & names}
        # The statements of a loader work together.
        loaders = {each.cell["id"] for each in statements if each in kept and role_of(each.cell) == "loader"}
        kept |= {each for each in statements if each.cell["id"] in loaders}
        # So do a figure and its axes.
        names |= {name for each in statements if each in kept for name in each.variables}
    return [each for each in statements if each in kept]


def _limits(statement: ast.stmt) -> Iterator[str]:
    """Yield the variables that a column is compared with, by size."""
    for node in ast.walk(statement):
        match node:
            case ast.Compare(ast.Subscript() | ast.Attribute(), [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [limit]):
                yield from analysis.names_in(limit)
            case ast.Constant(str(text)):
                yield from re.findall(r"[<>]=?\s*[@$:](\w+)", text)


def _is_typed(value: object, constants: Sequence[Any]) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_typed(each, constants) for each in value)
    if isinstance(value, bool) or value in (None, "", 0, 1):
        return False
    quoted = rf"""['"]{re.escape(value)}['"]""" if isinstance(value, str) else rf"[=<>] *{re.escape(str(value))}\b"
    return any(each == value or (isinstance(each, str) and re.search(quoted, each)) for each in constants)
