"""Values that were typed into a step, and reach a field or an output without any computation."""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from modelnb.notebook import analysis

# Calls that only change a value's type or its rounding.
_CONVERSIONS = {"round", "int", "float", "str", "float64", "int64", "Decimal", "format", "abs", "Series", "array"}
_SHOWING = ("print", "display")
# Methods whose arguments are settings, such as a count of rows or a bound.
_TAKE_SETTINGS = {"head", "tail", "nlargest", "nsmallest", "quantile", "rolling", "between", "gt", "ge", "lt", "le"}
# The end of a sentence that states a result, unlike a label such as "95% interval".
_STATED = re.compile(r"(?:^|[:=]|\b(?:is|are|was|were)) ?[$€£]?(-?\d[\d,.]* ?%?)\.?\s*\Z")
# A few lines of `a = [a, a]` make a value that could never be spelt out.
_MAX_CHARACTERS = 10_000


class NotTyped(Exception):
    """The expression computes something."""


def value_of(node: ast.expr, typed: Mapping[str, Any]) -> Any:
    """Return the typed value that an expression passes on, as it was typed. Raise NotTyped if it computes."""
    value = _passed_on(node, typed)
    with contextlib.suppress(ValueError):
        if len(str(value)) <= _MAX_CHARACTERS:
            return value
    raise NotTyped


def _passed_on(node: ast.expr, typed: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in typed:
            return typed[name]
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [value_of(item, typed) for item in items]
        case ast.Dict(keys, values) if None not in keys:
            return {
                str(value_of(key, typed)): value_of(value, typed)
                for key, value in zip(keys, values, strict=True)
                if key
            }
        case ast.Call(ast.Name("dict"), [], keywords):
            return {each.arg: value_of(each.value, typed) for each in keywords}
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name(), name), [argument, *_]) if name in _CONVERSIONS:
            if isinstance(node.func, ast.Name) or name not in ("round", "format", "abs"):
                return value_of(argument, typed)
        case ast.JoinedStr(pieces):
            return "".join(str(value_of(piece, typed)) for piece in pieces)
        case ast.FormattedValue(inner):
            return value_of(inner, typed)
        case ast.Subscript(container, index):
            items, key = value_of(container, typed), value_of(index, typed)
            with contextlib.suppress(LookupError, TypeError):
                return items[str(key) if isinstance(items, dict) else key]
    raise NotTyped


def follow(source: str, typed: dict[str, Any]) -> list[Any]:
    """Update `typed`, the variables that hold a typed value, for one step. Return the typed values that it shows."""
    shown = []
    for statement in analysis.analyse(source).statements:
        match statement:
            case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(key))], value) if isinstance(
                typed.get(name), dict
            ):
                with contextlib.suppress(NotTyped):
                    typed[name] = typed[name] | {str(key): value_of(value, typed)}
                    continue
            case ast.Assign(_, value) | ast.AnnAssign(_, _, ast.expr() as value):
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                with contextlib.suppress(NotTyped):
                    found = value_of(value, typed)
                    typed |= dict(binding for target in targets for binding in _bindings(target, found))
                    continue
            case ast.Expr(ast.Call(ast.Name(name), arguments)) if name in _SHOWING:
                shown += _typed_among(arguments, typed)
                if arguments and isinstance(last := arguments[-1], ast.Constant) and isinstance(last.value, str):
                    shown += _STATED.findall(last.value[-100:])
                if not any(isinstance(node, ast.Call) for each in arguments for node in ast.walk(each)):
                    continue
            case ast.Expr(value) if found := _typed_among([value], typed):
                shown += found
                continue
        _forget_changed(statement, typed)
    return shown


def _bindings(target: ast.expr, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple) and isinstance(value, list) and len(value) == len(target.elts):
        for each, item in zip(target.elts, value, strict=True):
            yield from _bindings(each, item)
    else:
        raise NotTyped


def _typed_among(expressions: list[ast.expr], typed: Mapping[str, Any]) -> list[Any]:
    """A literal string is left out: it is a label, such as "95% interval", and no result."""
    found = []
    for node in expressions:
        if isinstance(node, ast.JoinedStr):
            found += _typed_among(node.values, typed)
        elif not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            with contextlib.suppress(NotTyped):
                found.append(value_of(node, typed))
    return found


def _forget_changed(statement: ast.stmt, typed: dict[str, Any]) -> None:
    """Forget the names that the statement sets or takes as settings, and the containers that it may change."""
    code = analysis.analyse(ast.unparse(statement))
    containers = (name for name in code.read if isinstance(typed.get(name), list | dict))
    settings = (node.id for node in _settings(statement) if isinstance(node, ast.Name))
    for name in (*code.defined, *containers, *settings):
        typed.pop(name, None)


def _settings(statement: ast.stmt) -> Iterator[ast.expr]:
    """Yield what a statement uses as a threshold or an option. That is an input, like a parameter, and no result."""
    for node in () if isinstance(statement, ast.Assert) else ast.walk(statement):
        match node:
            case ast.Compare(left, _, others) if not any(isinstance(each, ast.Constant) for each in (left, *others)):
                yield from (left, *others)
            case ast.Call(function, arguments, keywords):
                name = getattr(function, "attr", None) or getattr(function, "id", "")
                if name in _TAKE_SETTINGS:
                    yield from arguments
                if name not in ("dict", "format", "assign", "update", "Series", "DataFrame"):
                    yield from (each.value for each in keywords)
