"""Adding packages in a layer of ours, and remembering them for a project."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelnb.config import cache_folder
from modelnb.errors import Error
from modelnb.files import digest, read_cached, write_cached

from . import store
from .environment import Environment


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


def with_remembered(environment: Environment, project_root: Path) -> Environment:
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
    from .resolving import build_layer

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
