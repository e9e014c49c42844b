"""Reading a model's reply: its reasoning is dropped, and the rest is split into prose, parameters and an action."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from modelnb.model import ToolCall
from modelnb.notebook import analysis, answer
from modelnb.turn.actions import Action, Kind, Proposal

Fault = Literal["cut-off", "empty", "unlabelled", "refused"]
MAX_LINE_CHARACTERS = 400

_ALIASES: dict[Kind, str] = {
    "python": "python py python3 py3 ipython ipython3",
    "sql": "sql duckdb sqlite postgres postgresql psql mysql",
    "bash": "bash sh shell zsh",
    "answer": "answer final final_answer final-answer",
    "parameters": "parameters parameter params",
    "ask": "ask ask_user clarify needs-input",
    "unanswerable": "unanswerable",
    "plan": "plan",
    "retract": "retract",
    "intended": "intended",
}
_KINDS = {alias: kind for kind, aliases in _ALIASES.items() for alias in aliases.split()}
# Fences that quote data. Any other holds code, which must not pass for an answer.
_DATA_FENCES = ("text", "txt", "plaintext", "json", "csv", "tsv", "yaml", "markdown", "md", "math", "latex", "output")
# A line that may be an import, a `print` or a method's call.
_CODE_LINE = re.compile(r"(?m)^(?:[ \t]*(?:import|from) |(?=.*?(?:\bprint|[\w\])]\.\w{1,60})\()).*")
# A query, and a function call that a server has left in the text.
_QUERY_OR_CALL = re.compile(
    r'(?m)^[ \t]*SELECT\b[^`]{1,500}?\bFROM\b|<tool_call>|<function=|\[TOOL_CALLS\]|"arguments" *: *[{"]'
)
_THOUGHT = "(?:seed:)?(?:think|thinking|thought|reasoning|scratchpad)"
# How the families of models begin and end their reasoning, where a server leaves it in the text.
_THOUGHT_START = rf"<{_THOUGHT}>|\[{_THOUGHT}\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|>analysis"
_THOUGHT_END = re.compile(
    rf"</{_THOUGHT}>|\[/{_THOUGHT}\]|◁/think▷|<\|end_(?:of_thought|thinking)\|>|<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)
_THOUGHT_TAG = re.compile(rf"(?<!`)(?:{_THOUGHT_START}|({_THOUGHT_END.pattern}))", re.IGNORECASE)
_DATABASE = re.compile(r"""\w+[ :] *(?:(?:database|db) *= *)?["']?([\w.-]+)["']?""")
# As in `python replace=1a2b3c4d` and `parameters replace`.
_REPLACE = re.compile(r"""(?i)[\s,{]replaces?\b(?:\s*[=:]\s*|\s+)?["'`]?([\w-]*)["'`]?""")
_MOST_EXTENSIONS = 8


@dataclass(frozen=True)
class ParsedReply(Proposal):
    """A reply as a proposal for the turn. One that has a `fault` can't be submitted, and `detail` may say more."""

    # The reply up to the end of its action, and the function call that it came as, if any.
    said: str = ""
    call: ToolCall | None = None
    # Further actions followed the first, and are dropped.
    has_more: bool = False
    fault: Fault | None = None
    detail: str = ""


@dataclass(frozen=True)
class _Fence:
    label: str
    marks: str
    start: int
    end: int
    text: str
    closed: bool
    # The id after `replace`, which may be empty, or None without that word.
    replaces: str | None = None

    @property
    def kind(self) -> Kind | None:
        return _KINDS.get(self.label)

    @property
    def is_data(self) -> bool:
        """Whether it quotes data. Without a label, that takes aligned columns and none of code's punctuation."""
        if self.label:
            return self.label in _DATA_FENCES
        rows = self.text.strip().split("\n")
        is_aligned = len(rows) > 1 and all(re.search(r"\S {2,}\S|\|.*\|", row) for row in rows[1:])
        return is_aligned and not re.search(r"(?i)[=(;{#]|\bselect\b", self.text)


def parse(reply: str, *, plans: bool = False) -> ParsedReply:
    """Split a reply at its first action. A `plan` fence is an action only with `plans`; otherwise it is prose."""
    lines = without_thoughts(reply).split("\n")
    fences = list(_fences(lines))
    prose: list[str] = []
    parameters: list[str] = []
    changed: list[str] = []
    place = 0
    for fence in fences:
        if (fence.kind is None or (fence.kind == "plan" and not plans)) and fence.closed:
            continue
        prose += lines[place : fence.start]
        if not fence.closed or fence.kind is None:
            return ParsedReply(None, _joined(prose), said=_joined(lines), fault="cut-off")
        if fence.kind == "parameters":
            (parameters if fence.replaces is None else changed).append(fence.text)
            place = fence.end
            continue
        text, end = _whole(fence, lines)
        can_replace = fence.kind in ("python", "sql", "bash", "answer")
        return ParsedReply(
            Action(fence.kind, text, replaces=fence.replaces if can_replace else None),
            _joined(prose),
            _joined(parameters),
            changed_parameters=_joined(changed),
            said=_joined(lines[:end]),
            has_more=not all(each.is_data for each in _fences(lines[end:])),
            fault=None if text else "empty",
        )
    text, said = _joined(prose + lines[place:]), _joined(lines)
    if any(each.kind is None and not each.is_data for each in fences) or _has_bare_code(text):
        return ParsedReply(None, text, said=said, fault="unlabelled")
    if _joined(parameters + changed):
        return ParsedReply(None, text, _joined(parameters), changed_parameters=_joined(changed), said=said)
    return ParsedReply(Action("prose", text), said=said, fault=None if text else "empty")


def one_line(reply: str) -> str:
    """Return a short reply without its reasoning and line breaks."""
    return " ".join(without_thoughts(reply).split())[:MAX_LINE_CHARACTERS]


def without_thoughts(reply: str) -> str:
    """Return a reply without its reasoning. A server may leave out the opening tag; one in a fence is only text."""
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


def _has_bare_code(text: str) -> bool:
    """Return whether prose holds code that was meant to run: Python, a query, a function call or an answer's field."""
    if _QUERY_OR_CALL.search(text) or answer.expressions_of(text):
        return True
    lines = _CODE_LINE.findall(text)[:50]
    return bool(lines) and any(analysis.analyse(code.strip()).is_plain_python for code in (text, *lines))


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
            label = word[1] if word else ""
            replaces = _REPLACE.search(token.info)
            named = _DATABASE.fullmatch(_REPLACE.sub("", token.info).strip()) if _KINDS.get(label) == "sql" else None
            first = f"-- database: {named[1]}\n" if named and named[1] != "duckdb" else ""
            # A fence that only its container or the reply's end closes has no line for its closing marks.
            closed = end - start - 1 > token.content.count("\n")
            yield _Fence(
                label, token.markup, start, end, first + token.content, closed, replaces[1] if replaces else None
            )


def _whole(fence: _Fence, lines: list[str]) -> tuple[str, int]:
    """Return a fence's text and end. Backticks in a string, or a fence in an answer, close it too early."""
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
    error = analysis.analyse(_trimmed(text)).error
    return error is None or ("unterminated triple-quoted" not in error.msg and "``" not in (error.text or ""))


def _trimmed(text: str) -> str:
    text = re.sub(r"\A([ \t]*\n)+", "", text).rstrip()
    return textwrap.dedent(text) if text[:1] in (" ", "\t") else text


def _joined(lines: list[str]) -> str:
    return "\n".join(lines).strip()
