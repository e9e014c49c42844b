"""The one analysis of a code cell: its syntax tree, names, imports, magics and shell lines."""

import ast
import builtins
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from .helpers import answer_template

BUILTINS = frozenset([*dir(builtins), "display"])
# IPython tokenizes the whole cell again for each magic, so its time grows with their product.
MAX_TRANSFORM_WORK = 5_000_000
_MAX_NESTED_MAGICS = 5
_PYTHON_MAGICS = ("time", "capture", "prun")
_SHELL_MAGICS = ("bash", "sh", "script", "sx", "system", "!")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Magic:
    """A `%name arguments` line, or a `%%name arguments` cell with its `body`."""

    name: str
    arguments: str
    body: str | None = None


@dataclass(frozen=True)
class CellCode:
    """What a cell's source says. Names include those in the Python that `%time` and `%%time` run."""

    # The cell as IPython runs it, with each magic as a call. None if `error` is set. Shared: don't change it.
    tree: ast.Module | None
    error: SyntaxError | None = None
    # The top-level statements that are Python, with a `%%time` body in place of its magic.
    statements: tuple[ast.stmt, ...] = ()
    # The global names that are assigned to, in order.
    variables: tuple[str, ...] = ()
    # `variables`, and also the functions, classes and imported names.
    defined: tuple[str, ...] = ()
    # The global names and builtins that are read, also inside functions.
    read: frozenset[str] = frozenset()
    # The names that an assignment, `for` or `with` at the top level sets before the cell reads them.
    replaced: frozenset[str] = frozenset()
    # The dotted names of the modules that are imported anywhere in the cell.
    imported: frozenset[str] = frozenset()
    magics: tuple[Magic, ...] = ()
    shell_lines: tuple[str, ...] = ()
    # Whether `tree` was parsed from the source as it stands, so that its positions are the source's.
    is_plain_python: bool = False
    # The code in the markdown of a `show_answer` call, with each field as a call of `format`. The names include it.
    answer: tuple[ast.stmt, ...] = ()


@lru_cache(maxsize=64)
def analyse(source: str) -> CellCode:
    """Analyse a cell without running it. Never raises: source that isn't valid has an `error`."""
    try:
        tree, is_plain_python = _parse_cell(source)
        visitor = _Visitor()
        visitor.visit(tree)
        statements = tuple(visitor.python_statements(tree))
    except _NOT_PYTHON as error:
        return CellCode(None, error if isinstance(error, SyntaxError) else SyntaxError(str(error) or "too complex"))
    return CellCode(
        tree=tree,
        statements=statements,
        variables=tuple(visitor.variables),
        defined=tuple(visitor.defined),
        read=frozenset(visitor.read),
        replaced=_replaced_names(statements) if is_plain_python else frozenset(),
        imported=frozenset(visitor.imported),
        magics=tuple(visitor.magics),
        shell_lines=tuple(visitor.shell_lines),
        is_plain_python=is_plain_python,
        answer=tuple(visitor.answer),
    )


def names_in(node: ast.AST) -> set[str]:
    """Return every name that stands in `node`, whether it is read or set."""
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def normalised(source: str) -> str:
    """Return the cell without comments and layout. A final semicolon stays, since it hides the cell's result."""
    code = analyse(source)
    if code.tree is None:
        return source
    if not code.tree.body:
        return ""
    try:
        text = ast.unparse(code.tree)
    except (RecursionError, ValueError):
        return source
    if not code.is_plain_python:
        return text + ";" if re.search(r";\s*(#.*\s*)*\Z", source[-1000:]) else text
    last = code.tree.body[-1]
    lines = re.split(r"\r\n?|\n", source)[(last.end_lineno or 1) - 1 :]
    rest = "\n".join(lines).encode(errors="replace")[last.end_col_offset :]
    return text + ";" if re.match(rb"[\s\\]*;", rest) else text


