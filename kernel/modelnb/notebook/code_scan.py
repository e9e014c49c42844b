"""What one piece of code may do by itself: the names that it may change in place, and the state that it uses."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from . import analysis
from . import known_calls as known
from .effects import ANY_FILE, ANY_RANDOM, DUCKDB, SETTINGS, TABLE_NOTES, TOOLS

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CHANGING_SQL = re.compile(
    r"(?i)\b(create|insert|update|delete|drop|alter|set|copy|attach|use|pragma|call|random|sample|nextval|setseed)\b"
)
_FILE = re.compile(r"[\w ./-]*\w\.[a-z][a-z0-9]{1,7}")
_NAME = re.compile(r"[^\W\d]\w*")


@dataclass
class Found:
    reads: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    # The names whose own objects may be changed, and those of which any part may be.
    filled: set[str] = field(default_factory=set)
    mutated: set[str] = field(default_factory=set)
    # The words of its strings that may name variables, and whether it runs a query that it doesn't spell out.
    named: set[str] = field(default_factory=set)
    has_hidden_query: bool = False
    # Whether what it makes may change when it is read, as an iterator does, or hold code that runs later.
    is_lazy: bool = False
    is_deferred: bool = False
    plots: bool = False
    keeps_figures: bool = False
    doubt: str = ""

    def use(self, *keys: str) -> None:
        self.reads.update(keys)
        self.changes.update(keys)


@dataclass(frozen=True)
class Scope:
    """What is known of the names. `imports` has the dotted name that each imported one stands for."""

    imports: Mapping[str, str]
    variables: Collection[str]
    functions: Collection[str]
    figures: Collection[str]
    helpers: Collection[str]

    def path_of(self, node: ast.expr) -> str:
        """Return the dotted name of something in a module, or an empty string."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, "")
        if isinstance(node, ast.Attribute) and (path := self.path_of(node.value)):
            return f"{path}.{node.attr}"
        return ""


def strings_in(node: ast.AST) -> list[str]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def words_in(node: ast.AST) -> set[str]:
    return {word for text in strings_in(node) for word in _NAME.findall(text)}


