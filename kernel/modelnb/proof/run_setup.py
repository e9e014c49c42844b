"""Chooses what a notebook runs in: its pinned environment, its thread counts and its recorded data."""

import contextlib
import platform
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelnb import pins, store
from modelnb.config.machine import cpu_count
from modelnb.errors import InputError, UnavailableError
from modelnb.files import format_size
from modelnb.notebook import header
from modelnb.notebook import record as stored
from modelnb.notebook.cells import Notebook, code_cells
from modelnb.pins import Environment
from modelnb.subkernel import installs
from modelnb.subkernel.setup import THREAD_VARIABLES, Setup
from modelnb.text import list_first

from . import locales, provenance
from .baseline import runs

OnNote = Callable[[str], None]
MAX_THREADS = 1024


def as_recorded(setup: Setup, notebook: Notebook, on_note: OnNote, *, current_env: bool = False) -> Setup:
    """Return the setup for a replay. The user's environment serves as long as it has every pin."""
    found = header.find(notebook)
    if found and not current_env:
        if found.format is None:
            setup = _with_typed_pins(setup, notebook, on_note)
        elif pins.mismatches(setup.environment, found.pins, found.python):
            setup = replace(setup, environment=build_environment(setup.environment, notebook, found, on_note))
        # A notebook with recorded pins runs whatever its other blocks hold.
        with contextlib.suppress(InputError):
            if ignored := pins.contradicted(setup.environment, found.pins, header.typed(notebook).pins):
                on_note(f"It runs on its recorded pins. To use {list_first(ignored, 5)}, run `modelnb record`.")
    return _with_installs(_with_threads(setup, notebook), notebook)


def to_record(setup: Setup, notebook: Notebook, on_note: OnNote) -> Setup:
    """Return the setup for a new record: the user's environment, unless it lacks a package or a typed version."""
    found, typed, environment = header.find(notebook) or header.Header(), header.typed(notebook), setup.environment
    wrong = pins.mismatches(environment, found.pins, found.python)
    unmet = pins.mismatches(environment, _typed_pins(notebook), typed.python)
    if not unmet and all(each.installed is not None for each in wrong):
        if wrong:
            on_note(f"The notebook will be pinned to what is installed here: {pins.describe(wrong)}.")
    elif found.format is None or pins.contradicted(environment, found.pins, typed.pins):
        setup = _with_typed_pins(setup, notebook, on_note)
    else:
        # A typed Python that has changed since wins, and one that hasn't leads to the same.
        found = replace(found, pins=(*found.pins, *typed.pins), python=typed.python or found.python)
        setup = replace(setup, environment=build_environment(environment, notebook, found, on_note))
    return _with_installs(setup, notebook)


def _typed_pins(notebook: Notebook) -> list[str]:
    """Return the dependencies that the user typed: those in blocks of their own, and the ranges in our header."""
    found = header.find(notebook) or header.Header()
    return [*header.typed(notebook).pins, *(text for text in found.pins if pins.as_pin(text) is None)]


def _with_typed_pins(setup: Setup, notebook: Notebook, on_note: OnNote) -> Setup:
    typed = replace(header.typed(notebook), pins=tuple(_typed_pins(notebook)))
    if not pins.mismatches(setup.environment, typed.pins, typed.python):
        return setup
    # Chosen together with the pins, since a later install could replace what they need.
    names = set(map(header.name_in, typed.pins))
    installed = [text for text in asked_for(setup, notebook) if header.name_in(text) not in names]
    wanted = replace(typed, pins=(*typed.pins, *installed))
    return replace(setup, environment=build_environment(setup.environment, notebook, wanted, on_note))


def recorded_inputs(notebook: Notebook, setup: Setup) -> dict[Path, Path]:
    """Return the stored copy of each input, by the input's path. One that is not stored must be unchanged."""
    copies = {}
    for record in provenance.inputs(provenance.recorded(notebook)).values():
        path = setup.project.place(record.path)
        if blob := store.find(record.sha256):
            copies[path] = blob
        elif provenance.current_hash(path, setup) != record.sha256:
            why = "it is not in this machine's store"
            if record.size > store.MAX_BLOB_BYTES:
                why = f"files above {format_size(store.MAX_BLOB_BYTES)} are not stored"
            raise UnavailableError(
                "data-not-stored",
                f"The recorded {record.path} can't be had: {why}. Put it back, or replay a bundle "
                "(`modelnb export --bundle`) from the machine that recorded it.",
            )
    return copies


def build_environment(base: Environment, notebook: Notebook, found: header.Header, on_note: OnNote) -> Environment:
    return pins.pinned_environment(base, found.pins, stored.hashes(notebook), found.python, on_note)


def _with_threads(setup: Setup, notebook: Notebook) -> Setup:
    recorded = stored.platform(notebook).get("threads", {})
    threads = dict(setup.threads)
    for name in THREAD_VARIABLES:
        count = recorded.get(name, 0)
        if 0 < count <= MAX_THREADS and count != threads.get(name, cpu_count()):
            threads[name] = int(count)
    return replace(setup, threads=threads)


def requested_installs(setup: Setup, notebook: Notebook) -> list[installs.Install]:
    """Return the `%pip install` lines of the cells that run."""
    sources = (cell["source"] for _, cell in code_cells(notebook) if runs(cell))
    return [install for source in sources for install in installs.requested(source, setup.project)]


def asked_for(setup: Setup, notebook: Notebook) -> list[str]:
    """Return the requirements that the notebook names in `%pip install` lines and in typed blocks."""
    lines = [text for install in requested_installs(setup, notebook) for text in install.requirements]
    with contextlib.suppress(InputError):
        lines += _typed_pins(notebook)
    return lines


def _with_installs(setup: Setup, notebook: Notebook) -> Setup:
    """Carry out the notebook's `%pip install` lines before its first cell. After a record, its pins meet them."""
    environment = setup.environment
    for install in requested_installs(setup, notebook):
        if missing := [text for text in install.requirements if not pins.is_installed(environment, text)]:
            environment = pins.with_packages(environment, missing)
    return replace(setup, environment=environment)


def describe_machine(setup: Setup) -> dict[str, Any]:
    """Return the facts about this machine on which the last bits of a result can depend."""
    return {
        "python": setup.environment.version,
        "system": sys.platform,
        "machine": platform.machine(),
        "cpu": _cpu(),
        "cpus": cpu_count(),
        "threads": {name: setup.threads.get(name, cpu_count()) for name in THREAD_VARIABLES},
        **locales.describe_here(),
    }


def _cpu() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
