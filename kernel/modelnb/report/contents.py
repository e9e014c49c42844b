"""Chooses what a reader's page shows of a notebook, and in which order.

A page gets sent on, so it holds nothing that its sender can't see on it, other than the code and its plans. Attempts,
loaders, expectations and what steps printed on the way are left out: they quote raw data.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from modelnb.notebook import parameters, questions, revisions, secret_values
from modelnb.notebook.cells import Cell, Notebook, Output, errors_in, ours, role_of, tags_of
from modelnb.notebook.helpers.notes import TITLES
from modelnb.text import map_strings

from . import html, private_paths, same_figure
from .findings import Shown

_TITLE = re.compile(r"\s*# +([^\n]+?)[ #]*(?:\n|\Z)")
_TURN_ROLES = ("question", "plan", "step", "answer")
# What a failed expectation tells the notebook's author. It quotes the line, with the values of earlier data.
_FOR_THE_AUTHOR = re.compile(r" See line \d+: .*|\nIf the file is right, .*")


@dataclass(frozen=True)
class Options:
    """`code` adds the code, folded. `all_outputs` adds all that the model's steps printed and displayed."""

    code: bool = True
    all_outputs: bool = False


@dataclass(frozen=True)
class Block:
    """A part of the page. `kind` is question, heading, shown, error, unanswered, code or working.

    The audit's findings are of the kind findings, or unchecked if none is known to move an answer.
    """

    kind: str
    content: Markup | str


@dataclass
class Contents:
    title: str | None = None
    blocks: list[Block] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def contents_of(notebook: Notebook, options: Options, findings: Sequence[Shown] = ()) -> Contents:
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] != "raw" and not _is_left_out(cell)]
    builder = _Builder(options, findings)
    builder.add_findings(None)
    cells = builder.take_title(cells)
    starts = [index for index, cell in enumerate(cells) if role_of(cell) == "question"]
    for start, end in itertools.pairwise([0, *starts, len(cells)]):
        builder.add_section(cells[start:end])
    return builder.contents


def _is_left_out(cell: Cell) -> bool:
    """Our notices and papermill's repeat what the top of the page says."""
    details = ours(cell)
    return bool(details.get("notice") or details.get("draft") or "papermill-error-cell-tag" in tags_of(cell))


