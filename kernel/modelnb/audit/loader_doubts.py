"""What a loader had to guess, as findings. Their other reading is the edit that a user would make to the loader."""

import ast
import re
from collections.abc import Collection

from modelnb.notebook import analysis, table_notes
from modelnb.notebook.cells import Notebook, code_cells, role_of
from modelnb.notebook.findings import Finding

from .findings import id_of
from .watched_run import WatchedRun

KIND = "loader-doubt"
# As `notebook/helpers/columns.py` words them.
_TWO_WAYS = re.compile(
    r"""the (?:dates|numbers) in (?P<name>'.*'|".*") are read """
    r"(?:(?:day|month) first, but could be (?P<first>day|month) first"
    r"|with the decimal mark '[.,]', but it could be '(?P<mark>[.,])')"
)


def found_in(notebook: Notebook, run: WatchedRun, results: Collection[str]) -> list[Finding]:
    """Return the doubts that stand below these answers, or all if the results are no answers."""
    outputs = [output for id in results for output in run.outputs.get(id, ())]
    shown = table_notes.in_outputs(outputs).doubts
    loaders = [cell for _, cell in code_cells(notebook) if role_of(cell) == "loader"]
    return [
        _finding(line, cell["id"], cell["source"])
        for cell in loaders
        for line in _lines_of(cell["id"], run)
        if line in shown
    ]


def other_source(source: str, finding: Finding) -> str:
    """Return the loader's source with the finding's other reading."""
    doubt, code = _TWO_WAYS.search(finding.message), analysis.analyse(source)
    if doubt is None or code.tree is None or not code.is_plain_python:
        return source
    changes: list[tuple[ast.expr | ast.stmt, str]] = []
    for call in (node for node in ast.walk(code.tree) if isinstance(node, ast.Call)):
        given = {each.arg: each.value for each in call.keywords}
        if doubt["first"] and isinstance(dates := given.get("dates"), ast.Dict):
            changes += [
                (formats, re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", ast.unparse(formats)))
                for name, formats in zip(dates.keys, dates.values, strict=True)
                if isinstance(name, ast.Constant) and repr(name.value) == doubt["name"]
            ]
        elif doubt["mark"] and "decimal" in given:
            changes.append((given["decimal"], repr(doubt["mark"])))
        elif doubt["mark"] and "unsure" in given:
            changes.append((given["unsure"], f"{ast.unparse(given['unsure'])}, decimal={doubt['mark']!r}"))
    return analysis.replace_nodes(source, changes) if changes else source


def was_read_otherwise(finding: Finding, run: WatchedRun) -> bool:
    """Return whether the loader has taken the other reading. It then doubts that one."""
    return finding.message not in _lines_of(finding.cell, run)


def _lines_of(loader: str, run: WatchedRun) -> list[str]:
    return table_notes.in_outputs(run.outputs.get(loader, [])).doubts


def _finding(line: str, cell: str, source: str) -> Finding:
    plain = Finding(id_of(line), KIND, cell, line)
    doubt = _TWO_WAYS.search(line)
    if doubt is None or other_source(source, plain) == source:
        return plain
    reading = f"With the {doubt['first']} first" if doubt["first"] else f"With the decimal mark {doubt['mark']!r}"
    # The decimal mark holds for the whole table.
    columns = [doubt["name"][1:-1]] if doubt["first"] else []
    return Finding(plain.id, KIND, cell, line, columns=columns, reading=reading)
