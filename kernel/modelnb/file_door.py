"""The door for a notebook file, which the command line, Python and MCP share. It saves after each change."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import filelock

from modelnb import sources
from modelnb.agent.loop import answer_question
from modelnb.ask_result import AskResult
from modelnb.config import Settings, cache_folder
from modelnb.errors import Error
from modelnb.events import Notice
from modelnb.files import digest
from modelnb.kept import Owner
from modelnb.kept_kernels import KeptKernels, Parked, code_and_outputs
from modelnb.loaders import Reading, progress
from modelnb.model import Model, Usage, choose_endpoint
from modelnb.notebook import answer, header, table_notes
from modelnb.notebook.cells import Notebook, code_cells
from modelnb.notebook.edits import Edit, SetOutputs
from modelnb.notebook.file import NotebookFile, free_name
from modelnb.proof import origin, replaced_outputs, run_edits
from modelnb.proof.result import ReplayResult
from modelnb.proof.run_setup import to_record
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.turn import datafiles
from modelnb.turn.datafiles import DataFile
from modelnb.turn.door import Door, Request, check_question
from modelnb.turn.events import Approval, Decision, Event, Proved, Replied
from modelnb.turn.proving import CUT_SHORT

Show = Callable[[Event], None]
Approve = Callable[[Approval], Awaitable[Decision | None]]
Readings = Sequence[tuple[Path, Reading]]
WAITING = "Another question is being answered in {}. Waiting for it to end."
_LOCK_POLL_SECONDS = 0.05


class FileDoor(Door):
    repeats_cells = True

    def __init__(
        self, live: LiveKernel, file: NotebookFile, show: Show, approve: Approve | None, kept: KeptKernels | None = None
    ) -> None:
        super().__init__(live, file.current(), {})
        self._kernels = kept
        self.kept = kept.run if kept else None
        self._file = file
        self._show = show
        self._approve = approve
        # Nothing is written before the model's first reply, so a wrong key or a bad table leaves no trace.
        self._saves = False
        self.is_attached = True
        self._original = replaced_outputs.Original(file.path, file.current())
        # Until the proof has run, the file must not carry the verdict of an earlier state.
        self.edit(run_edits.verdict_edit(self.notebook, ReplayResult(None, "unverified", reason=CUT_SHORT)))

    def go_on_from(self, parked: Parked) -> None:
        """Note that the live kernel has run the notebook's cells already."""
        self.ran, self.runs, self.repeats_cells = parked.ran, parked.runs, False

    def edit(self, *changes: Edit) -> None:
        super().edit(*changes)
        if self.is_attached:
            self._file.edit(changes)
            if self._saves:
                self.save()

    def begin_saving(self) -> None:
        self._saves = True
        self.save()

    def save(self) -> None:
        for note in self._original.keep_if_lost_in(self.notebook):
            self._show(Notice(note))
        self._file.save()

    def show(self, event: Event) -> None:
        if isinstance(event, Replied) and not self._saves:
            self.begin_saving()
        self._show(event)

    async def approve(self, approval: Approval) -> Decision | None:
        return await self._approve(approval) if self._approve else None

    async def start_proof(self) -> Notebook:
        # A budget can end the turn before any reply.
        self._saves = True
        # The proof may need the memory that the live kernel holds.
        if self._kernels is None or not self._kernels.may_park(self):
            await self.live.kernel.close()
        return self._file.current()

    def changed_since(self, document: Notebook) -> bool:
        return code_and_outputs(self._file.current()) != code_and_outputs(document)

    def adopt_text(self) -> None:
        """Take over what another program has done to the file's text cells. Its code must be this door's."""
        code = {cell["id"]: cell for _, cell in code_cells(self.notebook)}
        cells = (cell for cell in self._file.current()["cells"] if cell["id"] in code or cell["source"].strip())
        self.notebook["cells"][:] = [code.get(cell["id"], cell) for cell in cells]
        self.position = self.notebook["cells"][-1]["id"]

    def restore_outputs(self, saved: Notebook) -> None:
        """Give the file this door's outputs again, where another program has cleared them or saved those of its run."""
        theirs = {cell["id"]: cell["outputs"] for _, cell in code_cells(saved)}
        cells = [cell for _, cell in code_cells(self.notebook) if theirs.get(cell["id"]) != cell["outputs"]]
        self._file.edit(
            [
                SetOutputs(cell["id"], cell["source"], cell["outputs"], cell["execution_count"])
                for cell in cells
                if cell["id"] in theirs
            ]
        )

    def detach(self) -> None:
        """Keep all further edits from the file, which has moved on without this door."""
        self.is_attached = False

    def result(self, notes: list[str]) -> AskResult:
        result = self.state.result
        return AskResult(
            status=result.status,
            answer=result.answer,
            notebook=self._file.path,
            steps=result.steps,
            attempts=result.attempts,
            verdict=result.verdict,
            causes=result.causes,
            unsupported_numbers=result.unsupported_numbers,
            usage=Usage(**result.usage),
            reason=f"{result.reason} {result.verdict_reason}".strip(),
            notes=notes,
            findings=self.findings,
            **vars(self.table_notes()),
            **vars(self.remarks()),
        )

    def table_notes(self) -> table_notes.TableNotes:
        """Return the lines below this turn's answer, or without one, those of the cells that have run."""
        ran = [] if self.state.keeps_record else [cell for cell in self.notebook["cells"] if cell["id"] in self.ran]
        return table_notes.in_cells(self.own_cells("answer") or ran)

    def remarks(self) -> answer.Remarks:
        """Return the marks in all answers that have run, and what this turn's answer says was computed."""
        own = self.own_cells("answer")
        ran = own if self.state.keeps_record else [cell for cell in self.notebook["cells"] if cell["id"] in self.ran]
        return replace(answer.remarks_in([*ran, *own]), computed=answer.remarks_in(own).computed)


