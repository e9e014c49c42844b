"""The proof that ends a turn: a clean run must give what the live kernel gave."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import PurePath

from modelnb import store
from modelnb.files import open_beneath
from modelnb.kept import Owner
from modelnb.notebook import edits, findings, header
from modelnb.notebook.cells import Notebook, Output, code_cells, copy_of, fenced, last_turn, name_of, new_cell, ours
from modelnb.notebook.edits import Edit, Insert, SetMetadata
from modelnb.notebook.record import entries
from modelnb.subkernel import repeats
from modelnb.subkernel.setup import Setup
from modelnb.tools.calls import CallRecord

from . import provenance, run_edits, saved_run, toolcalls
from .baseline import last_error, runs
from .kept_run import KeptRun, is_worth_keeping
from .result import ReplayResult
from .runner import CleanRun, OnCell, RunOptions, clean_run
from .verdict import decide_verdict

MAX_AUTO_SECONDS = 60


@dataclass(frozen=True)
class LiveRun:
    """What the live kernel did: unfiltered outputs by cell id, and the modules that it imported."""

    outputs: Mapping[str, Sequence[Output]]
    modules: Mapping[str, str]
    seconds: float
    # Further cells whose stored outputs the live kernel gave.
    ran: Collection[str] = ()
    calls: Sequence[CallRecord] = ()
    # False if cells have run that the notebook lacks.
    is_complete: bool = True
    # A failed step is not undone, or an earlier cell fails now. The proof then runs however long it takes.
    is_in_doubt: bool = False
    # The part of `seconds` that each cell took, by its id.
    cell_seconds: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Proof:
    """A verdict, and the edits that store it in the notebook with the pins and the record of the run."""

    result: ReplayResult
    edits: list[Edit]
    # A run that the audit has watched, and the notebook to which its indexes refer.
    watched: tuple[CleanRun, Notebook] | None = None


async def prove_or_skip(
    notebook: Notebook,
    setup: Setup,
    live: LiveRun,
    on_cell: OnCell,
    *,
    keep_files: bool,
    against_record: bool = False,
    confirm: repeats.Confirm = repeats.nobody,
    kept: KeptRun | None = None,
    audit: bool = False,
) -> Proof:
    """Prove the notebook after a turn, unless the setting `proof` says to skip that. Only new work counts as slow."""
    if kept is not None and (against_record or not setup.settings.keep_kernels):
        await kept.close()
        kept = None
    grown = await kept.check(notebook, setup) if kept else None
    reused = [notebook["cells"][index]["id"] for index in grown.not_run_again()] if grown else []
    seconds = live.seconds - sum(live.cell_seconds.get(id, 0.0) for id in reused)
    if reason := _reason_to_skip(notebook, setup, live, seconds, may_keep=kept is not None):
        return await leave_unproved(notebook, setup, live, reason)
    if grown is None and not is_worth_keeping(setup, live.seconds):
        kept = None
    return await prove(
        notebook,
        setup,
        live,
        on_cell,
        keep_files=keep_files,
        against_record=against_record,
        confirm=confirm,
        kept=kept,
        audit=audit,
    )


def _reason_to_skip(notebook: Notebook, setup: Setup, live: LiveRun, seconds: float, *, may_keep: bool) -> str | None:
    if setup.settings.proof == "never":
        return "The proof was skipped: it is turned off."
    if not live.is_complete:
        return "The proof was skipped: too many cells have run in this kernel."
    if (endless := may_never_end(notebook)) and setup.settings.proof != "always":
        return f"The proof was skipped: {endless}. Run that cell to its end, or delete it."
    why = reason_to_hesitate(0 if live.is_in_doubt else seconds)
    if why is None or setup.settings.proof == "always":
        return None
    doubt = " A cell has failed on the way, so the results may be wrong." if live.is_in_doubt else ""
    reason = f"The proof was skipped: {why}.{doubt} `modelnb replay` runs it, and so does `--proof always`."
    if may_keep and is_worth_keeping(setup, live.seconds):
        reason += " After `--proof always`, follow-ups can go on from that run, so that only their own cells count."
    return reason


def may_never_end(notebook: Notebook) -> str | None:
    """Return a clause that names the first cell that was interrupted, or None if none was."""
    for index, cell in code_cells(notebook):
        if runs(cell) and last_error(cell["outputs"]) == "KeyboardInterrupt":
            return f"{name_of(index, cell)} was interrupted, and may never end"
    return None


def reason_to_hesitate(seconds: float) -> str | None:
    """Return why a clean run should not start unasked, or None."""
    return f"the cells took {seconds:.0f} s, more than {MAX_AUTO_SECONDS} s" if seconds > MAX_AUTO_SECONDS else None


async def prove(
    notebook: Notebook,
    setup: Setup,
    live: LiveRun,
    on_cell: OnCell,
    *,
    keep_files: bool,
    against_record: bool = False,
    add_notice: bool = True,
    confirm: repeats.Confirm = repeats.nobody,
    update_record: Callable[[CleanRun], Edit] | None = None,
    kept: KeptRun | None = None,
    audit: bool = False,
) -> Proof:
    """Compare a clean run with the live one. `notebook` is not changed: the proof's edits say how it should be.

    With `keep_files` the clean run's files replace those in outputs/, which suits no kernel that is still in use.
    With `against_record` the run is also held to the recorded files and digests, as in a replay.
    With `update_record` it runs as a replay does, and is held to the record as that function's edit leaves it.
    With `add_notice` a negative verdict also stands in a cell.
    With `kept` the run goes on from the last one if it can, and is kept in turn.
    With `audit` the audit watches the run.
    """
    draft = _Draft(notebook, live)
    if not against_record:
        draft.describe_live_run(setup)
    # Hashes may need the network, so they are fetched while the clean run goes.
    early = asyncio.create_task(run_edits.pin(setup, notebook, live.modules))
    options = RunOptions(
        "replay" if update_record else "proof",
        calls=toolcalls.current(notebook, live.calls),
        afresh="missing",
        earlier_files=provenance.recorded(notebook),
        confirm=confirm,
        audit=() if audit else None,
    )
    ran = copy_of(draft.notebook)
    running = partial(kept.run, seconds=live.seconds) if kept else clean_run
    try:
        async with running(setup, draft.notebook, options, on_cell) as run:
            expected = copy_of(draft.notebook)
            if update_record:
                edits.apply(expected, [await asyncio.to_thread(update_record, run)])
            elif not against_record and (files := await asyncio.to_thread(_as_written_live, run, live)):
                edits.apply(expected, [SetMetadata({"files": list(map(asdict, files))})])
            result = await decide_verdict(expected, run, ran_live=() if against_record else {*live.outputs, *live.ran})
            if result.verdict == "reproduced" and kept:
                kept.confirm()
            if result.verdict == "reproduced" and keep_files:
                result.notes.extend(_keep_files(run))
            pinned = await early
            if run.failed_at is None:
                await asyncio.to_thread(saved_run.store_files, run)
                pinned = await run_edits.pin(setup, notebook, run.modules)
    except repeats.RepeatRefused as refusal:
        return await leave_unproved(notebook, setup, live, f"The proof was not finished. {refusal.message}")
    finally:
        early.cancel()
    agrees = all(cell.status in ("same", "close", "unchecked") for cell in result.cells)
    if run.failed_at is not None and "files" in ours(notebook) and not against_record:
        # The record of the last good run stays.
        draft.edit(*run_edits.pin_edits(draft.notebook, _with_recorded_pins(notebook, pinned)))
        return draft.conclude(result, notice=add_notice)
    if against_record and result.verdict != "reproduced":
        # The record is what shows the difference, so it stays.
        return draft.conclude(result, notice=add_notice)
    if against_record:
        pinned = _with_recorded_pins(notebook, pinned)
    draft.edit(*run_edits.pin_edits(draft.notebook, pinned))
    outputs = draft.live_outputs()
    if agrees:
        draft.edit(*run_edits.output_edits(draft.notebook, run))
        outputs = {index: cell.outputs for index, cell in run.cells.items()}
    draft.edit(toolcalls.edit_for(draft.notebook, run.dispatcher.entries if agrees else options.calls or ()))
    used = run.files if run.failed_at is None else None
    draft.edit(run_edits.run_edit(draft.notebook, setup, outputs, used, unwatched_reads=run.unwatched_reads))
    proof = draft.conclude(replace(result, notes=[*result.notes, *pinned.notes]), notice=add_notice)
    if audit:
        proof = replace(proof, watched=(run, ran))
    if not run.reused:
        return proof
    # The notebook stores the same verdict either way.
    anew = f"It went on from the last clean run: {len(run.cells) - run.reused} of {len(run.cells)} cells ran anew."
    return replace(proof, result=replace(proof.result, reason=f"{result.reason} {anew}"))


def _keep_files(run: CleanRun) -> list[str]:
    """Put the run's files in outputs/, so that those that are only close have the recorded hashes. Return the notes.

    Another's file that the live cells have only added to stays as it is.
    """
    owner, project = Owner(run.setup.notebook), run.setup.project
    places = {record: project.place(record.path) for record in provenance.written(run.files).values()}
    own = [each for each, path in places.items() if not os.path.lexists(path) or owner.owns(path, path.lstat())]
    # A live kernel that is kept may have a file open, so one that is the same stays in its place.
    differing = [each for each in own if provenance.current_hash(places[each], run.setup) != each.sha256]
    saved_run.copy_written(quiet := replace(run, files=differing, notes=[]), only_outputs=True)
    return quiet.notes


def _as_written_live(run: CleanRun, live: LiveRun) -> list[provenance.FileRecord] | None:
    """Return the run's record with the files as the live cells wrote them, or None if those are the same."""
    owner, project, files = Owner(run.setup.notebook), run.setup.project, []
    for record in run.files:
        if record.access == "written" and record.cell in live.outputs:
            with contextlib.suppress(OSError), open_beneath(project.folder, PurePath(record.path)) as file:
                size, sha256 = provenance.fingerprint(file)
                if sha256 != record.sha256 and owner.owns(project.place(record.path), os.fstat(file.fileno())):
                    file.seek(0)
                    store.put(file, sha256)
                    record = replace(record, size=size, sha256=sha256)
        files.append(record)
    return files if files != run.files else None


