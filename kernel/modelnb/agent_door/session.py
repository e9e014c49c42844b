"""A notebook's kernels between commands: starting one for a turn, keeping it in step with the file, and ending it."""

import contextlib
import sys
from pathlib import Path

from modelnb import file_door
from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.holders import Json
from modelnb.kept_kernels import KeptKernels
from modelnb.notebook.cells import last_turn, ours, role_of
from modelnb.notebook.edits import Remove
from modelnb.notebook.file import NotebookFile
from modelnb.proof import origin
from modelnb.turn import events
from modelnb.turn.door import Request
from modelnb.turn.observation import Opening
from modelnb.turn.state import TurnResult, TurnState
from modelnb.turn.turn import Author, Turn

from . import arguments, changes, saved
from .caller import Caller
from .open_turn import OUTPUT_LIMIT, OpenTurn
from .saved import SavedTurn, Undoable

AUTHOR = "a coding agent"
_RAN_AGAIN = "The kernel had ended, so the notebook's cells ran again."
_CUT_SHORT = "An earlier command was cut short. Files that its code wrote stay, and a tool may have made its write."


class Session:
    """`open` is the turn that has a kernel now. A turn without one lives on in its notebook and its `SavedTurn`."""

    def __init__(self, path: Path, caller: Caller, *, is_confined: bool) -> None:
        self.open: OpenTurn | None = None
        self.kept = KeptKernels()
        self._path = path
        self._caller = caller
        self._is_confined = is_confined
        self._file: NotebookFile | None = None

    def size(self) -> int:
        return self.kept.size() + (self.open.door.live.kernel.size() if self.open else 0)

    def last_turn(self) -> SavedTurn | None:
        return self.open.saved if self.open else saved.read(self._path)

    def settings_for(self, opening: Json) -> Settings:
        return arguments.settings_for(opening, is_confined=self._is_confined)

    def is_still_open(self, turn: SavedTurn) -> bool:
        """Return whether the turn has not ended, and is the last in the file."""
        if turn.state.ended or not self._path.exists():
            return False
        document = self._notebook_file().current()
        asked = [ours(cell).get("turn") for cell in document["cells"] if role_of(cell) == "question"]
        return turn.state.number in asked and last_turn(document) == turn.state.number

    async def begin(self, opening: Json, settings: Settings, readings: file_door.Readings) -> tuple[OpenTurn, Opening]:
        """Start a new turn in the place of any other."""
        await self.put_down()
        self._file = None
        original = self._path.read_bytes() if self._path.exists() else b""
        turn = SavedTurn(opening, TurnState(last_turn(self._notebook_file().current()) + 1))
        started = await self._start(turn, settings, readings)
        saved.begin(self._path, original)
        self.save()
        return started

    async def current(self) -> tuple[OpenTurn, str]:
        """Return the open turn, in step with its file, and why the author's next action should wait, if it should."""
        turn = self.last_turn()
        if turn is None or not self.is_still_open(turn):
            await self.put_down()
            raise InputError("no-turn", f"{_why_not_open(turn, self._path)} Start a new one with `open`.")
        current, document = self.open, self._notebook_file().current()
        was_cut_short = current is None and saved.is_busy(self._path)
        found = changes.since(turn, document, was_cut_short=was_cut_short)
        if current is not None and not found.touch_code and current.fits(document):
            if found.any:
                current.door.adopt_text()
                _remember(turn, found)
            current.door.restore_outputs(document)
        else:
            current = await self._start_again(turn, found)
        told = changes.describe(found, current)
        if found.unknown_own:
            return current, f"That was not run. {told}"
        for note in filter(None, [_CUT_SHORT if was_cut_short else "", told]):
            self._caller.note(note)
        return current, ""

    async def put_down(self) -> None:
        """Record the turn as far as it has come, and end its kernel or leave it to be kept."""
        current, self.open = self.open, None
        if current is None:
            return
        door, file = current.door, self._notebook_file()
        async with current.closing:
            try:
                if not self._path.exists() or changes.have_moved_apart(door.notebook, file.current()):
                    # The record would be that of other cells than the file has.
                    door.detach()
            except Error:
                door.detach()
            if door.is_attached:
                file.number_saves(False)
            await current.turn.close(is_cut_short=door.is_attached and not current.turn.ended)
            if door.is_attached:
                door.save()
                # With no mark in the file, all of its edits would be made again on the next save of another program.
                self._file = None
            current.save()

    async def close(self) -> None:
        """End all kernels."""
        try:
            await self.put_down()
        finally:
            self._file = None
            await self.kept.close()

    def save(self) -> None:
        """Save the turn as it is at the end of a command."""
        if self.open is not None:
            self.open.save()

    def _notebook_file(self) -> NotebookFile:
        self._file = self._file or NotebookFile(self._path)
        return self._file

    async def _start_again(self, turn: SavedTurn, found: changes.Changes) -> OpenTurn:
        if self.open is not None:
            # The steps of a failed proof go first, since a new kernel would not know of it.
            await self.open.turn.resume()
            self.open.door.detach()
            await self.put_down()
        _remember(turn, found)
        cells = self._notebook_file().current()["cells"]
        for cell in [each for each in cells if each["id"] in found.unknown_own]:
            turn.undoable.append(Undoable("") if "revised_in" in ours(cell) else Undoable("retract", cell["id"]))
            turn.state.result.steps += 1
        _take_back_answer(self._notebook_file(), turn.state)
        current, _ = await self._start(turn, self.settings_for(turn.opening), None)
        current.recall_writes()
        if not found.touch_code:
            self._caller.note(_RAN_AGAIN)
        self.save()
        return current

    async def _start(
        self, saved_turn: SavedTurn, settings: Settings, readings: file_door.Readings | None
    ) -> tuple[OpenTurn, Opening]:
        """Begin a turn with these data files, or with None, go on with one that the notebook has."""
        # If this fails, its edits must not reach the file later.
        file, self._file = self._notebook_file(), None
        # A grant that another caller gave does not hold for a confined one.
        grants = [] if self._is_confined else [Path(each) for each in saved_turn.grants]
        setup = origin.setup_for(self._path, file.current(), settings, grants)
        kept = self.kept if settings.keep_kernels and sys.platform == "linux" else None
        async with contextlib.AsyncExitStack() as stack:
            opened = file_door.opened(file, setup, readings or (), self._show, self._caller.approve, kept)
            door, files = await stack.enter_async_context(opened)
            door.state = saved_turn.state
            await door.live.start()
            request = Request(saved_turn.opening["question"], settings, files, goes_on=readings is None)
            turn = Turn(request, door, Author(AUTHOR, OUTPUT_LIMIT))
            try:
                opening = await turn.begin()
                file.number_saves(True)
                door.begin_saving()
            except BaseException:
                door.detach()
                await turn.close(is_cut_short=False)
                raise
            saved_turn.grants += [str(each.grant) for each in files if each.grant]
            self._file, self.open = file, OpenTurn(self._path, door, turn, saved_turn, stack.pop_all())
        return self.open, opening

    def _show(self, event: events.Event) -> None:
        if isinstance(event, events.Proving) and self.open is not None and not self.open.has_saved_answer:
            # If the process is killed in the proof, the next one must be able to tell the answer from a user's edit.
            self.open.save()
        self._caller.show(event)


