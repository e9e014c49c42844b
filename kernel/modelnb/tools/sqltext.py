"""Gives one spelling to queries that differ only in layout. It changes only what matters in no dialect of SQL."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<gap>(?>(?:[ \t\r\n]|--(?:[ \t][^\r\n]*+)?(?=\r?\n|\Z)|/\*(?![!+]|M!)(?>(?:(?!/\*|\*/).)*)\*/)*))
    (?:(?P<quoted>'(?>(?:[^'\\]|'')*)'|"(?>(?:[^"\\]|"")*)"|`[^`\\'"]*+`|\[[\w ,.:$]*+\])
      |(?P<number>[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?\w*)
      |(?P<word>[$@]?[^\W\d]\w*+(?!\$))
      |(?P<operator>(?:(?!--|/\*|//)[-+*/<>=~!%^&|?:@])+)
      |(?P<sign>[(),.;])
      |(?P<end>\Z))""",
    re.VERBOSE | re.DOTALL,
)
# Strings whose end depends on the dialect, and ways to see the layout in the result.
_DOUBT = re.compile(r"'''|\"\"\"|\bn?q'|\b(?:values|current_query|pg_stat_activity|processlist)\b", re.IGNORECASE)
_OPERATORS = frozenset(["=", "<", ">", "<=", ">=", "<>", "!=", "+", "-", "*", "/", "%", "||", "::"])
_CLAUSES = frozenset(["FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "INTERSECT", "EXCEPT"])
# After other words a space can matter: MySQL knows count(*), but not count (*).
_BEFORE_BRACKET = _CLAUSES | {"SELECT", "AS", "IN", "ON", "AND", "OR", "NOT", "BY", "JOIN", "USING", "OVER", "EXISTS"}
_MORE_KEYWORDS = "BY NULLS LAST FIRST PRECEDING FOLLOWING UNBOUNDED CURRENT WITHIN CAST EXTRACT"


@dataclass
class _Token:
    kind: str
    text: str
    gap: str

    @property
    def word(self) -> str:
        return self.text.upper() if self.text.isascii() else self.text

    @property
    def space(self) -> str:
        return " " if self.gap else ""


@functools.lru_cache(maxsize=256)
def normalised(query: str) -> str:
    """Return a query that means the same. Two that are equal in this form give equal results and column names."""
    try:
        return _normalised(query)
    except Exception:
        return query


def _normalised(query: str) -> str:
    tokens = _split(query)
    if _DOUBT.search(query) or tokens[0].word not in ("SELECT", "WITH", "("):
        return query
    keywords = _keywords(tokens)
    as_written, gaps_as_written = set[int](), set[int]()
    for start, end in _select_items(tokens):
        if not _is_named(tokens[start:end], keywords):
            as_written.update(range(start, end))
            gaps_as_written.update(range(start + 1, end))
            # A comment beside it becomes part of its name too.
            gaps_as_written.update(at for at in (start, end) if tokens[at].gap.strip())
    parts = []
    for at, token in enumerate(tokens):
        gap = _gap(tokens[at - 1], token) if at else ""
        if at in gaps_as_written:
            gap = token.gap
        member = tokens[at - 1].text != "::" and tokens[at - 1].text.endswith((".", ":", "@"))
        folded = token.word in keywords and at not in as_written and not member
        parts.append(gap + (token.word if folded else token.text))
    return "".join(parts)


def _split(query: str) -> list[_Token]:
    """Return the tokens. The last is the end, which stands for a final semicolon too."""
    tokens: list[_Token] = []
    place = 0
    while not tokens or tokens[-1].kind != "end":
        if not (match := _TOKEN.match(query, place)) or not match.lastgroup:
            raise ValueError("Dialects would split this in different ways.")
        tokens.append(_Token(match.lastgroup, match[match.lastgroup], match["gap"]))
        place = match.end()
    if len(tokens) > 1 and tokens[-2].text == ";":
        tokens[-2:] = [_Token("end", "", tokens[-2].gap)]
    if any(token.text == ";" for token in tokens):
        raise ValueError("There are several statements.")
    return tokens


def _keywords(tokens: list[_Token]) -> set[str]:
    """Return the keywords whose case is free: not those that this query uses as names, such as `date` or `first`."""
    import sqlglot
    from sqlglot import exp

    text = "".join(token.space + re.sub(r"^\$", ":", token.text) for token in tokens)
    text = re.sub(r"(?i)\bin *(:\w+)", r"in (\1)", text)
    for dialect in ("postgres", "mysql", "sqlite"):
        try:
            tree = sqlglot.parse_one(text, read=dialect)
        except sqlglot.errors.SqlglotError:
            continue
        names = {node.name.upper() for node in tree.find_all(exp.Identifier, exp.Placeholder, exp.Anonymous)}
        known = " ".join([*sqlglot.Tokenizer.KEYWORDS, *sqlglot.Parser.FUNCTIONS, _MORE_KEYWORDS])
        return set(known.split()) - names
    raise ValueError("sqlglot can't parse it.")


def _select_items(tokens: list[_Token]) -> Iterator[tuple[int, int]]:
    for first in (at + 1 for at, token in enumerate(tokens) if token.word == "SELECT"):
        start, depth = first + (tokens[first].word in ("DISTINCT", "ALL")), 0
        for at in range(start, len(tokens)):
            word = tokens[at].word
            depth += (word == "(") - (word == ")")
            clause = word in _CLAUSES and tokens[at - 1].word not in ("DISTINCT", "WITHIN", ".", ":", "AS")
            last = depth < 0 or not word or (clause and not depth)
            if last or (word == "," and not depth):
                yield start, at
                start = at + 1
            if last:
                break


def _is_named(item: list[_Token], keywords: set[str]) -> bool:
    """Return whether a selected column has a name. SQLite and MySQL name any other column by its very text."""
    names = [token.kind in ("word", "quoted") and token.word not in keywords for token in item]
    if all(name or token.text == "*" for name, token in zip(names[::2], item[::2], strict=True)) and all(
        token.text == "." for token in item[1::2]
    ):
        return not any(token.text[0] in "$@'" for token in item)
    return len(item) > 2 and (item[-2].word == "AS" or (item[-2].text == ")" and names[-1]))


def _gap(before: _Token, token: _Token) -> str:
    if before.kind == token.kind == "quoted":
        # PostgreSQL joins two strings only if a line ends between them.
        return token.gap
    if before.text == "(" or token.text in (")", ",", ""):
        return ""
    if before.text == "," or (token.text == "(" and before.word in _BEFORE_BRACKET):
        return " "
    if before.text == ")" and token.kind == "word":
        return " "
    if (before.kind == "operator") != (token.kind == "operator") and _OPERATORS & {before.text, token.text}:
        return token.space if token.text[0] == "@" else " "
    return token.space
