"""Which of a table's columns a notebook uses, read from its code. In doubt, a column is used.

A column is used if the code names it. All are if the table, or a selection of its rows, goes whole into a calculation.
"""

import ast
import fnmatch
import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import analysis, parameters
from .cells import Notebook, code_cells, role_of

# What a table's attribute gives: nothing of its values, or the table again, with all of its columns.
_FACTS = "shape dtypes info index empty size ndim ngroups memory_usage"
_SAME_COLUMNS = """head tail sample copy query assign rename drop sort_values sort_index reset_index set_index groupby
resample rolling expanding merge join fillna ffill bfill astype replace nlargest nsmallest explode reindex round
get_group iterrows itertuples first last nth shift where mask to_string to_markdown"""
# A statement of only these shows the table, and calculates nothing.
_GLIMPSES = "head tail sample shape dtypes info columns tolist to_list to_string to_markdown T"
# These use only the columns that they name, given one of these keywords or so many arguments.
_NAMING = {
    "pivot_table": ({"values"}, 1),
    "pivot": ({"values"}, 3),
    "melt": ({"value_vars"}, 2),
    "plot": ({"y"}, 2),
    "hist": ({"column"}, 1),
    "boxplot": ({"column"}, 1),
    "value_counts": ({"subset"}, 1),
    "duplicated": ({"subset"}, 1),
    "dropna": ({"subset"}, 9),
    "drop_duplicates": ({"subset"}, 1),
    **dict.fromkeys(("get", "pop", "eval", "insert"), (set(), 1)),
}
_ALL_VALUES = frozenset(("values", "columns", "style", "iat", "T"))
_MERGE_KEYS = ("on", "left_on", "right_on", "left_index")
# The place of a value in a string that is filled in.
_PLACEHOLDER = re.compile(r"\{[^{}]{0,40}\}|%\d*[sd]")
_SHOWING = re.compile(r"print|display|(set_|sup)?(title|[xy]label)")
_ALL_IN_SQL = re.compile(
    r"(?is)(?:select|distinct|,)\s*(?:\w+\.)?\*|columns\s*\(|\bnatural\b|\A\s*(?:from|summarize|(?:un)?pivot)\b"
)
_SQL_GLIMPSE = re.compile(r"(?is)\s*select\s+\*\s+from\s+\w+\s+limit\s+\d+\s*;?\s*")


@dataclass
class Usage:
    is_used: bool = False
    is_whole: bool = False
    # The code's strings, and its attributes and keywords.
    strings: set[str] = field(default_factory=set)
    names: set[str | int] = field(default_factory=set)
    # The names that the code builds, such as `sales_*` for f"sales_{year}", and what a merge may add to a name.
    patterns: set[str] = field(default_factory=set)
    suffixes: set[str] = field(default_factory=set)

    def includes(self, column: str | int) -> bool:
        if not self.is_used:
            return False
        return self.is_whole or self.is_named(column)

    def is_named(self, column: str | int) -> bool:
        return self._has(column) or any(self._has(f"{column}{suffix}") for suffix in self.suffixes)

    def _has(self, column: str | int) -> bool:
        name = str(column).lower()
        if column in self.names or column in self.strings:
            return True
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in self.patterns):
            return True
        # As in a query, a formula or SQL, which ignores case.
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        return bool(name.strip()) and any(name in text and word.search(text) for text in map(str.lower, self.strings))


def find(notebook: Notebook, table: str, sources: frozenset[str] = frozenset(), answer: str = "") -> Usage:
    """Return how the cells, and an `answer` cell that is yet to be added, use the table in this variable.

    `sources` are other variables that lead to its data, such as its path.
    """
    cells = [(role_of(cell), cell["source"]) for _, cell in code_cells(notebook) if not parameters.is_parameters(cell)]
    reader = _Reader(table, sources, parameters.values_of(notebook))
    for role, source in [*cells, ("answer", answer)]:
        if role not in ("header", "loader", "expectations"):
            code = analysis.analyse(source)
            for statement in code.statements:
                for node in _fields(statement) if role == "answer" else [statement]:
                    reader.read(node)
            for statement in code.answer:
                reader.read(statement)
            for text in (*code.shell_lines, *(magic.body or magic.arguments for magic in code.magics)):
                reader.read_text(text)
                reader.usage.is_used |= not sources.isdisjoint(re.findall(r"[${](\w+)", text))
    return reader.usage


