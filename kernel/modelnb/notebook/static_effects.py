"""What cells may read and change, judged from their sources alone.

Each value has origins: the statements that made the objects which it may hold. Variables with a common origin may be
aliases, so a change of one is a change of all.
"""

import ast
import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from . import analysis
from . import known_calls as known
from .effects import ANY_FILE, ANY_RANDOM, DUCKDB, FIGURE, SETTINGS, TOOLS, Effects

_DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CHANGING_SQL = re.compile(
    r"(?i)\b(create|insert|update|delete|drop|alter|set|copy|attach|use|pragma|call|random|sample|nextval|setseed)\b"
)
_FILE = re.compile(r"[\w ./-]*\w\.[a-z][a-z0-9]{1,7}")


@dataclass(frozen=True)
class Statement:
    """A statement at the top level of a cell."""

    node: ast.stmt
    source: str
    code: analysis.CellCode


@dataclass(eq=False)
class _Origin:
    # The statement, if reading the value may run code of it: a function's body, or a generator's.
    deferred: Statement | None = None
    # Whether reading the value may change it, as with an iterator.
    is_used_up: bool = False


@dataclass
class _Found:
    reads: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    # The variables whose objects may be changed in place.
    mutated: set[str] = field(default_factory=set)
    is_lazy: bool = False
    doubt: str = ""

    def use(self, *keys: str) -> None:
        self.reads.update(keys)
        self.changes.update(keys)


@functools.lru_cache(maxsize=1024)
def statements_of(source: str) -> tuple[Statement, ...]:
    """Return a cell's statements. Those of an answer's markdown come before the call that shows it."""
    code = analysis.analyse(source)
    found = []
    for node in (*code.answer, *code.statements):
        try:
            text = ast.unparse(ast.fix_missing_locations(node))
        except (RecursionError, ValueError):
            text = source
        found.append(Statement(node, text, analysis.analyse(text)))
    return tuple(found)


def strings_in(node: ast.AST) -> list[str]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def doubt_about(code: analysis.CellCode) -> str:
    """Return why a cell may read and change anything, or an empty string."""
    if code.tree is None:
        return "is not valid Python"
    if code.shell_lines:
        return "runs a shell command"
    for magic in code.magics:
        if magic.name not in known.HARMLESS_MAGICS or not code.statements:
            return f"uses `%{magic.name}`"
    return ""


def combined(parts: Iterable[Effects]) -> Effects:
    """Return the effects of statements that run one after the other."""
    reads, changes, replaces, doubt = set[str](), set[str](), set[str](), ""
    for part in parts:
        reads |= part.reads - replaces
        changes |= part.changes
        replaces |= part.replaces
        doubt = doubt or part.doubt
    return Effects(frozenset(reads), frozenset(changes), frozenset(replaces), doubt)


