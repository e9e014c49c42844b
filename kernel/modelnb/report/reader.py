"""The page for a reader who doesn't code, made from a notebook's saved outputs."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from modelnb import __version__
from modelnb.errors import InputError
from modelnb.files import format_size
from modelnb.notebook import answer, parameters, questions, record, secret_values, table_notes
from modelnb.notebook.cells import Notebook, code_cells, ours
from modelnb.notebook.expand import expand_cells
from modelnb.notebook.findings import Finding, accepted_ids
from modelnb.proof import provenance
from modelnb.text import clip, list_and_count

from . import findings, html, private_paths
from .contents import Contents, Options, contents_of
from .standing import Standing, standing_of, unsupported_numbers

MAX_LISTED_FILES = 8
_MAX_TITLE = 120


@dataclass(frozen=True)
class Page:
    """A page's `html`, and what it tells its reader to mind."""

    html: str
    title: str
    standing: Standing
    false_claims: list[str]
    unchecked_claims: list[str]
    input_changes: list[str]
    doubts: list[str]
    findings: list[str]
    unanswered: list[str]
    errors: list[str]


def render(notebook: Notebook, name: str, folder: Path | None = None, options: Options | None = None) -> Page:
    """Return the page of a notebook, as `file.parse` gives it. Nothing is run, and the notebook is not changed.

    `name` is its file's name. With the `folder` in which it ran, the page says if an input has changed since.
    """
    _require_outputs(notebook, name)
    return page_of(notebook, name, folder, options or Options())


def page_of(
    notebook: Notebook, name: str, folder: Path | None, options: Options, audited: Sequence[Finding] | None = None
) -> Page:
    """Do as `render`, also for a notebook without outputs. `audited` are the findings of an audit of its run."""
    if any(questions.is_question(cell["source"]) for _, cell in code_cells(notebook)):
        notebook = copy.deepcopy(notebook)
        expand_cells(notebook, ())
    shown = findings.shown_in(notebook, audited)
    contents = contents_of(notebook, options, shown)
    outputs = [output for _, cell in code_cells(notebook) for output in cell["outputs"]]
    found: dict[str, Any] = {
        "standing": standing_of(notebook, folder),
        "false_claims": answer.false_claims_in(outputs),
        "unchecked_claims": [*answer.unchecked_claims_in(outputs), *unsupported_numbers(notebook)],
        **vars(table_notes.in_outputs(outputs)),
        "findings": findings.warnings(shown),
        "unanswered": contents.unanswered,
        "errors": contents.errors,
    }
    title = _take_title(contents, notebook, name)
    text = html.page(
        "reader.html",
        title=title,
        blocks=contents.blocks,
        parameters=_parameters(notebook),
        name=name,
        accepted=len(accepted_ids(notebook)),
        inputs=_inputs(notebook),
        models=sorted({PurePath(turn["model"]).name for turn in ours(notebook).get("turns", []) if turn.get("model")}),
        version=__version__,
        **found,
    )
    text = private_paths.without(private_paths.folders_of(notebook, folder), text)
    # JSON can hold half of a surrogate pair, which no file can.
    return Page(text.encode("utf-8", "replace").decode(), title, **found)


def shown_value(name: str, value: object) -> str:
    """Return a parameter's value for a reader."""
    if secret_values.is_secret(name):
        return "(not shown)"
    text = list_and_count(value, 12) if isinstance(value, list | tuple) else str(value)
    return clip(secret_values.removed_from(text), 200)


def _require_outputs(notebook: Notebook, name: str) -> None:
    cells = [cell for _, cell in code_cells(notebook) if cell["source"].strip()]
    has_run = any(cell["outputs"] for cell in cells)
    # A turn that ended with a question to the user has only words.
    has_ending = any(ours(cell).get("status") for cell in notebook["cells"])
    if not has_run and not has_ending and (cells or not notebook["cells"]):
        raise InputError(
            "no-outputs",
            f"{name} has no saved outputs, and a report runs nothing. "
            "Run it first, with `modelnb record NOTEBOOK --in-place` or in Jupyter.",
        )


def _take_title(contents: Contents, notebook: Notebook, name: str) -> str:
    """Return the notebook's own title, or else its only question, which then needs no heading, or else its name."""
    given = notebook["metadata"].get("title")
    if title := contents.title or (given if isinstance(given, str) else None):
        return title
    asked = [block for block in contents.blocks if block.kind == "question"]
    first = next((block for block in contents.blocks if block.kind not in ("error", "findings", "unchecked")), None)
    if len(asked) == 1 and first is asked[0] and len(first.content) <= _MAX_TITLE:
        contents.blocks.remove(first)
        return first.content
    return title_from(name)


def title_from(name: str) -> str:
    words = re.sub(r"_|(?<!\d)-|-(?!\d)", " ", PurePath(name).stem)
    return words[:1].upper() + words[1:]


def _parameters(notebook: Notebook) -> dict[str, str]:
    """Return the parameters, other than the paths of the inputs, which the footer names."""
    read = {PurePath(path).name for path in provenance.inputs(provenance.recorded(notebook))}
    return {
        name: shown_value(name, value)
        for name, value in parameters.values_of(notebook).items()
        if not (isinstance(value, str) and PurePath(value).name in read)
    }


def _inputs(notebook: Notebook) -> str:
    files = provenance.inputs(provenance.recorded(notebook)).values()
    described = [f"{PurePath(each.path).name} ({format_size(each.size)}, SHA-256 {each.sha256[:8]})" for each in files]
    tools = sorted({f"the tool {call['tool']}" for call in record.calls(notebook)})
    return list_and_count([*tools, *described], MAX_LISTED_FILES)
