"""What the model is shown of outputs and variables. All of it comes from the sandbox, so all is bounded."""

import re
from collections.abc import Sequence
from typing import Any

from modelnb.notebook.cells import Output
from modelnb.sanitize import clean_terminal
from modelnb.subkernel.link import HINT_MARK


def shortened(text: str, limit: int) -> str:
    """The head and the tail, which is where headings, totals and errors are."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[… {len(text) - limit:,} characters left out …]\n{text[-(limit // 2) :]}"


def outputs_text(outputs: Sequence[Output], limit: int) -> str:
    """An error has its own share of `limit`, so that a flood before it can't crowd it out."""
    shown = [output_text(output) for output in outputs if output["output_type"] != "error"]
    errors = [output_text(output) for output in outputs if output["output_type"] == "error"]
    parts = (clean_terminal(shortened("\n".join(part), limit)) for part in (shown, errors))
    return "\n".join(filter(None, parts))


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
    """The cell's failing line and the message; the frames inside libraries rarely help, and are long."""
    frames = [clean_terminal(frame[:5000]) for frame in error["traceback"][:50]]
    arrows = [re.search(r"(?m)^-+> *(\d+) (.*)", frame) for frame in frames if frame.lstrip().startswith("Cell")]
    lines = [f"line {arrow[1]}: {arrow[2].strip()}" for arrow in arrows if arrow]
    if error["ename"] in ("SyntaxError", "IndentationError", "TabError") and frames:
        lines = frames[0].splitlines()[1:-1]
    hints = [frame.removeprefix(HINT_MARK) for frame in frames[-1:] if frame.startswith(HINT_MARK)]
    return "\n".join([*lines, f"{error['ename']}: {error['evalue']}", *hints])


def variables_text(variables: Any, limit: int, detailed: int = 1000) -> str:
    """Only so many columns of a table are `detailed`, besides those that the question names."""
    try:
        tables = [_table_text(each, detailed) for each in variables if "table" in each]
        others = [
            f"{each['name']} = {each['value']}" if "value" in each else f"{each['name']} ({each['type']})"
            for each in variables
            if "table" not in each
        ]
    except (TypeError, KeyError, ValueError, AttributeError):
        return ""
    share = limit // max(1, min(len(tables), 4))
    lines = [shortened(table, share) for table in tables]
    lines += [f"Other variables: {', '.join(others)}"] if others else []
    return clean_terminal(shortened("\n".join(lines), limit + limit // 4))


def _table_text(variable: dict[str, Any], detailed: int) -> str:
    table = variable["table"]
    count = max(detailed, sum(bool(column.get("asked")) for column in table["columns"]))
    more = [*(column["name"] for column in table["columns"][count:]), *table["more"]][: 8 * detailed]
    lines = [f"`{variable['name']}` is a DataFrame with {table['rows']} rows and {table['width']} columns:"]
    lines += [_column_text(column) for column in table["columns"][:count]]
    if more:
        lines.append("- and: " + ", ".join(more + ["…"] * (count + len(more) < table["width"])))
    if table["sampled"]:
        lines.append("(The figures for its columns are from a sample of the rows.)")
    return "\n".join(lines)


def _column_text(column: dict[str, Any]) -> str:
    facts = []
    if "lowest" in column:
        facts.append(f"{column['lowest']} to {column['highest']}")
    if "values" in column:
        whole = column.get("distinct") == len(column["values"])
        count = f"{column['distinct']} values, " if "distinct" in column else ""
        facts.append(("" if whole else f"{count}such as ") + ", ".join(column["values"]))
    if column.get("missing"):
        facts.append(f"{column['missing']} missing")
    return f"- {column['name']} ({column['type']}): {'; '.join(facts)}".removesuffix(": ")
