"""Checks that the values given for parameters take effect, for a sweep, a form and the papermill engine."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from modelnb.errors import InputError
from modelnb.notebook import analysis, answer_basis, format1_answers, parameters
from modelnb.notebook.cells import Cell, Notebook, code_cells, name_of, role_of, tags_of
from modelnb.proof.baseline import runs
from modelnb.text import clip

# With these, any word in a string may name a variable.
LOOK_UP_NAMES = frozenset({"eval", "exec", "globals", "locals", "vars", "get_ipython"})
_SHOWING = frozenset({"print", "display", "isinstance", "len", "repr", "type"})


def check(notebook: Notebook, given: Collection[str]) -> list[str]:
    """Refuse a parameter whose default is used, or that is overwritten. Return notes on those that are ignored."""
    cells = [(index, cell) for index, cell in code_cells(notebook) if runs(cell)]
    earlier = [cell for _, cell in cells if parameters.INJECTED in tags_of(cell)]
    injected = {*given, *parameters.values_of({"cells": earlier})}
    anchor = parameters.last_setting(notebook, injected)
    place = notebook["cells"].index(anchor) if anchor else -1
    own = [(index, cell) for index, cell in cells if cell not in earlier]
    above = [(index, cell) for index, cell in own if index <= place]
    used_later = {name for name in injected if _refuse_early_use(above, name)}
    unread = _refuse_overwriting([(index, cell) for index, cell in own if index > place], set(given)) - used_later
    notes = [f"No cell uses the parameter `{name}`, so its values change nothing." for name in sorted(unread)]
    return [*notes, *_on_answers(notebook, set(given) - unread)]


def _on_answers(notebook: Notebook, given: set[str]) -> Iterator[str]:
    for index, cell in code_cells(notebook):
        if role_of(cell) == "answer" and (basis := answer_basis.of_cell(notebook, cell)):
            for name in sorted(given.intersection(basis.ignored_parameters())):
                is_typed = name in basis.typed_parameters()
                why = (
                    "only its wording uses it, and the code has its value typed in"
                    if is_typed
                    else "its code doesn't use it"
                )
                yield f"The answer in cell {index + 1} ignores `{name}`: {why}."


def _refuse_early_use(cells: Iterable[tuple[int, Cell]], name: str) -> bool:
    """Refuse code that uses the default before the given value is set. Return whether a function reads it later."""
    # The parameter, once it is set, and the functions that read it when they are called.
    carriers: set[str] = set()
    for index, cell in cells:
        code = analysis.analyse(cell["source"])
        for statement in code.tree.body if code.tree else ():
            source = ast.unparse(statement)
            if not carriers or not used_in(source, carriers) or _is_harmless(statement):
                if "parameters" in tags_of(cell) and name in analysis.analyse(source).defined:
                    carriers.add(name)
            elif isinstance(statement, ast.FunctionDef) and not uses_when_defined(statement, carriers):
                carriers.add(statement.name)
            else:
                what = ", ".join(analysis.analyse(source).defined) or clip(source.partition("\n")[0], 60)
                raise InputError(
                    "parameter-derived",
                    f"In {name_of(index, cell)}, `{what}` is computed from the default of `{name}`, before the given "
                    "value is set. Move that code to a cell below the last one that is tagged `parameters`.",
                )
    return len(carriers) > 1


def _is_harmless(statement: ast.stmt) -> bool:
    """Return whether a statement only sets a literal, such as "s{year}.csv", or prints or checks plain values."""
    nodes = list(ast.walk(statement))
    if isinstance(statement, ast.Expr | ast.Assert):
        called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
        return called <= _SHOWING and not any(isinstance(node, ast.Subscript | ast.NamedExpr) for node in nodes)
    return isinstance(statement, ast.Assign | ast.AnnAssign) and not analysis.names_in(statement.value or statement)


def uses_when_defined(function: ast.FunctionDef, names: set[str]) -> bool:
    return any(analysis.names_in(node) & names for node in (function.args, *function.decorator_list))


def _refuse_overwriting(cells: Iterable[tuple[int, Cell]], unread: set[str]) -> set[str]:
    """Refuse a parameter that the code sets again before reading it. Return those that it never reads."""
    for index, cell in cells:
        source = format1_answers.without_written_for(cell["source"])
        for name, statement in parameters.rebound(source, unread).items():
            if not used_in("\n".join(source.split("\n")[: statement.lineno - 1]), {name}):
                raise InputError(
                    "parameter-overwritten",
                    f"{name_of(index, cell)} sets `{name}` again, so the given values would have no effect. "
                    "Remove that line.",
                )
        unread = unread - used_in(source, unread)
    return unread


def used_in(source: str, names: set[str]) -> set[str]:
    """Return the names that code reads: as variables, in a magic, or in a string such as `df.query("a > @low")`."""
    code = analysis.analyse(source)
    if code.tree is None:
        return names & set(re.findall(r"\w+", source))
    constants = (node.value for node in ast.walk(code.tree) if isinstance(node, ast.Constant))
    texts = " ".join(value for value in constants if isinstance(value, str))
    if any(magic.name == "run" for magic in code.magics):
        # With -i, the script sees every variable.
        return set(names)
    anywhere = code.magics or code.shell_lines or code.read & LOOK_UP_NAMES
    return names & {*code.read, *re.findall(r"\w+" if anywhere else r"[@${]\s*(\w+)", texts)}
