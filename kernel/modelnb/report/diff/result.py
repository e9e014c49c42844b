"""The differences between two runs."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from modelnb.notebook import parameters
from modelnb.notebook.cells import Cell
from modelnb.text import clip, list_and_count, printable_line

Verdict = Literal["same", "partly-checked", "differs", "unverified"]
Status = Literal["same", "close", "unchecked", "differs", "edited", "moved", "new", "lost", "error", "not-run"]
Value = str | int | float | None
# With these, nothing that was compared has changed.
AGREEING = ("same", "close", "unchecked")
MAX_SHOWN = 10
# The line above the diff of a cell's text.
SOURCE_TITLE = "source:"


@dataclass(frozen=True)
class CellChange:
    """A cell of either run. `index` counts the new notebook's cells from 0, and `old_index` the old one's."""

    id: str
    index: int | None
    old_index: int | None
    status: Status
    detail: str = ""
    _old: Cell | None = field(default=None, repr=False, compare=False)
    _new: Cell | None = field(default=None, repr=False, compare=False)
    # Whether nothing that the cell shows could be compared.
    _is_unknown: bool = field(default=False, repr=False, compare=False)

    @property
    def name(self) -> str:
        if self.index is None:
            return f"old cell {(self.old_index or 0) + 1}"
        return f"cell {self.index + 1}"


@dataclass(frozen=True)
class FieldChange:
    """A field of an answer. `old` or `new` is None if that run's answer lacks it."""

    expression: str
    old: Value
    new: Value
    change: str = ""
    # The values as the answers show them.
    _shown: tuple[str, str] = field(default=("", ""), repr=False, compare=False)
    # Whether it is a table or a figure.
    _is_block: bool = field(default=False, repr=False, compare=False)


@dataclass(frozen=True)
class AnswerChange:
    """`old` and `new` are the answer's texts. The claims are those that only the new one marks."""

    question: str
    status: Status
    old: str | None
    new: str | None
    fields: list[FieldChange]
    false_claims: list[str]
    unchecked_claims: list[str]
    _cell: CellChange = field(repr=False, compare=False)

    @property
    def is_reworded(self) -> bool:
        """Whether its markdown was edited, and not only filled in with other values."""
        return self._cell.detail.startswith(SOURCE_TITLE)


@dataclass(frozen=True)
class NamedChange:
    """A parameter's value or a package's version. It is None in a run that has none."""

    name: str
    old: object
    new: object


@dataclass(frozen=True)
class FileChange:
    """`old` and `new` are the file's SHA-256, or None in a run that did not use it."""

    path: str
    access: Literal["read", "written"]
    status: Literal["differs", "unchecked", "new", "lost"]
    old: str | None
    new: str | None
    detail: str = ""

    @property
    def summary(self) -> str:
        if self.status in ("new", "lost"):
            return f"{self.path} is {'now' if self.status == 'new' else 'no longer'} {self.access}"
        what = "has changed" if self.status == "differs" else "could not be compared"
        return f"{'The input' if self.access == 'read' else 'The written file'} {self.path} {what}"


@dataclass(frozen=True)
class DiffResult:
    """What differs between two runs. `answers` has all answers; the other lists have only what is not the same."""

    old: Path
    new: Path
    verdict: Verdict
    answers: list[AnswerChange]
    fields: list[FieldChange]
    parameters: list[NamedChange]
    files: list[FileChange]
    packages: list[NamedChange]
    cells: list[CellChange]
    input_changes: list[str]
    unchecked: list[str]
    notes: list[str] = field(default_factory=list)

    @property
    def reason(self) -> str:
        if self.verdict == "same":
            return "The two runs have the same answers, outputs, parameters, files and packages."
        if self.verdict == "partly-checked":
            return "What could be compared agrees, but not all could be."
        if self.verdict == "unverified":
            return "No difference was found, but some outputs are missing, so the runs may differ."
        changed = sum(each.status not in AGREEING for each in self.answers)
        if not changed:
            return "The two runs differ."
        if len(self.answers) == 1:
            return "The answer has changed."
        return f"{changed} of {len(self.answers)} answers {'has' if changed == 1 else 'have'} changed."

    def describe(self) -> str:
        """Return the verdict and the differences as text for a person: the answers first, and the cells last."""
        lines = [f"{self.verdict}: {self.reason}"]
        for each in self.answers:
            if each.status not in AGREEING:
                lines += _section(f"{_one_line(each.question)} ({each.status})", _on_answer(each))
        files = [f"{each.summary}.\n{textwrap.indent(each.detail, '  ')}".strip() for each in self.files]
        lines += _section("Files", [*files, *self.input_changes])
        lines += _section("Parameters", [_on_value(each) for each in self.parameters])
        versions = [f"{each.name} {each.old or '(none)'} → {each.new or '(none)'}" for each in self.packages]
        lines += _section("Packages", [list_and_count(versions, MAX_SHOWN)] if versions else [])
        answering = [each._cell for each in self.answers]
        cells = [each for each in self.cells if each.status not in AGREEING and each not in answering]
        lines += _section("Cells", [_on_cell(each) for each in cells])
        return "\n".join(lines + _section("Not compared", self.unchecked))


def _section(title: str, entries: list[str]) -> list[str]:
    if len(entries) > 2 * MAX_SHOWN:
        entries = [*entries[:MAX_SHOWN], f"… and {len(entries) - MAX_SHOWN} more. `--report` shows them."]
    return ["", title, *(textwrap.indent(entry, "  ") for entry in entries)] if entries else []


def _on_answer(change: AnswerChange) -> list[str]:
    lines = [f"no longer true: {_one_line(each)}" for each in change.false_claims]
    lines += [f"not checked: {_one_line(each)}" for each in change.unchecked_claims]
    for each in change.fields:
        was, now = (_one_line(text) for text in each._shown)
        if not each._is_block:
            lines.append(f"{each.expression}: {was} → {now}" + (f" ({each.change})" if each.change else ""))
        elif each.old is None or each.new is None:
            lines.append(f"{each.expression}: {'now' if each.old is None else 'no longer'} shown")
        else:
            lines.append(f"{each.expression}:\n{textwrap.indent(each.change, '  ')}")
    if change.old != change.new:
        texts = {"before": change.old, "now": change.new}
        lines += [f"{when}: {_one_line(text)}" for when, text in texts.items() if text is not None]
    if change.status not in ("new", "lost") and change._cell.detail and (change.is_reworded or not change.fields):
        lines.append(change._cell.detail)
    return lines


def _on_value(change: NamedChange) -> str:
    was, now = (_one_line(parameters.literal(value)) for value in (change.old, change.new))
    return f"{change.name}: {was} → {now}"


def _on_cell(change: CellChange) -> str:
    return f"{change.name} ({change.id}): {change.status}\n{textwrap.indent(change.detail, '  ')}".strip()


def _one_line(text: str) -> str:
    return clip(printable_line(text), 200)
