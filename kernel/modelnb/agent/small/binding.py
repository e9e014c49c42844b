"""Turning what a small model has copied from a variable into a field, so that its answer stays true in a rerun."""

import contextlib
import re
from collections.abc import Mapping

from modelnb.notebook import answer
from modelnb.notebook.answer import Field
from modelnb.turn import grounding
from modelnb.turn.actions import Action
from modelnb.turn.observation import Variable


def with_fields(
    action: Action, question: str, results: Mapping[str, Variable], parameters: Mapping[str, object]
) -> Action:
    """Return the answer with a field wherever it spells out a result or a parameter."""
    texts = {name: str(value) for name, value in parameters.items()}
    texts |= {name: each.text for name, each in results.items() if each.kind == "str"}
    names = {text: name for name, text in reversed(texts.items()) if len(text) > 1}
    numbers = {name: each for name, each in results.items() if each.kind in ("int", "float")}
    pattern = "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), r"-?\d[\d,]*(?:\.\d+)?"])

    def as_field(found: re.Match[str]) -> str:
        text = found[0]
        if text in names:
            return answer.spelt(Field(names[text]))
        style = ("," if "," in text else "") + f".{len(text.partition('.')[2])}f"
        same = [name for name, each in numbers.items() if format(float(each.text), style) == text]
        if len(same) == 1 and grounding.unsupported(text, grounding.numbers_in(question)):
            return answer.spelt(Field(same[0], style))
        return text

    with contextlib.suppress(ValueError):
        template = "".join(
            re.sub(rf"(?<![\w.{{])({pattern})(?<!,)(?![\w}}])", as_field, part)
            if isinstance(part, str)
            else answer.spelt(part)
            for part in answer.parse(action.text)
        )
        if answer.fields_of(template):
            return Action("answer", template)
    return action
