"""Runs async work from synchronous code."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a thread of its own, since this one may have a loop. Ctrl-C cancels it, waits, and is raised."""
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


def interrupt_main() -> None:
    """Do in a signal handler what Ctrl-C does: cancel the task of `asyncio.run`, or else raise KeyboardInterrupt."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise KeyboardInterrupt from None
    # Tasks are numbered as they are made, and that of `asyncio.run` is its loop's first.
    numbered = (task for task in asyncio.all_tasks(loop) if task.get_name().startswith("Task-"))
    if main := min(numbered, key=lambda task: int(task.get_name().removeprefix("Task-")), default=None):
        loop.call_soon_threadsafe(main.cancel)