async def leave_unproved(notebook: Notebook, setup: Setup, live: LiveRun, reason: str, *, hashes: bool = True) -> Proof:
    """Pin what the live kernel imported, and say that nothing was checked."""
    draft = _Draft(notebook, live)
    draft.edit(toolcalls.edit_for(draft.notebook, toolcalls.current(notebook, live.calls)))
    notes = []
    if live.modules:
        pinned = await run_edits.pin(setup, notebook, live.modules, hashes=hashes)
        draft.edit(*run_edits.pin_edits(draft.notebook, _with_recorded_pins(notebook, pinned)))
        notes = pinned.notes
    # An earlier record of files is worth more than digests: it still tells when the data has changed.
    if "files" not in ours(notebook):
        draft.edit(run_edits.run_edit(draft.notebook, setup, draft.live_outputs(), None))
    return draft.conclude(ReplayResult(None, "unverified", reason=reason, notes=notes))


def _with_recorded_pins(notebook: Notebook, pinned: run_edits.Pinned) -> run_edits.Pinned:
    """Add the notebook's own pins: a run that failed or was interrupted may not have imported all that it needs."""
    found = header.find(notebook) or header.Header()
    exact = (pin for pin in found.pins if "==" in pin)
    return replace(pinned, pins=list(header.merged_pins(exact, pinned.pins)))


