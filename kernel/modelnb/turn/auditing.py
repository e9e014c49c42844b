"""The audit of a turn: what its proof's run has found, what the author says to that, and what stays with the answer."""

import re
from dataclasses import replace

from modelnb.audit import answers as answer_audit
from modelnb.audit import describing
from modelnb.notebook import edits, findings
from modelnb.notebook.cells import Cell, Notebook, names_in, role_of
from modelnb.notebook.edits import Edit, SetMetadata
from modelnb.notebook.findings import Finding
from modelnb.proof.prove import Proof
from modelnb.text import clip, printable_line

from .door import Revision
from .events import Auditing
from .live_notebook import LiveNotebook
from .state import SentFinding

MAX_ROUNDS = 2
_MAX_SENT, _MAX_REASON = 8, 500
_REASON = re.compile(r"(?im)^[\s*#-]*(?:findings? *)?(\d{1,2}(?: *(?:,|and) *\d{1,2})*)\**[:.)](?!\d)\**\s*")
_NOT_AUDITED = "Without a proof there is no audit either. `modelnb audit` makes one."


class Auditor:
    """`findings` are those of the last proof that a reader must see: they move an answer, or could not be checked."""

    def __init__(self, notebook: LiveNotebook) -> None:
        self.findings: list[Finding] = []
        # By the id of each cell, how a message names it.
        self.names: dict[str, str] = {}
        self._notebook = notebook
        self._door = notebook.door
        self._state = notebook.state
        # The ids of the answers that were audited, and of those among them that this turn has written or revised.
        self._answers: list[str] = []
        self._own: set[str] = set()
        self._record: list[Edit] = []
        self._earlier: answer_audit.Reasons = {}

    async def check(self, proof: Proof, document: Notebook) -> Proof:
        """Find out what the findings of the proof's run move. Return the proof with the notes on that."""
        self.findings, self._answers = [], []
        self._own = {*(cell["id"] for cell in self._door.own_cells("answer")), *self._state.revised}
        if proof.result.verdict in ("differs", "failed"):
            return proof
        proved = edits.applied(document, proof.edits)
        changed = findings.below_a_change(document, proved)
        answers = [cell["id"] for cell in proved["cells"] if self._needs_audit(proved, cell, changed)]
        if not answers:
            return proof
        if proof.watched is None:
            return proof if self._notebook.settings.proof == "never" else _with_notes(proof, [_NOT_AUDITED])
        run, ran = proof.watched
        self._record = [edit for edit in proof.edits if isinstance(edit, SetMetadata)]
        self.names = names_in(proved)
        found, notes = await answer_audit.check(run, ran, proved, answers, self._show_progress)
        # An audit that could not be made must not take an earlier one's findings away.
        self._answers = [] if found is None else answers
        self._earlier = answer_audit.reasons_in(document)
        self.findings = [answer_audit.with_reason(each, self._earlier) for each in found or ()]
        self._add_reasons()
        return replace(_with_notes(proof, notes), watched=None)

    @property
    def has_audited(self) -> bool:
        return bool(self._answers)

    def unsent(self) -> list[Finding]:
        """Return the findings that move an answer of this turn's, and that no author has had for that answer."""
        if self._state.audit_rounds >= MAX_ROUNDS:
            return []
        return [each for each in self.findings if self._is_new(each)][:_MAX_SENT]

    def send(self) -> dict[int, Finding]:
        """Return the unsent findings by their numbers. The notebook shows them meanwhile, in case no reply comes."""
        new, sent = self.unsent(), self._state.sent_findings
        numbered = dict(enumerate(new, len(sent) + 1))
        sent += [SentFinding(each.id, each.cell, _subject(each)) for each in new]
        self._state.audit_rounds += 1
        self._show()
        return numbered

    def note_reasons(self, text: str) -> list[int]:
        """Keep the author's reasons. Return the numbers of the findings that it has had, and that still lack one."""
        sent = self._state.sent_findings
        start, *parts = _REASON.split(text)
        if not parts:
            for each in sent:
                each.reason = each.reason or _reason(start)
        for numbers, reason in zip(parts[::2], parts[1::2], strict=True):
            for number in map(int, re.findall(r"\d+", numbers)):
                if 1 <= number <= len(sent):
                    sent[number - 1].reason = _reason(reason)
        if self.findings:
            self._add_reasons()
            self._show()
        standing = (self._as_sent(each) for each in self.findings if not each.intended)
        return sorted({sent.index(each) + 1 for each in standing if each is not None})

    def withdraw(self) -> str:
        """Take the findings off the turn's own answer, which is taken out. Return them in words.

        An earlier answer stays, and so do its findings, since the turn may never come to another audit.
        """
        text = "\n\n".join(self.paragraphs())
        self.findings = []
        for cell in self._door.own_cells("answer"):
            self._door.edit(*findings.replacing_edits(self._notebook.document, cell, []))
        return text

    def stored_with(self, proof: Proof, document: Notebook) -> Proof:
        """Return the proof of this document with the edits that show the findings."""
        changes = [*proof.edits, *self._edits(edits.applied(document, proof.edits))]
        self._keep_for_undo(document, changes)
        return replace(proof, edits=changes)

    def _needs_audit(self, proved: Notebook, cell: Cell, changed: set[str]) -> bool:
        """The proof covers the earlier answers too, so it audits those that had none, or have since run otherwise."""
        if not self._notebook.settings.audit or role_of(cell) != "answer":
            return False
        if cell["id"] in self._own:
            return True
        if not self._door.can_change(cell):
            return False
        if cell["id"] not in self._door.unproved_answers:
            return cell["id"] in changed
        return not any(findings.is_current(proved, each) for each in findings.cells_for(proved, cell))

    def _show(self) -> None:
        """Show the findings while the turn is open. Their cell names the inputs, which only the proof has recorded."""
        changes = self._edits(edits.applied(self._notebook.document, self._record))
        self._keep_for_undo(self._notebook.document, changes)
        self._door.edit(*changes)

    def _keep_for_undo(self, document: Notebook, changes: list[Edit]) -> None:
        """Undo brings back a step that this turn has mended, so its finding must come back too."""
        if pairs := list(findings.undoing_edits(document, changes, self._state.number)):
            self._door.revisions.append(Revision([made for made, _ in pairs], [back for _, back in reversed(pairs)]))

    def _edits(self, document: Notebook) -> list[Edit]:
        return answer_audit.edits_for(document, self._answers, self.findings, self._earlier)

    def paragraphs(self) -> list[str]:
        return [describing.paragraph(each, self.names) for each in self.findings]

    def _is_new(self, finding: Finding) -> bool:
        moved = {move.cell for move in finding.moves} & self._own
        return self._as_sent(finding) is None and any((id, finding.id) not in self._earlier for id in moved)

    def _as_sent(self, finding: Finding) -> SentFinding | None:
        """Mending one finding can change another's counts, and can replace its cell."""
        sent = self._state.sent_findings
        same = [each for each in sent if each.id == finding.id]
        alike = [each for each in sent if each.subject == _subject(finding)]
        in_its_place = [each for each in alike if each.cell == finding.cell or each.cell not in self.names]
        return next(iter(same or in_its_place), None)

    def _add_reasons(self) -> None:
        self.findings = [
            replace(each, intended=sent.reason) if (sent := self._as_sent(each)) and sent.reason else each
            for each in self.findings
        ]

    def _show_progress(self, text: str) -> None:
        self._door.show(Auditing(text))


def _subject(finding: Finding) -> list[str]:
    return [finding.kind, *finding.columns]


def _reason(text: str) -> str:
    return clip(printable_line(" ".join(text.split())), _MAX_REASON)


def _with_notes(proof: Proof, notes: list[str]) -> Proof:
    return replace(proof, result=replace(proof.result, notes=[*proof.result.notes, *notes]))
