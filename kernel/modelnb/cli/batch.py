"""`modelnb batch`: run a notebook for each row of a grid, with a progress bar."""

import argparse
import asyncio
import contextlib
import time
from collections import Counter

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.notebook import answer, table_notes
from modelnb.notebook.findings import Finding
from modelnb.notebook.parameters import lines
from modelnb.sanitize import clean_terminal
from modelnb.sweep.batch import Request, batch
from modelnb.sweep.results import RunResult
from modelnb.text import clip

from . import INTERRUPTED
from .printing import show_result, tell

MAX_SHOWN_FAILURES = 10
MAX_SHOWN_TABLE_NOTES = 20


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(cell_timeout=arguments.cell_timeout)
    crossed = {name: given for name, *given in arguments.parameter}
    if len(crossed) < len(arguments.parameter) or not all(crossed.values()) or not (crossed or arguments.grid):
        raise InputError("usage", "Give --grid FILE, or -p NAME VALUE... once for each parameter, or both.")
    options = {"jobs": arguments.jobs, "scheduler": arguments.scheduler, "cache": not arguments.no_cache}
    options["audit"] = arguments.audit
    if arguments.report:
        from modelnb.report.sweep_pages import SweepPages

        options["pages"] = SweepPages(arguments.notebook)
    request = Request(arguments.notebook, arguments.grid, arguments.output, crossed, arguments.data, **options)
    with contextlib.closing(_Bar()) as bar:
        result = asyncio.run(batch(request, settings, bar.advance, bar.note))
    _tell_table_notes(result.runs)
    if result.interrupted:
        tell("Interrupted. The same command does what is left.")
    counts = Counter(each.status for each in result.runs) + Counter(cached=sum(each.cached for each in result.runs))
    saved = f"{result.summary} and {result.report}" if result.report else result.summary
    text = f"Saved {saved} ({', '.join(f'{name}: {count}' for name, count in counts.items())})."
    show_result(result, text, as_json=arguments.json)
    if result.interrupted:
        return INTERRUPTED
    if any(each.status != "ok" for each in result.runs):
        return 1
    if arguments.audit:
        return int(any(run.findings is None or _moving(run) for run in result.runs))
    return 0


def _moving(run: RunResult) -> list[Finding]:
    return [each for each in run.findings or () if each.moves and not each.accepted]


def _tell_table_notes(runs: list[RunResult]) -> None:
    """Tell each line once. Runs that differ only in another parameter have the same lines."""
    by_line: dict[str, list[RunResult]] = {}
    for run in runs:
        moving = [f"This moves an answer (finding {each.id}): {each.message}" for each in _moving(run)]
        for line in (*moving, *table_notes.as_text(run), *answer.marks_as_text(run)):
            by_line.setdefault(line, []).append(run)
    for line, sharing in list(by_line.items())[:MAX_SHOWN_TABLE_NOTES]:
        where = f"{len(sharing)} runs" if len(sharing) > 1 else f"with {_parameters_of(sharing[0])}"
        tell(f"{line} ({where})")
    if len(by_line) > MAX_SHOWN_TABLE_NOTES:
        tell(f"The summary has {len(by_line) - MAX_SHOWN_TABLE_NOTES} more lines on the inputs and the answers.")


def _parameters_of(run: RunResult) -> str:
    return clip(", ".join(lines(run.parameters).splitlines()), 200)


class _Bar:
    """The progress bar. Where stderr is not a terminal, it prints a line every ten seconds instead."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("Running", total=None)
        self._failures, self._logged = 0, time.monotonic()
        self._bar.start()

    def advance(self, run: RunResult, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)
        self._failures += run.status == "failed"
        if run.status == "failed" and self._failures <= MAX_SHOWN_FAILURES:
            self.note(f"Failed with {_parameters_of(run)}: {run.error}")
        if self._bar.disable and time.monotonic() - self._logged > 10:
            self._logged = time.monotonic()
            self.note(f"{done} of {total} runs are done.")

    def note(self, text: str) -> None:
        self._console.print(Text(clean_terminal(text)))

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
