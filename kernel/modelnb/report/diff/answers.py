"""Tells how each answer has moved: its fields, and the statements that are now marked."""

from collections.abc import Iterator, Sequence

from modelnb.notebook import answer
from modelnb.notebook.cells import Cell, Notebook, Output
from modelnb.proof.compare import compare
from modelnb.proof.compare.text import close_floats, really_differ

from .matching import questions_of
from .result import AGREEING, AnswerChange, CellChange, FieldChange, Status, Value

_ABSENT = "(none)"


def compare_answers(old: Notebook, new: Notebook, cells: Sequence[CellChange]) -> list[AnswerChange]:
    old_questions, new_questions = questions_of(old["cells"]), questions_of(new["cells"])
    found = []
    for cell in cells:
        question = old_questions[cell.old_index or 0] if cell.index is None else new_questions[cell.index]
        if question is not None:
            found.append(_compare(question, cell))
    return found


def outputs_of(cell: Cell | None) -> list[Output]:
    return cell.get("outputs", []) if cell else []


def _compare(question: str, cell: CellChange) -> AnswerChange:
    was, now = outputs_of(cell._old), outputs_of(cell._new)
    old_text, new_text = answer.text_in(was), answer.text_in(now)
    # Where an answer's outputs are gone, its fields are unknown, and not lost.
    fields = _fields(was, now) if old_text is not None and new_text is not None else []
    status: Status = "differs" if fields and cell.status in AGREEING else cell.status
    false, unchecked = (
        [claim for claim in claims_in(now) if claim not in claims_in(was)]
        for claims_in in (answer.false_claims_in, answer.unchecked_claims_in)
    )
    return AnswerChange(question, status, old_text, new_text, fields, false, unchecked, cell)


def _fields(was: list[Output], now: list[Output]) -> list[FieldChange]:
    old, new = answer.fields_in(was), answer.fields_in(now)
    old_texts, new_texts = answer.shown_fields_in(was), answer.shown_fields_in(now)
    found = []
    for name in new | old:
        one, other = old.get(name), new.get(name)
        if _differ(one, other):
            shown = old_texts.get(name, _ABSENT), new_texts.get(name, _ABSENT)
            if shown[0] == shown[1]:
                # The format rounds the change away.
                found.append(FieldChange(name, one, other, _amount(one, other, ""), (str(one), str(other))))
            else:
                found.append(FieldChange(name, one, other, _amount(one, other, shown[1]), shown))
    return [*found, *_tables_and_figures(was, now)]


def _tables_and_figures(was: list[Output], now: list[Output]) -> Iterator[FieldChange]:
    """Yield those that differ, with their plain texts as values. A field in a loop is shown once for each pass."""
    for name in dict.fromkeys(filter(None, map(answer.field_of, [*now, *was]))):
        old, new = ([each for each in side if answer.field_of(each) == name] for side in (was, now))
        if (found := compare(old, new)).status == "differs":
            texts = ("\n".join(each["data"].get("text/plain", "") for each in side) or None for side in (old, new))
            lines = (line for line in found.diff.splitlines() if not line.startswith("output "))
            yield FieldChange(name, next(texts), next(texts), "\n".join(lines), _is_block=True)


def _differ(old: Value, new: Value) -> bool:
    if isinstance(old, str) and isinstance(new, str):
        return really_differ(old, new)
    if (numbers := _as_floats(old, new)) and float in (type(old), type(new)):
        return old != new and not close_floats(*numbers)
    return old != new


def _amount(old: Value, new: Value, shown: str) -> str:
    """Return how far a number has moved. A share that is shown in percent moves by points."""
    if not (numbers := _as_floats(old, new)):
        return ""
    was, now = numbers
    if shown.endswith("%"):
        return f"{(now - was) * 100:+.3g} points"
    step = now - was
    text = f"{step:+,.2f}".removesuffix(".00") if 1 <= abs(step) < 1e15 else f"{step:+.3g}"
    return f"{text}, {step / was:+.1%}" if was > 0 and now >= 0 and abs(step / was) >= 0.0005 else text


def _as_floats(old: Value, new: Value) -> tuple[float, float] | None:
    if isinstance(old, int | float) and isinstance(new, int | float) and max(abs(old), abs(new)) < 1e300:
        return float(old), float(new)
    return None
