"""What cells may read and change, judged from their sources alone.

Each value has origins: the statements that made the objects which it may hold. Variables with a common origin may be
aliases, so a change of one is a change of all.
"""

import ast
import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from . import analysis
from . import known_calls as known
from .code_scan import Found, Scope, called_name, root_of, scan, words_in
from .effects import ANY_FILE, ANY_RANDOM, DUCKDB, FIGURE, SETTINGS, Effects, combined

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NEW_OBJECTS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.BinOp, ast.Lambda)


@dataclass(frozen=True)
class Statement:
    """A statement at the top level of a cell."""

    node: ast.stmt
    source: str
    code: analysis.CellCode


@dataclass(eq=False)
class _Origin:
    # The statement, if reading the value may run code of it: a function's body, a generator's, or a query.
    deferred: Statement | None = None
    # Whether reading the value may change it, as with an iterator.
    is_lazy: bool = False
    is_figure: bool = False


@dataclass(frozen=True)
class _Value:
    """The origins of the objects that a variable may be, and of all that it may lead to."""

    own: frozenset[_Origin] = frozenset()
    held: frozenset[_Origin] = frozenset()

    def __or__(self, other: "_Value") -> "_Value":
        return _Value(self.own | other.own, self.held | other.held)


def _new_value(origin: _Origin, held: Iterable[_Origin] = ()) -> _Value:
    return _Value(frozenset({origin}), frozenset({origin, *held}))


def _parse_statements(source: str) -> tuple[Statement, ...]:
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


# Each graph of a notebook asks about all its cells.
statements_of = functools.lru_cache(maxsize=1024)(_parse_statements)