def _remember(turn: SavedTurn, found: changes.Changes) -> None:
    """Note which cells are now the user's. A cell that they add may be a copy of ours, with its metadata."""
    turn.is_joined |= found.is_someone_elses
    turn.state.edited_by_user += [id for id in (*found.edited, *found.added) if id not in turn.state.edited_by_user]


def _take_back_answer(file: NotebookFile, state: TurnState) -> None:
    """Remove an answer whose proof did not end, so that the author can give it again."""
    own = [cell for cell in file.current()["cells"] if ours(cell).get("turn") == state.number]
    answers = [cell for cell in own if role_of(cell) == "answer" and cell["id"] not in state.edited_by_user]
    findings = [cell for cell in own if role_of(cell) == "findings" and answers]
    file.edit([Remove(cell["id"], cell["source"]) for cell in (*findings, *answers)])
    if answers or state.result.status != "interrupted":
        state.result = TurnResult(steps=state.result.steps, attempts=state.result.attempts)
        state.repair_offered, state.answered_in = False, None


def _why_not_open(turn: SavedTurn | None, path: Path) -> str:
    if turn is None or not path.exists():
        return f"No turn is open in {path.name}."
    if turn.state.ended:
        return f"The last turn in {path.name} has ended, as {turn.state.result.status}."
    return f"The turn in {path.name} is over: someone has removed its question, or has asked another."
