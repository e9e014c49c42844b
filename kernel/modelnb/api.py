"""The public functions. They print nothing, and also work inside a running event loop."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from modelnb.agent_door.python import Turn
from modelnb.agent_door.results import AnswerResult, OpenResult, StepResult
from modelnb.ask_result import AskResult
from modelnb.audit.accepting import accept as accept_findings
from modelnb.audit.answers import audit_all
from modelnb.audit.findings import AuditResult
from modelnb.config import load_settings
from modelnb.errors import InputError, missing_extra, refused_by_system
from modelnb.file_door import own_notebook
from modelnb.keeper.client import Question
from modelnb.model import Usage
from modelnb.notebook import file
from modelnb.notebook.explain import ExplainResult, FieldOrigin
from modelnb.notebook.explain import explain as explain_notebook
from modelnb.notebook.findings import Finding, Move
from modelnb.proof.record import RecordResult
from modelnb.proof.record import record as record_file
from modelnb.proof.replay import ReplayOptions
from modelnb.proof.result import CellResult, ReplayResult
from modelnb.proof.tidy import TidyResult
from modelnb.proof.tidy import tidy as tidy_file
from modelnb.report import saving
from modelnb.report.audits import audit_file
from modelnb.report.contents import Options
from modelnb.report.diff import page
from modelnb.report.diff.result import DiffResult
from modelnb.report.replay import replay_file
from modelnb.report.saving import ReportResult
from modelnb.report.sweep_pages import SweepPages
from modelnb.skill import SkillResult
from modelnb.skill import skill as read_skill
from modelnb.sweep import batch as sweeping
from modelnb.sweep.results import BatchResult, RunResult
from modelnb.sweep.single import with_parameters
from modelnb.turn.events import Approval, Decision
from modelnb.waiting import wait_for

__all__ = ["AskResult", "BatchResult", "CellResult", "DiffResult", "RecordResult", "ReplayResult", "RunResult", "Usage"]
__all__ += ["ReportResult", "ask", "batch", "diff", "form", "record", "replay", "report"]
__all__ += ["ExplainResult", "FieldOrigin", "TidyResult", "explain", "tidy"]
__all__ += ["AnswerResult", "OpenResult", "SkillResult", "StepResult", "Turn", "skill", "turn"]
__all__ += ["AuditResult", "Finding", "Move", "audit"]

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def _as_our_errors() -> Iterator[None]:
    """Raise a system's error, such as a full disk, as the same error that the command line gives."""
    try:
        yield
    except OSError as error:
        raise refused_by_system(error) from error


@_as_our_errors()
def ask(
    question: str,
    *,
    data: PathLike | Sequence[PathLike] = (),
    output: PathLike | None = None,
    model: str | None = None,
    base_url: str | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    cell_timeout: float | None = None,
    proof: Literal["auto", "always", "never"] | None = None,
    approve: Callable[[str], bool | str] | None = None,
    mode: str | Sequence[str] | None = None,
    candidates: int | None = None,
    privacy: Literal["values", "schema"] | None = None,
    max_tokens: int | None = None,
    max_time: float | None = None,
    max_cost: float | None = None,
    fresh: bool = False,
    install: str | Sequence[str] = (),
    repeat_effects: bool | None = None,
) -> AskResult:
    """Have a model answer `question` in the notebook `output`; an existing notebook gets one more turn.

    Options that are None come from the settings. Where the model's code needs approval, `approve` gets
    the code and says whether it may run, or returns its own version; without it, such code is refused. In the mode
    `plan` it gets the plan too, and before a tool writes, the call. `fresh` uses no cached reply. `install` approves
    packages in advance, and `repeat_effects` the network calls of cells that run again.
    """
    limits = {"max_steps": max_steps, "max_tokens": max_tokens, "max_time": max_time, "max_cost": max_cost}
    ways = {
        "proof": proof,
        "mode": mode,
        "candidates": candidates,
        "privacy": privacy,
        "repeat_effects": repeat_effects,
    }
    settings = load_settings(model=model, base_url=base_url, seed=seed, cell_timeout=cell_timeout, **limits, **ways)

    async def decide(approval: Approval) -> Decision | None:
        if approve is None:
            return None
        given = approve(approval.code)
        return Decision(bool(given), given if isinstance(given, str) else None)

    packages = [install] if isinstance(install, str) else list(install)
    path = None if output is None else Path(output)
    asked = Question(question, _paths(data), path, settings, install=packages, fresh=fresh)
    return wait_for(asked.result(approve=decide))


def turn(notebook: PathLike, *, approve: Callable[[str], bool | str] | None = None) -> Turn:
    """Return the commands of a turn in this notebook, for a loop of your own. No model is called.

    `approve` is as for `ask`. It stands for the user, so don't let your model answer it.
    """
    return Turn(notebook, approve)


@_as_our_errors()
def skill(install: PathLike | None = None) -> SkillResult:
    """Return the SKILL.md that teaches a coding agent the turn. `install` is a folder of skills to write it into."""
    return read_skill(None if install is None else Path(install))