@dataclass
class Namespace:
    """What is known about the variables after the cells so far. `helpers` are the header's functions."""

    helpers: Collection[str] = ()
    # False where each cell is taken in only once, so that its syntax trees need not be kept.
    caches: bool = True
    # For each imported name, the dotted name of what it stands for.
    imports: dict[str, str] = field(default_factory=dict)
    _values: dict[str, _Value] = field(default_factory=dict)
    # The words of all strings, and of those that make views. A query may name any of these variables.
    _words: set[str] = field(default_factory=set)
    _view_words: set[str] = field(default_factory=set)
    # The current figure and its key. It is closed when its cell ends, unless the notebook has changed that.
    _figure: _Origin = field(default_factory=lambda: _Origin(is_figure=True))
    _figure_key: str = FIGURE
    _keeps_figures: bool = False
    _cells: int = 0

    def copy(self) -> "Namespace":
        sets = {"_words": set(self._words), "_view_words": set(self._view_words)}
        return replace(self, imports=dict(self.imports), _values=dict(self._values), **sets)  # type: ignore[arg-type]

    def run_cell(self, source: str) -> Effects:
        """Take in the next cell, and return what it may do."""
        return combined(effects for _, effects in self.run_statements(source))

    def run_statements(self, source: str) -> list[tuple[Statement | None, Effects]]:
        """Take in the next cell, and return what each statement may do. None stands for the cell's magics."""
        code = analysis.analyse(source)
        statements = statements_of(source) if self.caches else _parse_statements(source)
        self._cells += 1
        if not self._keeps_figures:
            self._figure, self._figure_key = _Origin(is_figure=True), f"{FIGURE} of cell {self._cells}"
        if code.is_plain_python:
            return [(each, self._run(each)) for each in statements]
        magics = _effects_of_magics(code)
        self._keeps_figures |= any(each.name in ("matplotlib", "config") for each in code.magics)
        parts = [(each, self._run(each)) for each in statements]
        # Such as the variable of `%%capture`.
        unseen = set(code.defined).difference(*(effects.changes for _, effects in parts))
        self._values |= {name: _new_value(_Origin()) for name in unseen}
        if magics.doubt:
            self._mix_all()
        # The magics may stand anywhere among the statements.
        return [(None, magics), *parts, (None, replace(magics, changes=magics.changes | unseen))]

    def _run(self, statement: Statement) -> Effects:
        node = statement.node
        self._note_imports(node)
        self._words |= (words := words_in(node))
        if "view" in map(str.lower, words):
            self._view_words |= words
        if isinstance(node, _FUNCTIONS):
            # Only these parts run now. A decorator gets the function, and may call it.
            parts = [*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)]
            calls = [ast.Call(each, [], []) for each in node.decorator_list]
            found = self._scan(ast.Tuple([*parts, *calls]))
            found.reads.update(*map(analysis.names_in, parts), statement.code.read if calls else ())
            found.reads.update(*(analysis.names_in(each) for each in (node.args, node.returns) if each))
            found.is_deferred, found.is_lazy = True, bool(calls)
        else:
            found = self._scan(node)
            found.reads |= statement.code.read
        self._follow_deferred(found)
        changed = self._changed_origins(found)
        bound = {*statement.code.defined, *_deleted(node), *(key for key in found.changes if ":" not in key)}
        aliases = self._bind(statement, found, changed, bound)
        if found.doubt:
            self._mix_all()
        reads, changes = frozenset({SETTINGS, *found.reads}), frozenset(found.changes | bound | aliases)
        return Effects(reads, changes, _replaced(statement), found.doubt)

    def _scan(self, node: ast.AST) -> Found:
        values = {name: self._values[name] for name in analysis.names_in(node) if name in self._values}
        functions = [name for name, value in values.items() if value.own and all(map(_is_function, value.own))]
        figures = [name for name, value in values.items() if value.held and all(each.is_figure for each in value.held)]
        found = scan(node, Scope(self.imports, values, functions, figures, self.helpers))
        if found.has_hidden_query:
            found.named |= self._words
        if DUCKDB in found.reads:
            found.named |= self._view_words
        found.reads |= found.named & self._values.keys()
        self._keeps_figures |= found.keeps_figures
        return found

    def _note_imports(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self.imports[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                self.imports |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}

    def _held_by(self, names: Iterable[str]) -> set[_Origin]:
        return {origin for name in names if name in self._values for origin in self._values[name].held}

    def _follow_deferred(self, found: Found) -> None:
        """Add what the functions, generators and queries may do that the statement can reach."""
        seen: set[_Origin] = set()
        is_changing = False
        while reached := self._held_by(found.reads) - seen:
            seen |= reached
            for statement in filter(None, (origin.deferred for origin in reached)):
                inner = self._scan(statement.node)
                found.reads |= inner.reads | statement.code.read
                found.changes |= inner.changes
                found.doubt = found.doubt or inner.doubt
                found.is_lazy |= inner.is_lazy
                found.plots |= inner.plots
                is_changing |= bool(inner.mutated or inner.filled - _own_objects(statement.node))
        if is_changing:
            # A function knows its arguments by other names.
            found.mutated |= found.reads

    def _changed_origins(self, found: Found) -> set[_Origin]:
        changed = {origin for origin in self._held_by(found.reads) if origin.is_lazy} | self._held_by(found.mutated)
        changed.update(*(self._values[name].own for name in found.filled if name in self._values))
        if found.plots or self._figure in changed:
            found.use(self._figure_key)
            changed.add(self._figure)
        return changed

    def _bind(self, statement: Statement, found: Found, changed: set[_Origin], bound: set[str]) -> set[str]:
        """Note what the variables may hold now. Return those that lead to an object that may have changed."""
        node = statement.node
        if (found.mutated | found.filled) & _set_within(node):
            # Such a name, as that of a loop, may stand for any part of what the statement reads.
            changed |= self._held_by(found.reads)
        value = self._value_of(statement, found, changed)
        aliases = {name for name, each in self._values.items() if each.held & changed} if changed else set()
        given = frozenset(value.held | self._held_by(found.reads)) if not _is_plain_assignment(node) else value.held
        for name in aliases:
            if not all(each.is_figure for each in self._values[name].held):
                self._values[name] |= _Value(held=given)
        replaced = _replaced(statement)
        # As in `draw = np.random.rand`.
        path = self._path_of(node.value) if isinstance(node, ast.Assign) else ""
        for name in bound:
            is_set_here = name in replaced
            # A name that is unpacked, or set in a loop or by a function, may be any part of the value.
            own = value if is_set_here and _is_plain_assignment(node) else _Value(value.held, value.held)
            self._values[name] = own if is_set_here else own | self._values.get(name, _Value())
            if path and is_set_here:
                self.imports[name] = path
            elif name in statement.code.variables or isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                self.imports.pop(name, None)
        return aliases

    def _path_of(self, node: ast.expr) -> str:
        return Scope(self.imports, (), (), (), ()).path_of(node)

    def _value_of(self, statement: Statement, found: Found, changed: set[_Origin]) -> _Value:
        """Return what a statement makes."""
        node = statement.node
        value = node.value if isinstance(node, ast.Assign | ast.AnnAssign) else None
        if isinstance(node, ast.Import | ast.ImportFrom) or (value is not None and _is_unchanging(value)):
            return _Value()
        if value is not None and self._is_fresh(value):
            return _new_value(_Origin())
        held = self._held_by(found.reads)
        if isinstance(value, ast.Call) and (figures := {each for each in changed if each.is_figure}):
            root = root_of(value)
            if not isinstance(root, ast.Name) or not any(each.deferred for each in self._held_by([root.id])):
                return _Value(frozenset(figures), frozenset(figures))
        origin = _Origin(statement if found.is_deferred else None, found.is_lazy)
        if isinstance(node, _FUNCTIONS) or (value is not None and self._is_new_object(value)):
            return _new_value(origin, held)
        everything = frozenset({origin, *held, *(each for each in changed if each.is_figure)})
        return _Value(everything, everything)

    def _is_fresh(self, value: ast.expr) -> bool:
        """Return whether a value shares nothing that can change with what it is computed from."""
        if not isinstance(value, ast.Call):
            return isinstance(value, ast.Compare | ast.JoinedStr)
        name = called_name(value)
        if self._path_of(value.func).startswith("itertools"):
            return False
        if self._is_own_code(value) or {"chunksize", "iterator", "out"} & {each.arg for each in value.keywords}:
            return False
        return name in known.FRESH | known.FETCHING or name.startswith("read_")

    def _is_new_object(self, value: ast.expr) -> bool:
        match value:
            case ast.Call(_, _, keywords) if not self._is_own_code(value):
                is_shallow = any(each.arg in ("deep", "copy", "out") for each in keywords)
                # Of a list of lists, the builtins `min` and `max` give an item.
                is_item = isinstance(value.func, ast.Name) and value.func.id in ("min", "max")
                return called_name(value) in known.COPYING and not is_shallow and not is_item
            case ast.Subscript(_, ast.Compare() | ast.List() | ast.BinOp(_, ast.BitAnd() | ast.BitOr())):
                return True
        return isinstance(value, _NEW_OBJECTS)

    def _is_own_code(self, call: ast.Call) -> bool:
        """Return whether the notebook may have defined what is called, whatever its name suggests."""
        if isinstance(call.func, ast.Name):
            return call.func.id in self._values and call.func.id not in self.imports
        definitions = (each.deferred.node for each in self._held_by(analysis.names_in(call.func)) if each.deferred)
        return any(isinstance(each, ast.ClassDef) for each in definitions)

    def _mix_all(self) -> None:
        """After code that can't be followed, any variable may be any object."""
        everything = frozenset({*self._held_by(self._values), _Origin()})
        mixed = _Value(everything, everything)
        self._values = {name: value if name in self.imports else mixed for name, value in self._values.items()}


def _effects_of_magics(code: analysis.CellCode) -> Effects:
    if code.tree is None:
        return Effects(doubt="is not valid Python")
    found, texts = Found(reads={SETTINGS}), list(code.shell_lines)
    for magic in code.magics:
        if magic.name in known.PYTHON_MAGICS and code.statements and not magic.arguments.startswith("-"):
            continue
        if magic.name in known.SETTING_MAGICS:
            found.use(SETTINGS)
        elif magic.name not in known.FILE_MAGICS:
            found.doubt = f"uses `%{magic.name}`"
        texts.append(magic.arguments)
    if code.shell_lines or any(each.name in known.FILE_MAGICS for each in code.magics):
        found.use(ANY_FILE)
    for text in texts:
        # IPython fills in `$name` and `{expression}`.
        for expression in re.findall(r"\$[\w.]+|\{[^{}]*\}", text):
            found.reads.update(re.findall(r"[^\W\d]\w*", expression))
            if "(" in expression:
                found.use(ANY_RANDOM)
                found.doubt = "calls a function in a shell line"
        if re.search(r"\bpip3? +install\b", text):
            found.use(SETTINGS)
    return Effects(frozenset(found.reads), frozenset(found.changes), doubt=found.doubt)


def _is_function(origin: _Origin) -> bool:
    """Return whether this is a function whose body is known."""
    match origin.deferred and origin.deferred.node:
        case ast.FunctionDef(decorator_list=[]) | ast.Assign([ast.Name()], ast.Lambda()):
            return True
    return False


def _own_objects(function: ast.stmt) -> set[str]:
    """Return the local names of a function that only ever stand for objects which it has made itself."""
    if not isinstance(function, _FUNCTIONS):
        return set()
    made, nodes = set[ast.AST](), list(ast.walk(function))
    for node in nodes:
        match node:
            case ast.Assign([ast.Name() as target], value) if isinstance(value, (*_NEW_OBJECTS, ast.Constant)):
                made.add(target)
            case ast.Assign([ast.Name() as target], ast.Call(ast.Attribute(_, "copy"), [], [])):
                made.add(target)
            case ast.AugAssign(ast.Name() as target):
                made.add(target)
    stores = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    others = {node.id for node in stores if node not in made} | {
        node.arg for node in nodes if isinstance(node, ast.arg)
    }
    others.update(*(node.names for node in nodes if isinstance(node, ast.Global | ast.Nonlocal)))
    return {node.id for node in stores} - others


def _set_within(statement: ast.stmt) -> set[str]:
    """Return the names that a statement may set and then use."""
    nodes = list(ast.walk(statement))
    last = {*getattr(statement, "targets", ()), *(each.target for each in nodes if isinstance(each, ast.AugAssign))}
    stores = (each for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    return {each.id for each in stores if each not in last} | {each.arg for each in nodes if isinstance(each, ast.arg)}


def _is_plain_assignment(node: ast.stmt) -> bool:
    """Return whether a statement gives its whole value to names."""
    if isinstance(node, ast.Assign):
        return all(isinstance(each, ast.Name) for each in node.targets) and not any(
            isinstance(each, ast.Call) and called_name(each) in known.FILLING_METHODS for each in ast.walk(node)
        )
    return isinstance(node, _FUNCTIONS) or (isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name))


def _deleted(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)}


def _replaced(statement: Statement) -> frozenset[str]:
    """Return the variables that a statement sets whenever it succeeds."""
    match statement.node:
        case ast.Assign(targets):
            names = [node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
            return frozenset(node.id for node in names if isinstance(node.ctx, ast.Store)) & set(statement.code.defined)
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
