"""How a notebook has grown since a clean run, and what that run's kernel must do to be as after a run of it now.

A follow-up adds cells at the end. It also adds to cells that have run: seeds and helpers to the header, parameters,
lines of expectations, and the names of parameters to earlier answers. Any other change takes a new run.
"""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from modelnb.notebook import analysis, answer, expectation_cells, header, helper_source, parameters, seeding
from modelnb.notebook.cells import Cell, Notebook, code_cells, name_of, role_of

from .baseline import runs

# With these, code can tell which variables there are without naming them.
_LOOKING_AROUND = frozenset({"globals", "locals", "vars", "dir", "eval", "exec", "get_ipython"})
_SEEDED_LIBRARY = re.compile(r'__import__\("(\w+)"\)')


class MustRunAgain(Exception):
    """A kept run can't go on. The message is a clause that can follow "since"."""


@dataclass(frozen=True)
class Ran:
    """What a paused run has done: its cells, and the modules and the variables that its kernel has."""

    cells: Sequence[Cell]
    modules: Collection[str]
    names: Collection[str]
    # Whether an output has a doubt about a table.
    has_doubts: bool


@dataclass
class Growth:
    # The present index of each cell that has run, in their order.
    indexes: list[int]
    # Code that does now what the top cells have gained. No cell that has run could have been affected by it.
    late_code: list[str] = field(default_factory=list)
    # The expectations cells with other lines. Only a run up to them has their tables as they were loaded.
    expectations: list[int] = field(default_factory=list)

    def not_run_again(self) -> list[int]:
        return [index for index in self.indexes if index > max(self.expectations, default=-1)]


def running_cells(notebook: Notebook) -> list[tuple[int, Cell]]:
    return [(index, cell) for index, cell in code_cells(notebook) if runs(cell)]


def since(ran: Ran, notebook: Notebook) -> Growth:
    """Return how the notebook has grown. Raise MustRunAgain if it has changed in another way."""
    now = running_cells(notebook)[: len(ran.cells)]
    if len(now) < len(ran.cells):
        raise MustRunAgain("a cell has been removed")
    growth, added = Growth([index for index, _ in now]), dict[str, object]()
    for old, (index, new) in zip(ran.cells, now, strict=True):
        if old["source"] == new["source"]:
            continue
        role = role_of(new) if role_of(old) == role_of(new) else None
        if role == "header" and (statements := _new_in_header(ran, old, notebook)) is not None:
            growth.late_code += statements
        elif new is parameters.cell_of(notebook) and (values := _new_parameters(old, new)) is not None:
            _require_unused(ran, values, old)
            # An answer repeats the doubts about a column that any variable names.
            if ran.has_doubts and any(isinstance(value, str) for value in values.values()):
                raise MustRunAgain("a new parameter may name a column that is in doubt")
            growth.late_code.append(parameters.lines(added := values))
        elif role == "expectations" and _only_checks_differ(old, new):
            growth.expectations.append(index)
        elif role != "answer" or not _only_ignores(old, new, added):
            raise MustRunAgain(f"{name_of(index, new)} is not what ran in its place")
    return growth


def _new_in_header(ran: Ran, old: Cell, notebook: Notebook) -> list[str] | None:
    """Return the seeds and helpers that the header has gained, or None if it has changed otherwise."""
    found, cell = header.find(notebook), header.own_cell(notebook)
    if found is None or found.seed is None or cell is None:
        return None
    before, after = header.statements_in(old["source"]), header.statements_in(cell["source"])
    seeds = [each for each in seeding.statements(found.seed, keep=after)[1:] if each in after and each not in before]
    modules = helper_source.modules_for(header.calling_helpers(notebook))
    helpers = [line for line in map(helper_source.line_of, modules) if line in after and line not in before]
    for statement in (*seeds, *helpers):
        after = after.replace(statement, "", 1)
    if _lines(before) != _lines(after):
        return None
    others = [each["source"] for each in ran.cells if each is not old]
    for library in {name for statement in seeds for name in _SEEDED_LIBRARY.findall(statement)} - {"os"}:
        # A library reads variables of the environment as it loads.
        if library in ran.modules or any("environ" in source for source in others):
            raise MustRunAgain(f"the header now sets up {library}, which could change what earlier cells do")
    _require_unused(ran, [name for line in helpers for name in analysis.analyse(line).defined], old)
    return [f"{helper_source.LOADER}\n{statement}" for statement in (*seeds, *helpers)]