@_as_our_errors()
def record(
    notebook: PathLike,
    *,
    output: PathLike | None = None,
    in_place: bool = False,
    parameters: Mapping[str, object] | None = None,
    allow_errors: bool = False,
    accept: bool = False,
    data: PathLike | Sequence[PathLike] = (),
    seed: int | None = None,
    cell_timeout: float | None = None,
    proof: Literal["auto", "always", "never"] | None = None,
    repeat_effects: bool | None = None,
) -> RecordResult:
    """Run any Python notebook, and save it with a header, pins, its outputs and the hashes of its files.

    `parameters` has other values for this run. `accept` first takes the present inputs and wording as the new normal.
    `proof="always"` replays the saved notebook and stores the verdict; `repeat_effects` lets that call the network.
    The run of a notebook that has answers is audited, which gives `findings`.
    """
    if in_place == (output is not None):
        raise InputError("usage", "Give either `output` or `in_place=True`.")
    settings = load_settings(seed=seed, cell_timeout=cell_timeout, proof=proof, repeat_effects=repeat_effects)
    destination = Path(notebook if output is None else output)
    vary = partial(with_parameters, parameters or {})
    options: dict[str, Any] = {"data": _paths(data), "allow_errors": allow_errors, "accept": accept, "vary": vary}
    return wait_for(record_file(Path(notebook), destination, settings, audit=audit_all, **options))


@_as_our_errors()
def replay(
    notebook: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    recorded_data: bool = False,
    current_env: bool = False,
    fresh_tools: bool = False,
    report: PathLike | None = None,
    cell_timeout: float | None = None,
    repeat_effects: bool | None = None,
) -> ReplayResult:
    """Run a notebook or a bundle again without a model, and compare. The file is never changed.

    `recorded_data` runs it on its inputs as they were recorded, and `current_env` on the current packages
    in place of the pinned ones. `fresh_tools` calls the tools that only read, in place of their recorded results.
    `report` names an HTML page to write. `repeat_effects` lets the cells call the network again.
    """
    settings = load_settings(cell_timeout=cell_timeout, repeat_effects=repeat_effects)
    options = ReplayOptions(_paths(data), recorded_data, current_env, fresh_tools)
    notes: list[str] = []
    with page.collecting(None if report is None else Path(report), notes.append) as results:
        result = wait_for(replay_file(Path(notebook), settings, options))
        results.append(result)
    return replace(result, notes=[*result.notes, *notes])


@_as_our_errors()
def diff(old: PathLike, new: PathLike, *, report: PathLike | None = None) -> DiffResult:
    """Compare the runs that two notebooks hold. Nothing is run. `report` names an HTML page to write."""
    return page.diff(Path(old), Path(new), None if report is None else Path(report))


@_as_our_errors()
def batch(
    notebook: PathLike,
    grid: Any,
    *,
    output: PathLike,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    report: bool = False,
    audit: bool = False,
    data: PathLike | Sequence[PathLike] = (),
    cell_timeout: float | None = None,
) -> BatchResult:
    """Run a notebook without a model for each row of `grid`, into the folder `output`.

    `grid` is a CSV, JSON or YAML file, a list of dicts, a DataFrame, or a dict of lists to cross. `report` also
    writes a page for each run, and an index that compares them. `audit` gives each run its `findings`.
    """
    rows = Path(grid) if isinstance(grid, str | os.PathLike) else grid
    pages = SweepPages(Path(notebook)) if report else None
    options = (jobs, scheduler, cache, pages, audit)
    request = sweeping.Request(Path(notebook), rows, Path(output), {}, _paths(data), *options)
    return wait_for(sweeping.batch(request, load_settings(cell_timeout=cell_timeout)))


@_as_our_errors()
def report(
    notebook: PathLike, output: PathLike | None = None, *, code: bool = True, all_outputs: bool = False
) -> ReportResult:
    """Write a notebook's saved results as one page for a reader. `output` ends in .html or .pdf. Nothing is run.

    Without `code` the page has neither the code nor the model's plans. `all_outputs` adds what its steps printed.
    """
    return saving.save(Path(notebook), None if output is None else Path(output), Options(code, all_outputs))


@_as_our_errors()
def explain(notebook: PathLike) -> ExplainResult:
    """Return the cells, files, columns and parameters behind each value in the answers. Nothing is run."""
    return explain_notebook(file.read(Path(notebook)))


@_as_our_errors()
def tidy(
    notebook: PathLike,
    output: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    cell_timeout: float | None = None,
    repeat_effects: bool | None = None,
) -> TidyResult:
    """Save a copy without the attempts and unused steps, once a clean run of it has given the same answers."""
    settings = load_settings(cell_timeout=cell_timeout, repeat_effects=repeat_effects)
    return wait_for(tidy_file(Path(notebook), Path(output), settings, _paths(data)))


@_as_our_errors()
def audit(
    notebook: PathLike,
    *,
    data: PathLike | Sequence[PathLike] = (),
    cell_timeout: float | None = None,
    repeat_effects: bool | None = None,
    accept: str | Sequence[str] = (),
    unaccept: str | Sequence[str] = (),
) -> AuditResult:
    """Watch a clean run for steps that may be wrong, and try whether each moves an answer. Nothing is changed.

    With `accept` or `unaccept`, which are ids of findings, it stores that in the notebook, and returns only those.
    """
    settings = load_settings(cell_timeout=cell_timeout, repeat_effects=repeat_effects)
    if accept or unaccept:
        ids, others = ([each] if isinstance(each, str) else list(each) for each in (accept, unaccept))
        lock = own_notebook(Path(notebook), "", lambda event: None)
        return wait_for(accept_findings(Path(notebook), settings, ids, others, lock, _paths(data)))
    return wait_for(audit_file(Path(notebook), settings, _paths(data)))


@_as_our_errors()
def form(notebook: PathLike, *, data: PathLike | Sequence[PathLike] = (), cell_timeout: float | None = None) -> Any:
    """Return an ipywidgets form of the notebook's parameters, which reruns it and shows the answer and the plots."""
    try:
        from modelnb.sweep.form import Form
    except ModuleNotFoundError as error:
        raise missing_extra("A form", "lab", error) from None
    return Form(Path(notebook), load_settings(cell_timeout=cell_timeout), _paths(data))


def _paths(data: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(data)] if isinstance(data, str | os.PathLike) else [Path(each) for each in data]
