"""Whether a notebook can run in a fork, and what to import for it. In doubt, it starts cold."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from modelnb.files import start_of
from modelnb.notebook.cells import Notebook, all_code
from modelnb.subkernel.forkserver import Unforkable
from modelnb.subkernel.setup import Setup

# Each is imported ahead if the code matches its pattern. All others load in the fork, as they would in a cold start.
_BASIC = {
    "numpy": r"",
    "pandas": r"\b(pandas|seaborn|statsmodels)\b",
    "matplotlib.pyplot": r"\b(matplotlib|seaborn)\b|\.(plot|hist|boxplot)\b",
}
_LARGE = re.compile(
    r"(?m)^[ \t]*(?:import|from) +((?:scipy|sklearn|statsmodels)(?:\.\w+)*|seaborn|duckdb|pyarrow)\b"
    r"(?: +import +(\w+))?"
)
_STEERS_IMPORTS = re.compile(r"\b(environ|putenv|sys\.(path|modules|meta_path)|reload)\b|%(set_)?env\b")
_NEEDS_THE_MAIN_PROCESS = re.compile(r"(?m)\b(duckdb|psutil|joblib|n_jobs)\b|/proc/|^[^#\n]*!(?!=)|%(sx|system)\b")


def libraries_for(notebook: Notebook, setup: Setup) -> list[list[str]]:
    """The choices, best first. Raises Unforkable."""
    code, folder = all_code(notebook), setup.project.folder
    if found := _STEERS_IMPORTS.search("\n".join([code, *_own_modules(code, folder)])):
        raise Unforkable(f"the code uses `{found[0]}`, which can change how libraries load")
    if setup.tier.name == "landlock" and _NEEDS_THE_MAIN_PROCESS.search(code):
        raise Unforkable("under the landlock tier, a fork has no terminal and no /proc/self")
    wanted = [name for name, pattern in _BASIC.items() if re.search(pattern, code)]
    # These set warning filters as they load, which must come after the notebook's own.
    if "warnings" not in code:
        wanted += [f"scipy.{name}" if module == "scipy" and name else module for module, name in _LARGE.findall(code)]
    wanted = [name for name in dict.fromkeys(wanted) if setup.environment.provides(name)]
    tops = {name.partition(".")[0] for name in wanted}
    for name in ("matplotlibrc", *tops, *(f"{top}.py" for top in tops)):
        if os.path.lexists(folder / name):
            raise Unforkable(f"{name} in the notebook's folder can change how libraries load")
    basic = [name for name in wanted if name in _BASIC]
    return [wanted, basic] if basic != wanted else [basic]


def _own_modules(code: str, folder: Path) -> Iterator[str]:
    for name in set(re.findall(r"(?m)^[ \t]*(?:import|from) +(\w+)", code)):
        for path in (PurePath(f"{name}.py"), PurePath(name, "__init__.py")):
            yield start_of(folder, path, 1_000_000)
