"""Which cells run once, above the fork, and what in a cell's source rules that out."""

import ast
from dataclasses import dataclass, field, replace
from typing import Self

from modelnb.notebook.analysis import CellCode

SEES_ALL = "can see all variables"
_INSIDES = frozenset({"f_globals", "f_locals", "__globals__", "user_ns", "history_manager"})
_PLAIN_MAGICS = frozenset({"capture", "config", "matplotlib", "pip", "time", "writefile"})


@dataclass(frozen=True)
class Held:
    """A cell that each run does for itself, although shared cells stand below it."""

    sets: list[str]
    builtins: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """The cells above the fork, by their index. Those that are not `held` run once."""

    cells: list[int]
    held: dict[int, Held] = field(default_factory=dict)
    # Why no more is shared, as words that follow "since", and the cell that is at fault, if one is.
    reason: str = ""
    stop: int | None = None

    def above(self, stop: int, what: str) -> Self:
        """Return the plan without the cell at `stop` and those below. `what` that cell does follows "it"."""
        cells = [index for index in self.cells if index < stop]
        while cells and cells[-1] in self.held:
            cells.pop()
        return replace(self, cells=cells, reason=what, stop=stop)

    def nothing(self, reason: str) -> Self:
        return replace(self, cells=[], reason=reason, stop=None)


def obstacle_in(code: CellCode) -> str | None:
    """Return what keeps a cell from being shared, as words that follow "it"."""
    if code.tree is None:
        return "is not valid Python"
    nodes = [node for top in (code.tree, *code.statements) for node in ast.walk(top)]
    if "asyncio" in code.imported or any(isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) for node in nodes):
        return "uses the kernel's event loop"
    if code.shell_lines or any(magic.name not in _PLAIN_MAGICS for magic in code.magics):
        return "has a shell line or a magic that can't be watched"
    if "get_ipython" in code.read and not code.magics:
        return SEES_ALL
    if any(isinstance(node, ast.Attribute) and node.attr in _INSIDES for node in nodes):
        return SEES_ALL
    return None
