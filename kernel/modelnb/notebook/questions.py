"""`%%ask` cells: open questions, whose output may carry their answered turn as data."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelnb.config.settings import TURN_OPTIONS
from modelnb.errors import InputError
from modelnb.files import digest

from . import parameters, record
from .cells import FORMAT, Cell, Notebook, ours, role_of

TURN_TYPE = "application/vnd.modelnb.turn+json"
UNANSWERED = (
    "This %%ask cell is an open question, and a run that nobody attends makes no model call. If its output holds "
    "an answer, `modelnb expand NOTEBOOK` makes real cells of it; if not, run the cell in Jupyter. To have the "
    "model answer it in a headless run, use `papermill --engine modelnb`, or set MODELNB_HEADLESS_ASK=true."
)
USAGE = "%%ask [--data PATH]... [--model M] [--max-steps N] [--proof auto|always|never] [--mode MODE]... [--fresh]"
_OPTIONS = ("--data", *(f"--{name.replace('_', '-')}" for name in TURN_OPTIONS))
_QUESTION = re.compile(r"\s*%%ask(\s|\Z)")
_MAGIC = re.compile(r"(?>(\s*+#.*+)*)\s*+%modelnb(\s|\Z)")
_CODE = r"(?P<code>(?<!`)(?P<ticks>`++)(?s:.+?)(?<!`)(?P=ticks)(?!`))"
# What markdown would take for markup. `paired` has an effect only together with another of its kind.
_MARKUP = re.compile(
    rf"""{_CODE} | (?P<paired> [$*~] | (?<![^\W_])_ | _(?![^\W_]) )
    | \\(?=[!-/:-@\[-`{{-~]) | <(?=[a-zA-Z/!?]) | \](?=[(:]) | &(?=\#?\w+;) | ^(?: [\#>] | [-=](?=[-=]*+$) )""",
    re.VERBOSE | re.MULTILINE,
)
_ESCAPE = re.compile(rf"{_CODE}|<span>\\(?P<dollar>\$)</span>|\\(?P<mark>[\\$*~_\]&#>=-])|(?P<less>&lt;)|\u2060")
# JupyterLab looks for formulas again in the rendered text, but not across tags.
_SPELT = {"$": "<span>\\$</span>", "<": "&lt;"}


@dataclass
class Question:
    text: str
    data: list[Path] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    fix: bool = False
    fresh: bool = False


def is_question(source: str) -> bool:
    return _QUESTION.match(source) is not None


def is_magic(source: str) -> bool:
    return _MAGIC.match(source) is not None


def question_in(source: str) -> Question:
    """Read an `%%ask` cell. A first line that has no option is a part of the question."""
    line, _, body = source.lstrip().removeprefix("%%ask").partition("\n")
    if not line.lstrip().startswith("-"):
        return Question(f"{line}\n{body}".strip())
    question = Question(body.strip())
    words = iter(words_in(line))
    for word in words:
        if word in ("--fix", "--fresh"):
            setattr(question, word[2:], True)
            continue
        name, equals, value = word.partition("=")
        value = value if equals else next(words, "")
        if name not in _OPTIONS or not value:
            problem = f"{name} needs a value" if name in _OPTIONS else f"{name[:40]} is not an option"
            raise InputError("usage", f"{problem}. Put the question below the first line:\n{USAGE}")
        if name == "--data":
            question.data.append(Path(value))
        elif name == "--mode":
            question.options["mode"] = f"{question.options.get('mode', '')},{value}".lstrip(",")
        else:
            question.options[name[2:].replace("-", "_")] = value
    return question


def escaped(text: str) -> str:
    """Return markdown that shows a question as it was typed. Code in backticks stays code."""
    has_partner = {mark for mark in "$*~_" if text.count(mark) > 1}

    def escape(found: re.Match[str]) -> str:
        if found["code"] or (found["paired"] and found[0] not in has_partner):
            return found[0]
        return _SPELT.get(found[0], f"\\{found[0]}")

    return _MARKUP.sub(escape, text)


def unescaped(markdown: str) -> str:
    """Return the question that a markdown cell shows."""

    def unescape(found: re.Match[str]) -> str:
        return "<" if found["less"] else found["code"] or found["dollar"] or found["mark"] or ""

    return _ESCAPE.sub(unescape, markdown)


def words_in(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise InputError("usage", f"Can't read `{line.strip()[:80]}`: {error}.") from None


def as_data(source: str, notebook: Notebook, cells: Sequence[Cell]) -> dict[str, Any]:
    """Return a turn as data for its question's output: a small notebook of `cells` and the earlier ones it edits."""
    top = parameters.top_cells(notebook)
    stored = ours(notebook)
    metadata = {"format": FORMAT, "turns": stored.get("turns", [])[-1:], "hashes": stored.get("hashes", [])}
    if "expectations" in stored:
        metadata["expectations"] = stored["expectations"]
    # The turn may have added lines to these.
    top += [cell for cell in notebook["cells"] if role_of(cell) == "expectations" and cell not in cells]
    sources = {digest(cell["source"]) for cell in cells}
    if calls := [each for each in record.calls(notebook) if each["source"] in sources]:
        metadata["calls"] = calls
    turn = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"modelnb": metadata}, "cells": [*top, *cells]}
    return {"source": source, "notebook": turn}