class _Draft:
    """A copy of the notebook, with the edits that have been made to it."""

    def __init__(self, notebook: Notebook, live: LiveRun) -> None:
        self.notebook = copy_of(notebook)
        self._live = live
        self._edits: list[Edit] = []
        self.edit(*run_edits.notice_removals(notebook))

    def describe_live_run(self, setup: Setup) -> None:
        """Put the live run in the place of the record. Only unfiltered outputs get a digest that can match."""
        known = self.live_outputs()
        edits.apply(
            self.notebook, [run_edits.run_edit(self.notebook, setup, known, None), SetMetadata({"packages": None})]
        )
        for (index, _), entry in zip(code_cells(self.notebook), entries(self.notebook), strict=True):
            if index not in known:
                del entry["outputs"]

    def live_outputs(self) -> dict[int, Sequence[Output]]:
        known = self._live.outputs
        return {index: known[cell["id"]] for index, cell in code_cells(self.notebook) if cell["id"] in known}

    def edit(self, *changes: Edit) -> None:
        edits.apply(self.notebook, changes)
        self._edits += changes

    def conclude(self, result: ReplayResult, *, notice: bool = True) -> Proof:
        if notice and result.verdict in ("differs", "failed"):
            self.edit(self._notice(result))
        self.edit(*findings.update_edits(self.notebook), run_edits.verdict_edit(self.notebook, result))
        return Proof(result, self._edits)

    def _notice(self, result: ReplayResult) -> Edit:
        """Return the edit that adds the verdict just before a final answer, where a reader can't miss it."""
        cells = self.notebook["cells"]
        last = max(index for index, cell in enumerate(cells) if ours(cell).get("turn", 0) == last_turn(self.notebook))
        after = cells[last - 1] if ours(cells[last]).get("role") == "answer" else cells[last]
        why = fenced("\n".join([result.reason, *result.evidence]), "text")
        text = f"**Not reproduced.** A clean run does not give the results that were shown.\n\n{why}"
        return Insert(new_cell("plan", last_turn(self.notebook), text, notice=True), after["id"])
