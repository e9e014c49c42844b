"""The public functions. They print nothing, and also work inside a running event loop."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from modelnb.agent import asking
from modelnb.agent.asking import AskResult
from modelnb.agent.events import Approval, Decision, Event
from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.model import Usage
from modelnb.proof import bundle, page
from modelnb.proof import record as recording
from modelnb.proof.record import RecordResult
from modelnb.proof.report import CellResult, ReplayResult

__all__ = ["AskResult", "CellResult", "RecordResult", "ReplayResult", "Usage", "ask", "record", "replay"]

T = TypeVar("T")
PathLike = str | os.PathLike[str]


def ask(
    question: str,
    *,
    data: PathLike | Sequence[PathLike] = (),
    output: PathLike | None = None,
    model: str | None = None,
    base_url: str | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    cell_timeout: float | None = None,
    proof: Literal["auto", "always", "never"] | None = None,
    approve: Callable[[str], bool] | None = None,
) -> AskResult:
    """Have a model answer `question` in the notebook `output`; an existing notebook gets one more turn.

    Options that are None come from the settings. Where the model's code needs approval, `approve` gets
    the code and says whether it may run; without it, such code is refused.
    """
    settings = load_settings(
        model=model, base_url=base_url, seed=seed, max_steps=max_steps, cell_timeout=cell_timeout, proof=proof
    )

    def emit(event: Event) -> None:
        if isinstance(event, Approval):
            event.decision.set_result(Decision(bool(approve(event.code))) if approve else None)

    return _wait_for(asking.ask(question, _paths(data), None if output is None else Path(output), settings, emit))


def record(
    notebook: PathLike,
    *,
    output: PathLike | None = None,
    in_place: bool = False,
    allow_errors: bool = False,
    data: PathLike | Sequence[PathLike] = (),
    seed: int | None = None,
    cell_timeout: float | None = None,
) -> RecordResult:
    """Run any Python notebook, and save it with a header, pins, its outputs and the hashes of its files."""
    if in_place == (output is not None):
        raise InputError("usage", "Give either `output` or `in_place=True`.")
    settings = load_settings(seed=seed, cell_timeout=cell_timeout)
    destination = Path(notebook if output is None else output)
    return _wait_for(
        recording.record(Path(notebook), destination, settings, data=_paths(data), allow_errors=allow_errors)
    )


def replay(
    notebook: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    recorded_data: bool = False,
    current_env: bool = False,
    report: PathLike | None = None,
    cell_timeout: float | None = None,
) -> ReplayResult:
    """Run a notebook or a bundle again without a model, and compare. The file is never changed.

    `recorded_data` runs it on its inputs as they were recorded, and `current_env` on the current packages
    in place of the pinned ones. `report` names an HTML page to write.
    """
    settings = load_settings(cell_timeout=cell_timeout)
    if report is not None:
        page.check_destination(Path(report))
    result = _wait_for(
        bundle.replay_file(
            Path(notebook), settings, data=_paths(data), recorded_data=recorded_data, current_env=current_env
        )
    )
    if report is not None:
        page.write(Path(report), [result])
    return result


def _paths(data: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(data)] if isinstance(data, str | os.PathLike) else [Path(each) for each in data]


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run on a thread of its own, since this one may have a loop. Ctrl-C goes on once the work has tidied up."""
    started: concurrent.futures.Future[Callable[[], object]] = concurrent.futures.Future()
    finished: concurrent.futures.Future[T] = concurrent.futures.Future()

    async def main() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None
        started.set_result(lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel))
        return await work

    def run() -> None:
        try:
            finished.set_result(asyncio.run(main()))
        except BaseException as error:
            finished.set_exception(error)

    threading.Thread(target=run, name="modelnb").start()
    try:
        concurrent.futures.wait([finished])
    except KeyboardInterrupt:
        started.result()()
        concurrent.futures.wait([finished])
        raise
    return finished.result()
