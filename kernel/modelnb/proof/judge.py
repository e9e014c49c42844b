"""Holds a clean run against the notebook, cell by cell and file by file."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, ours
from modelnb.sanitize import clean_output
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.link import HINT_MARK

from . import provenance
from .baseline import Baseline, baselines, raises, unchecked
from .compare import Comparison, compare, outputs_digest
from .report import CellResult
from .runner import CleanRun, runs


def has_baseline(notebook: Notebook) -> bool:
    return any(expected.outputs is not None or expected.digest for expected in baselines(notebook).values())


def judge_cells(notebook: Notebook, run: CleanRun) -> list[CellResult]:
    expected = baselines(notebook)
    comparable = has_baseline(notebook)
    files = _written_differences(notebook, run) if run.failed_at is None else {}
    results = []
    for index, cell in code_cells(notebook):
        actual = run.cells.get(index)
        if actual is None:
            status = "not-run" if runs(cell) else "unchecked" if cell["source"].strip() else "same"
            results.append(CellResult(index, cell["id"], status))  # type: ignore[arg-type]
        elif index == run.failed_at or _other_error(cell, expected[index], actual):
            results.append(CellResult(index, cell["id"], "error", error_text(actual.outputs)))
        elif unchecked(cell) or not comparable:
            results.append(CellResult(index, cell["id"], "unchecked"))
        else:
            found = _compare(expected[index], actual.outputs, run.setup.settings.output_allow)
            if cell["id"] in files:
                found = Comparison("differs", "\n".join([*files[cell["id"]], found.diff]).strip())
            results.append(CellResult(index, cell["id"], found.status, found.diff))
    return [_with_outputs(result, notebook, run) for result in results]


def _with_outputs(result: CellResult, notebook: Notebook, run: CleanRun) -> CellResult:
    if result.status not in ("close", "differs", "error"):
        return result
    cell = notebook["cells"][result.index]
    return replace(result, _source=cell["source"], _expected=cell["outputs"], _actual=run.cells[result.index].outputs)


def error_text(outputs: Sequence[Output]) -> str:
    error = next(output for output in reversed(outputs) if output["output_type"] == "error")
    hints = [line.removeprefix(HINT_MARK) for line in error["traceback"][-1:] if line.startswith(HINT_MARK)]
    return "\n".join([f"{error['ename']}: {error['evalue'][:1000]}", *hints])


def _other_error(cell: Cell, expected: Baseline, actual: CellRun) -> bool:
    """A recorded error excuses only its own kind."""
    names = [output["ename"] for output in actual.outputs if output["output_type"] == "error"]
    return actual.status == "error" and not raises(cell) and expected.error not in names


def _compare(expected: Baseline, actual: list[Output], allowed: Collection[str]) -> Comparison:
    digest_agrees = expected.digest is not None and expected.digest == outputs_digest(actual)
    if not expected.outputs and expected.digest is not None:
        if digest_agrees or (expected.outputs is not None and not actual):
            return Comparison("same")
        shown = compare([], actual).diff
        return Comparison("differs", f"The outputs do not have the recorded digest. They are now:\n{shown}")
    stored = expected.outputs or []
    direct = compare(stored, actual)
    filtered = [clean_output(output, allowed) for output in actual] if direct.status != "same" else actual
    if filtered == actual:
        return direct
    # The notebook holds what the filter let through; only the digest covers the rest.
    through_filter = compare(stored, filtered)
    if through_filter.status == "same" and expected.digest is not None and not digest_agrees:
        return Comparison("differs", "A part of the output that the filter removes has changed.")
    return direct if direct.status == "close" else through_filter


def _written_differences(notebook: Notebook, run: CleanRun) -> dict[str, list[str]]:
    """By the id of the cell that writes the file."""
    expected = {notebook["cells"][index]["id"]: each for index, each in baselines(notebook).items()}
    if "files" not in ours(notebook) or not expected:
        return {}
    then = {record.path: record for record in provenance.recorded(notebook) if record.access == "written"}
    now = {record.path: record for record in run.files if record.access == "written"}
    ids = list(expected)
    found: dict[str, list[str]] = {}
    for path in sorted(then.keys() | now.keys()):
        if path not in now:
            cell, change = then[path].cell, "is no longer written"
        elif path not in then:
            if expected[now[path].cell].digest is None:
                continue
            cell, change = now[path].cell, "was not written before"
        elif now[path].sha256 != then[path].sha256:
            cell, change = now[path].cell, "has other content"
        else:
            continue
        found.setdefault(cell if cell in ids else ids[-1], []).append(f"The file {path} {change}.")
    return found
