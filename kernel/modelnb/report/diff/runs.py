"""Compares two runs: two saved ones, or a saved one and its replay."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from modelnb.notebook import questions, table_notes
from modelnb.notebook.cells import code_cells, ours
from modelnb.notebook.expand import expand_cells
from modelnb.proof import run_view, toolcalls
from modelnb.proof.result import ReplayResult
from modelnb.proof.run_view import RunView
from modelnb.text import list_and_count

from .answers import compare_answers
from .cells import compare_saved
from .inputs import compare_packages, compare_parameters, compare_used_files
from .result import AGREEING, CellChange, DiffResult, Verdict


def diff_files(old_path: Path, new_path: Path) -> DiffResult:
    """Compare the runs that two notebooks hold. Nothing is run."""
    old, new = _expanded(run_view.of_file(old_path)), _expanded(run_view.of_file(new_path))
    return _compare(old_path, new_path, old, new, compare_saved(old.notebook, new.notebook))


def diff_replay(result: ReplayResult) -> DiffResult | None:
    """Compare a replay with the saved run. The cells keep the replay's statuses, which also cover written files."""
    if result._runs is None or result.notebook is None:
        return None
    old, new = result._runs
    cells = [
        CellChange(each.id, at, at, each.status, each.detail, old.notebook["cells"][at], new.notebook["cells"][at])
        for each in result.cells
        for at in [each.index]
    ]
    found = _compare(result.notebook, result.notebook, old, new, cells)
    inputs = [each for each in found.files if each.access == "read"]
    return replace(found, files=inputs, input_changes=result.input_changes)


def _expanded(run: RunView) -> RunView:
    """Return the run with real cells for the questions that were answered inside a cell."""
    if not any(questions.is_question(cell["source"]) for _, cell in code_cells(run.notebook)):
        return run
    notebook = copy.deepcopy(run.notebook)
    expand_cells(notebook, ())
    return replace(run, notebook=notebook)


def _compare(old_path: Path, new_path: Path, old: RunView, new: RunView, cells: list[CellChange]) -> DiffResult:
    answers = compare_answers(old.notebook, new.notebook, cells)
    parameters, packages, files = compare_parameters(old, new), compare_packages(old, new), compare_used_files(old, new)
    was, now = (table_notes.in_cells(run.notebook["cells"]).input_changes for run in (old, new))
    tools = _changed_tools(old, new)
    gaps = [*_unchecked_cells(cells), *_unrecorded(old, new)]
    gaps += [f"{each.path}: {each.detail}" for each in files if each.status == "unchecked"]
    statuses = [*(each.status for each in answers), *(each.status for each in files), *(each.status for each in cells)]
    verdict: Verdict = "partly-checked" if gaps else "same"
    if parameters or packages or tools or any(status not in AGREEING for status in statuses):
        verdict = "differs"
    elif any(cell._is_unknown for cell in cells):
        verdict = "unverified"
    return DiffResult(
        old_path,
        new_path,
        verdict,
        answers,
        [field for each in answers for field in each.fields],
        parameters,
        files,
        packages,
        [cell for cell in cells if cell.status != "same"],
        [*(line for line in now if line not in was), *tools],
        gaps,
    )


def _changed_tools(old: RunView, new: RunView) -> list[str]:
    """Name the host tools whose results differ. They are inputs, as files are."""
    if old.files is None or new.files is None:
        return []
    was, now = ({(each.tool, each.sha256) for each in toolcalls.recorded(run.notebook)} for run in (old, new))
    return [f"The tool {tool} gave another result." for tool in sorted({tool for tool, _ in was ^ now})]


def _unchecked_cells(cells: list[CellChange]) -> Iterator[str]:
    """Yield each reason once, with its cells."""
    by_reason: dict[str, list[int]] = {}
    for cell in cells:
        if cell.status == "unchecked" and cell.index is not None:
            by_reason.setdefault(" ".join(cell.detail.splitlines()), []).append(cell.index + 1)
    for reason, numbers in by_reason.items():
        yield f"Cell{'s' if len(numbers) > 1 else ''} {list_and_count(numbers, 12)}: {reason}"


def _unrecorded(old: RunView, new: RunView) -> Iterator[str]:
    for what, (was, now) in {"Files": (old.files, new.files), "Packages": (old.packages, new.packages)}.items():
        if was is None and now is None:
            yield f"{what}: neither run has a record of them. `modelnb record` stores one."
        elif was is None or now is None:
            which = "old" if was is None else "new"
            yield f"{what}: the {which} run has no record of them. `modelnb record` stores one."
    if any(ours(run.notebook).get("unwatched_reads") for run in (old, new)):
        yield "Files: not all reads were watched, so an input may be missing from the record."