def replace_nodes(source: str, changes: Iterable[tuple[ast.expr | ast.stmt, str]]) -> str:
    """Return plain Python `source` with other text for some of its nodes, which must not overlap. Comments stay."""
    lines = [line.encode(errors="replace") for line in source.split("\n")]
    for node, text in sorted(changes, key=lambda change: (-change[0].lineno, -change[0].col_offset)):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        line = lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
        lines[first : last + 1] = [line] if line.strip() else []
    return b"\n".join(lines).decode(errors="replace").strip("\n")


def _parse_cell(source: str) -> tuple[ast.Module, bool]:
    """Return the tree, and whether the source is plain Python."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source), True
        except SyntaxError:
            marks = 1 if source.lstrip().startswith("%%") else sum(map(source.count, "%!?"))
            if marks * len(source) > MAX_TRANSFORM_WORK:
                raise
        # Only now, since most cells are plain Python and the import takes a tenth of a second.
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            return ast.parse(TransformerManager().transform_cell(source)), False
        except (RuntimeError, IndexError) as error:
            raise SyntaxError(str(error)) from None


def _replaced_names(statements: Iterable[ast.stmt]) -> frozenset[str]:
    replaced: set[str] = set()
    used: set[str] = set()
    for statement in statements:
        first: list[ast.AST] = []
        match statement:
            case ast.Assign():
                first = [statement]
            case ast.For(target, iterable):
                first = [target, iterable]
            case ast.With(items):
                first = [*items]
        names = [node for part in first for node in ast.walk(part) if isinstance(node, ast.Name)]
        used |= {node.id for node in names if isinstance(node.ctx, ast.Load)}
        replaced |= {node.id for node in names} - used
        used |= names_in(statement)
    return frozenset(replaced)


def _magic_in(node: ast.AST) -> Magic | None:
    """Return the magic that IPython has turned into this call. A shell line is the magic `!`."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            match method, arguments:
                case "run_line_magic", [ast.Constant(str(name)), ast.Constant(str(line))]:
                    return Magic(name, line)
                case "run_cell_magic", [ast.Constant(str(name)), ast.Constant(str(line)), ast.Constant(str(body))]:
                    return Magic(name, line, body)
                case "system" | "getoutput", [ast.Constant(str(command))]:
                    return Magic("!", command)
    return None


