"""Builds of the checkout, other Pythons, and fresh environments to install into. These tests need a package index."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()
# Read at import, before any fixture hides the user's index, certificates and caches from the installers.
INSTALLING = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
# What a clone gathers in use.
LITTER = (
    ".env",
    ".venv/pyvenv.cfg",
    "report.ipynb",
    "customers.csv",
    "notebooks/.env",
    "notebooks/outputs/plot.png",
    "notebooks/.ipynb_checkpoints/a.ipynb",
    "kernel/modelnb/.DS_Store",
    "kernel/modelnb/__pycache__/api.cpython-311.pyc",
    "extension/node_modules/a/index.js",
)


def run(*words, code=0, **options):
    options.setdefault("env", INSTALLING)
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == code, f"{done.args}\n{done.stdout[-8000:]}\n{done.stderr[-8000:]}"
    return done


@pytest.fixture(scope="session")
def declared():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """From a copy of the tracked files as they are now and any new sources, committed to a repository of its own."""
    clone, dist = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("dist")
    lists = (["--cached"], ["--others", "--exclude-standard", "kernel"])
    names = (name for words in lists for name in run("git", "ls-files", "-z", *words, cwd=ROOT).stdout.split("\0"))
    tracked = [name for name in names if (ROOT / name).is_file()]
    for name in tracked:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "--force", "."], ["commit", "--no-verify", "--message", "Test"]):
        run(*git, *step, cwd=clone)
    for name in LITTER:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).write_text("litter")
    # The wheel is built from the sdist.
    run(UV, "build", "--python", sys.executable, "--out-dir", dist, clone)
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    return SimpleNamespace(wheel=wheel, sdist=sdist, git=f"git+{clone.as_uri()}", clone=clone, tracked=set(tracked))


@pytest.fixture(scope="session")
def find_python(tmp_path_factory):
    @functools.cache
    def find(version):
        if version == f"{sys.version_info.major}.{sys.version_info.minor}":
            return sys.executable
        words = [UV, "python", "find", "--no-project", "--system", "--no-python-downloads", version]
        if found := subprocess.run(words, capture_output=True, text=True, env=INSTALLING).stdout.strip():
            return found
        if not shutil.which("micromamba"):
            pytest.skip(f"There is no Python {version}, and no micromamba to fetch it: `uv python install {version}`")
        prefix = tmp_path_factory.mktemp("python") / version
        run("micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", f"python={version}")
        return prefix / "bin" / "python"

    return find


class Environment:
    """One that uv makes has no pip."""

    def __init__(self, folder, python, installer):
        self.folder, self.python = folder, folder / "bin" / "python"
        if installer == "pip":
            run(python, "-m", "venv", folder)
            self._install = [self.python, "-m", "pip", "install", "--no-compile"]
        else:
            run(UV, "venv", "--no-project", "--python", python, folder)
            self._install = [UV, "pip", "install", "--python", self.python]

    def install(self, *words):
        run(*self._install, *words)

    def shell(self, line):
        run("sh", "-c", line, env=INSTALLING | {"PIP_COMPILE": "0"})

    def versions(self):
        listed = run(UV, "pip", "list", "--python", self.python, "--format", "json").stdout
        return {each["name"]: each["version"] for each in json.loads(listed)}

    def run(self, program, *words, **options):
        """The environment is not activated, and nothing of the checkout's is on a path."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
        folders = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(ROOT)]
        variables |= {"PATH": os.pathsep.join(folders), "JUPYTER_DATA_DIR": str(self.folder / "no-user-data")}
        return run(self.folder / "bin" / program, *words, env=variables, **options)


@pytest.fixture
def environment(find_python, tmp_path):
    yield lambda version, installer: Environment(tmp_path / "venv", find_python(version), installer)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)
