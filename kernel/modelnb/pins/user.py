"""The environment that the user's code runs in, unless a notebook's pins call for another."""

import os
import sys
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import UnavailableError

from .environment import Environment
from .interpreters import CHOOSE_ANOTHER, environment_of
from .packages import with_packages, with_remembered


def user_environment(settings: Settings, project_root: Path | None = None) -> Environment:
    """Return the user's environment. With `project_root`, it also has the packages remembered for that project."""
    environment = environment_of(*_chosen_python(settings))
    if "ipykernel" not in environment.distributions:
        environment = _with_ipykernel(environment)
    return with_remembered(environment, project_root) if project_root else environment


def _with_ipykernel(environment: Environment) -> Environment:
    try:
        return with_packages(environment, ["ipykernel"])
    except UnavailableError as error:
        raise UnavailableError(
            error.code, f"{environment.python} ({environment.origin}) has no ipykernel. {error}"
        ) from None


def _chosen_python(settings: Settings) -> tuple[Path, str]:
    if settings.python:
        return _locate(settings.python), "the python setting"
    if venv := os.environ.get("VIRTUAL_ENV"):
        return _python_in(venv), "the active venv"
    # A conda environment need not hold a Python.
    if (conda := os.environ.get("CONDA_PREFIX")) and _python_in(conda).exists():
        return _python_in(conda), "the active conda environment"
    return Path(sys.executable), "modelnb's own environment"


def _locate(setting: str) -> Path:
    path = os.path.expanduser(setting)
    if os.sep not in path:
        # The working directory may be a stranger's, so a command is never taken from it.
        commands = (Path(folder, path) for folder in os.get_exec_path() if os.path.isabs(folder))
        if command := next((file for file in commands if file.is_file() and os.access(file, os.X_OK)), None):
            return command
    if os.path.isdir(path):
        return _python_in(path)
    if os.sep in path:
        return Path(os.path.abspath(path))
    raise UnavailableError(
        "python-unavailable", f"The python setting, {setting!r}, is no command or folder. {CHOOSE_ANOTHER}"
    )


def _python_in(prefix: str) -> Path:
    # Links stay unresolved: a venv's interpreter finds its venv by the path it was started with.
    return Path(os.path.abspath(prefix), "bin", "python")