class _Builder:
    def __init__(self, options: Options, findings: Sequence[Shown]) -> None:
        self.options = options
        self._findings = findings
        self.contents = Contents()

    def take_title(self, cells: list[Cell]) -> list[Cell]:
        """Take the heading that starts the notebook's first words as the title, and return the cells without it."""
        first = next((cell for cell in cells if cell["cell_type"] == "markdown"), None)
        if first is None or role_of(first) or _is_hidden(first, "cell") or not (found := _TITLE.match(first["source"])):
            return cells
        self.contents.title = html.markdown(found[1]).striptags()
        return [cell | {"source": cell["source"][found.end() :]} if cell is first else cell for cell in cells]

    def add_section(self, cells: list[Cell]) -> None:
        """Add a question with all up to the next one: its answer first, then its steps' results, then their code."""
        question = questions.unescaped(cells[0]["source"]) if cells and role_of(cells[0]) == "question" else None
        if question is not None:
            self._add("question", html.text(question))
        # The user's cells keep their places before and after the model's.
        end = max((index for index, cell in enumerate(cells) if role_of(cell) in _TURN_ROLES), default=-1)
        working = [cell for cell in cells if role_of(cell) in ("step", "plan") and not ours(cell).get("status")]
        answered = [each for cell in cells if role_of(cell) == "answer" for each in cell["outputs"]]
        for index, cell in enumerate(cells):
            self._add_cell(cell)
            if index == end:
                is_answered_above = any(revisions.is_remark(each) and not revisions.is_note(each) for each in cells)
                if question is not None and not is_answered_above and not any("data" in each for each in answered):
                    self._note_unanswered(question, is_explained=any(ours(each).get("status") for each in cells))
                self._add_steps(working, answered)

    def add_findings(self, answer: str | None) -> None:
        """Add the findings of the answer with this id, or those that belong to none."""
        for each in self._findings:
            if each.answer == answer and (text := each.markdown):
                self._add("findings" if each.moving else "unchecked", html.markdown(text))

    def _note_unanswered(self, question: str, *, is_explained: bool = False) -> None:
        self.contents.unanswered.append(question)
        if not is_explained:
            self._add("unanswered", html.markdown("**No answer.** The notebook holds none for this question."))

    def _add_cell(self, cell: Cell) -> None:
        role = role_of(cell)
        if role == "answer":
            self._add_outputs(map_strings(cell["outputs"], secret_values.removed_from_notes))
            self.add_findings(cell["id"])
        elif revisions.is_remark(cell):
            self._add("shown", html.markdown(cell["source"]))
        elif role == "plan" and ours(cell).get("status"):
            self._add("unanswered", html.markdown(private_paths.without_any(cell["source"])))
        elif role in (None, "parameters") and not _is_hidden(cell, "cell"):
            self._add_users_cell(cell)
        for error in errors_in(cell.get("outputs", [])):
            self._add_error(cell, error)

    def _add_users_cell(self, cell: Cell) -> None:
        if cell["cell_type"] == "markdown":
            if cell["source"].strip():
                kind = "heading" if cell["source"].lstrip().startswith("#") else "shown"
                self._add(kind, html.markdown(cell["source"], cell.get("attachments")))
            return
        if questions.is_question(cell["source"]):
            question = cell["source"].lstrip().removeprefix("%%ask").strip()
            question = question.partition("\n")[2] if question.startswith("-") else question
            self._add("question", html.text(question))
            self._note_unanswered(question)
            return
        is_setting = parameters.is_parameters(cell) or questions.is_magic(cell["source"])
        if self.options.code and cell["source"].strip() and not is_setting and not _is_hidden(cell, "input"):
            self._add("code", html.code(cell["source"]))
        if not _is_hidden(cell, "output"):
            self._add_outputs(cell["outputs"])

    def _add_steps(self, working: list[Cell], answered: Sequence[Output]) -> None:
        steps = [cell for cell in working if role_of(cell) == "step"]
        self._add_outputs(list(self._results(steps, answered)))
        shown = [cell for cell in working if not _is_hidden(cell, "cell") and not _is_hidden(cell, "input")]
        if self.options.code and steps and shown:
            parts = (html.code(each["source"]) if each in steps else html.markdown(each["source"]) for each in shown)
            self._add("working", Markup("\n").join(parts))

    def _results(self, steps: list[Cell], answered: Sequence[Output]) -> Iterator[Output]:
        """Yield the steps' figures, and the last step's tables if the answer has none. None is shown twice."""
        drawn = [each for cell in steps for each in cell["outputs"]]
        seen = {_identity(each) for each in (*answered, *same_figure.repeated(answered, drawn))}
        wants_table = not any(map(_is_table, answered))
        for cell in steps:
            if _is_hidden(cell, "cell") or _is_hidden(cell, "output"):
                continue
            for each in cell["outputs"]:
                is_result = html.is_figure(each) or (wants_table and cell is steps[-1] and _is_table(each))
                identity = _identity(each)
                if (is_result or self.options.all_outputs) and (identity is None or identity not in seen):
                    seen.add(identity)
                    yield each

    def _add_outputs(self, outputs: Sequence[Output]) -> None:
        """Add outputs. Warnings name files of this machine, and the top of the page has the notes on the inputs."""
        for each in outputs:
            details = each.get("metadata", {}).get("modelnb")
            is_note = isinstance(details, dict) and "fields" not in details and not details.keys().isdisjoint(TITLES)
            if each["output_type"] != "error" and each.get("name") != "stderr" and not is_note:
                self._add("shown", html.output(each))

    def _add_error(self, cell: Cell, error: Output) -> None:
        message = f"{error['ename']}: {error['evalue']}"
        if role_of(cell) == "expectations":
            message = _FOR_THE_AUTHOR.sub("", message)
        message = private_paths.without_any(secret_values.removed_from(html.text(message)))
        self.contents.errors.append(message)
        self._add("error", message)

    def _add(self, kind: str, content: Markup | str) -> None:
        blocks = self.contents.blocks
        if kind == "code" and blocks and blocks[-1].kind == "code":
            blocks[-1] = Block(kind, blocks[-1].content + content)
        elif content:
            blocks.append(Block(kind, content))


def _is_hidden(cell: Cell, part: str) -> bool:
    """Return whether the cell has Jupyter Book's tag to leave out this part: cell, input or output."""
    return not {f"remove-{part}", f"remove_{part}"}.isdisjoint(tags_of(cell))


def _is_table(output: Output) -> bool:
    return "<table" in output.get("data", {}).get("text/html", "")


def _identity(output: Output) -> str | None:
    """Return what is equal for two displays of one figure or table."""
    data = output.get("data", {})
    return next((data[kind] for kind in (*html.IMAGES, "text/html") if kind in data), None)