def called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def root_of(node: ast.expr) -> ast.expr:
    """Return what a chain of attributes, items and calls starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def scan(code: ast.AST, scope: Scope) -> Found:
    """Return what the code may do, with the bodies of its functions."""
    return _Scanner(code, scope).found


class _Scanner:
    def __init__(self, code: ast.AST, scope: Scope) -> None:
        self.found, self._scope = Found(), scope
        nodes = list(ast.walk(code))
        self._stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        self._stored |= {each.arg for each in nodes if isinstance(each, ast.arg)}
        # What is used up, called or discarded on the spot. A parent is visited before its children.
        self._consumed: set[ast.AST] = set()
        self._called: set[ast.AST] = set()
        # The variables of `with expect_table(...) as`, whose methods only check.
        self._checkers: set[str] = set()
        for node in nodes:
            self._visit(node)

    def _visit(self, node: ast.AST) -> None:
        found = self.found
        match node:
            case ast.Name(name, ast.Load()) if name in known.DYNAMIC:
                if name not in self._stored and name not in self._scope.variables:
                    found.doubt = f"uses `{name}`"
            case ast.Attribute(_, name) | ast.alias(name) if name in known.DYNAMIC_ATTRIBUTES:
                found.doubt = f"uses `{name}`"
            case ast.alias("*" | "__main__") | ast.ImportFrom("__main__"):
                found.doubt = "imports names that it doesn't list"
            case ast.Subscript(owner, _, ast.Store() | ast.Del()) | ast.Attribute(owner, _, ast.Store() | ast.Del()):
                self._fill(owner)
            case ast.AugAssign(ast.Name(name)):
                found.filled.add(name)
            case ast.AugAssign(target):
                found.mutated |= analysis.names_in(root_of(target))
            case ast.Global(names):
                found.use(*names)
            case ast.Nonlocal(names):
                found.mutated.update(names)
            case ast.Yield() | ast.YieldFrom():
                found.is_lazy = True
            case ast.For(_, iterable) | ast.comprehension(_, iterable):
                self._consumed.add(iterable)
            case ast.GeneratorExp() | ast.Lambda() if node not in self._consumed:
                found.is_deferred = True
                found.is_lazy |= isinstance(node, ast.GeneratorExp)
            case ast.withitem(ast.Call(ast.Name("expect_table")), ast.Name(name)):
                self._checkers.add(name)
            case ast.withitem(ast.Name(name)):
                found.mutated.add(name)
            case ast.Constant(str(text)):
                # As in `df.query("@limit")`, or a model's formula.
                found.named.update(_NAME.findall(text) if "~" in text else re.findall(r"@\s*(\w+)", text))
            case ast.Call():
                self._visit_call(node)
            case ast.Attribute(owner, name) if name in known.FILLING_METHODS and node not in self._called:
                # A method that is passed on, or kept for later.
                found.mutated |= analysis.names_in(owner)
                found.is_deferred = True
        found.is_deferred |= isinstance(node, _DEFINITIONS)
        if isinstance(node, ast.Name | ast.Attribute) and "random" in self._scope.path_of(node).split("."):
            found.use(ANY_RANDOM)

    def _fill(self, owner: ast.expr) -> None:
        """Note that the object of an expression is changed."""
        root = root_of(owner)
        if self._scope.path_of(root) and not any(isinstance(each, ast.Call) for each in ast.walk(owner)):
            self.found.use(SETTINGS)
        match owner:
            case ast.Name(name) | ast.Attribute(ast.Name(name), "loc" | "iloc" | "at" | "iat"):
                self.found.filled.add(name)
            case _:
                self.found.mutated |= analysis.names_in(owner)

    def _visit_call(self, call: ast.Call) -> None:
        found, name, path = self.found, called_name(call), self._scope.path_of(call.func)
        self._called.add(call.func)
        if name in known.CONSUMING or (name in known.LAZY and call in self._consumed):
            self._consumed.update(call.args, (each.value for each in call.keywords))
        for each in call.keywords:
            if each.arg in known.CHANGING_KEYWORDS:
                found.mutated |= analysis.names_in(each.value)
            elif each.arg == "inplace" and isinstance(call.func, ast.Attribute):
                self._fill(call.func.value)
            elif each.arg in ("copy", "overwrite_input"):
                found.mutated |= analysis.names_in(call)
            found.is_lazy |= each.arg in ("chunksize", "iterator")
        if name in known.LAZY or path.startswith("itertools"):
            found.is_lazy |= call not in self._consumed
        if path.startswith("modelnb_tools"):
            found.use(TOOLS)
            return
        self._visit_files(call, name)
        if name in known.DRAWING and not any(each.arg == "random_state" for each in call.keywords):
            found.use(ANY_RANDOM)
        if name in known.QUERYING:
            self._visit_query(call, name, path)
        elif path:
            self._visit_library_call(call, path)
        elif isinstance(call.func, ast.Attribute):
            self._visit_method_call(call, call.func.value, name)
        else:
            self._visit_function_call(call, name)

    def _visit_function_call(self, call: ast.Call, name: str) -> None:
        found, scope = self.found, self._scope
        if name in scope.functions:
            # Its body is followed by whoever knows it.
            return
        if name in scope.variables or name in self._stored:
            self._visit_unknown_call(call)
        elif name == "show_answer":
            # Its markdown has been read as code. Its options name the variables and files that it was written for.
            found.named.update(*map(words_in, call.keywords))
            found.reads.update(ANY_FILE for text in map(ast.unparse, call.keywords) if "file" in text)
        elif name == "show_table_notes":
            found.reads.add(TABLE_NOTES)
        elif name in scope.helpers and name != "duckdb_frame":
            self._consumed.update(call.args)
            found.reads.add(ANY_FILE)
            found.changes.add(TABLE_NOTES)
            if name == "read_large_table":
                found.use(DUCKDB)
        elif name in known.CHANGING_BUILTINS and call.args:
            self._fill(call.args[0])
        elif name not in analysis.BUILTINS and name not in scope.helpers:
            self._visit_unknown_call(call)

    def _visit_library_call(self, call: ast.Call, path: str) -> None:
        found, library, name = self.found, path.partition(".")[0], path.rpartition(".")[2]
        # Such as `os.environ.update` and `np.ndarray.fill`, but not `np.append`.
        is_method = name in known.FILLING_METHODS and path.count(".") > 1
        is_filling = is_method and library not in known.READING_MODULES
        if name.startswith(known.SETTING_PREFIXES) or is_filling or path.startswith(("polars.Config", "seaborn.set")):
            found.use(SETTINGS)
        if name in known.CHANGING_FUNCTIONS or (is_method and library in ("numpy", "pandas")):
            found.mutated |= analysis.names_in(call)
        elif library == "numpy" and name in known.WITH_OUTPUT:
            found.mutated.update(*map(analysis.names_in, call.args[known.WITH_OUTPUT[name] :]))
        if library in known.MODEL_MODULES or library == "seaborn":
            found.use(ANY_RANDOM)
        if library in known.PLOTTING_MODULES or "plotting" in path:
            found.plots = True
            found.keeps_figures |= name in known.KEEPING_FIGURES
        elif library == "duckdb":
            found.use(DUCKDB, ANY_FILE)
        elif "random" in path.split("."):
            # Whoever gets a generator may draw from it.
            found.is_lazy |= name in ("default_rng", "RandomState", "Random", "Generator")
        elif library not in known.READING_MODULES | known.MODEL_MODULES and not path.startswith("os.path."):
            self._visit_unknown_call(call)
            found.use(f"state:the module {library}", ANY_FILE)
            found.is_deferred = True

    def _visit_method_call(self, call: ast.Call, owner: ast.expr, name: str) -> None:
        found, root = self.found, root_of(owner)
        if isinstance(root, ast.Name) and root.id in self._checkers:
            return
        is_figure = isinstance(root, ast.Name) and root.id in self._scope.figures
        if is_figure or self._scope.path_of(root).partition(".")[0] in known.PLOTTING_MODULES:
            found.mutated |= analysis.names_in(root)
        elif name in known.PLOTTING_METHODS or getattr(owner, "attr", "") == "plot":
            found.plots = True
        elif name in known.FILLING_METHODS:
            self._fill(owner)
        elif name in known.FITTING_METHODS:
            if isinstance(owner, ast.Call) and self._scope.path_of(owner.func):
                # A new model, whose parts may be older.
                found.mutated.update(*map(analysis.names_in, owner.args if "ipeline" in called_name(owner) else ()))
            else:
                found.mutated |= analysis.names_in(owner)
            found.use(ANY_RANDOM)
        elif name in known.GENERATOR_METHODS or name.startswith("write"):
            self._fill(owner)
        elif name not in known.READING_METHODS | known.FETCHING and not name.startswith(known.FILE_WRITING_PREFIXES):
            self._visit_unknown_call(call)

    def _visit_unknown_call(self, call: ast.Call) -> None:
        self.found.mutated |= analysis.names_in(call)
        self.found.use(ANY_RANDOM)
        self.found.is_lazy |= call not in self._consumed

    def _visit_query(self, call: ast.Call, name: str, path: str) -> None:
        found = self.found
        is_literal = all(isinstance(each, ast.Constant) for each in call.args[:1])
        found.has_hidden_query |= not is_literal
        is_sql = name not in ("query", "eval") or path.startswith("duckdb")
        if is_sql or path or any(re.search(r"(?i)\bfrom\b", text) for text in strings_in(call)):
            found.named |= words_in(call)
            found.reads.update((DUCKDB, ANY_FILE))
            # A relation runs its query when it is read.
            found.is_deferred = True
            if not is_literal or any(map(_CHANGING_SQL.search, strings_in(call))):
                found.use(DUCKDB, ANY_FILE)
            if not path:
                found.mutated |= analysis.names_in(call.func)

    def _visit_files(self, call: ast.Call, name: str) -> None:
        first = call.args[0] if call.args else None
        text = first.value if isinstance(first, ast.Constant) and isinstance(first.value, str) else ""
        is_plain = _FILE.fullmatch(text) and ".." not in text and not text.startswith("/")
        is_path = is_plain and name not in ("write_text", "write_bytes", "write", "glob", "rglob")
        key = f"file:{text.removeprefix('./')}" if is_path else ANY_FILE
        options = [*call.args[:2], *(each.value for each in call.keywords if each.arg == "mode")]
        has_mode = any(re.fullmatch(r"[rbt]*[wax+][bt+]*", mode) for each in options for mode in strings_in(each))
        if name in ("dumps", "loads") or (name.startswith("to_") and not call.args and not call.keywords):
            return
        if name.startswith(known.FILE_WRITING_PREFIXES) or (name == "open" and has_mode):
            self.found.changes.add(key)
            # It may write to a buffer, or to a file that is open.
            self.found.filled.update(each.id for each in call.args[-1:] if isinstance(each, ast.Name))
        elif name.startswith(known.FILE_READING_PREFIXES):
            self.found.reads.add(key)
