"""Decides whether a notebook can run in a fork, and what to import ahead for it. In doubt, it starts cold."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import PurePath

from modelnb.files import start_of
from modelnb.notebook.analysis import CellCode, analyse
from modelnb.notebook.cells import Notebook, all_code, code_cells, role_of
from modelnb.subkernel.forkserver import Unforkable
from modelnb.subkernel.setup import Setup

# Each is imported ahead if the code matches its pattern. All others load in the fork, as they would in a cold start.
_BASIC = {
    "numpy": r"",
    "pandas": r"\b(pandas|seaborn|statsmodels)\b",
    "matplotlib.pyplot": r"\b(matplotlib|seaborn)\b|\.(plot|hist|boxplot)\b",
}
_LARGE = re.compile(r"(scipy|sklearn|statsmodels)\b(\.\w+)*|(seaborn|duckdb|pyarrow)\b")
_STEERS_IMPORTS = re.compile(r"\b(environ|putenv|sys\.(path|modules|meta_path)|reload)\b")
_NEEDS_THE_MAIN_PROCESS = re.compile(r"\b(duckdb|psutil|joblib|n_jobs)\b|/proc/")


def libraries_for(notebook: Notebook, setup: Setup) -> list[list[str]]:
    """Return the lists of libraries to try, best first. Raises Unforkable."""
    text, folder = all_code(notebook), setup.project.folder
    cells = [analyse(cell["source"]) for _, cell in code_cells(notebook) if role_of(cell) != "header"]
    imported = [name for cell in cells for name in _imports(cell)]
    packages = {name.partition(".")[0] for name in imported}
    own = [path for name in packages for path in (f"{name}.py", f"{name}/__init__.py")]
    steering = _STEERS_IMPORTS.search("\n".join([text, *(start_of(folder, PurePath(path), 10**6) for path in own)]))
    sets_variable = any(magic.name in ("env", "set_env") for cell in cells for magic in cell.magics)
    if steering or sets_variable:
        raise Unforkable(f"the code uses `{steering[0] if steering else '%env'}`, which can change how libraries load")
    if setup.tier.name == "landlock" and (_NEEDS_THE_MAIN_PROCESS.search(text) or any(map(_needs_terminal, cells))):
        raise Unforkable("under the landlock tier, a fork has no terminal and no /proc/self")
    wanted = [name for name, pattern in _BASIC.items() if re.search(pattern, text)]
    # These set warning filters as they load, which must come after the notebook's own.
    if "warnings" not in text:
        wanted += (found[0] for found in map(_LARGE.match, imported) if found)
    wanted = [name for name in dict.fromkeys(wanted) if setup.environment.provides(name)]
    tops = {name.partition(".")[0] for name in wanted}
    for name in ("matplotlibrc", *tops, *(f"{top}.py" for top in tops)):
        if os.path.lexists(folder / name):
            raise Unforkable(f"{name} in the notebook's folder can change how libraries load")
    basic = [name for name in wanted if name in _BASIC]
    return [wanted, basic] if basic != wanted else [basic]


def _imports(cell: CellCode) -> Iterator[str]:
    """Yield the modules that a cell imports, with `scipy.stats` for `from scipy import stats`."""
    yield from sorted(cell.imported)
    for statement in cell.statements:
        if isinstance(statement, ast.ImportFrom) and statement.module == "scipy":
            yield from (f"scipy.{alias.name}" for alias in statement.names)


def _needs_terminal(cell: CellCode) -> bool:
    return bool(cell.shell_lines) and not any(magic.name in ("bash", "sh", "script") for magic in cell.magics)
