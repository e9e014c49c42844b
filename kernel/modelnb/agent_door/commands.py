"""A notebook's commands: opening a turn, keeping it in step with the file, and going on with it in a new kernel."""

import asyncio
import contextlib
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modelnb import file_door
from modelnb.config import Settings
from modelnb.errors import Error, InputError, refused_by_system
from modelnb.events import Notice
from modelnb.files import write_atomically
from modelnb.holders import Json
from modelnb.kept_kernels import KeptKernels
from modelnb.notebook.cells import Notebook, last_turn, ours, role_of
from modelnb.notebook.edits import Remove
from modelnb.notebook.file import NotebookFile
from modelnb.proof import origin
from modelnb.turn import events
from modelnb.turn.door import Request, check_question
from modelnb.turn.observation import Opening
from modelnb.turn.rendering import progress_text
from modelnb.turn.state import TurnResult, TurnState
from modelnb.turn.turn import Author, Turn

from . import arguments, changes, replies, saved, undoing
from .open_turn import OUTPUT_LIMIT, OpenTurn
from .results import AnswerResult, OpenResult, Result, StepResult
from .saved import SavedTurn

AUTHOR = "a coding agent"
_ONLY_THE_USER = (
    "Only the user can approve. They can name a package in the setting approved_packages, and a tool in "
    "tools.allow_writes. An MCP client that supports elicitation asks them."
)


