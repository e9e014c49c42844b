"""Chooses from the source which cells a sweep's runs may share. The guest then checks that choice as they run."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from modelnb.notebook.analysis import CellCode, analyse, names_in
from modelnb.notebook.cells import Notebook, code_cells, role_of
from modelnb.notebook.parameters import INJECTED
from modelnb.proof.baseline import runs
from modelnb.proof.forks.plan import SEES_ALL, Held, Plan, obstacle_in

from . import overrides

# Through these, code can see every variable or the source of other cells.
_SEE_ALL = overrides.LOOK_UP_NAMES - {"get_ipython"} | {"dir", "show_answer", "show_table_notes"}
_HISTORY = re.compile(r"In|_ih|_i{1,3}|_i\d+")
# Given plain values, these and the methods change nothing, and depend on nothing else.
_PURE_BUILTINS = frozenset("abs bool float int len list max min print range repr round sorted str sum tuple".split())  # noqa: SIM905
_PURE_METHODS = frozenset("capitalize join lower replace split strip title upper".split())  # noqa: SIM905
_PURE_NODES = (
    *(ast.Assign, ast.Assert, ast.Expr, ast.Name, ast.Constant, ast.JoinedStr, ast.FormattedValue, ast.Call),
    *(ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.Dict, ast.Subscript),
    *(ast.Slice, ast.Attribute, ast.keyword, ast.operator, ast.boolop, ast.unaryop, ast.cmpop, ast.expr_context),
)


@dataclass(frozen=True)
class SweepPlan(Plan):
    swept: frozenset[str] = frozenset()
    # The first cell that uses a swept name, if sharing would have got that far.
    first_use: int | None = None

    def notes(self, notebook: Notebook, slow: list[int]) -> list[str]:
        """Return why each of the `slow` cells runs again, unless it reads what is computed from a swept name."""
        again = [index for index in slow if index not in self.cells and role_of(notebook["cells"][index]) != "header"]
        expected = {*self.held, *self._readers(notebook)} if again else set()
        return [self._note(notebook, index) for index in again if index not in expected]

    def _readers(self, notebook: Notebook) -> Iterator[int]:
        """Yield the cells that read a swept name, or a variable that such a cell sets.

        The graph would add each cell that they might affect, and so leave a user without a word on a needless repeat.
        """
        if self.first_use is None:
            return
        names = set(self.swept)
        for index, cell in code_cells(notebook):
            code = analyse(cell["source"])
            if index == self.first_use or overrides.used_in(cell["source"], names):
                definitions = (each for each in code.statements if isinstance(each, ast.FunctionDef | ast.ClassDef))
                names.update(code.variables, (each.name for each in definitions))
                if index >= self.first_use:
                    yield index

    def _note(self, notebook: Notebook, index: int) -> str:
        start = f"Cell {index + 1} is slow, and runs again for each value, since"
        if self.stop is None:
            return f"{start} {self.reason}."
        if self.stop == index:
            return f"{start} it {self.reason}."
        if role_of(notebook["cells"][self.stop]) == "header":
            return f"{start} the notebook {self.reason}."
        above = self.stop + 1
        return f"{start} cell {above} above it {self.reason}. If it doesn't need cell {above}, move it above that."


def swept_in(notebook: Notebook) -> frozenset[str]:
    """Return the names that a copy from `template.for_run` is given."""
    return frozenset(analyse(next(cell["source"] for cell in notebook["cells"] if cell["id"] == INJECTED)).defined)


def plan_for(notebook: Notebook) -> SweepPlan:
    """Return the plan for a copy from `template.for_run`. It holds for all copies that are given the same names."""
    cells = [(index, cell) for index, cell in code_cells(notebook) if runs(cell)]
    held: dict[int, Held] = {}
    plan = SweepPlan([index for index, _ in cells], held, swept=swept_in(notebook))
    hidden: set[str] = set()
    # The functions that read a hidden name when they are called.
    carriers: set[str] = set()
    for index, cell in cells:
        code = analyse(cell["source"])
        if cell["id"] == INJECTED or (code.read & hidden and _is_pure(code, hidden)):
            held[index] = Held(list(code.defined), sorted(code.read & _PURE_BUILTINS))
            hidden.update(code.defined)
        elif role_of(cell) == "header":
            continue
        elif name := _first_use(code, hidden, carriers):
            return replace(plan, first_use=index).above(index, f"uses `{name}`")
        elif what := obstacle_in(code):
            return plan.above(index, what)
        elif hidden and _sees_all(code):
            return plan.above(index, SEES_ALL)
    return plan.above(len(notebook["cells"]), "")


def _sees_all(code: CellCode) -> bool:
    return bool(code.read & _SEE_ALL) or "__main__" in code.imported or any(map(_HISTORY.fullmatch, code.read))


def _first_use(code: CellCode, hidden: set[str], carriers: set[str]) -> str | None:
    """Return a hidden name or a carrier that a cell uses as it runs, and add its own functions to the `carriers`."""
    for statement in code.statements:
        source = ast.unparse(statement)
        used = overrides.used_in(source, hidden | carriers) | hidden.intersection(analyse(source).defined)
        if not used:
            continue
        if isinstance(statement, ast.FunctionDef) and not overrides.uses_when_defined(statement, used):
            carriers.add(statement.name)
        else:
            return min(used)
    return None


def _is_pure(code: CellCode, hidden: set[str]) -> bool:
    """Return whether a cell only computes plain values from the `hidden` ones, and prints or checks them."""
    known = hidden | _PURE_BUILTINS
    for statement in code.statements:
        # Any other value would be the cell's result, which later cells see as `_`.
        if isinstance(statement, ast.Expr) and getattr(getattr(statement.value, "func", None), "id", "") != "print":
            return False
        for node in ast.walk(statement):
            if not isinstance(node, _PURE_NODES) or getattr(node, "attr", "join") not in _PURE_METHODS:
                return False
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in known:
                return False
        known |= names_in(statement)
    return code.is_plain_python and _PURE_BUILTINS.isdisjoint(code.defined)
