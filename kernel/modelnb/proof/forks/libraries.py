"""Decides whether a notebook can run in a fork, and what to import ahead for it."""

import ast
import itertools
import os
import sys
from collections.abc import Iterable, Iterator

from modelnb.notebook.analysis import CellCode, analyse, names_in
from modelnb.notebook.cells import Notebook, code_cells, role_of
from modelnb.proof.baseline import runs
from modelnb.subkernel.forkserver import Unforkable
from modelnb.subkernel.setup import Setup

# Each is imported ahead if the code imports one of these. All others load in the fork, as they would in a cold start.
_BASIC = {"pandas": {"pandas", "seaborn", "statsmodels"}, "matplotlib.pyplot": {"matplotlib", "seaborn"}}
_PLOTTING_METHODS = {"plot", "hist", "boxplot"}
# Of the first, only the submodules that the code imports.
_LARGE_IN_PARTS, _LARGE = {"scipy", "sklearn", "statsmodels"}, {"seaborn", "duckdb", "pyarrow"}
_PRELOADABLE = {"numpy", "pandas", "matplotlib", *_LARGE_IN_PARTS, *_LARGE}
_READ_THEIR_PROCESS = {"duckdb", "psutil", "joblib"}


def has_outward_grants(setup: Setup) -> bool:
    """Return whether code may use the network or write to a granted folder, which a second attempt would repeat."""
    grants = setup.project.grants(setup.settings)
    return bool(grants.network or grants.write)


def libraries_for(notebook: Notebook, setup: Setup) -> list[list[str]]:
    """Return the lists of libraries to try, best first. Raises Unforkable."""
    cells = [analyse(cell["source"]) for _, cell in code_cells(notebook) if runs(cell) and role_of(cell) != "header"]
    nodes = [node for cell in cells for top in (cell.tree, *cell.statements) if top for node in ast.walk(top)]
    imported = list(_imports(nodes))
    packages = {name.partition(".")[0] for name in imported}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    if "sys" in packages and ("modules" in attributes or "sys.modules" in imported):
        raise Unforkable("the code uses `sys.modules`, where it would find the libraries that are loaded ahead")
    if setup.tier.name == "landlock" and (_reads_its_process(packages, nodes) or any(map(_needs_terminal, cells))):
        raise Unforkable("under the landlock tier, a fork has no terminal and no /proc/self")
    if not has_outward_grants(setup):
        plots = attributes & _PLOTTING_METHODS or any(each.name == "matplotlib" for c in cells for each in c.magics)
        basic = [name for name, users in _BASIC.items() if users & (packages | ({"matplotlib"} if plots else set()))]
    else:
        # Such a run can't be started over, so it gets only the libraries that it imports before it does anything.
        leading = itertools.takewhile(_changes_no_import, _top_level(cells))
        imported = list(_imports(leading))
        basic = [name for name in _BASIC if name in imported]
    # The large libraries set warning filters as they load, which must come after the notebook's own.
    large = [] if "warnings" in packages else [_large(name) for name in imported]
    wanted = [name for name in dict.fromkeys(["numpy", *basic, *large]) if name and setup.environment.provides(name)]
    tops = {name.partition(".")[0] for name in wanted}
    for name in ("matplotlibrc", *tops, *(f"{top}.py" for top in tops)):
        if os.path.lexists(setup.project.folder / name):
            raise Unforkable(f"{name} in the notebook's folder can change how libraries load")
    basic = [name for name in wanted if name == "numpy" or name in _BASIC]
    return [wanted, basic] if basic != wanted else [basic]


def _imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the modules that are imported. `from scipy import stats` gives `scipy.stats` too."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
            if node.module in ("scipy", "matplotlib", "sys"):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _large(module: str) -> str | None:
    package = module.partition(".")[0]
    return module if package in _LARGE_IN_PARTS else package if package in _LARGE else None


def _top_level(cells: list[CellCode]) -> Iterator[ast.stmt]:
    return (statement for cell in cells if cell.tree for statement in cell.tree.body)


def _changes_no_import(statement: ast.stmt) -> bool:
    """Return whether a statement only sets a parameter, or imports the standard library or a library that we know."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        packages = {name.partition(".")[0] for name in _imports([statement])}
        return packages <= _PRELOADABLE | sys.stdlib_module_names
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return all(isinstance(each, ast.Name) for each in targets) and not names_in(statement.value or statement)
    return False


def _reads_its_process(packages: set[str], nodes: list[ast.AST]) -> bool:
    return bool(packages & _READ_THEIR_PROCESS) or any(
        (isinstance(node, ast.keyword) and node.arg == "n_jobs")
        or (isinstance(node, ast.Constant) and isinstance(node.value, str) and "/proc/" in node.value)
        for node in nodes
    )


def _needs_terminal(cell: CellCode) -> bool:
    return bool(cell.shell_lines) and not any(magic.name in ("bash", "sh", "script") for magic in cell.magics)
