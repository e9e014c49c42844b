"""Finding the pins that a run needs from the modules that it imported."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from .environment import Distribution, Environment
from .requirements import as_pin, as_requirement, with_dependencies

_DEEPEST_NAMESPACE = 8


class Needed(NamedTuple):
    pins: list[str]
    unpinnable: list[Distribution]


def needed(environment: Environment, modules: Mapping[str, str], asked: Iterable[str] = ()) -> Needed:
    """Return the pins of what was imported or `asked` for, with their dependencies, and what can't be pinned.

    `modules` is untrusted: it only selects among what is installed, and its paths are never opened.
    """
    pins, unpinnable = [], []
    for distribution in _used(environment, _with_parents(modules), asked):
        pin = as_pin(f"{distribution.name}=={distribution.version}")
        if pin and distribution.kind in ("index", "conda"):
            pins.append(str(pin))
        if distribution.kind != "index":
            unpinnable.append(distribution)
        elif not pin:
            unpinnable.append(distribution._replace(kind="local"))
    return Needed(sorted(pins), unpinnable)


def _with_parents(modules: Iterable[str]) -> set[str]:
    names = (module.split(".", _DEEPEST_NAMESPACE) for module in modules)
    return {name for parts in names for name in accumulate(parts, "{}.{}".format)}


def _used(environment: Environment, imported: set[str], asked: Iterable[str]) -> list[Distribution]:
    installed = environment.distributions
    names = {"ipykernel"} | {name for name, found in installed.items() if not imported.isdisjoint(found.roots)}
    direct = [requirement for name in (*names, *asked) if (requirement := as_requirement(name))]
    names |= {each.name for each in with_dependencies(environment, direct, skip="modelnb")}
    return [installed[name] for name in sorted(names) if name in installed and name != "modelnb"]
