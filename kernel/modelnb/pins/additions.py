"""Working out and installing the layer that some requirements need."""

from collections.abc import Sequence

from packaging.requirements import Requirement

from .building import key_of, with_wheels
from .environment import Environment
from .requirements import applies, declared_by, is_met, line_for, parse_requirement, with_dependencies
from .resolving import resolve


def add(environment: Environment, texts: Sequence[str], upgrade: bool) -> tuple[str | None, list[str]]:
    """The key of the layer, which is now in the store, or None if none is needed; and notes for the user."""
    wanted = [each for each in map(parse_requirement, texts) if applies(each, environment)]
    if not wanted or (not upgrade and _are_met(wanted, environment)):
        return None, []
    wheels = dict.fromkeys(resolve(environment, wanted, upgrade=upgrade), ())
    if not wheels:
        return None, []
    after = with_wheels(environment, wheels)
    return key_of(environment, wheels), _conflicts(after, {pin.name for pin in wheels})


def _are_met(wanted: list[Requirement], environment: Environment) -> bool:
    return all(is_met(each, environment) for each in with_dependencies(environment, wanted))


def _conflicts(environment: Environment, changed: set[str]) -> list[str]:
    """As with pip, a request wins over the wishes of other installed packages, and they are named."""
    installed = environment.distributions
    return [
        f"{distribution.name} {distribution.version} needs {line_for(each)}, but {each.name} is now "
        f"{installed[each.name].version}. If it fails, install a version of either that fits."
        for distribution in installed.values()
        for each in declared_by(distribution)
        if each.name in changed and applies(each, environment) and not is_met(each, environment)
    ]
