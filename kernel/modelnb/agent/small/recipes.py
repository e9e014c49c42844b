"""Worked examples for the small model, and the usual code for the methods that a question names."""

import re
from collections.abc import Sequence
from pathlib import Path

from modelnb.model import Message
from modelnb.notebook.parameters import literal

from .code_fixes import Column

MAX_RECIPES = 2
_BLANK = re.compile(r"\b(A|B|KEY|ROWS|WINNER)\b")


def examples() -> list[Message]:
    return [Message(role, text) for role, text in _sections("examples")]


def recipes_for(question: str, columns: Sequence[Column]) -> list[str]:
    """Return the recipes that match a question, filled in with the columns and values that it names."""
    found = [code for pattern, code in _sections("recipes") if re.search(pattern, question[:4000].lower())]
    asked = [each for each in columns if each.asked]
    measures = [each for each in asked if each.numeric or each.amounts] or asked
    names = {letter: literal(each.name) for letter, each in zip("AB", measures, strict=False)}
    key = next((each.name for each in asked if each not in measures), "group")
    names |= {"KEY": literal(key), "WINNER": "best_" + re.sub(r"[^a-z0-9]+", "_", key.lower())}
    filters = (
        f"df[df[{literal(each.name)}] == {literal(value)}]"
        for each in columns
        for value in each.values
        if len(value) > 1 and re.search(rf"\b{re.escape(value)}\b", question)
    )
    names["ROWS"] = next(filters, "df")
    return [_BLANK.sub(lambda blank: names.get(blank[0], "COLUMN"), code) for code in found[:MAX_RECIPES]]


def _sections(name: str) -> list[tuple[str, str]]:
    parts = re.split(r"(?m)^=== (.+)\n", Path(__file__).with_name(f"{name}.md").read_text())[1:]
    return [(title, text.strip()) for title, text in zip(parts[::2], parts[1::2], strict=True)]
