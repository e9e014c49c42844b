"""The environment that the user's code runs in, and the packages that are added to it in layers of ours."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelnb.config import Settings, cache_folder
from modelnb.errors import Error, UnavailableError
from modelnb.files import digest, read_cached, write_cached

from . import store
from .environment import CHOOSE_ANOTHER, Environment, environment_of


def user_environment(settings: Settings, project_root: Path | None = None) -> Environment:
    """Return the user's environment. With `project_root`, it also has the packages remembered for that project."""
    environment = environment_of(*_chosen_python(settings))
    if "ipykernel" not in environment.distributions:
        environment = _with_ipykernel(environment)
    return _with_remembered(environment, project_root) if project_root else environment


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


def with_packages(environment: Environment, requirements: Sequence[str], *, upgrade: bool = False) -> Environment:
    """Return the environment with a layer for what is missing, or itself. The user's packages are never changed."""
    earlier = None if upgrade else _from_cache(environment, requirements, upgrade)
    return earlier or _resolved_anew(environment, requirements, upgrade)


def remember_packages(project_root: Path, requirements: Sequence[str], *, upgrade: bool = False) -> None:
    """Have `user_environment` repeat this `with_packages` for the project."""
    from .requirements import parse_requirement

    for text in requirements:
        parse_requirement(text)
    request = {"requirements": list(requirements), "upgrade": upgrade}
    earlier = [each for each in _remembered(project_root) if each != request]
    write_cached(_project_file(project_root), [*earlier, request])


def forget_packages(project_root: Path) -> None:
    _project_file(project_root).unlink(missing_ok=True)


def _with_remembered(environment: Environment, project_root: Path) -> Environment:
    for request in _remembered(project_root):
        arguments = (environment, request["requirements"], request["upgrade"])
        try:
            environment = _from_cache(*arguments) or _resolved_anew(*arguments)
        except Error as error:
            names = ", ".join(request["requirements"])
            environment = environment.with_notes(
                f"Going on without {names}, which you installed for this project earlier. {error}"
            )
    return environment


def _from_cache(environment: Environment, requirements: Sequence[str], upgrade: bool) -> Environment | None:
    outcome = read_cached(_outcome_file(environment, requirements, upgrade))
    return _apply(environment, *outcome) if isinstance(outcome, list) and len(outcome) == 2 else None


def _resolved_anew(environment: Environment, requirements: Sequence[str], upgrade: bool) -> Environment:
    from .building import build_layer

    key, notes = build_layer(environment, requirements, upgrade)
    write_cached(_outcome_file(environment, requirements, upgrade), [key, notes])
    return _apply(environment, key, notes) or _resolved_anew(environment, requirements, upgrade)


def _apply(environment: Environment, key: str | None, notes: list[str]) -> Environment | None:
    """Return the environment with the layer `key` and the notes, or None if that layer was pruned."""
    stacked = store.stack(environment, key) if key else environment
    return stacked and stacked.with_notes(*notes)


def _outcome_file(environment: Environment, requirements: Sequence[str], upgrade: bool) -> Path:
    return cache_folder() / "resolved" / f"{digest([environment.key, sorted(requirements), upgrade])}.json"


def _remembered(project_root: Path) -> list[Any]:
    requests = read_cached(_project_file(project_root))
    return requests if isinstance(requests, list) else []


def _project_file(project_root: Path) -> Path:
    return cache_folder() / "packages" / f"{digest(str(project_root.resolve()))}.json"
