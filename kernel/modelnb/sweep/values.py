"""A notebook's parameters, and values made to fit them. Nothing here evaluates a value."""

import ast
import difflib
import json
import math
import numbers as abstract
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from modelnb.errors import InputError
from modelnb.loaders import dates, numbers
from modelnb.notebook.cells import Notebook, code_cells, tags_of
from modelnb.notebook.parameters import INJECTED

MAX_DEPTH = 30
_KINDS: dict[str, type] = {kind.__name__: kind for kind in (str, int, float, bool, list, tuple, dict, set)}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WORDS = {"True": True, "true": True, "TRUE": True, "False": False, "false": False, "FALSE": False, "None": None}
_UNREADABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError)


@dataclass(frozen=True)
class Parameter:
    """`kind` is None where it is unknown. `plain` is False where the default is not a literal."""

    name: str
    default: object
    kind: type | None
    plain: bool


@dataclass(frozen=True)
class Spelled:
    """A scalar of JSON or YAML: as it is written, and as that format reads it."""

    text: str
    value: object


@dataclass(frozen=True)
class Spelling:
    """What a value's neighbours show of the decimal mark, and of the order of day and month."""

    marks: frozenset[str] = frozenset()
    orders: frozenset[str] = frozenset()
    point_by_default: bool = True


def declared(notebook: Notebook) -> dict[str, Parameter]:
    """The names that the `parameters` cell assigns, with the defaults that a run would get."""
    found = {parameter.name: parameter for parameter in _tagged(notebook, "parameters")}
    if not found:
        raise InputError(
            "no-parameters",
            "The notebook has no parameters. Put lines such as `region = 'EMEA'` in a code cell near the top, "
            "and give that cell the tag `parameters`.",
        )
    for injected in _tagged(notebook, INJECTED):
        found[injected.name] = _overridden(found.get(injected.name), injected)
    return found


def typed(given: Mapping[str, object], declared: Mapping[str, Parameter]) -> dict[str, object]:
    """One run's values, as plain literals of their defaults' types."""
    return {name: fitted(value, named(name, declared)) for name, value in given.items()}


def named(name: object, declared: Mapping[str, Parameter], where: str = "") -> Parameter:
    """The parameter called `name`, provided that it can be set."""
    if not isinstance(name, str) or name not in declared:
        folded = {known.lower(): known for known in declared}
        near = difflib.get_close_matches(str(name)[:100].lower(), folded, 1, 0.5)
        hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
        why = f"the notebook has no parameter {_shown(name)}.{hint} Its parameters are: {', '.join(declared)}."
        raise InputError("parameter-unknown", _at(where, why))
    if not declared[name].plain:
        why = (
            f"the parameter {name!r} can't be set, since its default is computed and has no known type. "
            "Give it a plain number, text, list or dict, and do the computing in a later cell."
        )
        raise InputError("parameter-invalid", _at(where, why))
    return declared[name]


def fitted(value: object, parameter: Parameter, where: str = "", spelling: Spelling | None = None) -> object:
    try:
        return _converted(value, parameter, spelling or Spelling())
    except ValueError as error:
        why = f"the value {_shown(value)} for {parameter.name!r} {error}."
        raise InputError("parameter-invalid", _at(where, why)) from None


def spelling_of(column: Iterable[object], parameter: Parameter) -> Spelling:
    written = (value.text if isinstance(value, Spelled) else value for value in column)
    texts = (text for text in written if isinstance(text, str))
    if parameter.kind in (int, float):
        return Spelling(marks=numbers.marks(texts))
    return Spelling(orders=dates.orders(texts)) if _is_date(parameter) else Spelling()


