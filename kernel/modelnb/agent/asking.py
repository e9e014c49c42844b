"""`ask` on a notebook file: a kernel of its own, one turn, the proof, and a save after each step."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.model import Model, Usage, choose_endpoint
from modelnb.notebook import header
from modelnb.notebook.file import NotebookFile
from modelnb.proof import origin, prove, run_edits
from modelnb.proof.result import Cause, ReplayResult, Verdict
from modelnb.proof.run_setup import to_record
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel

from . import datafiles
from .events import Edited, Emit, Event, Notice, Proved, Proving, Replied
from .loop import Status, Turn
from .refresh import refresh
from .workbench import Workbench

MAX_QUESTION_CHARACTERS = 50_000
_CUT_SHORT = "The turn ended before its proof."


@dataclass(frozen=True)
class AskResult:
    """`steps` counts code that succeeded, `attempts` the rest. `reason` explains `status` and `verdict`."""

    status: Status
    answer: str | None
    notebook: Path
    steps: int
    attempts: int
    verdict: Verdict
    causes: list[Cause] = field(default_factory=list)
    unsupported_numbers: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    reason: str = ""


async def ask(
    question: str,
    data: Sequence[Path],
    path: Path | None,
    settings: Settings,
    emit: Emit,
    *,
    fresh: bool = False,
    model: Model | None = None,
) -> AskResult:
    """When cancelled, this saves the work so far and returns, with the status `interrupted`."""
    check_question(question)
    file = NotebookFile(path or free_name(question))
    async with contextlib.AsyncExitStack() as stack:
        setup = origin.setup_for(file.path, file.snapshot(), settings)
        readings = [datafiles.examine(each, setup.project) for each in data]
        model = model or await stack.enter_async_context(
            contextlib.aclosing(Model(choose_endpoint(settings), settings))
        )
        files = [datafiles.place(*pair, setup.project) for pair in zip(data, readings, strict=True)]
        setup = replace(setup, data=tuple(each.grant for each in files if each.grant))
        setup = to_record(setup, file.snapshot(), lambda text: emit(Notice(text)))
        live = LiveKernel(launch(setup, stack.enter_context(Workspace.live(setup.project, settings, setup.data))))
        stack.push_async_callback(live.close)
        asyncio.get_running_loop().run_in_executor(None, model.prepare)
        saver = _Saver(file, emit)
        bench = Workbench(live, file.snapshot(), saver.emit)
        turn = Turn(question, bench, model, fresh=fresh)
        try:
            await _prepare(bench)
            await turn.run(files)
            result = await _conclude(bench, turn)
        except asyncio.CancelledError:
            _absorb_cancellation()
            turn.tally.status, result = "interrupted", await _cut_short(bench)
            file.save()
        except Error:
            await _cut_short(bench)
            raise
    tally = turn.tally
    return AskResult(
        *(tally.status, tally.answer, file.path, tally.steps, tally.attempts, result.verdict, result.causes),
        *(tally.unsupported_numbers, tally.usage, f"{tally.reason} {result.reason}".strip()),
    )


def check_question(question: str) -> None:
    if not question.strip():
        raise InputError("usage", "The question is empty. Say what you want to know.")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise InputError(
            "too-large",
            f"The question has {len(question):,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}. "
            "Put data in a file, and name it with --data.",
        )


class _Saver:
    """Nothing is written before the model's first reply, so a wrong key or a bad table leaves no trace."""

    def __init__(self, file: NotebookFile, emit: Emit) -> None:
        self._file = file
        self._emit = emit
        self._saving = False

    def emit(self, event: Event) -> None:
        if isinstance(event, Edited):
            self._file.edit(event.edits)
        self._saving = self._saving or isinstance(event, Replied)
        if self._saving and isinstance(event, Edited | Replied):
            self._file.save()
        self._emit(event)


async def _prepare(bench: Workbench) -> None:
    found, setup = header.find(bench.notebook), bench.live.setup
    if found and found.seed is not None and setup.settings.seed not in (0, found.seed):
        bench.emit(Notice(f"The notebook keeps its seed, {found.seed}: another would change its earlier answers."))
    for note in setup.environment.notes:
        bench.emit(Notice(note))
    bench.add_top_cells()
    # Until the proof has run, the file must not carry the verdict of an earlier state.
    bench.edit(run_edits.verdict_edit(bench.notebook, ReplayResult(None, "unverified", reason=_CUT_SHORT)))
    await bench.live.start()
    await refresh(bench)


async def _cut_short(bench: Workbench) -> ReplayResult:
    """The work so far still gets its pins; hashes could keep the user waiting for the network."""
    live = await bench.live_run()
    proof = await prove.leave_unproved(bench.notebook, bench.live.setup, live, _CUT_SHORT, hashes=False)
    bench.edit(*proof.edits)
    return proof.result


async def _conclude(bench: Workbench, turn: Turn) -> ReplayResult:
    proof = await _prove(bench)
    # With the network granted, steps that are written again could repeat a write.
    if not bench.live.workspace.grants.network and await turn.mend(proof.result):
        proof = await _prove(bench)
    bench.edit(*proof.edits)
    turn.proved(proof.result)
    bench.emit(Proved(proof.result))
    return proof.result


async def _prove(bench: Workbench) -> prove.Proof:
    live, setup = await bench.live_run(), bench.live.setup
    # The proof may need the memory that the live kernel holds.
    await bench.live.kernel.close()
    if reason := prove.reason_to_skip(setup, live.seconds):
        return await prove.leave_unproved(bench.notebook, setup, live, reason)
    return await prove.prove(bench.notebook, setup, live, lambda *place: bench.emit(Proving(*place)))


def _absorb_cancellation() -> None:
    task = asyncio.current_task()
    assert task is not None
    task.uncancel()


def free_name(question: str, taken: Callable[[Path], bool] = Path.exists) -> Path:
    stem = "-".join(re.findall(r"[^\W_]+", question.lower())[:8])[:60].rstrip("-") or "notebook"
    names = (Path(f"{stem}.ipynb" if number == 1 else f"{stem}-{number}.ipynb") for number in range(1, 10**6))
    return next(name for name in names if not taken(name))
