"""Runs ask, record, replay, batch and audit in a worker: below the served folder, and within the user's settings."""

import asyncio
import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from modelnb import file_door
from modelnb.ask_result import AskResult
from modelnb.audit.answers import audit_all
from modelnb.cli.printing import error_json
from modelnb.config import Settings, load_settings
from modelnb.config.machine import cpu_count
from modelnb.config.settings import tightened
from modelnb.errors import Error, InputError
from modelnb.notebook import file
from modelnb.proof.record import record
from modelnb.proof.replay import ReplayOptions
from modelnb.proof.result import ReplayResult
from modelnb.report.audits import audit_file
from modelnb.report.diff import page
from modelnb.report.replay import notebooks_in, replay_file
from modelnb.sandbox.files.project import limit_projects_to
from modelnb.sweep import batch
from modelnb.sweep.results import BatchResult, RunResult
from modelnb.sweep.single import with_parameters
from modelnb.turn import events
from modelnb.turn.rendering import progress_text

from . import privacy
from .folder import Folder
from .requests import Ask, Audit, Batch, Record, Replay, RunRequest, ToolRequest, listed

# Settings that cost the user time or money, which a client may only lower.
_CAPPED = ("max_steps", "cell_timeout", "candidates")


class Report(Protocol):
    def __call__(self, message: str, done: float = 0, total: float | None = None) -> None: ...


def run(call: ToolRequest, root: Path, report: Report) -> object:
    limit_projects_to(root)
    folder, settings = Folder(root), _settings(call.model_dump())
    if isinstance(call, Ask):
        return _ask(call, folder, settings, report)
    if isinstance(call, Record):
        return _record(call, folder, settings, report)
    if isinstance(call, Replay):
        return _replay(call, folder, settings, report)
    if isinstance(call, Audit):
        return _audit(call, folder, settings, report)
    assert isinstance(call, Batch)
    return _batch(call, folder, settings, report)


def _settings(given: dict[str, Any]) -> Settings:
    """Return the user's settings, with the client's options where they are allowed and no looser."""
    users = load_settings()
    # A model's name chooses the vendor that gets the data, and the price.
    if given.get("model") not in (None, users.model):
        raise InputError("usage", "The model is the user's own choice, and no client can set it. Leave it out.")
    theirs = load_settings(**{name: given.get(name) for name in (*_CAPPED, "seed", "proof", "mode")})
    capped: dict[str, Any] = {name: min(getattr(users, name), getattr(theirs, name)) for name in _CAPPED}
    mode = tuple(dict.fromkeys(users.mode + theirs.mode))
    return replace(tightened(users, given), seed=theirs.seed, proof=theirs.proof, mode=mode, **capped)


def _ask(call: Ask, folder: Folder, settings: Settings, report: Report) -> AskResult:
    assert call.output is not None
    path, count = Path(call.output), itertools.count(1)
    file.check_destination(path)
    _check_notebook(path, folder)

    def show(event: events.Event) -> None:
        if message := progress_text(event):
            report(message, next(count))

    return asyncio.run(file_door.ask(call.question, _data(call), path, settings, show, fresh=call.fresh))


def _record(call: Record, folder: Folder, settings: Settings, report: Report) -> object:
    path, vary = Path(call.notebook), partial(with_parameters, call.parameter)
    _check_notebook(path, folder)
    audit = partial(audit_all, on_note=report)
    result = asyncio.run(record(path, Path(call.output), settings, data=_data(call), vary=vary, audit=audit))
    return privacy.shown_of_record(result)


def _replay(call: Replay, folder: Folder, settings: Settings, report: Report) -> object:
    """Replay each notebook, also after one that fails."""
    named = [Path(each) for each in listed(call.notebook)]
    with page.collecting(Path(call.report) if call.report else None) as results:
        paths = [path for each in named for path in notebooks_in(each)]
        for number, path in enumerate(paths):
            try:
                results.append(_replay_one(path, call, folder, settings, _share(report, path, number, len(paths))))
            except Error as error:
                results.append(page.Refused(path, error))
    shown = [
        {"notebook": each.notebook, **error_json(each.error)} if isinstance(each, page.Refused) else each
        for each in results
    ]
    return shown[0] if paths == named[:1] else {"results": shown}


def _share(report: Report, path: Path, number: int, count: int) -> Report:
    """Report one notebook's progress as a part of the whole, which counts notebooks."""
    return lambda message, done=0, total=None: report(f"{path}: {message}", number + done / (total or 1), count)


def _replay_one(path: Path, call: Replay, folder: Folder, settings: Settings, report: Report) -> ReplayResult:
    def on_cell(done: int, total: int) -> None:
        report(f"{done} of {total} cells run", done, total)

    # The walk of a folder finds links too.
    folder.admit(str(path))
    _check_notebook_or_bundle(path, folder)
    options = ReplayOptions(_data(call), call.recorded_data, call.current_env, call.fresh_tools, on_cell, report)
    return asyncio.run(replay_file(path, settings, options))


def _batch(call: Batch, folder: Folder, settings: Settings, report: Report) -> BatchResult:
    if call.grid is None and not call.parameter:
        raise InputError("usage", "There is nothing to run. Give `grid`, or `parameter`, or both.")
    _check_notebook(Path(call.notebook), folder)
    grid = Path(call.grid) if isinstance(call.grid, str) else call.grid
    if isinstance(grid, Path):
        privacy.check_place(grid, folder)
    crossed = {name: listed(values) for name, values in call.parameter.items()}
    jobs = call.jobs and min(call.jobs, cpu_count())
    request = batch.Request(
        Path(call.notebook), grid, Path(call.output), crossed, _data(call), jobs, cache=not call.no_cache
    )

    def on_run(run: RunResult, done: int, total: int) -> None:
        report(f"Run {done} of {total}: {run.status}.", done, total)

    return asyncio.run(batch.batch(request, settings, on_run, report))


def _audit(call: Audit, folder: Folder, settings: Settings, report: Report) -> object:
    path = Path(call.notebook)
    _check_notebook_or_bundle(path, folder)
    with privacy.hiding_errors():
        return privacy.shown_of_audit(asyncio.run(audit_file(path, settings, _data(call), report)))


def _data(call: RunRequest) -> list[Path]:
    return [Path(each) for each in listed(call.data)]


def _check_notebook_or_bundle(path: Path, folder: Folder) -> None:
    if path.suffix.lower() == ".zip":
        privacy.check_bundle(path, folder)
    else:
        _check_notebook(path, folder)


def _check_notebook(path: Path, folder: Folder) -> None:
    privacy.check_notebook(path, folder)
    folder.require_home_inside(path)
