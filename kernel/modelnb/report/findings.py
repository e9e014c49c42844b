"""Chooses what a reader's page says of the audit's findings."""

from collections.abc import Sequence
from dataclasses import dataclass

from modelnb.notebook import finding_words, findings, secret_values
from modelnb.notebook.cells import Notebook, code_cells, role_of
from modelnb.notebook.finding_words import Entry
from modelnb.notebook.findings import Finding


@dataclass(frozen=True)
class Shown:
    """The findings that go with one answer, which is None if there is none. `run` is None for an earlier run."""

    answer: str | None
    entries: list[Entry]
    run: str | None

    @property
    def moving(self) -> list[Entry]:
        return [each for each in self.entries if each.get("moves_answer") and not each.get("accepted")]

    @property
    def markdown(self) -> str:
        return secret_values.removed_from(finding_words.markdown(self.entries, self.run, for_reader=True))


def shown_in(notebook: Notebook, audited: Sequence[Finding] | None = None) -> list[Shown]:
    """Return the findings of the notebook's cells, or in their place those of an audit of this very run."""
    if audited is None:
        answered = ((cell, findings.answer_of(notebook, cell)) for cell in findings.cells_of(notebook))
        return [Shown(own["id"] if own else None, *findings.present(notebook, cell)) for cell, own in answered]
    answers = [cell for _, cell in code_cells(notebook) if role_of(cell) == "answer"]
    found, left = [], list(audited)
    for cell in answers:
        own = [each for each in audited if any(move.cell == cell["id"] for move in each.moves)]
        found.append(Shown(cell["id"], findings.entries_for(notebook, own, cell), ""))
        left = [each for each in left if each not in own]
    return [*found, Shown(None, findings.entries_for(notebook, left), "")]


def warnings(shown: Sequence[Shown]) -> list[str]:
    """Return a line for each finding that moves an answer, or did in an earlier run."""
    lines = (
        finding_words.title_of(entry["kind"]) + ("." if each.run is not None else ", or did in an earlier run.")
        for each in shown
        for entry in each.moving
    )
    return list(dict.fromkeys(lines))
