"""The runs that an audit makes after its first, within a time limit. None repeats an effect, or asks the user."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from modelnb.errors import Error
from modelnb.notebook.analysis import analyse
from modelnb.notebook.cells import Notebook, role_of
from modelnb.notebook.findings import Finding
from modelnb.proof import toolcalls
from modelnb.proof.forks.libraries import has_outward_grants
from modelnb.proof.forks.plan import Plan, obstacle_in
from modelnb.proof.forks.warm_runs import WarmRuns
from modelnb.proof.runner import RunOptions
from modelnb.subkernel.repeats import RepeatRefused
from modelnb.subkernel.setup import Setup

from . import variants
from .watched_run import WatchedRun, seen_in

# A run is taken to hang after these seconds, and so many times as long as its cells took at first.
HANG_SECONDS, _HANG_TIMES = 30, 10
# What it takes to make a kernel one that forks.
_SECONDS_TO_SHARE = 0.2


class Unchecked(Exception):
    """What a reading moves can't be told. The message says why, in words that follow "since"."""


class OutOfTime(Unchecked):
    def __init__(self) -> None:
        super().__init__("there was not enough time for it")


class Reruns:
    """All runs together may take `seconds`. Cells are given by their ids, in the notebook's order."""

    def __init__(self, setup: Setup, notebook: Notebook, first: WatchedRun, seconds: float) -> None:
        setup = replace(setup, settings=replace(setup.settings, repeat_effects=False))
        self._notebook = notebook
        self._first = first
        self._deadline = time.monotonic() + seconds
        self._indexes = {cell["id"]: index for index, cell in enumerate(notebook["cells"])}
        self._options = RunOptions("replay", calls=toolcalls.recorded(notebook), probes=True, audit=())
        # Only a new sandbox has fresh copies of the granted folders.
        self._runs = WarmRuns(setup, notebook, self._options, forks=not has_outward_grants(setup))
        # The cells that are to run once, and those of them that have, and that the next fork gets for nothing.
        self._shared: list[str] = []
        self._ready: set[str] = set()

    def close(self) -> None:
        self._runs.close()
        self._ready = set()

    def has_time_for(self, cells: Iterable[str]) -> bool:
        return self._seconds_of(set(cells) - self._ready) < self._seconds_left()

    def share(self, cells: Iterable[str], above: str, runs: int) -> None:
        """Run those of these cells once that stand `above` a cell, unless that saves no time in so many runs."""
        wanted: list[str] = []
        for id in sorted(cells, key=self._indexes.__getitem__):
            cell = self._notebook["cells"][self._indexes[id]]
            if self._indexes[id] >= self._indexes[above]:
                break
            if role_of(cell) != "header" and obstacle_in(analyse(cell["source"])):
                break
            wanted.append(id)
        kept = self._shared if self._fits(wanted, above) else []
        if self._seconds_of(set(wanted) - set(kept)) * runs > self._seconds_of(kept) + _SECONDS_TO_SHARE:
            kept = wanted
        if kept != self._shared:
            self._shared, self._ready = kept, set()

    async def run(self, cells: Sequence[str], findings: Sequence[Finding] = ()) -> WatchedRun:
        """Run at least these cells, with the other readings of these findings. Raises Unchecked."""
        if not self._fits(cells, *(each.cell for each in findings)):
            self._shared, self._ready = [], set()
        ids = {*cells, *self._shared}
        if not self.has_time_for(ids):
            raise OutOfTime
        notebook = variants.for_trial(self._notebook, ids, findings)
        options = replace(self._options, audit=[each._key for each in findings if each._key])
        plan = Plan([self._indexes[id] for id in self._shared]) if self._shared else None
        hang = HANG_SECONDS + _HANG_TIMES * self._seconds_of(ids)
        try:
            async with asyncio.timeout(self._seconds_left()):
                await self._runs.warm_up()
            limit = min(self._seconds_left(), hang)
            async with asyncio.timeout(limit), self._runs.run(notebook, options, plan) as (run, since):
                shared = self._runs.plan.cells if since and self._runs.plan else ()
                self._ready = {notebook["cells"][index]["id"] for index in shared}
                return seen_in(run, notebook)
        except TimeoutError:
            self.close()
            if self._seconds_left() <= 0:
                raise OutOfTime from None
            raise Unchecked(f"the run did not end within {hang:.0f} s") from None
        except RepeatRefused:
            raise Unchecked("that could repeat a call over the network, or a write to a granted folder") from None
        except Error as error:
            raise Unchecked(f"the run could not be made ({error.code})") from None

    def _fits(self, cells: Iterable[str], *changed: str) -> bool:
        """Return whether a run of these cells can go on from the shared ones, although the `changed` ones differ."""
        last = self._indexes[self._shared[-1]] if self._shared else -1
        lacks_one = any(self._indexes[id] < last and id not in self._shared for id in cells)
        return not lacks_one and all(self._indexes[id] > last for id in changed)

    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _seconds_of(self, cells: Iterable[str]) -> float:
        return sum(self._first.seconds.get(id, 0.0) for id in cells)
