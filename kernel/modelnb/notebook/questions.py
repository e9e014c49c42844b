"""`%%ask` cells: open questions, whose output may carry their answered turn as data."""

import re
from collections.abc import Sequence
from typing import Any

from .cells import FORMAT, Cell, Notebook, ours

TURN_TYPE = "application/vnd.modelnb.turn+json"
UNANSWERED = (
    "This %%ask cell is an open question, and a run that nobody attends makes no model call. If its output holds "
    "an answer, `modelnb expand NOTEBOOK` makes real cells of it; if not, run the cell in Jupyter. To let your "
    "headless runs ask the model, set MODELNB_HEADLESS_ASK=true."
)
_QUESTION = re.compile(r"\s*%%ask(\s|\Z)")
_MAGIC = re.compile(r"(\s*+#.*+)*+\s*+%modelnb(\s|\Z)")


def is_question(source: str) -> bool:
    return _QUESTION.match(source) is not None


def is_magic(source: str) -> bool:
    return _MAGIC.match(source) is not None


def as_data(source: str, notebook: Notebook, cells: Sequence[Cell]) -> dict[str, Any]:
    """A small notebook: the header and parameters as they were then, and the turn's own cells."""
    from . import header, parameters

    top = [cell for cell in (header.own_cell(notebook), parameters.cell_of(notebook)) if cell]
    stored = ours(notebook)
    metadata = {"format": FORMAT, "turns": stored.get("turns", [])[-1:], "hashes": stored.get("hashes", {})}
    turn = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"modelnb": metadata}, "cells": [*top, *cells]}
    return {"source": source, "notebook": turn}
