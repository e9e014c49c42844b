"""An interpreter and the packages that it can import."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from modelnb.files import digest

_SLOW_TO_COMPILE = ("ipykernel", "ipython", "numpy", "pandas", "matplotlib")


class Distribution(NamedTuple):
    name: str  # canonical
    version: str
    kind: Literal["index", "editable", "local", "conda"]
    modules: tuple[str, ...] = ()  # top-level
    requires: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()  # like `modules`, but dotted inside a namespace package
    folder: str = ""


class Interpreter(NamedTuple):
    base_python: Path  # outside any venv
    abi: tuple[str, ...]  # interpreters with the same one can share installed wheels
    cache_tag: str
    markers: Mapping[str, str]
    modules: frozenset[str]  # top-level, the standard library's included


@dataclass(frozen=True)
class Environment:
    python: Path
    version: str
    key: str
    origin: str
    flags: tuple[str, ...]
    variables: dict[str, str] = field(hash=False)
    runtime: tuple[Path, ...] = field(repr=False)
    sources: tuple[Path, ...]
    distributions: Mapping[str, Distribution] = field(repr=False, hash=False)
    interpreter: Interpreter = field(repr=False, hash=False)
    layers: tuple[Path, ...] = ()
    pinned: bool = False
    notes: tuple[str, ...] = ()

    def provides(self, module: str) -> bool:
        """Return whether a module can be imported. A dotted name is checked down to the package of one distribution."""
        if module.partition(".")[0] in self.interpreter.modules:
            return True
        roots = (root + "." for found in self.distributions.values() for root in found.roots)
        return any(f"{module}.".startswith(root) or root.startswith(f"{module}.") for root in roots)

    @property
    def lacks_bytecode(self) -> bool:
        """Whether a large package is uncompiled. It looks each time: the cached description doesn't show it."""
        large = [self.distributions[name] for name in _SLOW_TO_COMPILE if name in self.distributions]
        packages = [Path(found.folder, module) for found in large for module in found.modules]
        compiled = f"__pycache__/__init__.{self.interpreter.cache_tag}.pyc"
        return any((path / "__init__.py").exists() and not (path / compiled).exists() for path in packages)

    def with_layer(self, layer: Path, distributions: Mapping[str, Distribution]) -> "Environment":
        layers = tuple(dict.fromkeys((layer, *self.layers)))
        return replace(
            self,
            key=digest([self.key, str(layer)]),
            layers=layers,
            # Child processes, such as joblib's workers, find the layers this way.
            variables=self.variables | {"PYTHONPATH": os.pathsep.join(map(str, layers))},
            runtime=tuple(dict.fromkeys((*self.runtime, layer))),
            distributions={**self.distributions, **distributions},
        )

    def with_notes(self, *notes: str) -> "Environment":
        return replace(self, notes=tuple(dict.fromkeys(self.notes + notes))) if notes else self


def read_distributions(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Distribution]:
    """Read the JSON that `probe.distributions_in` gives."""
    return {
        name: Distribution(
            name,
            entry["version"],
            entry["kind"],
            tuple(entry["modules"]),
            tuple(entry["requires"]),
            tuple(entry["roots"]),
            entry["folder"],
        )
        for name, entry in entries.items()
    }
