"""A cell's source as a syntax tree, without importing IPython."""

import ast
import re
import warnings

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
