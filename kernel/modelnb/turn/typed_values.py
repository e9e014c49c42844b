"""Values that were typed into a step, and reach a field or an output without any computation."""

import ast
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from modelnb.notebook import analysis

# Calls that only change a value's type or its rounding.
_CONVERSIONS = {"round", "int", "float", "str", "float64", "int64", "Decimal", "format", "abs"}
_SHOWING = ("print", "display")


class NotTyped(Exception):
    """The expression computes something."""


def value_of(node: ast.expr, typed: Mapping[str, Any]) -> Any:
    """Return the typed value that an expression passes on, as it was typed. Raise NotTyped if it computes."""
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
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                with contextlib.suppress(NotTyped):
                    typed |= dict(_bindings(target, value_of(value, typed)))
                    continue
            case ast.Expr(ast.Call(ast.Name(name), arguments)) if name in _SHOWING:
                shown += _typed_among(arguments, typed)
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
    """Forget the names that the statement sets, and the containers that it uses and so may change."""
    code = analysis.analyse(ast.unparse(statement))
    for name in list(typed):
        if name in code.defined or (name in code.read and isinstance(typed[name], list | dict)):
            del typed[name]
