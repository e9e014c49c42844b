"""Settings, events and results as JSON. Every container is tagged, so a cell's output can't pass for anything else."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def encode(value: Any) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return ["path", str(value)]
    if isinstance(value, dict):
        return ["dict", [[encode(key), encode(each)] for key, each in value.items()]]
    for tag, kind in _SEQUENCES.items():
        if isinstance(value, kind):
            return [tag, [encode(each) for each in value]]  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value):
        given = {each.name: encode(getattr(value, each.name)) for each in dataclasses.fields(value) if each.init}
        return ["object", [type(value).__module__, type(value).__name__, given]]
    from modelnb.subkernel.wire import Message

    if isinstance(value, Message):
        return ["message", encode([value.header, value.parent, value.content, value.metadata])]
    raise TypeError(f"A {type(value).__name__} can't be sent to or from a keeper.")


def decode(value: Any) -> Any:
    match value:
        case ["path", text]:
            return Path(text)
        case ["dict", pairs]:
            return {decode(key): decode(each) for key, each in pairs}
        case ["object", [module, name, given]] if module.startswith("modelnb."):
            return getattr(importlib.import_module(module), name)(**{key: decode(each) for key, each in given.items()})
        case ["message", parts]:
            from modelnb.subkernel.wire import Message

            return Message(*decode(parts))
        case [tag, items]:
            return _SEQUENCES[tag](map(decode, items))
    return value