class Commands:
    def __init__(self, path: Path, *, is_confined: bool) -> None:
        self._path = path
        self._is_confined = is_confined
        self._kept = KeptKernels()
        self._file: NotebookFile | None = None
        self._open: OpenTurn | None = None
        self._shows_values = False
        # What the author is told beside the result: in our own words, and in the turn's, which may hold values.
        self._notes: list[str] = []
        self._notices: list[str] = []
        self._report: Callable[[str], None] = lambda text: None
        self._ask_user: file_door.Approve | None = None

    @property
    def is_open(self) -> bool:
        return self._open is not None or not self.holds_kernels

    @property
    def holds_kernels(self) -> bool:
        return self._open is not None or self._kept.run.setup is not None

    def size(self) -> int:
        return self._kept.size() + (self._open.door.live.kernel.size() if self._open else 0)

    def take_notes(self) -> list[str]:
        notes = [*self._notes, *(self._notices if self._shows_values else ())]
        self._notes, self._notices = [], []
        return list(dict.fromkeys(notes))

    async def carry_out(
        self, command: str, given: Json, notes: list[str], report: Callable[[str], None], approve: file_door.Approve
    ) -> Json:
        """Return the reply to a command, however it ends."""
        self._notes, self._notices, self._report, self._ask_user = notes, [], report, approve
        try:
            async with file_door.own_notebook(self._path, "", self._show):
                result = await self._guarded(command, given)
        except asyncio.CancelledError:
            result = replies.bare(command, "interrupted", self._path, f"The `{command}` was interrupted.")
        except (Error, OSError) as raised:
            error = refused_by_system(raised) if isinstance(raised, OSError) else raised
            return replies.of_error(error, shows_values=self._shows_values)
        except Exception:
            error = Error("internal", f"The turn failed in its background process:\n{traceback.format_exc()}")
            return replies.of_error(error, shows_values=self._shows_values)
        told = result.reason if isinstance(result, AnswerResult) else result.output
        notes = [each for each in (*self.take_notes(), *result.notes) if each not in told]
        return replies.of(replace(result, notes=notes))

    async def end(self) -> None:
        """End all kernels. An open turn stays open, and its next command starts another."""
        self._report, self._ask_user = lambda text: None, None
        try:
            async with file_door.own_notebook(self._path, "", self._show):
                await self._put_down()
        except (Error, OSError) as error:
            self._notes.append(f"The turn's work so far could not be pinned ({type(error).__name__}).")
        finally:
            await self._kept.close()

    async def _guarded(self, command: str, given: Json) -> Result:
        """Carry out a command, and save the turn. A kernel that may be left in an unknown state is ended."""
        try:
            result = await self._dispatch(command, given)
        except BaseException as error:
            is_interrupt = isinstance(error, asyncio.CancelledError)
            if is_interrupt and (task := asyncio.current_task()):
                task.uncancel()
            is_harmless = isinstance(error, InputError) and error.code in ("usage", "too-large", "cannot-undo")
            if (current := self._open) is not None and is_interrupt and command == "step":
                current.turn.state.tried = {}
                is_harmless = not current.turn.state.undo_is_incomplete and current.door.live.kernel.death is None
            with contextlib.suppress(Error, OSError):
                if is_harmless:
                    self._save()
                else:
                    await self._put_down()
            raise
        if self._open is not None and self._open.turn.ended:
            await self._put_down()
        self._save()
        return result

    async def _dispatch(self, command: str, given: Json) -> Result:
        if command == "open":
            return await self._open_turn(given)
        if command == "undo":
            return await self._undo()
        sent = arguments.submission(command, given)
        current, surprise = await self._current()
        if surprise:
            return replies.bare(command, "refused" if command == "step" else "sent-back", self._path, surprise)
        if sent.is_scratch:
            return await current.look(sent.text, sent.kind, sent.parameters)
        submit = current.step if command == "step" else current.answer
        return await submit(sent.text, sent.kind, sent.plan, sent.parameters, sent.replaces)

    async def _open_turn(self, given: Json) -> OpenResult:
        check_question(given["question"])
        settings = arguments.settings_for(given, is_confined=self._is_confined)
        earlier = self._open.saved if self._open else saved.read(self._path)
        if earlier is not None and earlier.opening == given and self._is_still_open(earlier):
            current, _ = await self._current()
            self._notes.append("This question is open already, so its turn goes on.")
            return current.opened(await current.turn.describe(current.turn.notebook.as_run()["cells"], []))
        self._shows_values = settings.privacy != "schema"
        file = NotebookFile(self._path)
        setup = origin.setup_for(self._path, file.current(), settings)
        readings = await file_door.examine([Path(each) for each in given["data"]], setup, self._show)
        if earlier is not None and self._is_still_open(earlier):
            self._notes.append("The earlier question is left without an answer. Its steps stay in the notebook.")
        await self._put_down()
        self._shows_values, self._file = settings.privacy != "schema", NotebookFile(self._path)
        original = self._path.read_bytes() if self._path.exists() else b""
        turn = SavedTurn(given, TurnState(last_turn(self._file.current()) + 1))
        current, opening = await self._start(turn, settings, readings)
        saved.forget(self._path)
        self._save()
        write_atomically(saved.original_of(self._path), original, 0o600)
        return current.opened(opening)

    async def _undo(self) -> StepResult:
        turn = self._open.saved if self._open else saved.read(self._path)
        if turn is None or not self._path.exists():
            raise InputError("no-turn", f"{self._path.name} has no turn of these commands that can be undone.")
        if not turn.state.ended and turn.undoable:
            current, surprise = await self._current()
            if surprise:
                return StepResult("refused", self._path, output=surprise)
            if result := await current.undo():
                return result
        await self._put_down()
        await self._kept.close()
        self._shows_values = self._settings_of(turn).privacy != "schema"
        self._file = None
        return StepResult("ok", self._path, output=undoing.undo_turn(self._path, turn, shows_values=self._shows_values))

    async def _current(self) -> tuple[OpenTurn, str]:
        """Return the open turn, in step with its file, and why the author's next action should wait, if it should."""
        turn = self._open.saved if self._open else saved.read(self._path)
        if turn is None or not self._is_still_open(turn):
            await self._put_down()
            raise InputError("no-turn", f"{_why_not_open(turn, self._path)} Start a new one with `open`.")
        assert self._file is not None
        found = changes.since(turn, self._file.current())
        if self._open is not None and not found.any:
            return self._open, ""
        if self._open is not None:
            # The steps of a failed proof go first, since a new kernel would not know of it.
            await self._open.turn.resume()
            self._open.door.detach()
            await self._put_down()
        else:
            self._notes.append("The kernel had ended, so the notebook's cells ran again.")
        turn.is_joined |= found.is_someone_elses
        turn.state.edited_by_user += found.edited
        current, _ = await self._start(turn, self._settings_of(turn), None)
        told = changes.describe(found, current)
        if found.unknown_own:
            return current, f"That was not run. {told}"
        self._notes += filter(None, [told])
        return current, ""

    def _is_still_open(self, turn: SavedTurn) -> bool:
        """Return whether the turn has not ended, and is the last in the file."""
        if turn.state.ended or not self._path.exists():
            return False
        self._file = self._file or NotebookFile(self._path)
        document = self._file.current()
        asked = [ours(cell).get("turn") for cell in document["cells"] if role_of(cell) == "question"]
        return turn.state.number in asked and last_turn(document) == turn.state.number

    def _settings_of(self, turn: SavedTurn) -> Settings:
        return arguments.settings_for(turn.opening, is_confined=self._is_confined)

    async def _start(
        self, saved_turn: SavedTurn, settings: Settings, readings: file_door.Readings | None
    ) -> tuple[OpenTurn, Opening]:
        """Begin a turn with these data files, or with None, go on with one that the notebook has."""
        file, goes_on = self._file, readings is None
        assert file is not None
        self._shows_values = settings.privacy != "schema"
        if goes_on:
            _take_back_answer(file, saved_turn.state)
        # A grant that another caller gave does not hold for a confined one.
        grants = [] if self._is_confined else [Path(each) for each in saved_turn.grants]
        setup = origin.setup_for(self._path, file.current(), settings, grants)
        kept = self._kept if settings.keep_kernels and sys.platform == "linux" else None
        async with contextlib.AsyncExitStack() as stack:
            opened = file_door.opened(file, setup, readings or (), self._show, self._approve, kept)
            door, files = await stack.enter_async_context(opened)
            door.state = saved_turn.state
            await door.live.start()
            request = Request(saved_turn.opening["question"], settings, files, goes_on=goes_on)
            turn = Turn(request, door, Author(AUTHOR, OUTPUT_LIMIT))
            try:
                opening = await turn.begin()
                file.number_saves(True)
                door.begin_saving()
            except BaseException:
                door.detach()
                self._file = None
                await turn.close(is_cut_short=False)
                raise
            saved_turn.grants += [str(each.grant) for each in files if each.grant]
            self._open = OpenTurn(self._path, door, turn, saved_turn, stack.pop_all())
        return self._open, opening

    async def _put_down(self) -> None:
        """Record the turn as far as it has come, and end its kernel or leave it to be kept."""
        current, self._open = self._open, None
        if current is None:
            return
        door, file = current.door, self._file
        assert file is not None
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
            self._save(current)

    def _save(self, current: OpenTurn | None = None) -> None:
        if current := current or self._open:
            current.saved.cells = saved.digests(current.door.notebook)
            current.saved.write(self._path)

    def _show(self, event: events.Event) -> None:
        if isinstance(event, Notice) and not event.is_told_to_author:
            self._notices.append(event.text)
        elif isinstance(event, events.Proved):
            self._notices += event.result.notes
        if (self._shows_values or not isinstance(event, Notice)) and (text := progress_text(event)):
            self._report(text)

    async def _approve(self, approval: events.Approval) -> events.Decision | None:
        decision = await self._ask_user(approval) if self._ask_user else None
        if decision is None:
            self._notes.append(_ONLY_THE_USER)
        return decision


def _take_back_answer(file: NotebookFile, state: TurnState) -> None:
    """Remove an answer whose proof did not end, so that the author can give it again."""
    document: Notebook = file.current()
    own = [cell for cell in document["cells"] if ours(cell).get("turn") == state.number]
    answers = [cell for cell in own if role_of(cell) == "answer" and cell["id"] not in state.edited_by_user]
    file.edit([Remove(cell["id"], cell["source"]) for cell in answers])
    if answers or state.result.status != "interrupted":
        state.result = TurnResult(steps=state.result.steps, attempts=state.result.attempts)
        state.repair_offered, state.answered_in = False, None


def _why_not_open(turn: SavedTurn | None, path: Path) -> str:
    if turn is None or not path.exists():
        return f"No turn is open in {path.name}."
    if turn.state.ended:
        return f"The last turn in {path.name} has ended, as {turn.state.result.status}."
    return f"The turn in {path.name} is over: someone has removed its question, or has asked another."
