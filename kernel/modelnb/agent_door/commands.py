"""A notebook's commands, each from its arguments to its reply."""

import asyncio
import contextlib
import traceback
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path

from modelnb import file_door
from modelnb.errors import Error, InputError, refused_by_system
from modelnb.holders import Json
from modelnb.notebook.file import NotebookFile
from modelnb.proof import origin

from . import arguments, replies, saved, undoing
from .caller import Caller
from .open_turn import OpenTurn
from .results import AnswerResult, OpenResult, Result, StepResult
from .session import Session


class Commands:
    def __init__(self, path: Path, *, is_confined: bool) -> None:
        self._path = path
        self._caller = Caller()
        self._session = Session(path, self._caller, is_confined=is_confined)

    @property
    def is_open(self) -> bool:
        """Whether the process has an open turn, or is about to start one."""
        return self._session.open is not None or not self.holds_kernels

    @property
    def holds_kernels(self) -> bool:
        return self._session.open is not None or self._session.kept.run.setup is not None

    def size(self) -> int:
        return self._session.size()

    def take_notes(self) -> list[str]:
        return self._caller.take_notes()

    async def carry_out(
        self, command: str, given: Json, notes: list[str], report: Callable[[str], None], approve: file_door.Approve
    ) -> Json:
        """Return the reply to a command, however it ends."""
        caller = self._caller
        caller.connect(report, approve)
        # A command that ends in an error leaves its notes, which the next one's privacy may not allow.
        caller.take_notes()
        try:
            async with file_door.own_notebook(self._path, "", caller.show):
                result = await self._dispatch(command, given)
        except asyncio.CancelledError:
            result = replies.bare(command, "interrupted", self._path, f"The `{command}` was interrupted.")
        except (Error, OSError) as raised:
            error = refused_by_system(raised) if isinstance(raised, OSError) else raised
            return replies.of_error(error, shows_values=caller.shows_values)
        except Exception:
            error = Error("internal", f"The turn failed in its background process:\n{traceback.format_exc()}")
            return replies.of_error(error, shows_values=caller.shows_values)
        told = result.reason if isinstance(result, AnswerResult) else result.output
        notes = [each for each in (*notes, *caller.take_notes(), *result.notes) if each not in told]
        return replies.of(replace(result, notes=notes))

    async def end(self) -> None:
        """End all kernels. An open turn stays open, and its next command starts another."""
        self._caller.connect()
        try:
            if self._session.open is not None:
                async with file_door.own_notebook(self._path, "", self._caller.show):
                    await self._session.put_down()
                if (turn := self._session.last_turn()) and not turn.state.ended:
                    self._caller.note("The turn has no answer yet. Its next command goes on with it.")
        except (Error, OSError) as error:
            self._caller.note(f"The turn's work so far could not be pinned ({type(error).__name__}).")
        finally:
            await self._session.close()

    async def _dispatch(self, command: str, given: Json) -> Result:
        if command == "open":
            return await self._open(given)
        turn = self._session.last_turn()
        self._caller.shows_values = self._session.settings_for(turn.opening if turn else {}).privacy != "schema"
        if command == "undo":
            return await self._undo()
        sent = arguments.submission(command, given)
        async with self._acting(survives_interrupt=command == "step") as (current, surprise):
            if surprise:
                return replies.bare(command, "refused" if command == "step" else "sent-back", self._path, surprise)
            if sent.is_scratch:
                return await current.look(sent.text, sent.kind, sent.parameters)
            submit = current.step if command == "step" else current.answer
            return await submit(sent.text, sent.kind, sent.plan, sent.parameters, sent.replaces)

    async def _open(self, given: Json) -> OpenResult:
        session, caller = self._session, self._caller
        arguments.check_opening(given)
        settings = session.settings_for(given)
        caller.shows_values = settings.privacy != "schema"
        earlier = session.last_turn()
        is_open = earlier is not None and session.is_still_open(earlier)
        if is_open and earlier is not None and earlier.opening == given:
            async with self._acting() as (current, _):
                caller.note("This question is open already, so its turn goes on.")
                return current.opened(await current.turn.describe(current.turn.notebook.as_run()["cells"], []))
        setup = origin.setup_for(self._path, NotebookFile(self._path).current(), settings)
        readings = await file_door.examine([Path(each) for each in given["data"]], setup, caller.show)
        current, opening = await session.begin(given, settings, readings)
        if is_open:
            caller.note("The earlier question is left without an answer. Its steps stay in the notebook.")
        return current.opened(opening)

    async def _undo(self) -> StepResult:
        turn = self._session.last_turn()
        if turn is None or not self._path.exists():
            raise InputError("no-turn", f"{self._path.name} has no turn of these commands that can be undone.")
        if not turn.state.ended and (turn.undoable or saved.is_busy(self._path)):
            async with self._acting() as (current, surprise):
                if surprise:
                    return StepResult("refused", self._path, output=surprise)
                if result := await current.undo():
                    return result
        await self._session.close()
        turn = self._session.last_turn() or turn
        text = undoing.undo_turn(self._path, turn, shows_values=self._caller.shows_values)
        return StepResult("ok", self._path, output=text)

    @contextlib.asynccontextmanager
    async def _acting(self, *, survives_interrupt: bool = False) -> AsyncIterator[tuple[OpenTurn, str]]:
        """Provide what `Session.current` gives, and then save the turn. A kernel in an unknown state is ended."""
        session, current = self._session, None
        try:
            current, surprise = await session.current()
            ran = set(current.door.ran)
            saved.mark_busy(self._path)
            yield current, surprise
        except BaseException as error:
            is_interrupt = isinstance(error, asyncio.CancelledError)
            if is_interrupt and (task := asyncio.current_task()):
                task.uncancel()
            with contextlib.suppress(Error, OSError):
                if current is not None and is_interrupt and survives_interrupt and current.is_whole(ran):
                    # The author may send the same code again.
                    current.turn.state.tried = {}
                else:
                    await session.put_down()
                self._settle(current)
            raise
        if current.turn.ended:
            await session.put_down()
        self._settle(current)

    def _settle(self, current: OpenTurn | None) -> None:
        if current is not None:
            self._session.save()
            saved.mark_idle(self._path)