async def ask(
    question: str,
    data: Sequence[Path],
    path: Path | None,
    settings: Settings,
    show: Show = lambda event: None,
    approve: Approve | None = None,
    *,
    install: Sequence[str] = (),
    fresh: bool = False,
    model: Model | None = None,
    kept: KeptKernels | None = None,
) -> AskResult:
    """Answer a question in a notebook file. If cancelled, save the work so far and return it as `interrupted`.

    With `kept`, the turn goes on from its kernels if it can, and leaves its own there.
    """
    check_question(question)
    notes: list[str] = []
    show = functools.partial(_show_and_note, show, notes)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_noting_errors(notes))
        file = NotebookFile(await stack.enter_async_context(own_notebook(path, question, show)))
        setup = origin.setup_for(file.path, file.current(), settings)
        readings = await examine(data, setup, show)
        model = model or await stack.enter_async_context(
            contextlib.aclosing(Model(choose_endpoint(settings), settings))
        )
        door, files = await stack.enter_async_context(opened(file, setup, readings, show, approve, kept))
        asyncio.get_running_loop().run_in_executor(None, model.prepare)
        try:
            await door.live.start()
            await answer_question(Request(question, settings, files, install, fresh=fresh), door, model)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            assert task is not None
            task.uncancel()
            door.state.result.status = "interrupted"
            if header.own_cell(door.notebook) is not None:
                door.save()
    return door.result(notes)


async def examine(data: Sequence[Path], setup: Setup, show: Show) -> Readings:
    """Find out how to read each data file. Nothing is written."""
    return await progress.run(lambda: [(each, datafiles.examine(each, setup.project)) for each in data], show)


@contextlib.asynccontextmanager
async def opened(
    file: NotebookFile,
    setup: Setup,
    readings: Readings,
    show: Show,
    approve: Approve | None,
    kept: KeptKernels | None,
) -> AsyncIterator[tuple[FileDoor, list[DataFile]]]:
    """Place the data, and provide a door whose kernel is starting. Afterwards that kernel is closed, or `kept`."""
    for note in sources.refresh(setup.project, setup.settings):
        show(Notice(note))
    if not file.path.exists():
        Owner(file.path).forget()
    files = [datafiles.place(*pair, setup.project, notebook=file.path) for pair in readings]
    setup = replace(setup, data=(*setup.data, *(each.grant for each in files if each.grant)))
    setup = to_record(setup, file.current(), lambda text: show(Notice(text)))
    parked = await kept.resume(file.current(), setup, show) if kept else None
    async with contextlib.AsyncExitStack() as unless_parked:
        if parked is None:
            workspace = unless_parked.enter_context(Workspace.live(setup.project, setup.settings, setup.data))
            live = LiveKernel(launch(setup, workspace))
        else:
            live = parked.live
        unless_parked.push_async_callback(live.close)
        door = FileDoor(live, file, show, approve, kept)
        if parked is not None:
            door.go_on_from(parked)
        _show_notes(door, setup.settings)
        yield door, files
        if kept is not None and kept.park(door, file.path):
            unless_parked.pop_all()


@contextlib.contextmanager
def _noting_errors(notes: list[str]) -> Iterator[None]:
    """Add the notes to an error's traceback, since a caller in Python is shown nothing on the way."""
    try:
        yield
    except Error as error:
        for note in notes:
            error.add_note(note)
        raise


def _show_and_note(show: Show, notes: list[str], event: Event) -> None:
    if isinstance(event, Notice):
        notes.append(event.text)
    elif isinstance(event, Proved):
        notes += [*event.result.notes, *event.findings]
    show(event)


@contextlib.asynccontextmanager
async def own_notebook(path: Path | None, question: str, show: Show) -> AsyncIterator[Path]:
    """Wait until no other command works on the notebook, and keep the others out. Without `path`, choose a new name."""
    with contextlib.ExitStack() as stack:

        def is_busy(name: Path) -> bool:
            lock = cache_folder() / "locks" / digest(str(name.resolve()))
            try:
                lock.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(lock, blocking=False, thread_local=False))
            except filelock.Timeout:
                return True
            except OSError:
                # Without a cache folder there is no lock. The proof still notices another's save.
                return False
            return False

        if path is None:
            path = free_name(question, lambda name: name.exists() or is_busy(name))
        elif is_busy(path):
            show(Notice(WAITING.format(path)))
            while is_busy(path):
                await asyncio.sleep(_LOCK_POLL_SECONDS)
        yield path


def _show_notes(door: FileDoor, settings: Settings) -> None:
    found = header.find(door.notebook)
    if found and found.seed is not None and settings.seed not in (0, found.seed):
        door.show(Notice(f"The notebook keeps its seed, {found.seed}: another would change its earlier answers."))
    for note in door.live.setup.environment.notes:
        door.show(Notice(note))
