"""What a notebook is run again in: its pinned environment, its thread counts, its recorded data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modelnb import pins, store
from modelnb.errors import UnavailableError
from modelnb.files import format_size
from modelnb.notebook import header
from modelnb.notebook.cells import Notebook, code_cells, ours
from modelnb.subkernel import installs
from modelnb.subkernel.setup import THREAD_VARIABLES, Setup, cpu_count

from . import provenance
from .baseline import runs

OnNote = Callable[[str], None]
MAX_THREADS = 1024


def as_recorded(setup: Setup, notebook: Notebook, on_note: OnNote, *, current_env: bool = False) -> Setup:
    """For a replay. The user's environment serves as long as it has every pin."""
    found = header.find(notebook)
    if not current_env and found and pins.mismatches(setup.environment, found.pins, found.python):
        setup = _pinned(setup, notebook, found, on_note)
    return _with_installs(_with_threads(setup, notebook), notebook)


def to_record(setup: Setup, notebook: Notebook, on_note: OnNote) -> Setup:
    """For a run that pins anew: the user's environment, unless they typed the pins or it lacks a package."""
    found = header.find(notebook)
    wrong = pins.mismatches(setup.environment, found.pins, found.python) if found else []
    if found and wrong and (found.format is None or any(each.installed is None for each in wrong)):
        setup = _pinned(setup, notebook, found, on_note)
    elif wrong:
        on_note(f"The notebook will be pinned to what is installed here: {pins.describe(wrong)}.")
    return _with_installs(setup, notebook)


def recorded_inputs(notebook: Notebook, setup: Setup) -> dict[Path, Path]:
    """The stored copy of each input, by the input's path. One that is not stored must still be as it was."""
    copies = {}
    for record in provenance.recorded(notebook):
        if record.access == "read":
            path = setup.project.place(record.path)
            if blob := store.find(record.sha256):
                copies[path] = blob
            elif provenance.current_hash(path, setup) != record.sha256:
                why = f"files above {format_size(store.MAX_BLOB_BYTES)} are not stored"
                why = why if record.size > store.MAX_BLOB_BYTES else "it is not in this machine's store"
                raise UnavailableError(
                    "data-not-stored",
                    f"The recorded {record.path} can't be had: {why}. Put it back, or replay a bundle "
                    "(`modelnb export --bundle`) from the machine that recorded it.",
                )
    return copies


def _pinned(setup: Setup, notebook: Notebook, found: header.Header, on_note: OnNote) -> Setup:
    hashes = ours(notebook).get("hashes", {})
    return replace(
        setup, environment=pins.pinned_environment(setup.environment, found.pins, hashes, found.python, on_note)
    )


def _with_threads(setup: Setup, notebook: Notebook) -> Setup:
    recorded = ours(notebook).get("platform", {}).get("threads", {})
    threads = dict(setup.threads)
    for name in THREAD_VARIABLES:
        count = recorded.get(name, 0)
        if 0 < count <= MAX_THREADS and count != threads.get(name, cpu_count()):
            threads[name] = int(count)
    return replace(setup, threads=threads)


def _with_installs(setup: Setup, notebook: Notebook) -> Setup:
    """A notebook's `%pip install` lines are carried out before its first cell, as far as they are pins."""
    environment = setup.environment
    for _, cell in code_cells(notebook):
        for install in installs.requested(cell["source"], setup.project) if runs(cell) else ():
            if wanted := installs.pins_among(install, environment):
                environment = pins.with_packages(environment, wanted)
    return replace(setup, environment=environment)