def _fields(statement: ast.stmt) -> list[ast.AST]:
    """Return what calculates in an answer's cell, outside its markdown. Wording and options use no column."""
    match statement:
        case ast.Expr(ast.Call(ast.Name(), arguments)):
            return [each for each in arguments if not isinstance(each, ast.Constant)]
        case ast.FunctionDef() | ast.Delete():
            return []
    return [statement]


class _Reader:
    def __init__(self, table: str, sources: frozenset[str], values: dict[str, object]) -> None:
        self.usage = Usage()
        self._sources = sources
        self._parameters = values
        # The variables that have all of the table's columns, and those that hold names of columns.
        self._tables = {table, re.sub(r"_sample$", "_all", table)}
        self._labels = {name for name, value in values.items() if isinstance(value, str | list | tuple)}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._assigned: set[str] = set()

    def read(self, statement: ast.AST) -> None:
        self._parents = {child: node for node in ast.walk(statement) for child in ast.iter_child_nodes(node)}
        nodes, seen = list(ast.walk(statement)), None
        for node in nodes:
            self._note_names(node)
        self._assigned = set()
        while seen != self._tables:
            seen = set(self._tables)
            for node in nodes:
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in seen:
                    self.usage.is_used |= not self._is_glimpse(node)
                    self._follow(node)
                elif isinstance(node, ast.Call) and self._loads_table(node):
                    self.usage.is_used = True
                    self._follow(node)
        match statement:
            case ast.Assign([ast.Name(name)]) if name not in self._assigned:
                self._tables.discard(name)

    def read_text(self, text: str) -> None:
        self.usage.strings.add(text)
        self.usage.patterns.update(_patterns_in(text))
        names = re.findall(r'(?:from|join|,|summarize|pivot)\s+"?(\w+)', text.lower())
        if any(table.lower() in names for table in self._tables) and not _SQL_GLIMPSE.fullmatch(text):
            self.usage.is_used = True
            self.usage.is_whole |= bool(_ALL_IN_SQL.search(text))

    def _loads_table(self, call: ast.Call) -> bool:
        """Return whether the call gets the table anew: from its file, or from DuckDB by its name."""
        name = _function(call)
        match call.args:
            case [ast.Name(path), *_] if name.startswith("read_"):
                return path in self._sources
            case [ast.Constant(str(table))] if name in ("table", "view"):
                return table in self._tables
        return False

    def _note_names(self, node: ast.AST) -> None:
        parent = self._parents.get(node)
        match node:
            case ast.Constant(str(text)) if not self._is_wording(node):
                self.read_text(text)
            case ast.JoinedStr() | ast.BinOp(op=ast.Add()) if not self._is_wording(node):
                self.usage.patterns.update(_patterns_in(_template(node)))
            case ast.Subscript(slice=ast.Constant(int(number))):
                self.usage.names.add(number)
            case ast.Attribute(attr=name) if not (isinstance(parent, ast.Call) and parent.func is node):
                self.usage.names.add(name)
            case ast.keyword(arg=str(name)):
                self.usage.names.add(name)
            case ast.Name(name, ast.Load()):
                self.usage.is_used |= name in self._sources
                if name not in self._sources:
                    self.usage.strings.update(_strings_in(self._parameters.get(name)))
            case ast.Assign([ast.Name(name)], value) | ast.For(ast.Name(name), value) if self._is_labels(value):
                self._labels.add(name)
            case ast.comprehension(ast.Name(name), value) if self._is_labels(value):
                self._labels.add(name)
            case ast.Assign([ast.Name(name)]):
                self._labels.discard(name)

    def _is_wording(self, node: ast.AST) -> bool:
        parent = self._parents.get(node)
        if isinstance(parent, ast.JoinedStr):
            return self._is_wording(parent)
        if isinstance(parent, ast.keyword):
            return bool(_SHOWING.fullmatch(parent.arg or ""))
        return isinstance(parent, ast.Call) and bool(_SHOWING.fullmatch(_function(parent)))

    def _is_labels(self, node: ast.AST) -> bool:
        """Return whether this is the name of a column, or a list or dict of such names, that the code spells out."""
        match node:
            case ast.Constant(str()):
                return True
            case ast.Dict(keys):
                return bool(keys) and all(key is not None and self._is_labels(key) for key in keys)
            case ast.List(items) | ast.Tuple(items):
                return bool(items) and all(map(self._is_labels, items))
            case ast.BinOp(ast.List() as left, ast.Add(), right) | ast.BinOp(left, ast.Add(), ast.List() as right):
                return self._is_labels(left) and self._is_labels(right)
            case ast.Starred(value):
                return self._is_labels(value)
        return isinstance(node, ast.Name) and node.id in self._labels

    def _is_glimpse(self, node: ast.AST) -> bool:
        """Return whether the table is only shown, as by `df.head()`."""
        match self._parents.get(node):
            case ast.Expr():
                return True
            case ast.Attribute(attr=name) as parent if name in _GLIMPSES.split():
                return self._is_glimpse(parent)
            case ast.Call() as call if call.func is node or _function(call) in ("print", "display", "list"):
                return self._is_glimpse(call)
            case ast.Tuple() as parent:
                return self._is_glimpse(parent)
        return False

    def _follow(self, node: ast.AST) -> None:
        """Follow an expression that has all of the table's columns, to where it is narrowed, kept or used whole."""
        parent = self._parents.get(node)
        if self._is_glimpse(node):
            return
        match parent:
            case ast.Subscript(value, index) if value is node:
                self._subscript(parent, index, by_position=False)
            case ast.Attribute():
                self._attribute(parent)
            case ast.Assign(targets):
                self._keep(*targets)
            case ast.For(target) | ast.comprehension(target) if isinstance(node, ast.Call):
                is_pair = isinstance(target, ast.Tuple) and _function(node) != "itertuples"
                self._keep(target.elts[-1] if isinstance(target, ast.Tuple) and is_pair else target)
            case ast.IfExp():
                self._follow(parent)
            case ast.List() | ast.keyword() if isinstance(call := self._parents.get(parent), ast.Call):
                self._argument(call)
            case ast.Call():
                self._argument(parent)
            case _:
                self.usage.is_whole = True

    def _keep(self, *targets: ast.AST) -> None:
        names = {target.id for target in targets if isinstance(target, ast.Name)}
        self.usage.is_whole |= len(names) < len(targets)
        self._tables |= names
        self._assigned |= names

    def _subscript(self, node: ast.Subscript, index: ast.expr, *, by_position: bool) -> None:
        if not isinstance(node.ctx, ast.Load):
            return
        # In a row, as from `itertuples`, a number is a column's position.
        is_position = isinstance(index, ast.Tuple) if by_position else type(getattr(index, "value", None)) is int
        if is_position or isinstance(index, ast.JoinedStr):
            self.usage.is_whole = True
        elif by_position or not self._is_labels(index):
            self._follow(node)

    def _attribute(self, node: ast.Attribute) -> None:
        name, parent = node.attr, self._parents.get(node)
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        if name in _FACTS.split() or (
            name == "columns" and (self._is_glimpse(node) or isinstance(parent, ast.Compare))
        ):
            return
        if name in ("loc", "at", "iloc") and isinstance(parent, ast.Subscript):
            if name != "iloc" and isinstance(parent.slice, ast.Tuple) and parent.slice.elts:
                self._subscript(parent, parent.slice.elts[-1], by_position=False)
            else:
                self._subscript(parent, parent.slice, by_position=True)
        elif name == "plot" and isinstance(parent, ast.Attribute) and isinstance(self._parents.get(parent), ast.Call):
            self.usage.is_whole |= not _names_columns(self._parents[parent], name)
        elif call is None and name not in _SAME_COLUMNS.split():
            # `itertuples` has `_3` for a column whose name is no identifier.
            self.usage.is_whole |= name in _ALL_VALUES or bool(re.fullmatch(r"_\d+", name))
        elif call is None:
            self._follow(node)
        else:
            self._method(call, name)

    def _method(self, call: ast.Call, name: str) -> None:
        functions = [each for each in (*call.args, *(k.value for k in call.keywords)) if isinstance(each, ast.Lambda)]
        self._tables |= {each.args.args[0].arg for each in functions if each.args.args}
        if name in ("merge", "join"):
            self._merge(call)
        elif name == "rename":
            # A function gives names that the table didn't have.
            self.usage.is_whole |= not all(map(self._is_labels, [*call.args, *_keywords(call, "columns", "mapper")]))
            self._follow(call)
        elif name in _SAME_COLUMNS.split() or (name in ("dropna", "drop_duplicates") and _names_columns(call, name)):
            self._follow(call)
        elif name in ("agg", "aggregate"):
            self.usage.is_whole |= any(
                not isinstance(each, ast.Dict) for each in (*call.args, *_keywords(call, "func"))
            )
        elif name in ("apply", "pipe", "filter") and functions:
            if name != "apply":
                self._follow(call)
        elif name not in _NAMING or not _names_columns(call, name):
            self.usage.is_whole = True

    def _argument(self, call: ast.Call) -> None:
        name = _function(call)
        names_columns = any(map(self._is_labels, _keywords(call, "x", "y", "values")))
        has_formula = any(isinstance(each, ast.Constant) and "~" in str(each.value) for each in ast.walk(call))
        if name in ("merge", "join", "merge_asof"):
            self._merge(call)
        elif name in ("concat", "DataFrame"):
            self._follow(call)
        elif not (name in ("len", "print", "display") or names_columns or has_formula):
            self.usage.is_whole = True

    def _merge(self, call: ast.Call) -> None:
        suffixes = _keywords(call, "suffixes", "lsuffix", "rsuffix")
        parts = [part for each in suffixes for part in getattr(each, "elts", [each])]
        self.usage.suffixes |= {"_x", "_y", *(str(each.value) for each in parts if isinstance(each, ast.Constant))}
        # Without keys, a merge compares all columns that the two tables share.
        lacks_keys = _function(call) == "merge" and not _keywords(call, *_MERGE_KEYS)
        self.usage.is_whole |= lacks_keys or not all(isinstance(each, ast.Constant) for each in parts)
        self._follow(call)


