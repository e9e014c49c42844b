"""A checked query, and its placeholders in a driver's style. Values never become part of the text."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelnb.tools.tool import ToolError

from .checks import check
from .tokens import Token, split

_MARKS = {
    "qmark": "?",
    "format": "%s",
    "numeric": ":{}",
    "numeric_dollar": "${}",
    "named": ":p{}",
    "pyformat": "%(p{})s",
}
_REUSABLE = ("numeric_dollar", "named", "pyformat")
_NO_ROWS = "SELECT NULL WHERE 1 = 0"


@dataclass(frozen=True)
class Statement:
    tokens: list[Token]
    parameters: Mapping[str, object]
    dialect: str

    def bound(self, style: str) -> tuple[str, list[object]]:
        """`style` is a DB-API paramstyle. Named marks are p1, p2, …, in the order of the values."""
        binder = _Binder(self, style)
        for at, place in enumerate(binder.places):
            if self.tokens[place].kind == "placeholder":
                name = self.tokens[place].text[1:]
                binder.bind(at, name, self.parameters[name])
        return "".join(binder.parts), binder.values


def prepare(query: str, parameters: Mapping[str, object], dialect: str) -> Statement:
    if "\0" in query:
        raise ToolError("The query holds a NUL character. Remove it.")
    tokens = split(query, dialect)
    while tokens and (tokens[-1].kind in ("space", "comment") or tokens[-1].text == ";"):
        tokens.pop()
    check(tokens, dialect)
    for token in tokens:
        if token.kind == "placeholder" and token.text[1:] not in parameters:
            raise ToolError(f'{token.text} has no value. Pass one in parameters, as in {{"{token.text[1:]}": ...}}.')
    return Statement(tokens, parameters, dialect)


class _Binder:
    """`at` counts the tokens that are neither space nor comment."""

    def __init__(self, statement: Statement, style: str) -> None:
        tokens = statement.tokens
        self.style, self.postgres = style, statement.dialect == "postgresql"
        self.parts = [token.text.replace("%", "%%") if style.endswith("format") else token.text for token in tokens]
        self.places = [place for place, token in enumerate(tokens) if token.kind not in ("space", "comment")]
        self.words = {at: tokens[place].text.lower() for at, place in enumerate(self.places)}
        self.values: list[object] = []
        self.numbers: dict[object, int] = {}

    def bind(self, at: int, name: str, value: object) -> None:
        earlier, before, after = (self.words.get(at + step) for step in (-2, -1, 1))
        if before == "in":
            self._write(at, f"({self._members(at - 1, name, value)})")
        elif (earlier, before, after) == ("in", "(", ")"):
            self._write(at, self._members(at - 2, name, value))
        elif not self.postgres:
            self._write(at, self._mark(name, _plain(name, value)))
        elif after == "is" and self.words.get(at + 2 + (self.words.get(at + 2) == "not")) == "null":
            self._write(at, self._tested(before, name, value))
        else:
            self._write(at, self._mark(name, value))

    def _members(self, operator: int, name: str, value: object) -> str:
        items = [_plain(name, item) for item in (value if isinstance(value, list) else [value])]
        if not self.postgres:
            return ", ".join(self._mark((name, place), item) for place, item in enumerate(items)) or _NO_ROWS
        # PostgreSQL has no empty IN, and binds at most 65,535 values; an array has neither limit.
        negated = self.words.get(operator - 1) == "not"
        self._write(operator, "<> ALL" if negated else "= ANY")
        if negated:
            self._write(operator - 1, "")
        return self._mark((name, "in"), items)

    def _tested(self, before: str | None, name: str, value: object) -> str:
        """PostgreSQL can infer no type from `$name IS NULL`, even if the name has other uses."""
        if before in ("(", ",", "select", "where", "and", "or", "not", "when"):
            return self._mark((name, "is"), value) + "::text"
        return self._mark(name, value)

    def _mark(self, key: object, value: object) -> str:
        """A name keeps its mark where it can, so that an expression in SELECT equals its twin in GROUP BY."""
        if key not in self.numbers or self.style not in _REUSABLE:
            self.values.append(value)
            self.numbers[key] = len(self.values)
        return _MARKS[self.style].format(self.numbers[key])

    def _write(self, at: int, text: str) -> None:
        self.parts[self.places[at]] = text


def _plain(name: str, value: object) -> object:
    if isinstance(value, list | dict):
        raise ToolError(f"The parameter {name} must be text, a number, a bool or None, or a list of those after IN.")
    return value