class Namespace:
    """What is known about the variables after the cells so far. `helpers` are functions that change no variable."""

    def __init__(self, helpers: Collection[str] = ()) -> None:
        self._helpers = helpers
        self._origins: dict[str, set[_Origin]] = {}
        # For each imported name, the dotted name of what it stands for.
        self._imports: dict[str, str] = {}
        # The words of all strings, and of those that make views. A query may name any of these variables.
        self._words: set[str] = set()
        self._view_words: set[str] = set()

    def run_cell(self, source: str) -> Effects:
        """Take in the next cell, and return what it may do."""
        code = analysis.analyse(source)
        parts = [self.run(statement) for statement in statements_of(source)]
        doubt = doubt_about(code)
        if doubt:
            self._mix_all()
        # Such as the variable of `%%capture`.
        for name in code.defined:
            self._origins.setdefault(name, {_Origin()})
        hidden = code.read if code.magics else frozenset()
        return combined([Effects(hidden), *parts, Effects(changes=frozenset(code.defined), doubt=doubt)])

    def run(self, statement: Statement) -> Effects:
        """Take in the next statement, and return what it may do."""
        node, found = statement.node, _Found(reads={SETTINGS})
        self._note_imports(node)
        words = {word for text in strings_in(node) for word in re.findall(r"[^\W\d]\w*", text)}
        self._words |= words
        if "view" in map(str.lower, words):
            self._view_words |= words
        if isinstance(node, _DEFINITIONS) and not node.decorator_list:
            for part in filter(None, (*node.args.defaults, *node.args.kw_defaults)):
                found.reads |= analysis.names_in(part)
                self._scan(part, found)
        else:
            found.reads |= statement.code.read
            self._scan(node, found)
            if isinstance(node, _DEFINITIONS):
                found.mutated.update(*map(analysis.names_in, node.decorator_list))
        self._follow_deferred(found)
        bound = {*statement.code.defined, *_deleted(node)}
        self._share(statement, found, bound | {key for key in found.changes if ":" not in key})
        return Effects(frozenset(found.reads), frozenset(found.changes | bound), _replaced(statement), found.doubt)

    def _note_imports(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._imports[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                self._imports |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}

    def _origins_of(self, names: Iterable[str]) -> set[_Origin]:
        return {origin for name in names for origin in self._origins.get(name, ())}

    def _follow_deferred(self, found: _Found) -> None:
        """Add what the functions and generators may do that the statement can reach."""
        seen: set[_Origin] = set()
        while reached := self._origins_of(found.reads) - seen:
            seen |= reached
            for origin in reached:
                inner = _Found()
                if origin.deferred:
                    self._scan(origin.deferred.node, inner)
                    found.reads |= inner.reads | origin.deferred.code.read
                    found.changes |= inner.changes
                    found.doubt = found.doubt or inner.doubt
                    found.is_lazy |= inner.is_lazy
                if inner.mutated:
                    # A function may change its arguments under other names.
                    found.mutated |= found.reads
        found.mutated |= {name for name in found.reads if any(each.is_used_up for each in self._origins.get(name, ()))}

    def _share(self, statement: Statement, found: _Found, bound: set[str]) -> None:
        """Note which variables may hold which objects now, and add the aliases of what was changed."""
        node = statement.node
        changed = self._origins_of(found.mutated)
        aliases = {name for name, origins in self._origins.items() if origins & changed} if changed else set()
        held = self._origins_of(found.reads)
        is_deferred = any(isinstance(each, _DEFERRED) for each in ast.walk(node))
        is_function = isinstance(node, (*_DEFINITIONS, ast.ClassDef))
        new = _Origin(statement if is_deferred else None, found.is_lazy and not is_function)
        value = node.value if isinstance(node, ast.Assign | ast.AnnAssign) else None
        if value is not None and _is_unchanging(value):
            origins = set()
        elif value is not None and self._is_fresh(value):
            origins = {_Origin()}
        else:
            origins = {*held, new}
        for name in aliases:
            self._origins[name] = self._origins[name] | origins
        replaced = _replaced(statement)
        for name in bound:
            self._origins[name] = origins if name in replaced else origins | self._origins.get(name, set())
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._origins[name] = set()
            elif name in replaced:
                self._imports.pop(name, None)
        if value is not None and (path := self._path_of(value)):
            self._imports |= dict.fromkeys(replaced, path)
        found.changes |= aliases
        if found.doubt:
            self._mix_all()

    def _mix_all(self) -> None:
        """After code that can't be followed, any variable may hold any object."""
        everything = {*self._origins_of(self._origins), _Origin()}
        self._origins = {name: set() if name in self._imports else everything for name in self._origins}

    def _is_fresh(self, value: ast.expr) -> bool:
        if not isinstance(value, ast.Call):
            return isinstance(value, ast.Compare | ast.JoinedStr)
        if isinstance(value.func, ast.Name) and value.func.id in self._origins and value.func.id not in self._imports:
            return False
        name = _called_name(value)
        is_reader = name.startswith("read_") and not {"chunksize", "iterator"} & {each.arg for each in value.keywords}
        return name in known.FRESH or is_reader

    def _path_of(self, node: ast.expr) -> str:
        """Return the dotted name of something in a module, or an empty string."""
        if isinstance(node, ast.Name):
            return self._imports.get(node.id, "")
        if isinstance(node, ast.Attribute) and (path := self._path_of(node.value)):
            return f"{path}.{node.attr}"
        return ""

    def _scan(self, root: ast.AST, found: _Found) -> None:
        stored = {each.id for each in ast.walk(root) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}
        for node in ast.walk(root):
            match node:
                case ast.Name(name, ast.Load()) if name in known.DYNAMIC - stored and name not in self._origins:
                    found.doubt = f"uses `{name}`"
                case ast.Attribute(_, name) | ast.alias(name) if name in known.DYNAMIC_ATTRIBUTES:
                    found.doubt = f"uses `{name}`"
                case ast.alias("*" | "__main__"):
                    found.doubt = "imports names that it doesn't list"
                case ast.Subscript(owner, _, context) | ast.Attribute(owner, _, context) if (
                    type(context) is not ast.Load
                ):
                    self._mutate(owner, found)
                case ast.AugAssign(target):
                    self._mutate(target, found)
                case ast.Global(names):
                    found.use(*names)
                case ast.Nonlocal(names):
                    found.mutated.update(names)
                case ast.Yield() | ast.YieldFrom() | ast.GeneratorExp():
                    found.is_lazy = True
                case ast.With(items):
                    found.mutated.update(each.context_expr.id for each in items if type(each.context_expr) is ast.Name)
                case ast.Constant(str(text)):
                    # As in `df.query("@limit")`, or a model's formula.
                    named = re.findall(r"\w+" if "~" in text else r"[@$]\s*(\w+)", text)
                    found.reads.update(name for name in named if name in self._origins)
                case ast.Call():
                    self._scan_call(node, found)
                case ast.Attribute(_, name) if name in known.FILLING_METHODS | known.DRAWING:
                    # A method that is passed on, or kept for later.
                    found.is_lazy |= not any(
                        isinstance(each, ast.Call) and each.func is node for each in ast.walk(root)
                    )
            if isinstance(node, ast.Name | ast.Attribute) and "random" in self._path_of(node).split("."):
                found.use(ANY_RANDOM)

    def _mutate(self, owner: ast.expr, found: _Found) -> None:
        """Note that the object of an expression is changed."""
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        if self._path_of(owner):
            found.use(SETTINGS)
        found.mutated |= analysis.names_in(owner)

    def _scan_call(self, call: ast.Call, found: _Found) -> None:
        name, path = _called_name(call), self._path_of(call.func)
        keywords = {each.arg for each in call.keywords}
        for each in call.keywords:
            if each.arg in known.CHANGING_KEYWORDS and not isinstance(each.value, ast.Constant):
                found.mutated |= analysis.names_in(each.value)
        if keywords & {"inplace", "copy", None}:
            found.mutated |= analysis.names_in(call)
        found.is_lazy |= (
            name in known.LAZY or path.startswith("itertools") or bool(keywords & {"chunksize", "iterator"})
        )
        self._scan_files(call, name, found)
        if name in known.QUERYING:
            self._scan_query(call, found)
        if name in known.DRAWING:
            found.use(ANY_RANDOM)
        if path:
            self._scan_library_call(call, path, found)
        elif isinstance(call.func, ast.Attribute):
            self._scan_method_call(call, call.func, found)
        elif name in self._helpers and name not in self._origins:
            found.reads.update({ANY_FILE, DUCKDB}, self._named_by(call))
            if not name.startswith(("show_", "expect", "read_")):
                found.use(DUCKDB)
        elif name in known.CHANGING_BUILTINS or name not in analysis.BUILTINS:
            if name == "setattr" and call.args:
                self._mutate(call.args[0], found)
            is_defined_here = any(origin.deferred for origin in self._origins.get(name, ()))
            if not is_defined_here:
                found.mutated |= analysis.names_in(call)
            if not is_defined_here and name not in analysis.BUILTINS:
                self._scan_unknown_call(call, found)

    def _scan_library_call(self, call: ast.Call, path: str, found: _Found) -> None:
        library, *parts = path.split(".")
        name = parts[-1] if parts else library
        if library in known.READING_MODULES:
            is_setting = name.startswith(("set_", "seterr", "reset_", "register", "getcontext")) or "Config" in parts
        else:
            is_setting = name.startswith(known.SETTING_PREFIXES) or name in known.FILLING_METHODS
        if is_setting:
            found.use(SETTINGS)
        if library in known.PLOTTING_MODULES:
            found.use(FIGURE)
            if library == "seaborn":
                found.use(ANY_RANDOM)
        elif library == "duckdb":
            found.reads.add(DUCKDB)
            if name not in known.QUERYING:
                found.use(DUCKDB)
        elif library == "random" or "random" in parts:
            if name == "shuffle":
                found.mutated |= analysis.names_in(call)
        elif library not in known.READING_MODULES:
            self._scan_unknown_call(call, found)
        elif name in known.CHANGING_FUNCTIONS:
            found.mutated |= analysis.names_in(call)

    def _scan_method_call(self, call: ast.Call, method: ast.Attribute, found: _Found) -> None:
        name = method.attr
        if name in known.PLOTTING_METHODS or getattr(method.value, "attr", "") == "plot":
            found.use(FIGURE)
        elif name in known.FILLING_METHODS:
            self._mutate(method.value, found)
        elif name not in known.READING_METHODS and not name.startswith(known.FILE_WRITING_PREFIXES):
            self._scan_unknown_call(call, found)
        elif name.startswith("write") or name in known.DRAWING:
            # An open file, or a generator of random numbers.
            found.mutated |= analysis.names_in(method.value) if isinstance(method.value, ast.Name) else set()

    def _scan_unknown_call(self, call: ast.Call, found: _Found) -> None:
        found.mutated |= analysis.names_in(call)
        found.use(ANY_RANDOM, FIGURE, TOOLS, ANY_FILE)
        found.is_lazy = True

    def _scan_query(self, call: ast.Call, found: _Found) -> None:
        is_literal = all(isinstance(each, ast.Constant) for each in call.args[:1])
        named = self._named_by(call) if is_literal else self._words
        found.reads.update(name for name in named | self._view_words if name in self._origins)
        found.reads.update((DUCKDB, ANY_FILE))
        if not is_literal or any(map(_CHANGING_SQL.search, strings_in(call))):
            found.use(DUCKDB, ANY_FILE)
        # A relation runs its query when it is read.
        found.is_lazy |= _called_name(call) != "eval"

    def _named_by(self, call: ast.Call) -> set[str]:
        """Return the variables that a call's strings name. An answer's markdown has been read as code."""
        parts = call.keywords if _called_name(call) == "show_answer" else [call]
        words = {word for part in parts for text in strings_in(part) for word in re.findall(r"\w+", text)}
        return words & self._origins.keys()

    def _scan_files(self, call: ast.Call, name: str, found: _Found) -> None:
        first = call.args[0] if call.args else None
        text = first.value if isinstance(first, ast.Constant) and isinstance(first.value, str) else ""
        key = f"file:{text.removeprefix('./')}" if _FILE.fullmatch(text) and ".." not in text else ANY_FILE
        if isinstance(call.func, ast.Attribute) and name.endswith(("_text", "_bytes")):
            key = ANY_FILE
        modes = [*call.args[:2], *(each.value for each in call.keywords if each.arg == "mode")]
        is_writing = name == "open" and any(
            re.fullmatch(r"[rbt]*[wax+][bt+]*", m) for e in modes for m in strings_in(e)
        )
        if is_writing or (name.startswith(known.FILE_WRITING_PREFIXES) and name != "dumps"):
            found.changes.add(key)
        elif name.startswith(known.FILE_READING_PREFIXES) and name != "loads":
            found.reads.add(key)


def _called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _deleted(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)}


def _replaced(statement: Statement) -> frozenset[str]:
    """Return the variables that a statement sets whenever it succeeds."""
    match statement.node:
        case ast.Assign(targets):
            names = [node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
            return frozenset(node.id for node in names if isinstance(node.ctx, ast.Store))
        case ast.AnnAssign(ast.Name(name), _, ast.expr()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return frozenset({name})
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            # `import a.b` adds to what `import a.c` has loaded.
            return frozenset(each.asname or each.name for each in aliases if each.asname or "." not in each.name)
    return frozenset()


def _is_unchanging(value: ast.expr) -> bool:
    if isinstance(value, ast.UnaryOp):
        return _is_unchanging(value.operand)
    if isinstance(value, ast.Tuple):
        return all(map(_is_unchanging, value.elts))
    return isinstance(value, ast.Constant)
