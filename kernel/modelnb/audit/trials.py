"""Finds out what each finding's other reading moves, with as few cells as that takes."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from modelnb.notebook import answer
from modelnb.notebook.cells import Notebook, code_cells
from modelnb.notebook.findings import Finding, Move
from modelnb.proof.baseline import last_error
from modelnb.subkernel.setup import Setup
from modelnb.text import list_first

from . import disclosed, loader_doubts, moves, variants
from .reach import Reach
from .reruns import OutOfTime, Reruns, Unchecked
from .watched_run import WatchedRun

# The guest ends a finding's key so if it is about a whole table that a query reads, as each step on that file does.
_OF_A_QUERIED_TABLE = ":queried"


class Trials:
    """`results` are the ids of the cells whose outputs count, and `names` says how a message names each cell."""

    def __init__(
        self,
        setup: Setup,
        notebook: Notebook,
        first: WatchedRun,
        results: Collection[str],
        names: dict[str, str],
        seconds: float,
        on_note: Callable[[str], None],
    ) -> None:
        self._notebook = variants.without_checks(notebook, first)
        self._first = first
        self._names = names
        self._on_note = on_note
        self._indexes = {cell["id"]: index for index, cell in code_cells(notebook)}
        self._reach = Reach(self._notebook, first, results)
        self._reruns = Reruns(setup, self._notebook, first, seconds)
        # The runs without any other reading, by their cells.
        self._controls: dict[tuple[str, ...], WatchedRun] = {}
        # By a finding's key, the same finding in each cell that has it.
        self._twins: dict[str, list[Finding]] = {}
        # By the reason, the cell of each finding that was not checked.
        self._unchecked: dict[str, list[str]] = {}

    async def judge(self, findings: Sequence[Finding]) -> tuple[list[Finding], list[str]]:
        """Return the findings, each with what its other reading moves, and notes on those that were not checked."""
        judged = [replace(each, checked=not self._reach.results_of([each])) for each in self._once_each(findings)]
        places = [place for place, each in enumerate(judged) if each.reading and not each.checked]
        places.sort(key=lambda place: self._rank(judged[place]))
        waiting = [(judged[place].cell, self._fewest_cells([judged[place]])) for place in places]
        with contextlib.closing(self._reruns):
            for done, place in enumerate(places):
                judged[place] = await self._alone(judged[place], waiting[done:])
            quiet = [place for place in places if judged[place].checked and not judged[place].moves]
            together, moved = await self._together([judged[place] for place in quiet])
        for place in quiet:
            if judged[place] in together:
                others = "another finding" if len(together) == 2 else f"{len(together) - 1} other findings"
                reading = f"{judged[place].reading}, and the other reading of {others}"
                judged[place] = replace(judged[place], reading=reading, moves=moved)
        return judged, [self._note(why, cells) for why, cells in self._unchecked.items()]

    def _once_each(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return a queried file's finding only for the first cell where it can matter. Its reading holds for all."""
        alike: dict[object, list[Finding]] = {}
        for place, each in enumerate(findings):
            alike.setdefault(each.id if each._key.endswith(_OF_A_QUERIED_TABLE) else place, []).append(each)
        firsts = []
        for group in alike.values():
            twins = [each for each in group if self._reach.results_of([each])] or group
            self._twins[twins[0]._key] = twins if len(twins) > 1 else []
            out_of_reach = (id for id in twins[0]._out_of_reach if all(id in each._out_of_reach for each in twins))
            firsts.append(replace(twins[0], _out_of_reach=tuple(out_of_reach)))
        return firsts

    def _with_twins(self, findings: Sequence[Finding]) -> list[Finding]:
        return [twin for each in findings for twin in self._twins.get(each._key) or [each]]

    def _rank(self, finding: Finding) -> tuple[bool, int]:
        """Time may run out, so findings on columns that no code below names come last."""
        start = self._indexes[finding.cell]
        below = "\n".join(cell["source"] for index, cell in code_cells(self._notebook) if index >= start)
        return bool(finding.columns) and not any(name in below for name in finding.columns), start

    async def _alone(self, finding: Finding, waiting: list[tuple[str, list[str]]]) -> Finding:
        """`waiting` has the cell, and the cells to run, of this finding and of each that is tried after it."""
        try:
            if not self._reruns.has_time_for(waiting[0][1]):
                raise OutOfTime
            self._on_note(f"Trying another reading of {self._names[finding.cell]}.")
            later = (cells for id, cells in waiting if self._indexes[id] >= self._indexes[finding.cell])
            needs = list(filter(self._reruns.has_time_for, later))
            # One more run follows if anything moves.
            self._reruns.share({id for cells in needs for id in cells}, finding.cell, len(needs) + 1)
            return replace(finding, moves=await self._moves([finding]), checked=True)
        except Unchecked as reason:
            self._unchecked.setdefault(str(reason), []).append(finding.cell)
            return finding

    async def _together(self, quiet: list[Finding]) -> tuple[list[Finding], list[Move]]:
        """Return findings that move nothing alone, but do together, and their moves. Two can each hide the other."""
        moved = await self._moves_if_known(quiet) if len(quiet) > 1 else []
        if not moved:
            return [], []
        together = quiet
        for finding in quiet:
            fewer = [each for each in together if each is not finding]
            if len(fewer) > 1 and (still := await self._moves_if_known(fewer)):
                together, moved = fewer, still
        return together, moved

    async def _moves_if_known(self, findings: list[Finding]) -> list[Move]:
        top = min((each.cell for each in findings), key=self._indexes.__getitem__)
        self._reruns.share(self._fewest_cells(findings), top, 2)
        try:
            return await self._moves(findings)
        except Unchecked:
            return []

    def _fewest_cells(self, findings: Sequence[Finding]) -> list[str]:
        return self._reach.choices(self._reach.results_of(self._with_twins(findings)))[0]

    async def _moves(self, findings: Sequence[Finding]) -> list[Move]:
        """Return what these readings move together. Raises Unchecked.

        A difference counts only if the same cells give the first run's results without the readings. If they don't,
        more cells are tried. What differs even after all of them is taken to differ in every run, as a time does.
        """
        findings = self._with_twins(findings)
        results = self._reach.results_of(findings)
        *fewer, every = self._reach.choices(results)
        for cells in fewer:
            if (known := self._controls.get(tuple(cells))) and not self._agrees(known, results):
                continue
            run = await self._reruns.run(cells, findings)
            if self._agrees(run, results) or self._agrees(await self._control(cells, results), results):
                return self._conclude(findings, results, run, [])
        run = await self._reruns.run(every, findings)
        if not self._differences(run, results):
            return self._conclude(findings, results, run, [])
        control = await self._control(every, results)
        if failure := self._failure(control):
            raise Unchecked(f"the notebook does not run as it did at first: {failure}")
        return self._conclude(findings, results, run, self._differences(control, results))

    async def _control(self, cells: list[str], results: list[str]) -> WatchedRun:
        """Return a run without any other reading. If time is up, the first one stands for it where the graph allows."""
        if tuple(cells) not in self._controls:
            try:
                self._controls[tuple(cells)] = await self._reruns.run(cells)
            except OutOfTime:
                if not set(self._reach.needed_for(results)) <= set(cells):
                    raise
                return self._first
        return self._controls[tuple(cells)]

    def _conclude(
        self, findings: Sequence[Finding], results: list[str], run: WatchedRun, noise: list[Move]
    ) -> list[Move]:
        """Return the moves in a run, unless it has none and does not show that there is none. Raises Unchecked."""
        differences, failure = self._differences(run, results), self._failure(run)
        is_alone = len({each.id for each in findings}) == 1
        if not failure and is_alone and not all(_was_applied(each, run) for each in findings):
            raise Unchecked("it could not be applied")
        if disclosed.only_report(differences, findings, self._notebook, self._first, run):
            differences = []
        if moved := moves.beyond(differences, noise):
            return moved
        if failure:
            raise Unchecked(failure)
        if differences:
            raise Unchecked("only results that differ in every run have changed")
        if any(self._has_new_doubt(run, id) for id in results):
            raise Unchecked("it changes the data behind a statement that the answer types, and does not compute")
        if any(self._reach.is_only_in_sample(each, results) for each in findings):
            raise Unchecked("it was seen in a large table's sample, and the reading can't be applied to all its rows")
        return []

    def _agrees(self, run: WatchedRun, results: list[str]) -> bool:
        return not self._failure(run) and not self._differences(run, results)

    def _differences(self, run: WatchedRun, results: list[str]) -> list[Move]:
        """Compare the results above the first cell that fails. After a refused call of a tool, none can be trusted."""
        ran, failed = list(run.outputs), self._failed_cell(run)
        sound = ran[: ran.index(failed)] if failed else ran
        if self._missed_tools(run):
            return []
        return moves.between(self._notebook, [id for id in results if id in sound], self._first, run)

    def _failure(self, run: WatchedRun) -> str:
        if missed := self._missed_tools(run):
            return f"it then calls {list_first(missed, 3)} in a way of which no result is recorded"
        if id := self._failed_cell(run):
            error = str(last_error(run.outputs[id]))[:80]
            return f"{self._names.get(id, 'the header')} then fails with {error}"
        return "" if run.is_complete else "the kernel then ends"

    def _missed_tools(self, run: WatchedRun) -> list[str]:
        return [each for each in run.missed_tools if each not in self._first.missed_tools]

    def _failed_cell(self, run: WatchedRun) -> str | None:
        """Return the first cell with an error that it did not have at first. One may be allowed to raise."""
        for id, outputs in run.outputs.items():
            if last_error(outputs) not in (None, "SystemExit", last_error(self._first.outputs.get(id, ()))):
                return id
        return run.failed

    def _has_new_doubt(self, run: WatchedRun, id: str) -> bool:
        was, now = (answer.unchecked_claims_in(each.outputs.get(id, ())) for each in (self._first, run))
        return not set(now) <= set(was)

    def _note(self, why: str, cells: list[str]) -> str:
        where = list_first([self._names[id] for id in dict.fromkeys(cells)], 3)
        if len(cells) == 1:
            return f"The other reading of a finding in {where} was not checked, since {why}."
        return f"The other reading of each of {len(cells)} findings in {where} was not checked, since {why}."


def _was_applied(finding: Finding, run: WatchedRun) -> bool:
    if finding.kind == loader_doubts.KIND:
        return loader_doubts.was_read_otherwise(finding, run)
    return any(each._key == finding._key and each.reading for each in run.findings)
