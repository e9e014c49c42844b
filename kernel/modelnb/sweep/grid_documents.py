"""Grids in JSON and YAML, read so that each value keeps its spelling."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from modelnb.errors import InputError

from .grid_faults import MAX_BYTES, invalid, require_size, too_deep
from .values import MAX_DEPTH, Spelled, unique

_YAML_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,999})(\.\d+)?([eE][-+]?\d+)?", re.ASCII)


def from_json(text: str, source: str) -> object:
    number = functools.lru_cache(1024)(_spelled)
    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=number, parse_float=number)
    except json.JSONDecodeError as error:
        why = f"it is not valid JSON ({error.msg}). Use double quotes, and no comments or trailing commas"
        raise invalid(f"{source}, line {error.lineno}", why) from None
    except KeyError as error:
        raise invalid(source, f"an object has the key {error} twice. Remove one") from None
    except RecursionError:
        raise too_deep(source) from None


def _spelled(text: str) -> Spelled:
    """Only JSON's spellings have a type. YAML 1.1 would make NO false, 010 eight and 1:30 ninety."""
    if match := _JSON_NUMBER.fullmatch(text):
        return Spelled(text, float(text) if match[2] or match[3] else int(text))
    return Spelled(text, _YAML_WORDS.get(text.lower(), text))


def from_yaml(text: str, source: str) -> object:
    import yaml

    try:
        return _Yaml(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), source).document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        why = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise invalid(where, f"it is not valid YAML ({why}). Mend it, and quote text that has punctuation") from None


class _Yaml:
    """Builds values from the parser's events, so that limits apply while reading and no tag makes an object."""

    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events, self._source = events, source
        self._anchors: dict[str, tuple[object, int]] = {}
        self._size = self._repeated = 0

    def document(self) -> object:
        starts = (event for event in self._events if type(event).__name__ == "DocumentStartEvent")
        value = self._value(next(self._events), 0) if next(starts, None) else None
        if second := next(starts, None):
            raise self._fault(second, "a second document begins here. Put all runs in one list")
        return None if isinstance(value, Spelled) and value.value is None else value

    def _value(self, event: Any, depth: int) -> object:
        if depth > MAX_DEPTH:
            raise too_deep(self._source)
        if type(event).__name__ == "AliasEvent":
            return self._alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._fault(event, f"the tag {event.tag} is not supported. Remove it, or quote the text")
        before = self._size
        # A node costs more to check than its characters do.
        self._size += 10 + len(getattr(event, "value", ""))
        value = self._node(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _node(self, event: Any, depth: int) -> object:
        if type(event).__name__ == "ScalarEvent":
            return Spelled(event.value, event.value) if event.style or event.tag else _spelled(event.value)
        items = []
        while not type(inner := next(self._events)).__name__.endswith("EndEvent"):
            items.append(self._value(inner, depth + 1))
            if depth <= 1:
                require_size(len(items), self._source)
        return items if type(event).__name__ == "SequenceStartEvent" else self._mapping(event, items)

    def _mapping(self, event: Any, items: list[Any]) -> dict[object, object]:
        if not all(isinstance(key, Spelled) for key in items[::2]):
            raise self._fault(event, "a key is a list or a mapping. Quote text that begins with { or [")
        keys = [key.value if type(key.value) is int else key.text for key in items[::2]]
        try:
            own = unique(list(zip(keys, items[1::2], strict=True)))
        except KeyError as error:
            raise self._fault(event, f"a mapping has the key {error} twice. Remove one") from None
        merged = own.pop("<<", [])
        parents = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(parent, dict) for parent in parents):
            raise self._fault(event, "<< is not followed by a mapping. Give it one, such as *defaults")
        return {key: value for mapping in [*reversed(parents), own] for key, value in mapping.items()}

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise self._fault(event, f"*{event.anchor} names nothing above it. Quote text that begins with *")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_BYTES:
            raise InputError("grid-too-large", f"{self._source}: its aliases repeat too much. Write the values out.")
        return value

    def _fault(self, event: Any, why: str) -> InputError:
        return invalid(f"{self._source}, line {event.start_mark.line + 1}", why)
