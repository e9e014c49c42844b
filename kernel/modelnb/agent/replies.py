"""A model's reply, split into its prose, its parameters and its action."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from modelnb.notebook.cells import fenced
from modelnb.sanitize import clean_markdown

Kind = Literal["python", "sql", "bash", "answer", "parameters", "ask", "unanswerable", "plan"]

_ALIASES: dict[Kind, str] = {
    "python": "python py python3 py3 ipython ipython3",
    "sql": "sql duckdb sqlite postgres postgresql psql mysql",
    "bash": "bash sh shell zsh",
    "answer": "answer final final_answer final-answer",
    "parameters": "parameters parameter params",
    "ask": "ask ask_user clarify needs-input",
    "unanswerable": "unanswerable",
    "plan": "plan",
}
_KINDS = {alias: kind for kind, aliases in _ALIASES.items() for alias in aliases.split()}
_THOUGHT = "(?:think|thinking|thought|reasoning)"
_THOUGHT_TAG = re.compile(rf"(?<!`)<(/?){_THOUGHT}>", re.IGNORECASE)
_THOUGHT_END = re.compile(rf"</{_THOUGHT}>", re.IGNORECASE)
_MONEY = re.compile(r"(?<![\\$])\$(?=\d[\d,.]*+[kKMB]?(?![\w$^\\]))")
_DATABASE = re.compile(r"""\w+[ :] *(?:(?:database|db) *= *)?["']?([\w.-]+)["']?""")
_MOST_EXTENSIONS = 8


@dataclass(frozen=True)
class Action:
    kind: Kind
    text: str

    @property
    def is_step(self) -> bool:
        return self.kind in ("python", "sql", "bash")

    @property
    def shown(self) -> str:
        return fenced(self.text, self.kind if self.is_step else "markdown")


@dataclass(frozen=True)
class ParsedReply:
    """`said` is the reply up to the end of its action. `cut_off`: a fence is still open."""

    prose: str
    parameters: str
    action: Action | None
    said: str
    cut_off: bool = False


@dataclass(frozen=True)
class _Fence:
    kind: Kind | None
    marks: str
    start: int
    end: int
    text: str
    closed: bool


def parse(reply: str, *, plans: bool = False) -> ParsedReply:
    """A `plan` fence is an action only where `plans` need approval; elsewhere it is prose."""
    lines = without_thoughts(reply).split("\n")
    prose: list[str] = []
    parameters: list[str] = []
    place = 0
    for fence in _fences(lines):
        if (fence.kind is None or (fence.kind == "plan" and not plans)) and fence.closed:
            continue
        prose += lines[place : fence.start]
        if not fence.closed:
            return ParsedReply(_joined(prose), "", None, _joined(lines), cut_off=True)
        if fence.kind == "parameters":
            parameters.append(fence.text)
            place = fence.end
        elif fence.kind is not None:
            text, end = _whole(fence, lines)
            return ParsedReply(_joined(prose), _joined(parameters), Action(fence.kind, text), _joined(lines[:end]))
    return ParsedReply(_joined(prose + lines[place:]), _joined(parameters), None, _joined(lines))


def without_thoughts(reply: str) -> str:
    """Drop reasoning. Some servers leave out its opening tag; a tag inside a fence is only text."""
    text = re.sub(r"\r\n?", "\n", reply).removeprefix("\ufeff").replace("\0", "\ufffd")
    for _ in range(20):
        tags = list(_THOUGHT_TAG.finditer(text))[:20]
        fences = list(_fences(text.split("\n"))) if tags else []
        tag = next((tag for tag in tags if not _inside(text.count("\n", 0, tag.start()), fences)), None)
        if tag is None:
            return text
        if tag[1]:
            text = text[tag.end() :].lstrip(" ")
        else:
            end = _THOUGHT_END.search(text, tag.end())
            if end is None and text[: tag.start()].rpartition("\n")[2].strip():
                # In mid-sentence and never closed, it is a word of the prose.
                return text
            text = text[: tag.start()] + ("\n" + text[end.end() :].lstrip(" ") if end else "")
    return ""


def as_markdown(prose: str) -> str:
    """Prose as it is shown and saved: filtered, and with amounts of money kept from enclosing a formula."""
    pieces = re.split(r"(`+[^`]*`+)", prose)
    if sum(len(_MONEY.findall(piece)) for piece in pieces[::2]) > 1:
        pieces[::2] = [_MONEY.sub(r"\\$", piece) for piece in pieces[::2]]
    return clean_markdown("".join(pieces))


def _inside(line: int, fences: list[_Fence]) -> bool:
    return any(fence.start < line < fence.end and fence.closed for fence in fences)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    # Without HTML blocks, a fence right after a tag such as <details> is still a fence.
    return MarkdownIt("commonmark", {"html": False}).disable("inline")


def _fences(lines: list[str]) -> Iterator[_Fence]:
    for token in _parser().parse("\n".join(lines) + "\n"):
        if token.type == "fence":
            start, end = token.map
            word = re.match(r"[{.\s]*([\w-]*)", token.info.lower())
            kind = _KINDS.get(word[1] if word else "")
            named = _DATABASE.fullmatch(token.info.strip()) if kind == "sql" else None
            first = f"-- database: {named[1]}\n" if named and named[1] != "duckdb" else ""
            # A fence that only its container or the reply's end closes has no line for its closing marks.
            closed = end - start - 1 > token.content.count("\n")
            yield _Fence(kind, token.markup, start, end, first + token.content, closed)


def _whole(fence: _Fence, lines: list[str]) -> tuple[str, int]:
    """A line of backticks in a string, or a fence in an answer, ends the fence too early: read on."""
    if not _complete(fence.kind, fence.text):
        closing = re.compile(rf"\s*{fence.marks}{fence.marks[0]}*\s*")
        ends = [index for index in range(fence.end, len(lines)) if closing.fullmatch(lines[index])]
        indent = len(lines[fence.end - 1]) - len(lines[fence.end - 1].lstrip(" "))
        for end in ends[:_MOST_EXTENSIONS]:
            text = "\n".join(line.removeprefix(" " * indent) for line in lines[fence.start + 1 : end])
            if _complete(fence.kind, text):
                return _trimmed(text), end + 1
    return _trimmed(fence.text), fence.end


def _complete(kind: Kind | None, text: str) -> bool:
    if kind == "answer":
        return all(fence.closed for fence in _fences(text.rstrip("\n").split("\n")))
    if kind != "python":
        return True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(re.sub(r"(?m)^( *)[!%].*", r"\1pass", _trimmed(text)))
    except SyntaxError as error:
        return "unterminated triple-quoted" not in error.msg and "``" not in (error.text or "")
    except (ValueError, RecursionError, MemoryError):
        pass
    return True


def _trimmed(text: str) -> str:
    text = re.sub(r"\A([ \t]*\n)+", "", text).rstrip()
    return textwrap.dedent(text) if text[:1] in (" ", "\t") else text


def _joined(lines: list[str]) -> str:
    return "\n".join(lines).strip()
