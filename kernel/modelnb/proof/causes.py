"""Finds why a clean run differs. A cause is named only together with its evidence."""

import contextlib
import os
from collections.abc import Iterator

from modelnb import pins
from modelnb.errors import InputError
from modelnb.notebook import header, parameters, record, seeding
from modelnb.notebook.cells import Notebook, all_code, code_cells, name_of, ours, role_of
from modelnb.text import clip, list_first

from . import chained, provenance
from .baseline import baselines, cells_removed, recorded_entries, runs, unchanged_cells, unchecked
from .cell_results import written_differences
from .compare import compare, masks_of
from .error_causes import is_other_python, stored_python
from .evidence import Evidence
from .result import Cause
from .run_setup import describe_machine
from .runner import CleanRun


def changed_inputs(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    """Yield the inputs that are not as recorded. They make a run differ even when no output shows it."""
    for tool in sorted(run.dispatcher.changed):
        cure = "If the new result is right, run `modelnb record`. Without `--fresh-tools` the old one is used."
        yield Evidence("data", f"The tool {tool} gives another result than it gave when the run was recorded.", cure)
    now, unchanged = provenance.inputs(run.files), unchanged_cells(notebook)
    # When ids have been renumbered, the last code cell stands for the one that read the file.
    ids = [cell["id"] for _, cell in code_cells(notebook)]
    for path, then in provenance.inputs(provenance.recorded(notebook)).items():
        readers = [then.cell] if then.cell in ids else ids[-1:]
        still_wanted = run.failed_at is not None or not unchanged.isdisjoint(readers)
        if path in now and then.sha256 != now[path].sha256:
            sizes = f"{then.size:,} bytes then, {now[path].size:,} now"
            if then.size == now[path].size:
                sizes = "other content of the same size"
            author = chained.who_changed(then, now[path])
            yield Evidence("data", f"{path} has changed since it was recorded ({sizes}).{author}")
        elif path not in now and still_wanted and _is_missing(path, run):
            cure = "Put it back, grant it with `--data`, or replay on the stored copy with `--recorded-data`."
            if then.author:
                cure = f"Run `modelnb record` on {clip(then.author, 200)}, which wrote it, or use `--recorded-data`."
            yield Evidence("data", f"{path} was read when the run was recorded, and is missing or out of reach.", cure)


def new_inputs(notebook: Notebook, run: CleanRun) -> set[str]:
    """Return the files that the same code did not read before, such as a new one in a folder that it lists."""
    if "files" not in ours(notebook):
        return set()
    then, unchanged = provenance.inputs(provenance.recorded(notebook)), unchanged_cells(notebook)
    new = {path for path, now in provenance.inputs(run.files).items() if path not in then and now.cell in unchanged}
    new = {path for path in new if run.setup.project.place(path) not in run.assumed_inputs}
    if new and ours(notebook).get("unwatched_reads") and run.workspace.monitor.is_active:
        gap = (
            f"Not all reads of the recorded run were watched, so the record has no hash of "
            f"{list_first(sorted(new), 5)} to check. `modelnb record` adds it."
        )
        if gap not in run.gaps:
            run.gaps.append(gap)
            run.notes.append(gap)
        return set()
    # Only records from format 1 lack the time zone, also after their notebook is upgraded.
    if not new or "timezone" in record.platform(notebook):
        return new
    if unknown := {path for path in new if _format_1_could_miss(path, notebook, run)}:
        note = f"The record has no hash of {list_first(sorted(unknown), 5)} to check. `modelnb record` adds it."
        if note not in run.notes:
            run.notes.append(note)
    return new - unknown


def _format_1_could_miss(name: str, notebook: Notebook, run: CleanRun) -> bool:
    """Return whether a file may have been read all along: format 1 missed absolute paths that no cell spells out."""
    path = run.setup.project.place(name)
    return path.parent not in run.listed and path.name not in all_code(notebook)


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


def disagreements(notebook: Notebook, run: CleanRun, again: CleanRun) -> Iterator[int]:
    """Yield the index of each cell in which two clean runs differ."""
    masks = masks_of(notebook)
    files = written_differences(run.files, lambda record: provenance.written_content(record, run.workspace), again)
    for index, cell in code_cells(notebook):
        if index in run.cells and index in again.cells and not unchecked(cell):
            shown = compare(run.cells[index].outputs, again.cells[index].outputs, masks)
            found = [shown, *files.get(cell["id"], [])]
            if any(each.status == "differs" for each in found):
                yield index


def first_disagreement(notebook: Notebook, run: CleanRun, again: CleanRun) -> tuple[int, Evidence] | None:
    """Return the index of the first cell in which two clean runs differ, with that as evidence."""
    index = next(disagreements(notebook, run, again), None)
    if index is None:
        return None
    text, cure = f"Two clean runs disagree at {name_of(index, notebook['cells'][index])}.", ""
    top, found = header.own_cell(notebook), header.find(notebook)
    # These modules are imported only when workers start.
    has_workers = any(".popen_" in name for name in run.modules)
    if found is None or found.seed is None:
        text += " The notebook has no header, so nothing seeds its random numbers."
        cure = "`modelnb record` adds one. If it still differs then, look for the clock or `uuid4`."
    elif has_workers and top and not seeding.seeds_workers(top["source"]):
        text += " The code starts worker processes, which this header does not seed."
        step = "" if found.seed_workers else "Set `seed-workers = true` under `[tool.modelnb]` in the header. "
        cure = f"{step}Run `modelnb record` to seed them, or give each estimator and each draw its own seed."
    return index, Evidence("nondeterminism", text, cure)


def out_of_order(notebook: Notebook, first: int) -> Iterator[Evidence]:
    """Yield evidence if the execution counts show that other cells than those above ran before the one at `first`."""
    above = [cell for index, cell in code_cells(notebook) if index <= first and runs(cell)]
    # Our header may have been added since.
    counts = [cell["execution_count"] for cell in above if cell["execution_count"] or role_of(cell) != "header"]
    # Recording again leaves each cell its count, so that there may be gaps and repeats.
    entries = recorded_entries(notebook)
    places = [entries.get(index, {}).get("at") for index, cell in code_cells(notebook) if index <= first and runs(cell)]
    if counts == [place and max(1, int(place)) for place in places]:
        return
    # A cell that was the first to run had no state to depend on.
    if notebook["cells"][first]["execution_count"] not in (None, 1) and counts != list(range(1, len(counts) + 1)):
        text = "Two clean runs agree, and the stored outputs are not from one run from the top"
        yield Evidence("hidden-state", f"{text} (counts {list_first([count or '-' for count in counts], 12)}).")


def other_setup(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    """Yield the differences in machine, Python and imports. These rarely matter, so they are the last resort."""
    then, now = record.platform(notebook), describe_machine(run.setup)
    for key in ("system", "machine", "cpu", "cpus", "threads"):
        if then.get(key, now[key]) != now[key]:
            yield Evidence("platform", f"The run was recorded with {key} {then[key]}; here it is {now[key]}.")
    if is_other_python(notebook, run):
        text = f"The stored run was on Python {stored_python(notebook)}; this is {now['python']}."
        cure = "Install that Python and name it as `requires-python`, or accept the new results with `modelnb record`."
        yield Evidence("environment", text, cure)
    if "packages" in ours(notebook):
        used, recorded = pins.needed(run.setup.environment, run.modules).pins, record.packages(notebook)
        if extra := [pin for pin in used if pin.partition("==")[0] not in recorded]:
            text = f"This run imported what the recorded one did not: {list_first(extra, 8)}."
            yield Evidence("environment", text, "Replay in an environment without them, or run `modelnb record`.")


def _other_packages(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    environment, found = run.setup.environment, header.find(notebook)
    recorded = record.packages(notebook)
    unpinned = {each["name"] for each in ours(notebook).get("unpinned", [])}
    for name, version in recorded.items():
        now = environment.distributions[name].version if name in environment.distributions else None
        if now != version:
            cure = (
                "No pin can bring it back: install that version, or run `modelnb record`." if name in unpinned else ""
            )
            text = f"{name} was {version} when the run was recorded, and is {now or 'missing'}."
            yield Evidence("environment", text, cure)
    # With --current-env, a block that holds more than pins does not stop the run.
    with contextlib.suppress(InputError):
        for mismatch in pins.mismatches(environment, found.pins, found.python) if found else ():
            if mismatch.name not in recorded:
                yield Evidence("environment", f"{pins.describe([mismatch])}.")


def _is_missing(name: str, run: CleanRun) -> bool:
    """Return whether an input is gone. The notebook supplies `name`, so a path that the sandbox hides is not read."""
    path = run.setup.project.folder / name
    return not provenance.in_reach(path, run.setup) or not os.path.isfile(path)
