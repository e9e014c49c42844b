"""Compares a clean run with the notebook, cell by cell and file by file."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, errors_in, ours
from modelnb.sanitize import UNSAVED, clean_output
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.link import HINT_MARK
from modelnb.text import clip

from . import provenance
from .baseline import Baseline, baselines, raises, runs, unchecked
from .compare import (
    Comparison,
    Masks,
    compare_files,
    compare_shown,
    compare_with_digest,
    has_digest,
    hidden,
    masked_whole,
    masks_of,
)
from .provenance import FileRecord
from .result import CellResult
from .runner import CleanRun

MAX_SHOWN_FILES = 6
# Enough for all that an expectations cell says of a table.
MAX_ERROR_CHARACTERS = 5000


def has_baseline(notebook: Notebook) -> bool:
    return any(expected.outputs is not None or expected.digest for expected in baselines(notebook).values())


def compare_cells(notebook: Notebook, run: CleanRun) -> list[CellResult]:
    expected = baselines(notebook)
    comparable = has_baseline(notebook)
    stripped = not any(each.outputs for each in expected.values())
    files = _files_against_record(notebook, run)
    masks, allowed = masks_of(notebook), run.setup.settings.output_allow
    results = []
    for index, cell in code_cells(notebook):
        actual = run.cells.get(index)
        if actual is None and runs(cell):
            results.append(CellResult(index, cell["id"], "not-run"))
        elif actual is None:
            results.append(CellResult(index, cell["id"], "unchecked" if cell["source"].strip() else "same"))
        elif index == run.failed_at or _other_error(cell, expected[index], actual):
            results.append(CellResult(index, cell["id"], "error", error_text(actual.outputs)))
        elif unchecked(cell) or not comparable or (expected[index].never_run and actual.outputs):
            results.append(CellResult(index, cell["id"], "unchecked"))
        else:
            parts = [_compare(expected[index], actual.outputs, allowed, masks, stripped=stripped)]
            if parts[0].status != "differs":
                parts += [_compare_hidden(expected[index], actual.outputs, masks), *hidden.gaps(actual.outputs)]
            if all_masked := masked_whole(actual.outputs, masks):
                parts.append(Comparison("unchecked", "The notebook's masks leave nothing of an output to compare."))
            found = _worst([*parts, *files.get(cell["id"], [])])
            partly = found.status == "unchecked" and not all_masked
            results.append(CellResult(index, cell["id"], found.status, found.diff, _partly=partly))
    return results


def error_text(outputs: Sequence[Output]) -> str:
    error = errors_in(outputs)[-1]
    hints = [line.removeprefix(HINT_MARK) for line in error["traceback"][-1:] if line.startswith(HINT_MARK)]
    return "\n".join([f"{error['ename']}: {clip(error['evalue'], MAX_ERROR_CHARACTERS)}", *hints])


def _other_error(cell: Cell, expected: Baseline, actual: CellRun) -> bool:
    """Return whether the cell raised an error of another kind than the recorded one."""
    names = [output["ename"] for output in errors_in(actual.outputs)]
    return actual.status == "error" and not raises(cell) and expected.error not in names


def filtered(outputs: Sequence[Output], allowed: Collection[str]) -> list[Output]:
    """Return a run's outputs as they would be saved, still with the notes that a comparison needs."""
    return [clean_output(each, allowed) | ({UNSAVED: each[UNSAVED]} if UNSAVED in each else {}) for each in outputs]


def _compare(
    expected: Baseline, actual: list[Output], allowed: Collection[str], masks: Masks, *, stripped: bool
) -> Comparison:
    # The digest is taken only where it decides, since it decodes each image.
    if not expected.outputs and expected.digest is not None:
        if expected.outputs is not None and not actual and not stripped:
            return Comparison("same")
        return compare_with_digest(expected.digest, actual, masks)
    stored = expected.outputs or []
    direct = compare_shown(stored, actual, masks)
    as_saved = filtered(actual, allowed) if direct.status != "same" else actual
    if as_saved == actual:
        return direct
    # The notebook holds what the filter let through; only the digest covers the rest.
    through_filter = compare_shown(stored, as_saved, masks)
    if through_filter.status == "same" and expected.digest and not has_digest(actual, expected.digest, masks):
        return Comparison("differs", "A part of the output that the filter removes has changed.")
    return direct if direct.status == "close" and through_filter.status != "same" else through_filter


def _compare_hidden(expected: Baseline, actual: list[Output], masks: Masks) -> Comparison:
    """Compare what the outputs don't show. A saved display tells of its own tables, and the record of the rest."""
    now = hidden.summary(actual, masks)
    if not now:
        return Comparison("same")
    # Another kernel may have replaced the outputs since they were recorded.
    recorded, stored = expected.digest, expected.outputs or []
    is_current = recorded is not None and (
        not stored or any(has_digest(each, recorded, masks) for each in (actual, stored))
    )
    then = expected.record if is_current else {}
    saved = hidden.summary(stored, masks)
    if "tables" in saved and "tables" in now and saved["tables"]["count"] == now["tables"]["count"]:
        then = then | saved
    return hidden.compare_summaries(then, now)


def written_differences(
    before: Sequence[FileRecord], content_of: Callable[[FileRecord], bytes | None], run: CleanRun
) -> dict[str, list[Comparison]]:
    """Return the written files that differ from those `before`, by the id of the cell that writes them."""
    then, now = provenance.written(before), provenance.written(run.files)
    found: dict[str, list[Comparison]] = {}
    for path in sorted(then.keys() | now.keys()):
        if path not in now or path not in then:
            change = "is no longer written" if path in then else "was not written before"
            result = Comparison("differs", f"The file {path} {change}.")
        elif now[path].sha256 != then[path].sha256:
            old, new = content_of(then[path]), provenance.written_content(now[path], run.workspace)
            result = compare_files(path, old, new)
            what = "is unchecked" if result.status == "unchecked" else "has other content"
            result = replace(result, diff=f"The file {path} {what}.\n{result.diff}".strip())
        else:
            continue
        if result.status != "same":
            found.setdefault((now.get(path) or then[path]).cell, []).append(result)
    return found


def _files_against_record(notebook: Notebook, run: CleanRun) -> dict[str, list[Comparison]]:
    expected = {notebook["cells"][index]["id"]: each for index, each in baselines(notebook).items()}
    checked = [cell["id"] for index, cell in code_cells(notebook) if index in run.cells and not unchecked(cell)]
    if "files" not in ours(notebook) or not checked or run.failed_at is not None:
        return {}
    found: dict[str, list[Comparison]] = {}
    content_of = partial(provenance.recorded_content, run.setup.notebook and run.setup.notebook.parent)
    for cell, results in written_differences(provenance.recorded(notebook), content_of, run).items():
        # A cell that is gone can't be named. One that is newer than the record has nothing to be compared with.
        if cell not in expected or expected[cell].digest is not None:
            found.setdefault(cell if cell in expected else checked[-1], []).extend(results)
    return found


def _worst(results: Sequence[Comparison]) -> Comparison:
    """Return the worst status with its diffs. A cell that differs also shows what is only close."""
    worst = max((each.status for each in results), key=["same", "close", "unchecked", "differs"].index)
    shown = [each.diff for each in results if each.diff and (each.status == "unchecked") == (worst == "unchecked")]
    return Comparison(worst, "\n".join(shown[:MAX_SHOWN_FILES]))