def _function(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _keywords(call: ast.Call, *names: str) -> list[ast.expr]:
    return [each.value for each in call.keywords if each.arg in names]


def _template(node: ast.AST) -> str:
    """Return the text of an f-string or a sum of strings, with `{}` for each part that is computed."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_template, parts))
        case ast.BinOp(left, ast.Add(), right):
            # `ast.walk` comes to each sum within a longer one.
            return "".join("{}" if isinstance(each, ast.BinOp) else _template(each) for each in (left, right))
    return "{}"


def _patterns_in(text: str) -> list[str]:
    """Return glob patterns for what a string, or a word in it, may be once its placeholders are filled in."""
    marked = _PLACEHOLDER.sub("\0", text.lower())
    parts = [marked, *re.findall(r"[\w\0]+", marked), *re.split(r"[`\"]", marked)[1::2]]
    built = [each for each in parts if "\0" in each and len(each) < 100 and re.search(r"[^\W_]", each)]
    return [glob.escape(each).replace("\0", "*") for each in built]


def _names_columns(call: ast.AST, method: str) -> bool:
    keywords, count = _NAMING[method]
    return isinstance(call, ast.Call) and (len(call.args) >= count or any(k.arg in keywords for k in call.keywords))


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif type(value) is int:
        # A year, for one, may be a column's name.
        yield str(value)
    elif isinstance(value, dict):
        yield from _strings_in([*value, *value.values()])
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from _strings_in(each)
