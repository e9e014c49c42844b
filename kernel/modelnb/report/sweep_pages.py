"""The pages of `batch --report`: one for each run, and an index that compares the runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from modelnb import __version__
from modelnb.notebook import answer, secret_values
from modelnb.notebook.cells import Notebook, code_cells
from modelnb.notebook.findings import Finding
from modelnb.text import clip

from . import html, plot, private_paths, reader
from .contents import Options

MAX_ROWS, MAX_COLUMNS = 1000, 12
MAX_PLOTS, MAX_SERIES, MAX_POINTS = 6, 8, 2000
_MAX_LINES, _MAX_CHARACTERS = 3, 300
_IGNORES = "This answer ignores "


class Run(Protocol):
    """What the index needs of a sweep's `RunResult`."""

    @property
    def parameters(self) -> Mapping[str, object]: ...
    @property
    def status(self) -> str: ...
    @property
    def answer(self) -> str | None: ...
    @property
    def fields(self) -> Mapping[str, object]: ...
    @property
    def scraps(self) -> Mapping[str, object]: ...
    @property
    def error(self) -> str | None: ...


@dataclass(frozen=True)
class _Seen:
    """What is kept of a run's page: its remarks by their kind, and each field as the answer wrote it."""

    remarks: dict[str, list[str]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Row:
    run: Run
    link: str | None
    remarks: dict[str, list[str]]
    parameters: dict[str, str]
    values: dict[str, object]
    texts: dict[str, str]

    @property
    def answer(self) -> str:
        return secret_values.removed_from_notes(self.run.answer or "")

    @property
    def is_flagged(self) -> bool:
        kinds = ("false", "unchecked", "finding", "error")
        return self.run.status != "ok" or any(self.remarks.get(kind) for kind in kinds)


class SweepPages:
    def __init__(self, notebook: Path) -> None:
        self._name = notebook.name
        self._folder = notebook.resolve().parent
        self._private = {self._folder, Path.home()}
        self._title = reader.title_from(notebook.name)
        self._seen: dict[str, _Seen] = {}

    def for_run(self, notebook: Notebook, link: str, audited: Sequence[Finding] | None = None) -> bytes:
        """Return a run's page, which the index will find at `link`. `audited` are the findings of its audit."""
        page = reader.page_of(notebook, self._name, self._folder, Options(), audited)
        lines = {"error": page.errors, "false": page.false_claims, "unchecked": page.unchecked_claims}
        lines |= {"finding": page.findings}
        lines |= {"changed": page.input_changes, "doubt": page.doubts, "ignores": _ignoring(notebook)}
        self._seen[link] = _Seen({kind: _first(each) for kind, each in lines.items() if each}, _field_texts(notebook))
        self._private |= private_paths.folders_of(notebook, None)
        self._title = page.title
        return page.html.encode()

    def index(self, runs: Sequence[tuple[Run, str]]) -> bytes:
        """Return the index of the runs, each given with its link."""
        rows = [self._row(run, link) for run, link in runs]
        names = list(dict.fromkeys(name for row in rows for name in row.values))
        # The values that tell the runs apart come first.
        varying = [name for name in names if len({repr(row.values[name]) for row in rows if name in row.values}) > 1]
        columns = (varying or names)[:MAX_COLUMNS]
        # In a large sweep, the runs with a problem are listed whatever their place.
        listed = sorted(sorted(range(len(rows)), key=lambda at: not rows[at].is_flagged)[:MAX_ROWS])
        table = html.page("sweep-table.html", rows=[rows[at] for at in listed], columns=columns)
        text = html.page(
            "sweep.html",
            title=self._title,
            name=self._name,
            version=__version__,
            total=len(rows),
            listed=len(listed),
            more_columns=len(names) - len(columns),
            statuses=Counter(row.run.status for row in rows),
            remarks=Counter(kind for row in rows for kind in row.remarks),
            table=html.laid_out(table),
            size=plot,
            **_plots(rows, columns),
        )
        return private_paths.without(self._private, text).encode("utf-8", "replace")

    def _row(self, run: Run, link: str) -> _Row:
        self._private |= private_paths.folders_in(run.parameters.values())
        seen = self._seen.get(link, _Seen())
        remarks = dict(seen.remarks)
        if run.error and not remarks.keys() & {"error", "false"}:
            remarks["error"] = _first([private_paths.without_any(secret_values.removed_from(run.error))])
        values = {name: value for name, value in {**run.scraps, **run.fields}.items() if name not in run.parameters}
        values = {name: value for name, value in values.items() if isinstance(value, str | int | float)}
        texts = {name: clip(seen.texts.get(name) or _as_text(value), 80) for name, value in values.items()}
        shown = {name: reader.shown_value(name, value) for name, value in run.parameters.items()}
        return _Row(run, link if link in self._seen else None, remarks, shown, values, texts)


def _first(lines: list[str]) -> list[str]:
    more = [f"{len(lines) - _MAX_LINES} more"] if len(lines) > _MAX_LINES else []
    return [*(clip(line, _MAX_CHARACTERS) for line in lines[:_MAX_LINES]), *more]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if 10_000 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)


def _ignoring(notebook: Notebook) -> list[str]:
    """Return the answers' notes that they ignore a parameter. The table has the values of every answer."""
    texts = (answer.text_in(cell["outputs"]) or "" for _, cell in code_cells(notebook))
    lines = (line for text in texts for line in secret_values.removed_from_notes(text).splitlines())
    notes = (line for line in lines if line.startswith(_IGNORES))
    return list(dict.fromkeys(note.replace("This answer", "An answer", 1).replace("`", "") for note in notes))


def _field_texts(notebook: Notebook) -> dict[str, str]:
    texts: dict[str, str] = {}
    for output in (output for _, cell in code_cells(notebook) for output in cell["outputs"]):
        match output:
            case {"metadata": {"modelnb": {"fields": dict(fields)}}}:
                texts |= {name: clip(str(text), _MAX_CHARACTERS) for name, text in fields.items()}
    return texts


def _plots(rows: list[_Row], columns: list[str]) -> dict[str, object]:
    """Plot each number against the numeric parameter that has the most values. The other parameters pick the line."""
    counts = {
        name: len({row.run.parameters[name] for row in rows})
        for name in rows[0].parameters
        if not secret_values.is_secret(name) and all(plot.is_number(row.run.parameters[name]) for row in rows)
    }
    across = max(counts, key=lambda name: counts[name], default=None)
    if across is None or counts[across] < 2:
        return {"plots": {}}
    others = [name for name in rows[0].parameters if name != across and len({row.parameters[name] for row in rows}) > 1]
    groups: dict[str, list[_Row]] = {}
    for row in rows:
        groups.setdefault(", ".join(f"{name}: {row.parameters[name]}" for name in others), []).append(row)
    shown = {label: group[:MAX_POINTS] for label, group in list(groups.items())[:MAX_SERIES]}
    plotted = [row for group in shown.values() for row in group]
    numeric = [name for name in columns if any(plot.is_number(row.values.get(name)) for row in plotted)]
    plots = {
        name: plot.plot({label: [_point(row, across, name) for row in group] for label, group in shown.items()})
        for name in numeric[:MAX_PLOTS]
    }
    return {"plots": plots, "across": across, "series": list(shown), "plotted": len(plotted)}


def _point(row: _Row, across: str, name: str) -> plot.Point:
    x, y = row.run.parameters[across], row.values.get(name)
    assert isinstance(x, int | float)
    return plot.Point(x, y if isinstance(y, int | float) and plot.is_number(y) else None, row.is_flagged)
