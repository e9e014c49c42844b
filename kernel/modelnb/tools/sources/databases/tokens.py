"""Splits a query as its database will. sqlglot's tokenizer would take `$a,$b` for the start of a string."""

import functools
import re
from typing import NamedTuple

from modelnb.tools.tool import ToolError

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_NAME = r"[A-Za-z_]\w*"
_STRING, _QUOTED, _BACKTICKS = r"'(?>(?:[^']|'')*)'", r'"(?>(?:[^"]|"")*)"', r"`(?>(?:[^`]|``)*)`"
_BLOCK = r"/\*.*?\*/"
# An E string goes on, with its escapes, in a string on the next line.
_ESCAPED = r"'(?>(?:[^'\\]|\\.|'')*)'"
_NEXT_LINE = r"(?>(?:[ \t\f\v]|--[^\n\r]*+)*)[\n\r](?>(?:[ \t\n\r\f\v]|--[^\n\r]*+)*)"
_DOLLARS = rf"(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$).*?(?P=tag)"
# A dialect's comments, strings and quoted names.
_RULES = {
    "postgresql": (r"--[^\n\r]*|/\*", rf"[eE]{_ESCAPED}(?:{_NEXT_LINE}{_ESCAPED})*|{_STRING}|{_DOLLARS}", _QUOTED),
    "sqlite": (rf"--[^\n]*|{_BLOCK}", _STRING, rf"{_QUOTED}|{_BACKTICKS}|\[[^\]]*\]"),
    "mysql": (rf"(?:--(?![!-~\x80-\U0010ffff])|#)[^\n]*|{_BLOCK}", _STRING, rf"{_QUOTED}|{_BACKTICKS}"),
    "mssql": (rf"--[^\n\r]*|{_BLOCK}", _STRING, rf"{_QUOTED}|\[(?>(?:[^\]]|\]\])*)\]"),
}
_OTHER = (rf"--[^\n\r]*|{_BLOCK}", rf"{_STRING}|\$\$.*?\$\$", rf"{_QUOTED}|{_BACKTICKS}")


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def name(self) -> str:
        """The name in a word or a quoted name, in lower case. It is empty for other tokens."""
        return {"word": self.text, "quoted": self.text[1:-1]}.get(self.kind, "").lower()


def split(query: str, dialect: str) -> list[Token]:
    """Return the tokens, whose texts add up to the query."""
    tokens: list[Token] = []
    place = 0
    while match := _pattern(dialect).match(query, place):
        end = _end_of_nested(query, place) if match[0] == "/*" and match.lastgroup == "comment" else match.end()
        tokens.append(Token(match.lastgroup or "", query[place:end]))
        _refuse_unclear(tokens[-1], dialect)
        place = end
    return tokens


def significant(tokens: list[Token]) -> list[Token]:
    return [token for token in tokens if token.kind not in ("space", "comment")]


@functools.cache
def _pattern(dialect: str) -> re.Pattern[str]:
    comment, string, quoted = _RULES.get(dialect, _OTHER)
    kinds = {
        "space": r"[ \t\n\r\f\v]+",
        "comment": comment,
        "string": string,
        "quoted": quoted,
        "open": r"""['"]|/\*""",
        # The colon of a slice, as in a[low:high], follows a value.
        "placeholder": rf"\${_NAME}|(?<![\w\])]):{_NAME}",
        "number": r"[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?",
        "word": rf"[{_LETTER}][{_LETTER}0-9$]*",
        "positional": r"\$[0-9]+",
        "sign": r"::|.",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.DOTALL)


def _end_of_nested(query: str, start: int) -> int:
    depth = 0
    for mark in re.compile(r"/\*|\*/").finditer(query, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise ToolError("A comment in the query is never closed. End it with */.")


def _refuse_unclear(token: Token, dialect: str) -> None:
    """Refuse a token that the server might split in another way, since it could hide anything from the checks."""
    if token.kind == "open":
        raise ToolError(f"A {token.text} in the query is never closed. Close it, or pass the text as a parameter.")
    if token.kind == "positional":
        raise ToolError(f"Placeholders have names: write $name instead of {token.text[:9]}, and pass a dict.")
    if dialect in ("postgresql", "sqlite"):
        return
    if token.kind == "comment" and re.match(r"/\*(?:M?!|\+|.*/\*)", token.text, re.DOTALL):
        raise ToolError("A comment that holds a hint, code or another comment is refused. Remove it.")
    if token.kind in ("string", "quoted") and re.search(r"""(?<!\\)(?:\\\\)*\\['"`]""", token.text):
        raise ToolError("A backslash before a quote is refused. Double the quote, or pass the text as a parameter.")
