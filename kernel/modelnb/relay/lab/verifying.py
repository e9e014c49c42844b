"""A page's request for a proof of its document. The verdict is the one that `replay` gives once the file is saved."""

import asyncio
from dataclasses import replace
from functools import partial

from modelnb import pins, sources
from modelnb.audit.answers import audit_all
from modelnb.notebook import answer, edits, header, table_notes
from modelnb.notebook.cells import Notebook, code_cells, copy_of, name_of, new_notebook, role_of, tags_of
from modelnb.notebook.questions import is_question
from modelnb.notebook.turn_entries import answers_edit
from modelnb.proof import prove, provenance, run_edits, run_setup
from modelnb.proof.baseline import baselines, raises, runs
from modelnb.proof.provenance import FileRecord
from modelnb.proof.result import ReplayResult
from modelnb.relay.door import CANCELLED, proof_failure
from modelnb.subkernel.setup import Setup
from modelnb.subkernel.wire import Json
from modelnb.text import clip, list_first
from modelnb.turn.events import confirm_repeat

from . import disk, document
from .journal import as_json
from .link import Page
from .service import Lab
from .wording import without_flags

_PINNED = "It ran in the pinned environment. To verify with the versions installed here, change the header's pins."
_NEW_DATA = "To take the present data as the notebook's own, run all cells, and then Verify."


