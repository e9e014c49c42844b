"""Outputs, variables and prose as text. What comes from the sandbox is untrusted, so all of it is bounded."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from modelnb.events import Notice, Progress
from modelnb.files import format_size
from modelnb.notebook import revisions
from modelnb.notebook.cells import Output, errors_in, role_of
from modelnb.sanitize import clean_markdown, clean_terminal
from modelnb.subkernel.link import HINT_MARK
from modelnb.text import clip_middle

from . import events
from .events import Revised

_MAX_REVISION_TEXT = 4000
_MONEY = re.compile(r"(?<![\\$])\$(?=\d[\d,.]*+[kKMB]?(?![\w$^\\]))")
# A column with at most so many values always lists them all. Of a longer list, this many are a sample.
_FEW_VALUES, _SAMPLE_VALUES = 12, 3


def as_markdown(prose: str) -> str:
    """Return prose as it is shown and saved: filtered, and with amounts of money kept from enclosing a formula."""
    pieces = re.split(r"(`+[^`]*`+)", prose)
    if sum(len(_MONEY.findall(piece)) for piece in pieces[::2]) > 1:
        # JupyterLab looks for formulas again in the rendered text, but not across tags.
        pieces[::2] = [_MONEY.sub(r"<span>\\$</span>", piece) for piece in pieces[::2]]
    return clean_markdown("".join(pieces))


def outputs_text(outputs: Sequence[Output], limit: int, tables: Sequence[tuple[str, str]] = ()) -> str:
    """Return a cell's outputs as text. An error has its own `limit`, so that a flood before it can't crowd it out.

    `tables` pairs texts that pandas abbreviated with fuller ones, which take their place while there is room.
    """
    shown = "\n".join(output_text(output) for output in outputs if output["output_type"] != "error")
    errors = "\n".join(output_text(output) for output in errors_in(outputs))
    for abbreviated, fuller in reversed(tables):
        if len(shown) - len(abbreviated) + len(fuller) <= limit:
            shown = shown.replace(abbreviated, fuller, 1)
    return "\n".join(filter(None, (clean_terminal(clip_middle(part, limit)) for part in (shown, errors))))


def revision_text(event: Revised) -> str:
    """Return for a person what a revision has changed: a diff of each cell, and the answers that moved."""
    lines: list[str] = []
    for old, new in event.changes:
        before, after = (revisions.wording_of(cell).splitlines() if cell else [] for cell in (old, new))
        lines.append(f"Cell {old['id']} is {'revised' if new else 'retracted'}:")
        lines += [line for line in list(difflib.unified_diff(before, after, lineterm=""))[2:] if line[0] != "@"]
    for cell in event.moved:
        lines += [f"The answer in cell {cell['id']} now reads:", outputs_text(cell["outputs"], _MAX_REVISION_TEXT)]
    return clean_terminal(clip_middle("\n".join(lines), 2 * _MAX_REVISION_TEXT))


def output_text(output: Output) -> str:
    if output["output_type"] == "stream":
        return str(output["text"]).replace("\r\n", "\n").rstrip("\n")
    if output["output_type"] == "error":
        return _error_text(output)
    data = output["data"]
    if any(kind.startswith("image/") for kind in data):
        return "[a figure is shown]"
    answer = "modelnb" in output.get("metadata", {})
    return str(data.get("text/markdown" if "text/markdown" in data and not answer else "text/plain", ""))


def _error_text(error: Output) -> str:
    """Return the cell's failing line and the message. The frames inside libraries are long, and rarely help."""
    frames = [clean_terminal(frame[:5000]) for frame in error["traceback"][:50]]
    arrows = [re.search(r"(?m)^-+> *(\d+) (.*)", frame) for frame in frames if frame.lstrip().startswith("Cell")]
    lines = [f"line {arrow[1]}: {arrow[2].strip()}" for arrow in arrows if arrow]
    if error["ename"] in ("SyntaxError", "IndentationError", "TabError") and frames:
        lines = frames[0].splitlines()[1:-1]
    hints = [frame.removeprefix(HINT_MARK) for frame in frames[-1:] if frame.startswith(HINT_MARK)]
    return "\n".join([*lines, f"{error['ename']}: {error['evalue']}", *hints])


def variables_text(variables: Any, limit: int) -> str:
    """Return the guest's description of the variables as text, or nothing if it is malformed."""
    try:
        tables = [each for each in variables if "table" in each]
        share = limit // max(1, min(len(tables), 4))
        lines = [clip_middle(_table_text(each, share), share) for each in tables]
        others = [
            f"{each['name']} = {each['value']}" if "value" in each else f"{each['name']} ({each['type']})"
            for each in variables
            if "table" not in each
        ]
    except (TypeError, KeyError, ValueError, AttributeError):
        return ""
    if others:
        lines.append(f"Other variables: {', '.join(others)}")
    return clean_terminal(clip_middle("\n".join(lines), limit + limit // 4))


def _table_text(variable: dict[str, Any], room: int) -> str:
    table = variable["table"]
    columns = table["columns"]
    heading = [f"`{variable['name']}` is a DataFrame with {table['rows']} rows and {table['width']} columns:"]
    heading += [f"- its index, {_column_text(level, all_values=True)}" for level in table.get("index", ())]
    ending = []
    if more := table["more"]:
        ending.append("- and: " + ", ".join([*more, "…"] if len(columns) + len(more) < table["width"] else more))
    if table["sampled"]:
        ending.append("(The figures for its columns are from a sample of the rows.)")
    lines = [f"- {_column_text(column, all_values=False)}" for column in columns]
    room -= sum(map(len, [*heading, *lines, *ending]))
    # The room that is left goes to whole lists of values: first those that the question names, then the shortest.
    for place, column in sorted(enumerate(columns), key=lambda each: (not each[1].get("asked"), len(str(each[1])))):
        whole = f"- {_column_text(column, all_values=True)}"
        if len(whole) - len(lines[place]) <= room:
            room -= len(whole) - len(lines[place])
            lines[place] = whole
    return "\n".join([*heading, *lines, *ending])


def _column_text(column: dict[str, Any], *, all_values: bool) -> str:
    facts = []
    if "lowest" in column:
        facts.append(f"{column['lowest']} to {column['highest']}")
    if "values" in column:
        values = column["values"]
        if not all_values and len(values) > _FEW_VALUES:
            values = values[:_SAMPLE_VALUES]
        if column.get("distinct") == len(values):
            facts.append(", ".join(values))
        else:
            count = f"{column['distinct']} values, " if "distinct" in column else ""
            facts.append(f"{count}such as {', '.join(values)}")
    if column.get("missing"):
        facts.append(f"{column['missing']} missing")
    return f"{column['name']} ({column['type']}): {'; '.join(facts)}".removesuffix(": ")


def progress_text(event: events.Event) -> str | None:
    """Return a line on how a turn goes, for a client that shows nothing else of it."""
    match event:
        case events.Drafted(""):
            return "Waiting for the model."
        case events.Replied(text) | events.Auditing(text) | Notice(text):
            return text
        case Progress():
            return f"{event.label}: {format_size(event.done)} of {format_size(event.total)}"
        case events.CellStarted(cell):
            return f"Running the {role_of(cell)} ({cell['id']})."
        case events.CellEnded(cell, _, False):
            return f"The {role_of(cell)} ({cell['id']}) failed, and is undone."
        case events.Proving(done, total):
            return f"Proving: {done} of {total} cells run."
    return None
