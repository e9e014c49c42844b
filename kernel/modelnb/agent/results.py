"""The variables that a step has set, as the guest describes them."""

from dataclasses import dataclass
from typing import Any

MAX_RESULTS = 40


@dataclass(frozen=True)
class Result:
    """`kind` is bool, str, int, float, list, dict, thing (such as a date) or other (such as a table)."""

    kind: str
    type: str
    text: str
    shape: tuple[int, ...] = ()

    @property
    def single(self) -> bool:
        return self.kind in ("bool", "str", "int", "float", "thing")

    @property
    def void(self) -> bool:
        """Not a number, or nothing: usually the sign of a wrong filter or type."""
        return (self.kind in ("float", "thing") and self.text in ("nan", "None", "NaT", "<NA>")) or self.shape[:1] == (
            0,
        )


def read(described: Any, names: list[str]) -> dict[str, Result]:
    found = {}
    for name in names:
        match described.get(name) if isinstance(described, dict) else None:
            case {"kind": str(kind), "type": str(type_name), "text": str(text), "shape": None | [*_] as shape}:
                sizes = tuple(size for size in (shape or ())[:8] if isinstance(size, int))
                found[name] = Result(kind[:10], type_name[:40], text[:600], sizes)
    return found
