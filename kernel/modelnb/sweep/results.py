"""The results of a run and of a sweep, and the summary table."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from modelnb.audit.watched_run import WatchedRun
from modelnb.notebook import answer, table_notes
from modelnb.notebook.cells import Notebook, code_cells, role_of
from modelnb.notebook.findings import Finding
from modelnb.proof import provenance
from modelnb.sandbox import OUTPUTS

from .dependencies import Dependencies

MAX_VALUES, MAX_VALUE_CHARACTERS = 500, 10_000
_SCRAP = re.compile(r"application/scrapbook\.scrap\.(json|text)\+json")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_LISTS = ("input_changes", "doubts", "false_claims", "unchecked_claims")
_OWN_COLUMNS = ("status", "cached", "seconds", "answer", "notebook", "error", *_LISTS)


@dataclass(frozen=True)
class RunResult:
    """One run. `parameters` has the values that the grid set, and `cached` is true if this call did not run it."""

    parameters: dict[str, object]
    status: Literal["ok", "failed", "not-run"]
    cached: bool = False
    notebook: Path | None = None
    answer: str | None = None
    seconds: float | None = None
    fields: dict[str, object] = field(default_factory=dict)
    scraps: dict[str, object] = field(default_factory=dict)
    error: str | None = None
    input_changes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    false_claims: list[str] = field(default_factory=list)
    unchecked_claims: list[str] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)
    # None unless the run was audited.
    findings: list[Finding] | None = None


@dataclass(frozen=True)
class BatchResult:
    """A sweep's `runs`, in the order of the grid, and the path of its `summary` as a CSV file."""

    runs: list[RunResult]
    summary: Path
    interrupted: bool = False
    notes: list[str] = field(default_factory=list)
    # The page that compares the runs, if one was asked for.
    report: Path | None = None

    @property
    def table(self) -> Any:
        """The summary as a pandas DataFrame."""
        import pandas

        columns = _columns(self.runs)
        return pandas.DataFrame(list(_rows(self.runs, columns, self.summary.parent)), columns=list(columns.values()))


def values_in(notebook: Notebook) -> dict[str, Any]:
    """Return the last answer, the fields of all answers, what scrapbook has glued, and the notes and marks."""
    text = None
    fields: dict[str, object] = {}
    scraps: dict[str, object] = {}
    for _, cell in code_cells(notebook):
        if role_of(cell) == "answer":
            text = answer.text_in(cell["outputs"])
            fields |= answer.fields_in(cell["outputs"])
        for kind, scrap in (item for output in cell["outputs"] for item in output.get("data", {}).items()):
            if _SCRAP.fullmatch(kind) and isinstance(scrap, dict) and isinstance(scrap.get("name"), str):
                scraps[scrap["name"]] = scrap.get("data")
    values = {"answer": text and text[:MAX_VALUE_CHARACTERS], "fields": _bounded(fields), "scraps": _bounded(scraps)}
    return values | vars(table_notes.in_cells(notebook["cells"])) | vars(answer.remarks_in(notebook["cells"]))


def as_csv(runs: list[RunResult], folder: Path) -> bytes:
    text, columns = io.StringIO(), _columns(runs)
    csv.writer(text).writerows(map(_for_spreadsheet, row) for row in (columns.values(), *_rows(runs, columns, folder)))
    return text.getvalue().encode(errors="replace")


def _bounded(values: Mapping[str, object]) -> dict[str, object]:
    return {
        name[:200]: value if len(json.dumps(value)) <= MAX_VALUE_CHARACTERS else "(too long: see the notebook)"
        for name, value in list(values.items())[:MAX_VALUES]
    }


def _columns(runs: list[RunResult]) -> dict[tuple[str, str], str]:
    """Return the titles by (kind, name). A taken name gets its kind in front; a parameter's echo is left out."""
    columns: dict[tuple[str, str], str] = {}
    audited = ["findings"] if any(run.findings is not None for run in runs) else []
    taken = {*_OWN_COLUMNS, *audited}
    for kind in ("parameters", "fields", "scraps"):
        for name in dict.fromkeys(name for run in runs for name in getattr(run, kind)):
            shown = (run for run in runs if name in run.fields)
            if kind != "fields" or any(run.fields[name] != run.parameters.get(name) for run in shown):
                columns[kind, name] = title = f"{kind[:-1]}.{name}" if name in taken else name
                taken.add(title)
        own = {"parameters": _OWN_COLUMNS[:4], "scraps": _OWN_COLUMNS[4:]}.get(kind, ())
        columns |= {("", name): name for name in own}
    return columns | {("", name): name for name in audited}


def _rows(runs: list[RunResult], columns: Mapping[tuple[str, str], str], folder: Path) -> Iterator[list[object]]:
    for run in runs:
        own = {**vars(run), "notebook": run.notebook and str(run.notebook.relative_to(folder))}
        own |= {name: "\n".join(own[name]) or None for name in _LISTS}
        own["findings"] = "(not audited)" if run.findings is None else _moving(run.findings)
        yield [own[kind].get(name) if kind else own[name] for kind, name in columns]


def _moving(findings: list[Finding]) -> str | None:
    return "\n".join(each.message for each in findings if each.moves and not each.accepted) or None


def _for_spreadsheet(value: object) -> object:
    """Return a value for the CSV file, with an apostrophe before text that would be taken for a formula."""
    if isinstance(value, list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False, default=repr)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


@dataclass(frozen=True)
class Outcome:
    """What a worker returns for one run. The files that the run wrote go with it, in a folder."""

    notebook: Notebook
    status: Literal["ok", "failed"]
    seconds: float
    error: str = ""
    # None if they are not known in full.
    dependencies: Dependencies | None = None
    notes: list[str] = field(default_factory=list)
    # Why another run could give another result, as words that follow "since".
    unrepeatable: str = ""
    # Whether it may have changed something outside its own folder.
    has_effects: bool = False
    # What the audit's watchers saw. It is not stored.
    watched: WatchedRun | None = None

    def has_its_files(self, folder: Path) -> bool:
        """Return whether all written files are in `folder`. A full disk or an interrupted prune can lose some."""
        written = len(provenance.written(provenance.recorded(self.notebook)))
        return not written or written == sum(len(names) for _, _, names in os.walk(folder / OUTPUTS))

    def dumps(self) -> bytes:
        return json.dumps(vars(replace(self, watched=None)), default=asdict).encode()

    @classmethod
    def loads(cls, text: bytes) -> "Outcome":
        fields: dict[str, Any] = json.loads(text)
        dependencies = fields["dependencies"] and Dependencies(**fields["dependencies"])
        return cls(**{**fields, "dependencies": dependencies, "watched": None})
