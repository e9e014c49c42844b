"""`modelnb replay`."""

import argparse
import asyncio
import textwrap

from modelnb.config import load_settings
from modelnb.errors import Error
from modelnb.proof.replay import replay
from modelnb.proof.report import ReplayResult

from .printing import fail, show, show_json

MAX_SHOWN_CELLS = 3


def run(arguments: argparse.Namespace) -> int:
    """One notebook's trouble doesn't stop the others; the exit code is the worst of them."""
    settings = load_settings(cell_timeout=arguments.cell_timeout)
    worst = 0
    for path in arguments.notebooks:
        try:
            result = asyncio.run(replay(path, settings, data=arguments.data))
        except Error as error:
            worst = max(worst, fail(error, as_json=arguments.json, notebook=path))
            continue
        if arguments.json:
            show_json(result)
        else:
            show(f"{path}: {describe(result)}")
        worst = max(worst, int(result.verdict != "reproduced"))
    return worst


def describe(result: ReplayResult) -> str:
    causes = f" ({', '.join(result.causes)})" if result.causes else ""
    wrong = [cell for cell in result.cells if cell.status in ("differs", "error")]
    lines = [result.reason, *result.evidence]
    for cell in wrong[:MAX_SHOWN_CELLS]:
        lines += [f"cell {cell.index} ({cell.id}):", textwrap.indent(cell.detail, "  ")]
    if len(wrong) > MAX_SHOWN_CELLS:
        lines.append(f"{len(wrong) - MAX_SHOWN_CELLS} more cells differ.")
    return f"{result.verdict}{causes}\n" + textwrap.indent("\n".join([*lines, *result.notes]), "  ")
