"""Finds why a clean run differs. A cause is named only together with its evidence."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from modelnb import pins
from modelnb.errors import InputError
from modelnb.notebook import header, parameters
from modelnb.notebook.cells import Notebook, code_cells, name_of, ours
from modelnb.text import clip, list_first

from . import provenance
from .baseline import baselines, cells_removed, unchanged_cells, unchecked
from .cell_results import written_differences
from .compare import compare
from .result import Cause
from .run_setup import describe_machine
from .runner import CleanRun


@dataclass(frozen=True)
class Evidence:
    cause: Cause
    text: str


def changed_inputs(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    """Yield the inputs that are not as recorded. They make a run differ even when no output shows it."""
    for tool in sorted(run.dispatcher.changed):
        yield Evidence("data", f"The tool {tool} gives another result than it gave when the run was recorded.")
    now, unchanged = provenance.inputs(run.files), unchanged_cells(notebook)
    # When ids have been renumbered, the last code cell stands for the one that read the file.
    ids = [cell["id"] for _, cell in code_cells(notebook)]
    for path, then in provenance.inputs(provenance.recorded(notebook)).items():
        readers = [then.cell] if then.cell in ids else ids[-1:]
        still_wanted = run.failed_at is not None or not unchanged.isdisjoint(readers)
        if path in now and then.sha256 != now[path].sha256:
            sizes = f"{then.size:,} bytes then, {now[path].size:,} now"
            yield Evidence("data", f"{path} has changed since it was recorded ({sizes}).")
        elif path not in now and still_wanted and _is_missing(path, run):
            yield Evidence("data", f"{path} was read when the run was recorded, and is missing or out of reach.")


def new_inputs(notebook: Notebook, run: CleanRun) -> set[str]:
    """Return the files that the same code did not read before, such as a new one in a folder that it lists."""
    if "files" not in ours(notebook):
        return set()
    then, unchanged = provenance.inputs(provenance.recorded(notebook)), unchanged_cells(notebook)
    return {path for path, now in provenance.inputs(run.files).items() if path not in then and now.cell in unchanged}


def changes_before(notebook: Notebook, run: CleanRun, first: int) -> Iterator[Evidence]:
    """Yield the changes to code and packages that could have reached the cell at index `first`."""
    expected = baselines(notebook)
    for index, cell in code_cells(notebook):
        if index <= first and expected[index].edited and cell["source"].strip():
            cause: Cause = "parameters" if parameters.is_parameters(cell) else "code"
            yield Evidence(cause, f"The source of {name_of(index, cell)} is not the recorded one.")
    if removed := cells_removed(notebook):
        yield Evidence("code", f"Cells of the recorded run are gone or moved: {removed}.")
    yield from _other_packages(notebook, run)


def in_the_error(run: CleanRun, first: int) -> Iterator[Evidence]:
    last = run.cells[first].outputs[-1] if run.cells[first].outputs else {}
    if last.get("ename") == "ModuleNotFoundError":
        yield Evidence("environment", f"A package is missing: {clip(last['evalue'], 200)}.")
    elif last.get("ename") == "OpenQuestion":
        yield Evidence("code", "The notebook holds a question that is not yet cells.")
    elif last.get("ename") == "ToolError" and run.dispatcher.missed:
        yield Evidence("data", f"A call to {list_first(sorted(run.dispatcher.missed), 5)} has no recorded result.")
    elif last.get("ename") == "FileNotFoundError":
        yield Evidence("data", f"A file is missing: {clip(last['evalue'], 200)}.")


def first_disagreement(notebook: Notebook, run: CleanRun, again: CleanRun) -> tuple[int, Evidence] | None:
    """Return the index of the first cell in which two clean runs differ, with that as evidence."""
    files = written_differences(run.files, lambda record: provenance.written_content(record, run.workspace), again)
    for index, cell in code_cells(notebook):
        if index in run.cells and index in again.cells and not unchecked(cell):
            found = [compare(run.cells[index].outputs, again.cells[index].outputs), *files.get(cell["id"], [])]
            if any(each.status == "differs" for each in found):
                return index, Evidence("nondeterminism", f"Two clean runs disagree at {name_of(index, cell)}.")
    return None


def out_of_order(notebook: Notebook, first: int) -> Iterator[Evidence]:
    """Yield evidence if the execution counts show that the stored outputs are not from one run from the top."""
    counts = [cell["execution_count"] for _, cell in code_cells(notebook) if cell["source"].strip()]
    counts = [count for count in counts if count is not None]
    count = notebook["cells"][first]["execution_count"]
    # A cell that was the first to run had no state to depend on.
    if count is not None and count > 1 and counts != list(range(1, len(counts) + 1)):
        text = "Two clean runs agree, and the stored outputs are not from one run from the top"
        yield Evidence("hidden-state", f"{text} (counts {list_first(counts, 12)}).")


def other_setup(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    """Yield the differences in machine, Python and imports. These rarely matter, so they are the last resort."""
    then, now = ours(notebook).get("platform", {}), describe_machine(run.setup)
    for key in ("system", "machine", "cpu", "cpus", "threads"):
        if then.get(key, now[key]) != now[key]:
            yield Evidence("platform", f"The run was recorded with {key} {then[key]}; here it is {now[key]}.")
    python = then.get("python") or notebook["metadata"].get("language_info", {}).get("version")
    if python and str(python).split(".")[:2] != now["python"].split(".")[:2]:
        yield Evidence("environment", f"The stored run was on Python {str(python)[:20]}; this is {now['python']}.")
    if "packages" in ours(notebook):
        used = pins.needed(run.setup.environment, run.modules).pins
        if extra := [pin for pin in used if pin.partition("==")[0] not in ours(notebook)["packages"]]:
            yield Evidence("environment", f"This run imported what the recorded one did not: {list_first(extra, 8)}.")


def _other_packages(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    environment, found = run.setup.environment, header.find(notebook)
    recorded: dict[str, str] = ours(notebook).get("packages", {})
    for name, version in recorded.items():
        now = environment.distributions[name].version if name in environment.distributions else None
        if now != version:
            yield Evidence("environment", f"{name} was {version} when the run was recorded, and is {now or 'missing'}.")
    # With --current-env, a block that holds more than pins does not stop the run.
    with contextlib.suppress(InputError):
        for mismatch in pins.mismatches(environment, found.pins, found.python) if found else ():
            if mismatch.name not in recorded:
                yield Evidence("environment", f"{pins.describe([mismatch])}.")


def _is_missing(name: str, run: CleanRun) -> bool:
    """Return whether an input is gone. The notebook supplies `name`, so a path that the sandbox hides is not read."""
    path = run.setup.project.folder / name
    return not provenance.in_reach(path, run.setup) or not os.path.isfile(path)