class Verification:
    def __init__(self, lab: Lab, page: Page, message: Json) -> None:
        self.follows_turn = message.get("auto") is True
        self._lab = lab
        self._link = lab.link
        self._page = page
        self._message = message
        self._notebook = new_notebook()
        self._header_edits: list[edits.Edit] = []
        # The id of the first open question, and the hashes of the files that the page's record has.
        self._open_question: str | None = None
        self._known_files: set[str] = set()
        # The pins that a turn's kernel did not meet, in words, and the edits that would replace them.
        self._unmet_pins = ""
        self._pin_edits: list[edits.Edit] = []

    def document(self, seed: int) -> Notebook:
        """Return the page's notebook, with a header, and with its open questions marked to be skipped."""
        self._notebook = notebook = document.read(self._message)
        self._known_files = {each.sha256 for each in provenance.recorded(notebook)}
        for _, cell in code_cells(notebook):
            if is_question(cell["source"]) and runs(cell):
                cell["metadata"]["tags"] = [*tags_of(cell), "skip-execution"]
                self._open_question = self._open_question or cell["id"]
        if header.own_cell(notebook) is None:
            self._header_edits = [header.edit_for(notebook, seed)]
            edits.apply(notebook, self._header_edits)
        return notebook

    async def run(self, proof: prove.Proof | None = None) -> None:
        """Prove the document, unless a turn has made the `proof` already, and send the edits and the verdict."""
        try:
            await self._verify(proof)
        except asyncio.CancelledError:
            self.give_up(CANCELLED)
            raise
        except Exception as error:
            self.give_up(proof_failure(error))

    def take_turns_proof(self, proof: prove.Proof) -> None:
        """Store the proof that a turn has made, and go on to the verdict. Pins that were not met stay for now."""
        found, environment = header.find(self._notebook), self._lab.session.live.setup.environment
        if found and (unmet := pins.mismatches(environment, found.pins, found.python)):
            self._unmet_pins, self._pin_edits = pins.describe(unmet), list(filter(_is_pin_edit, proof.edits))
        self._store([edit for edit in proof.edits if edit not in self._pin_edits])
        self._lab.proof = asyncio.create_task(self.run(proof))

    def show_running(self) -> None:
        self._send(ReplayResult(None, "unverified"), "running")

    def give_up(self, reason: str) -> None:
        if reason != CANCELLED:
            self._link.send("notice", self._page, text=reason)
        self._conclude(ReplayResult(None, "unverified", reason=reason))

    def _store(self, proof_edits: list[edits.Edit]) -> None:
        link, page = self._link, self._page
        if link.page is None or link.page.path == page.path:
            link.take_over(page)
        # The document keeps its own outputs: they are live, and a clean run has just given the same.
        changes = [edit for edit in (*self._header_edits, *proof_edits) if not isinstance(edit, edits.SetOutputs)]
        self._notebook, self._header_edits = copy_of(self._notebook), []
        edits.apply(self._notebook, changes)
        if link.page is page:
            link.edit(*map(as_json, changes))
        else:
            link.send("edits", page, mark=None, edits=list(map(as_json, changes)))

    async def _verify(self, proof: prove.Proof | None) -> None:
        live_setup = await self._lab.session.setup()
        if proof is None:
            self.document(live_setup.settings.seed)
        setup = await self._lab.replay_setup(self._page, self._notebook)
        ran_elsewhere = proof is not None and setup.project.folder != live_setup.project.folder
        if self._pin_edits and not await self._replace_pins():
            ran_elsewhere = True
        if proof is None:
            if not self.follows_turn and not await self._confirmed():
                self._conclude(ReplayResult(None, "unverified", reason="The proof was not run."))
                return
            proof = await self._prove(setup, as_replay=not self.follows_turn)
        files = {}
        if proof.result.verdict == "reproduced":
            files = await asyncio.to_thread(disk.on_disk, self._notebook, setup.project)
        if proof.result.verdict != "unverified" and (ran_elsewhere or self._replay_may_disagree(proof, files)):
            proof = await self._prove(setup, as_replay=True)
        unlike = [each.path for each, is_on_disk in files.items() if is_on_disk is False]
        self._conclude(*self._qualified(proof.result, unlike))

    def _replay_may_disagree(self, proof: prove.Proof, on_disk: dict[FileRecord, bool | None]) -> bool:
        """Return whether a proof has recorded something that it compared with nothing, or ran unlike a replay."""
        if proof.result.verdict != "reproduced":
            return False
        unrun = {cell["id"] for _, cell in code_cells(self._notebook) if cell["execution_count"] is None}
        return (
            any(not is_so and each.sha256 not in self._known_files for each, is_so in on_disk.items())
            or any(isinstance(edit, edits.SetOutputs) and edit.id in unrun and edit.outputs for edit in proof.edits)
            # The error may be a refused write, which a turn's proof repeats and a replay doesn't.
            or (self.follows_turn and bool(self._errors()))
        )

    async def _prove(self, setup: Setup, *, as_replay: bool) -> prove.Proof:
        session, notebook = self._lab.session, self._notebook
        if as_replay:
            self.show_running()
        if as_replay or setup.settings.proof != "never":
            setup = await asyncio.to_thread(run_setup.as_recorded, setup, notebook, lambda text: None)
        notes = await asyncio.to_thread(sources.refresh, setup.project, setup.settings)
        ran = [cell["id"] for _, cell in code_cells(notebook) if cell["id"] in session.ran]
        live = prove.LiveRun({}, {}, self._seconds(), ran, list(session.live.dispatcher.entries))

        def on_cell(done: int, total: int) -> None:
            if done == 0:
                self.show_running()

        confirm = partial(confirm_repeat, partial(self._lab.approve, page=self._page))
        audit = setup.settings.audit and any(role_of(cell) == "answer" for cell in notebook["cells"])
        if as_replay:
            update = partial(disk.record_update, notebook, dict(session.ran_at))
            proof = await prove.prove(
                notebook,
                setup,
                live,
                on_cell,
                keep_files=False,
                against_record=True,
                add_notice=False,
                confirm=confirm,
                update_record=update,
                audit=audit,
            )
        else:
            proof = await prove.prove_or_skip(
                notebook, setup, live, on_cell, keep_files=False, confirm=confirm, audit=audit
            )
        proof = await _with_findings(proof, notebook)
        self._store(proof.edits)
        if proof.result.verdict == "reproduced":
            # The user may have edited an answer's source, or run it on other data.
            self._store([answers_edit(self._notebook)])
        read = provenance.inputs(provenance.recorded(self._notebook))
        proof.result.notes.extend([*notes, *sources.notes_on(read, setup.project, setup.settings)])
        if setup.environment.pinned:
            proof.result.notes.append(_PINNED)
        if "data" in proof.result.causes:
            proof.result.notes.append(_NEW_DATA)
        elif proof.result.verdict == "reproduced" and (changed := _changed_inputs(notebook, self._notebook)):
            proof.result.notes.append(f"The record now has the changed data: {list_first(changed, 5)}.")
        return proof

    def _seconds(self) -> float:
        return sum(self._lab.session.ran.get(cell["id"], 0.0) for cell in self._notebook["cells"])

    async def _confirmed(self) -> bool:
        why = prove.may_never_end(document.read(self._message)) or prove.reason_to_hesitate(self._seconds())
        if why is None:
            return True
        text = f"A proof runs every cell again, and {why}."
        return await self._link.confirm("Verify now?", text, "Verify", "Cancel", self._page)

    async def _replace_pins(self) -> bool:
        """Pin what the turn ran on, if the user agrees. Return whether they did."""
        text = f"{self._unmet_pins}. The turn ran on what is here. If you keep the pins, a replay runs on those."
        if agrees := await self._link.confirm("Replace the pins?", text, "Replace", "Keep", self._page):
            self._store(self._pin_edits)
        return agrees

    def _errors(self) -> dict[int, str]:
        """Return by index the name of each error that a cell ends in, unless a tag says that it should."""
        cells, expected = self._notebook["cells"], baselines(self._notebook)
        errors = {index: each.error for index, each in expected.items() if runs(cells[index])}
        return {index: clip(name, 40) for index, name in errors.items() if name and not raises(cells[index])}

    def _qualified(self, result: ReplayResult, unlike: list[str]) -> tuple[ReplayResult, str]:
        """Return the result with what a reader must know besides, and a few words on that for the badge."""
        cells = self._notebook["cells"]
        if self._open_question and result.verdict != "unverified":
            index = [cell["id"] for cell in cells].index(self._open_question)
            reason = f"A replay stops at {name_of(index, cells[index])}, which is an open question. Ask or delete it."
            notes = [f"Without it, the verdict is `{result.verdict}`. {result.reason}", *result.notes]
            result = replace(result, verdict="failed", reason=reason, notes=notes)
            self._store([run_edits.verdict_edit(self._notebook, result)])
            return result, "open question"
        if result.verdict != "reproduced":
            return result, ""
        errors = self._errors()
        notes = [f"A clean run also ends {name_of(index, cells[index])} in {name}." for index, name in errors.items()]
        warnings = list(errors.values())
        if result.false_claims:
            warnings.append("a statement is false")
        if result.unchecked_claims:
            warnings.append("a statement is unchecked")
        if any(cell.status == "unchecked" and cell.detail for cell in result.cells):
            warnings.append("partly unchecked")
        if unlike:
            notes.append(f"On disk, {list_first(unlike, 5)} is not what a clean run writes. Run the cells again.")
            warnings.append("a file on disk differs")
        return replace(result, notes=[*notes, *result.notes]), warnings[0] if warnings else ""

    def _conclude(self, result: ReplayResult, warning: str = "") -> None:
        # A page that has asked again would take this for the verdict of its later request.
        if self._lab.verifying.get(self._page.id) is self._message:
            del self._lab.verifying[self._page.id]
            self._send(result, result.verdict, warning)

    def _send(self, result: ReplayResult, verdict: str, warning: str = "") -> None:
        cells = [
            {"id": each.id, "index": each.index, "status": each.status, "detail": without_flags(each.detail)}
            for each in result.cells
        ]
        values = {name: getattr(result, name) for name in ("causes", "evidence")}
        values |= {"notes": [*answer.marks_as_text(result), *table_notes.as_text(result), *result.notes]}
        values |= {"reason": without_flags(result.reason), "warning": warning}
        self._link.send("verdict", self._page, verdict=verdict, cells=cells, **values)


async def _with_findings(proof: prove.Proof, notebook: Notebook) -> prove.Proof:
    """Add the edits and the notes of the audit to a watched proof, which may have recorded other data."""
    if proof.watched is None or proof.result.verdict != "reproduced":
        return proof
    proved = edits.applied(notebook, proof.edits)
    audited = await audit_all(*proof.watched, proved, notebook)
    proof.result.notes.extend(audited.notes)
    return replace(proof, edits=[*proof.edits, *audited.edits])


def _is_pin_edit(edit: edits.Edit) -> bool:
    """Return whether an edit of a proof is about pins. The header is the only cell whose source a proof changes."""
    return isinstance(edit, edits.Replace) or (isinstance(edit, edits.SetMetadata) and "packages" in edit.values)


def _changed_inputs(before: Notebook, after: Notebook) -> list[str]:
    then, now = (provenance.inputs(provenance.recorded(each)) for each in (before, after))
    return [path for path, each in now.items() if path in then and then[path].sha256 != each.sha256]
