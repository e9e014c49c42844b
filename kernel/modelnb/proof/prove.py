"""The proof that ends a turn: a clean run must give what the live kernel gave."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from modelnb.notebook import edits
from modelnb.notebook.cells import Notebook, Output, code_cells, copy_of, fenced, last_turn, new_cell, ours
from modelnb.notebook.edits import Edit, Insert, SetMetadata
from modelnb.subkernel.setup import Setup
from modelnb.tools.calls import CallRecord

from . import run_edits, saved_run, toolcalls
from .result import ReplayResult
from .runner import OnCell, RunOptions, clean_run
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


@dataclass(frozen=True)
class Proof:
    result: ReplayResult
    edits: list[Edit]


def reason_to_skip(setup: Setup, seconds: float) -> str | None:
    mode = setup.settings.proof
    if mode == "never":
        return "The proof was skipped: it is turned off."
    why = reason_to_hesitate(setup, seconds) if mode == "auto" else None
    return why and f"The proof was skipped: {why}. `modelnb replay` runs it, and so does `--proof always`."


def reason_to_hesitate(setup: Setup, seconds: float) -> str | None:
    if setup.project.grants(setup.settings).network:
        return "the network is granted, so a second run could repeat a write"
    return f"the cells took {seconds:.0f} s, more than {MAX_AUTO_SECONDS} s" if seconds > MAX_AUTO_SECONDS else None


async def prove(
    notebook: Notebook,
    setup: Setup,
    live: LiveRun,
    on_cell: OnCell = lambda done, total: None,
    *,
    keep_files: bool = True,
    against_record: bool = False,
) -> Proof:
    """`notebook` is not changed: the proof's edits say how it should be.

    Where the user's cells go on running beside the proof, its files must not replace theirs: `keep_files`.
    With `against_record` the run is also held to the recorded files and digests, as in a replay.
    """
    draft = _Draft(notebook, live)
    if not against_record:
        draft.describe_live_run(setup)
    # Hashes may need the network, so they are fetched while the clean run goes.
    early = asyncio.create_task(run_edits.pin(setup, notebook, live.modules))
    options = RunOptions("proof", calls=toolcalls.current(notebook, live.calls), afresh="missing")
    try:
        async with clean_run(setup, draft.notebook, options, on_cell) as run:
            result = await decide_verdict(
                draft.notebook, run, ran_live=() if against_record else {*live.outputs, *live.ran}
            )
            if result.verdict == "reproduced" and keep_files:
                # A failed step may have left its own content in them.
                saved_run.copy_written(run, only_outputs=True)
            pinned = await early
            if run.failed_at is None:
                await asyncio.to_thread(saved_run.store_files, run)
                pinned = await run_edits.pin(setup, notebook, run.modules)
    finally:
        early.cancel()
    agrees = all(cell.status in ("same", "close", "unchecked") for cell in result.cells)
    if against_record and not agrees:
        # The record is what shows the difference, so it stays.
        return draft.conclude(result, notice=False)
    draft.edit(*run_edits.pin_edits(draft.notebook, pinned))
    outputs = draft.live_outputs()
    if agrees:
        draft.edit(*run_edits.output_edits(draft.notebook, run))
        outputs = {index: cell.outputs for index, cell in run.cells.items()}
    draft.edit(toolcalls.edit_for(run.dispatcher.entries if agrees else options.calls or ()))
    draft.edit(run_edits.run_edit(draft.notebook, setup, outputs, run.files if run.failed_at is None else None))
    return draft.conclude(replace(result, notes=[*result.notes, *pinned.notes]), notice=not against_record)


async def leave_unproved(notebook: Notebook, setup: Setup, live: LiveRun, reason: str, *, hashes: bool = True) -> Proof:
    """Pin what the live kernel imported, and say that nothing was checked."""
    draft = _Draft(notebook, live)
    draft.edit(toolcalls.edit_for(toolcalls.current(notebook, live.calls)))
    notes = []
    if live.modules:
        pinned = await run_edits.pin(setup, notebook, live.modules, hashes=hashes)
        draft.edit(*run_edits.pin_edits(draft.notebook, pinned))
        notes = pinned.notes
    # An earlier record of files is worth more than digests: it still tells when the data has changed.
    if "files" not in ours(notebook):
        draft.edit(run_edits.run_edit(draft.notebook, setup, draft.live_outputs(), None))
    return draft.conclude(ReplayResult(None, "unverified", reason=reason, notes=notes))


class _Draft:
    """A copy of the notebook, and the edits so far."""

    def __init__(self, notebook: Notebook, live: LiveRun) -> None:
        self.notebook = copy_of(notebook)
        self._live = live
        self._edits: list[Edit] = []
        self.edit(*run_edits.notice_removals(notebook))

    def describe_live_run(self, setup: Setup) -> None:
        """Instead of an earlier one. Only unfiltered outputs have a digest that a clean run's can match."""
        known = self.live_outputs()
        edits.apply(
            self.notebook, [run_edits.run_edit(self.notebook, setup, known, None), SetMetadata({"packages": None})]
        )
        for (index, _), entry in zip(code_cells(self.notebook), ours(self.notebook)["cells"], strict=True):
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
        self.edit(run_edits.verdict_edit(self.notebook, result))
        return Proof(result, self._edits)

    def _notice(self, result: ReplayResult) -> Edit:
        """It stands just before a final answer, where a reader can't miss it."""
        cells = self.notebook["cells"]
        last = max(index for index, cell in enumerate(cells) if ours(cell).get("turn", 0) == last_turn(self.notebook))
        after = cells[last - 1] if ours(cells[last]).get("role") == "answer" else cells[last]
        why = fenced("\n".join([result.reason, *result.evidence]), "text")
        text = f"**Not reproduced.** The outputs in this notebook are not what a clean run gives.\n\n{why}"
        return Insert(new_cell("plan", last_turn(self.notebook), text, notice=True), after["id"])