class _Visitor(ast.NodeVisitor):
    """Collects the names of a cell. A name that a function, class or comprehension binds is local to it."""

    def __init__(self) -> None:
        self.variables: dict[str, None] = {}
        self.defined: dict[str, None] = {}
        self.read: set[str] = set()
        self.imported: set[str] = set()
        self.magics: list[Magic] = []
        self.shell_lines: list[str] = []
        self.answer: list[ast.stmt] = []
        self._scopes: list[set[str]] = []
        self._magic_trees: dict[ast.AST, ast.Module] = {}
        self._magic_depth = 0

    def python_statements(self, tree: ast.Module) -> Iterator[ast.stmt]:
        for statement in tree.body:
            call = statement.value if isinstance(statement, ast.Expr) else statement
            if call in self._magic_trees:
                yield from self.python_statements(self._magic_trees[call])
            elif _magic_in(call) is None:
                yield statement

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._define(node.id, is_variable=True)
        elif not any(node.id in scope for scope in self._scopes):
            self.read.add(node.id)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.visit_Name(ast.Name(node.target.id, ast.Load()))
        self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.imported.add(alias.name)
            self._define(alias.asname or alias.name.partition(".")[0])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        if node.module and not node.level:
            self.imported.add(node.module)
        for alias in node.names:
            if alias.name != "*":
                self._define(alias.asname or alias.name)

    def visit_Call(self, node: ast.Call) -> None:
        magic = _magic_in(node)
        if magic is None:
            self._visit_answer(node)
            self.generic_visit(node)
            return
        if magic.name != "!" or magic.body is not None:
            self.magics.append(magic)
        code = magic.arguments if magic.body is None else magic.body
        if magic.name in _SHELL_MAGICS:
            self.shell_lines += filter(str.strip, code.splitlines())
        elif magic.name in _PYTHON_MAGICS:
            self._visit_magic_code(node, code)
        if magic.name == "capture" and magic.arguments.split()[-1:] and magic.arguments.split()[-1].isidentifier():
            self._define(magic.arguments.split()[-1], is_variable=True)

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            self._define(node.name)
        elif isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            self._define(node.name, is_variable=True)
        if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            super().generic_visit(node)
            return
        for part in _evaluated_outside(node):
            self.visit(part)
        self._scopes.append(_local_names(node))
        super().generic_visit(node)
        self._scopes.pop()

    def _visit_answer(self, call: ast.Call) -> None:
        if not isinstance(call.func, ast.Name) or call.func.id != "show_answer":
            return
        for text in (*call.args[:1], *(each.value for each in call.keywords if each.arg == "computed")):
            try:
                nodes = answer_template.parse(str(text.value)) if isinstance(text, ast.Constant) else []
            except ValueError:
                # The cell says what is wrong with it when it runs.
                continue
            self.answer += _as_statements(nodes)
            for part, local in answer_template.walk(nodes):
                if not isinstance(part, str) and part.expression:
                    tree = ast.parse(part.expression, mode="eval")
                    # What a field sets with `:=` is not kept.
                    self._scopes.append({*local, *_local_names(tree)})
                    self.visit(tree)
                    self._scopes.pop()

    def _visit_magic_code(self, call: ast.Call, code: str) -> None:
        if self._magic_depth >= _MAX_NESTED_MAGICS:
            return
        try:
            tree = self._magic_trees[call] = _parse_cell(code)[0]
        except SyntaxError:
            # Such as a line with the magic's own options.
            return
        self._magic_depth += 1
        self.visit(tree)
        self._magic_depth -= 1

    def _define(self, name: str, *, is_variable: bool = False) -> None:
        if any(name in scope for scope in self._scopes):
            return
        self.defined[name] = None
        if is_variable:
            self.variables[name] = None


def _as_statements(nodes: list[answer_template.Node]) -> Iterator[ast.stmt]:
    for node in nodes:
        if isinstance(node, answer_template.Field):
            yield from ast.parse(f"format({node.expression})").body
        elif isinstance(node, answer_template.Picture):
            yield from _as_statements([*node.title, *node.path])
            yield from ast.parse(f"open({''.join(each for each in node.path if isinstance(each, str))!r})").body
        elif isinstance(node, answer_template.Block):
            for tag, body in node.branches:
                inside = list(_as_statements(body)) or [ast.Pass()]
                match ast.parse(tag.expression or "True", mode="eval").body:
                    case ast.GeneratorExp(_, loops) if tag.word == "for":
                        for loop in reversed(loops):
                            tests = [ast.If(test, [ast.Pass()], []) for test in loop.ifs]
                            inside = [ast.For(loop.target, loop.iter, [*tests, *inside], [])]
                        yield from inside
                    case test:
                        yield ast.If(test, inside, [])


def _evaluated_outside(scope: ast.AST) -> list[ast.expr]:
    """Return the parts that can't see the scope's own names: `x` in `[x for x in x]` and in `lambda x=x: x`."""
    if isinstance(scope, _COMPREHENSIONS):
        return [scope.generators[0].iter]
    if isinstance(scope, _FUNCTIONS):
        return [*scope.args.defaults, *filter(None, scope.args.kw_defaults)]
    return []


def _local_names(scope: ast.AST) -> set[str]:
    """Return the names that a function, class or comprehension binds for itself."""
    if isinstance(scope, _COMPREHENSIONS):
        return {name for generator in scope.generators for name in names_in(generator.target)}
    local: set[str] = set()
    declared_global: set[str] = set()
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.MatchAs(_, str(name)) | ast.MatchStar(str(name)):
                local.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                local.add(name)
            case ast.alias(name, alias):
                local.add(alias or name.partition(".")[0])
            case ast.Global(names):
                declared_global.update(names)
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.comprehension)):
            waiting += ast.iter_child_nodes(node)
    return local - declared_global
