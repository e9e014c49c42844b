"""Knows the fields that only report a finding, as in "8 repeated rows were dropped".

The other reading takes the fault out of the table, so such a field becomes zero although the answer is right.
"""

import ast
import re
from collections.abc import Iterator, Sequence

from modelnb.notebook import analysis, answer
from modelnb.notebook.cells import Notebook, code_cells
from modelnb.notebook.findings import Finding, Move

from .watched_run import WatchedRun

# A top-level statement, with the id of its cell.
Statement = tuple[str, ast.stmt]
_SENTENCE_END = re.compile(r"(?<=[.;!?])\s+|\n+")


def only_report(
    moves: Sequence[Move], findings: Sequence[Finding], notebook: Notebook, old: WatchedRun, new: WatchedRun
) -> bool:
    """Return whether all that has moved is fields that measure these findings, and the sentences that hold them."""
    for move in moves:
        if move.new not in (0, None) or not any(_measures(move, each, notebook) for each in findings):
            return False
    for id in {move.cell for move in moves}:
        shown = "|".join(re.escape(move._shown[0]) for move in moves if move.cell == id)
        field = re.compile(rf"(?<![\d.,])(?:{shown})(?![.,]?\d)")
        was, now = (_sentences(run, id) for run in (old, new))
        if len(now - was) > len(was - now) or not all(map(field.search, was - now)):
            return False
    return True


def _sentences(run: WatchedRun, id: str) -> set[str]:
    return set(_SENTENCE_END.split(answer.text_in(run.outputs.get(id, [])) or ""))


def _measures(move: Move, finding: Finding, notebook: Notebook) -> bool:
    """Return whether the code behind a field picks out the very rows that the finding is about."""
    statements: list[Statement] = []
    for _, cell in code_cells(notebook):
        if cell["id"] == move.cell:
            break
        statements += [(cell["id"], each) for each in analysis.analyse(cell["source"]).statements]
    if not (field := analysis.analyse(move.expression).statements):
        return False
    statements.append((move.cell, field[0]))
    for place in [len(statements) - 1, *_behind(field[0], statements[:-1])]:
        above = statements[:place]
        for node in ast.walk(statements[place][1]):
            picked = _picked_from(node, finding, above)
            if picked and any(above[each][0] == finding.cell for each in _behind(picked, above)):
                return True
    return False


def _behind(node: ast.AST, above: Sequence[Statement]) -> Iterator[int]:
    """Yield the places of the statements that set the variables from which a node is computed, the last first."""
    names = analysis.names_in(node)
    for place in reversed(range(len(above))):
        nodes = [each for each in ast.walk(above[place][1]) if isinstance(each, ast.Name)]
        if any(each.id in names and isinstance(each.ctx, ast.Store) for each in nodes):
            names |= {each.id for each in nodes}
            yield place


def _picked_from(node: ast.AST, finding: Finding, above: Sequence[Statement]) -> ast.expr | None:
    """If a node picks the finding's rows out of a table or a column, return the expression for that."""
    match finding.kind, node:
        case "duplicate-rows", ast.Call(ast.Attribute(table, "duplicated" | "drop_duplicates"), [], keywords):
            if all(each.arg != "subset" for each in keywords):
                return table
        case "placeholder", ast.Compare(column, [ast.Eq() | ast.NotEq()], [value]):
            if _names_column(column, finding) and _literal(value, above) in finding._values:
                return column
    return None


def _names_column(node: ast.expr, finding: Finding) -> bool:
    match node:
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(name)):
            return name in finding.columns
    return False


def _literal(node: ast.expr, above: Sequence[Statement]) -> str:
    """Return a value as the code writes it. For a variable, such as a parameter, that is in its last assignment."""
    if isinstance(node, ast.Name) and (place := next(_behind(node, above), None)) is not None:
        assignment = above[place][1]
        if isinstance(assignment, ast.Assign):
            node = assignment.value
    return ast.unparse(node).removesuffix(".0")