def _lines(source: str) -> list[str]:
    return [line for line in source.split("\n") if line.strip()]


def _new_parameters(old: Cell, new: Cell) -> dict[str, object] | None:
    """Return the parameters that have been added at the cell's end, or None if it has changed otherwise."""
    start = old["source"].rstrip() + "\n"
    code = analysis.analyse(old["source"])
    # A cell shows the value of its last line.
    if not new["source"].startswith(start) or not code.is_plain_python or _has_expression(code):
        return None
    try:
        values = parameters.parse(new["source"].removeprefix(start))
    except ValueError:
        return None
    return values if values.keys().isdisjoint({*code.defined, *code.read}) else None


def _has_expression(code: analysis.CellCode) -> bool:
    return any(isinstance(statement, ast.Expr) for statement in code.statements)


def _require_unused(ran: Ran, names: Collection[str], but: Cell) -> None:
    """Raise if a cell that has run could have done otherwise, had these names been set at the top."""
    taken = set(ran.names)
    for cell in ran.cells if names else ():
        if cell is but or role_of(cell) == "header":
            continue
        code = analysis.analyse(cell["source"])
        used = {*code.read, *code.defined} if code.is_plain_python else set(re.findall(r"\w+", cell["source"]))
        if used & _LOOKING_AROUND or "__main__" in code.imported or re.search(r"%who|f_globals", cell["source"]):
            raise MustRunAgain(f"an earlier cell looks at all variables, and `{min(names)}` is new among them")
        taken |= used | _called_names(cell["source"])
    if clashes := taken.intersection(names):
        raise MustRunAgain(f"`{min(clashes)}` is now set at the top, and an earlier cell uses that name")


def _called_names(source: str) -> set[str]:
    """Return the names that are called, in strings too: a variable `C` replaces that of the formula "y ~ C(x)"."""
    return set(re.findall(r"(?<![\w.])(\w+)\(", source))


def _only_checks_differ(old: Cell, new: Cell) -> bool:
    """Return whether two expectations cells differ only in lines such as `expect.rows(10)`, which change no table."""

    def other_code(cell: Cell) -> list[str] | None:
        blocks = expectation_cells.blocks_of({"cells": [cell], "metadata": {}})
        if len(blocks) != 1 or len(analysis.analyse(cell["source"]).statements) != 1:
            return None
        checks = [line.node for line in blocks[0].lines if _has_only_literals(line.call)]
        rest = [each for each in blocks[0].node.body if each not in checks and not isinstance(each, ast.Pass)]
        return [ast.dump(each) for each in (*blocks[0].node.items, *rest)]

    return other_code(old) is not None and other_code(old) == other_code(new)


def _has_only_literals(call: ast.Call) -> bool:
    return not any(map(analysis.names_in, (*call.args, *call.keywords)))


def _only_ignores(old: Cell, new: Cell, added: Mapping[str, object]) -> bool:
    """Return whether an answer has only been told that it ignores new parameters, whose values are as it is told."""
    before, after = answer.options_in(old["source"]), answer.options_in(new["source"])
    if before is None or after is None or not isinstance(ignores := after.get("ignores"), dict):
        return False
    earlier = {name: value for name, value in ignores.items() if name not in added or repr(added[name]) != repr(value)}
    return repr(earlier) == repr(before.get("ignores") or {}) and new["source"] == answer.with_options(
        old["source"], ignores=ignores
    )
