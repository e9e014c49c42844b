"""A notebook's parameters with their types, and the conversion of given values to those. No value is evaluated."""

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
from modelnb.notebook import analysis, parameters
from modelnb.notebook.cells import Notebook, code_cells, tags_of
from modelnb.text import clip

MAX_DEPTH = 30
_KINDS: dict[str, type] = {kind.__name__: kind for kind in (str, int, float, bool, list, tuple, dict, set)}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WORDS = {"True": True, "true": True, "TRUE": True, "False": False, "false": False, "FALSE": False, "None": None}
_UNREADABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError)


@dataclass(frozen=True)
class Parameter:
    """`kind` is its type, or None if that is unknown. `plain` is False if the default is not a literal."""

    name: str
    default: object
    kind: type | None
    plain: bool


@dataclass(frozen=True)
class Scalar:
    """A single value in JSON or YAML: as it is written, and as that format reads it."""

    text: str
    value: object


@dataclass(frozen=True)
class Conventions:
    """What a value's neighbours show of the decimal mark, and of the order of day and month."""

    marks: frozenset[str] = frozenset()
    orders: frozenset[str] = frozenset()
    point_by_default: bool = True


def declared(notebook: Notebook) -> dict[str, Parameter]:
    """Return the names that the `parameters` cell assigns, with the defaults that a run would get."""
    found = {parameter.name: parameter for parameter in _tagged(notebook, "parameters")}
    if not found:
        raise InputError(
            "no-parameters",
            "The notebook has no parameters. Put lines such as `region = 'EMEA'` in a code cell near the top, "
            "and give that cell the tag `parameters`.",
        )
    for injected in _tagged(notebook, parameters.INJECTED):
        found[injected.name] = _overridden(found.get(injected.name), injected)
    return found


def typed(given: Mapping[str, object], declared: Mapping[str, Parameter]) -> dict[str, object]:
    """Return one run's values as plain literals of their defaults' types."""
    return {name: convert(value, look_up(name, declared)) for name, value in given.items()}


def look_up(name: object, declared: Mapping[str, Parameter], where: str = "") -> Parameter:
    """Return the parameter called `name`. Raises InputError if there is none, or if it can't be set."""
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


def convert(value: object, parameter: Parameter, where: str = "", conventions: Conventions | None = None) -> object:
    """Return `value` in the parameter's type. Raises InputError, whose message starts with `where`."""
    try:
        return _converted(value, parameter, conventions or Conventions())
    except ValueError as error:
        why = f"the value {_shown(value)} for {parameter.name!r} {error}."
        raise InputError("parameter-invalid", _at(where, why)) from None


def conventions_of(column: Iterable[object], parameter: Parameter) -> Conventions:
    written = (value.text if isinstance(value, Scalar) else value for value in column)
    texts = (text for text in written if isinstance(text, str))
    if parameter.kind in (int, float):
        return Conventions(marks=numbers.marks(texts))
    return Conventions(orders=dates.orders(texts)) if _is_date(parameter) else Conventions()


def without_repeats(pairs: list[tuple[Any, object]]) -> dict[Any, object]:
    """Return the pairs as a dict. Raises KeyError with a key that is repeated."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


def _tagged(notebook: Notebook, tag: str) -> Iterator[Parameter]:
    for source in (cell["source"] for _, cell in code_cells(notebook) if tag in tags_of(cell)):
        if analysis.analyse(source).error:
            why = f"The cell tagged `{tag}` is not valid Python. Write it as `name = value` lines."
            raise InputError("no-parameters", why)
        yield from map(_parameter, parameters.assignments(source))


def _parameter(assignment: parameters.Assignment) -> Parameter:
    annotated = _annotated(assignment.annotation)
    try:
        default = _plain(assignment.value)
    except _UNREADABLE:
        return Parameter(assignment.name, None, annotated, plain=False)
    # `rate: float = 1` takes 0.5.
    use_annotation = default is None or (type(default), annotated) == (int, float)
    return Parameter(assignment.name, default, annotated if use_annotation else type(default), plain=True)


def _annotated(node: ast.expr | None) -> type | None:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return _KINDS.get(name.lower())
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.BinOp(ast.Constant(None), ast.BitOr(), inner):
            return _annotated(inner)
        case ast.Subscript(ast.Name("Optional") | ast.Attribute(_, "Optional"), inner) | ast.Subscript(inner):
            return _annotated(inner)
    return None


def _overridden(original: Parameter | None, injected: Parameter) -> Parameter:
    """Keep the original's type: papermill guesses types, and `-p rate 1` must not make a float an int."""
    if original and original.kind and injected.plain:
        with suppress(ValueError):
            return replace(original, default=_converted(injected.default, original, Conventions()), plain=True)
    return injected


def _converted(given: object, parameter: Parameter, conventions: Conventions) -> object:
    kind = parameter.kind
    if isinstance(given, Scalar) and kind is str and given.value is not None:
        given = given.text
    value = _plain(given)
    if value is None:
        if parameter.default is None:
            return None
        raise ValueError("is null. Give a value (in quotes if it is text), or leave it out to get the default")
    if kind is None:
        return _guessed(value) if isinstance(given, str) else value
    if isinstance(given, Scalar) and kind in (int, float) and not isinstance(value, bool):
        # JSON's 1.234 has a decimal point whatever its neighbours have.
        conventions = conventions if isinstance(value, str) else replace(conventions, marks=frozenset("."))
        value = _plain(given.text)
    if kind is str:
        text = _text(value)
        return str(dates.read(text, conventions.orders)) if _is_date(parameter) and dates.may_be_date(text) else text
    if kind is bool:
        return _truth(value)
    if kind in (int, float):
        number = _number(value, conventions)
        return _whole(number) if kind is int else _plain(float(number))
    return _collection(value, kind)


def _is_date(parameter: Parameter) -> bool:
    return isinstance(parameter.default, str) and dates.is_iso_day(parameter.default)


def _guessed(value: object) -> object:
    """Convert text for a parameter of unknown type, but only where that loses nothing: 007 stays text."""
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


def _number(value: object, conventions: Conventions) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("is not a number, as the default is. Give one number")
    if not isinstance(value, str):
        return Decimal(value)
    by_default = "." if conventions.point_by_default and "," not in value else ""
    return numbers.read(value, conventions.marks or frozenset(by_default))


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
            value = json.loads(text, object_pairs_hook=without_repeats)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(text.strip())
    except KeyError as error:
        raise ValueError(f"has the key {error} twice. Remove one") from None
    except _UNREADABLE:
        return text
    return _plain(value)


def _plain(value: object, depth: int = 0) -> object:
    """Return a copy made of exact built-in types. A subclass could have any repr, and the repr becomes code."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep. Put such data in a file, and pass its path")
    if isinstance(value, Scalar):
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
        text = repr(value.text if isinstance(value, Scalar) else _plain(value))
    except ValueError:
        text = repr(value) if isinstance(value, str | float) else f"<{type(value).__name__}>"
    return clip(text, 60)


def _at(where: str, why: str) -> str:
    return f"{where}: {why}" if where else why[0].upper() + why[1:]