def unique(pairs: list[tuple[Any, object]]) -> dict[Any, object]:
    """A dict, or a KeyError with the key that is repeated."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


def _tagged(notebook: Notebook, tag: str) -> Iterator[Parameter]:
    for _, cell in code_cells(notebook):
        if tag in tags_of(cell):
            for statement in _statements(cell["source"], tag):
                yield from _assigned(statement)


def _statements(source: str, tag: str) -> list[ast.stmt]:
    for text in (source, re.sub(r"(?m)^[%!].*", "", source)):
        with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    raise InputError("no-parameters", f"The cell tagged `{tag}` is not valid Python. Write it as `name = value` lines.")


def _assigned(statement: ast.stmt) -> Iterator[Parameter]:
    match statement:
        case ast.Assign(targets, node):
            for target in targets:
                yield from _bound(target, node)
        case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as node):
            parameter, kind = _parameter(name, node), _annotated(annotation)
            # `rate: float = 1` takes 0.5.
            if kind and (parameter.kind is None or (parameter.kind, kind) == (int, float)):
                parameter = replace(parameter, kind=kind)
            yield parameter


def _bound(target: ast.expr, node: ast.expr) -> Iterator[Parameter]:
    match target, node:
        case ast.Name(name), _:
            yield _parameter(name, node)
        case ast.Tuple(names), ast.Tuple(nodes) if len(names) == len(nodes):
            for pair in zip(names, nodes, strict=True):
                yield from _bound(*pair)


def _parameter(name: str, node: ast.expr) -> Parameter:
    try:
        default = _plain(ast.literal_eval(node))
    except _UNREADABLE:
        return Parameter(name, None, None, plain=False)
    return Parameter(name, default, None if default is None else type(default), plain=True)


def _annotated(node: ast.expr) -> type | None:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return _KINDS.get(name.lower())
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.BinOp(ast.Constant(None), ast.BitOr(), inner):
            return _annotated(inner)
        case ast.Subscript(ast.Name("Optional") | ast.Attribute(_, "Optional"), inner) | ast.Subscript(inner):
            return _annotated(inner)
    return None


def _overridden(original: Parameter | None, injected: Parameter) -> Parameter:
    """papermill guesses types, so `-p rate 1` must not turn a float parameter into an int."""
    if original and original.kind and injected.plain:
        with suppress(ValueError):
            return replace(original, default=_converted(injected.default, original, Spelling()), plain=True)
    return injected


def _converted(given: object, parameter: Parameter, spelling: Spelling) -> object:
    kind = parameter.kind
    if isinstance(given, Spelled) and kind is str and given.value is not None:
        given = given.text
    value = _plain(given)
    if value is None:
        if parameter.default is None:
            return None
        raise ValueError("is null. Give a value (in quotes if it is text), or leave it out to get the default")
    if kind is None:
        return _guessed(value) if isinstance(given, str) else value
    if isinstance(given, Spelled) and kind in (int, float) and not isinstance(value, bool):
        # JSON's 1.234 has a decimal point whatever its neighbours have.
        spelling = spelling if isinstance(value, str) else replace(spelling, marks=frozenset("."))
        value = _plain(given.text)
    if kind is str:
        text = _text(value)
        return (
            dates.read(text, spelling.orders).isoformat() if _is_date(parameter) and dates.is_datelike(text) else text
        )
    if kind is bool:
        return _truth(value)
    if kind in (int, float):
        number = _number(value, spelling)
        return _whole(number) if kind is int else _plain(float(number))
    return _collection(value, kind)


def _is_date(parameter: Parameter) -> bool:
    return isinstance(parameter.default, str) and dates.is_iso(parameter.default)


def _guessed(value: object) -> object:
    """With no type to go by, text becomes a number only where that loses nothing, so 007 stays text."""
    text = str(value)
    if re.fullmatch(r"-?\d{1,18}(\.\d{1,18})?", text, re.ASCII):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return _WORDS.get(text, text)


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("is not text, as the default is. Put it in quotes")
    return str(value)


def _truth(value: object) -> bool:
    word = str(int(value) if value in (0, 1) and isinstance(value, float) else value).strip().lower()
    if word not in _TRUTH:
        raise ValueError("is neither true nor false. Write true, false, yes, no, 1 or 0")
    return _TRUTH[word]


def _number(value: object, spelling: Spelling) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("is not a number, as the default is. Give one number")
    if not isinstance(value, str):
        return Decimal(value)
    by_default = "." if spelling.point_by_default and "," not in value else ""
    return numbers.read(value, spelling.marks or frozenset(by_default))


def _whole(number: Decimal) -> int:
    if number != number.to_integral_value():
        raise ValueError("is not a whole number, as the default is. Round it, or write the default like 1.0")
    if number.adjusted() > 1000:
        raise ValueError("is too large. Give a number of at most 1,000 digits")
    return int(number)


def _collection(value: object, kind: type) -> object:
    value = _parsed(value) if isinstance(value, str) else value
    if not isinstance(value, dict if kind is dict else (list, tuple, kind)):
        example = '{"a": 1}' if kind is dict else '["a", "b"]'
        raise ValueError(f"is not a {kind.__name__}, as the default is. Write it like {example}")
    try:
        return kind(value)
    except TypeError:
        raise ValueError("can't be a set. Give only numbers and text as its items") from None


def _parsed(text: str) -> object:
    try:
        try:
            value = json.loads(text, object_pairs_hook=unique)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(text.strip())
    except KeyError as error:
        raise ValueError(f"has the key {error} twice. Remove one") from None
    except _UNREADABLE:
        return text
    return _plain(value)


def _plain(value: object, depth: int = 0) -> object:
    """Exact built-in types only: a subclass could have any repr, and the repr becomes code."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep. Put such data in a file, and pass its path")
    if isinstance(value, Spelled):
        return _plain(value.value, depth)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        value = _from_numpy(value)
    if isinstance(value, Mapping):
        return {_plain(key, depth + 1): _plain(item, depth + 1) for key, item in value.items()}
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            return kind(_plain(item, depth + 1) for item in value)
    return _scalar(value)


def _from_numpy(value: Any) -> object:
    if getattr(value, "ndim", 1) == 0 and value.dtype.kind == "f":
        # Through its text, so that a float32 of 0.1 is 0.1.
        return float(str(value))
    return (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist()


def _scalar(value: object) -> object:
    match value:
        case None | bool():
            return value
        case str():
            if re.search("[\ud800-\udfff]", value):
                raise ValueError("is not valid Unicode. Write it in UTF-8")
            return str.__str__(value)
        case abstract.Integral():
            return int(value)
        case abstract.Real() | Decimal():
            if not math.isfinite(value):
                raise ValueError("is not a finite number. Give one, or leave it out to get the default")
            return float(value)
        case datetime():
            return value.isoformat().removesuffix("T00:00:00")
        case date() | PurePath():
            return str(value)
    raise ValueError(f"is of type {type(value).__name__}. Give a number, text, true or false, a list or a dict")


def _shown(value: object) -> str:
    try:
        text = repr(value.text if isinstance(value, Spelled) else _plain(value))
    except ValueError:
        text = repr(value) if isinstance(value, str | float) else f"<{type(value).__name__}>"
    return text if len(text) <= 60 else f"{text[:57]}..."


def _at(where: str, why: str) -> str:
    return f"{where}: {why}" if where else why[0].upper() + why[1:]
