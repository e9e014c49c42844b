"""A cell's source as a syntax tree, without importing IPython."""

import ast
import re
import warnings
from collections.abc import Iterable

_MAGIC = re.compile(r"(?m)^([ \t]*(?:[\w, ]+=[ \t]*)?)([!%][^=\n].*)")


def tree(source: str) -> ast.Module | None:
    """None for a cell magic, and for what isn't Python. A line magic becomes a call that holds its text."""
    if source.lstrip().startswith("%%"):
        return None
    for text in (source, _MAGIC.sub(lambda line: f"{line[1]}_magic({line[2]!r})", source)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None


def names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def normalised(source: str) -> str:
    """Without comments and layout. A final semicolon stays, since it hides the cell's result."""
    parsed = tree(source)
    try:
        if parsed is None or not parsed.body:
            return source if parsed is None else ""
        last = parsed.body[-1]
        lines = re.split(r"\r\n?|\n", source)[(last.end_lineno or 1) - 1 :]
        rest = "\n".join(lines).encode(errors="replace")[last.end_col_offset :]
        return ast.unparse(parsed) + ";" * bool(re.match(rb"[\s\\]*;", rest))
    except (RecursionError, ValueError):
        return source


def assigned(source: str) -> list[str]:
    """The variables that a cell sets, in order. Those of its functions and comprehensions are left out."""
    found: dict[str, None] = {}
    waiting: list[ast.AST] = [tree(source) or ast.Pass()]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id] = None
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef | ast.comprehension):
            waiting += reversed(list(ast.iter_child_nodes(node)))
    return list(found)


def replaced(source: str, changes: Iterable[tuple[ast.expr | ast.stmt, str]]) -> str:
    """`source` with other text for some nodes of its tree, which must not overlap. Comments stay."""
    lines = [line.encode(errors="replace") for line in source.split("\n")]
    for node, text in sorted(changes, key=lambda change: (-change[0].lineno, -change[0].col_offset)):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        line = lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
        lines[first : last + 1] = [line] if line.strip() else []
    return b"\n".join(lines).decode(errors="replace").strip("\n")
