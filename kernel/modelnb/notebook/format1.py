"""All that is left of format 1: its upgrade, and the masks under which its digests were taken.

An upgraded notebook keeps those digests until a run is recorded again, so a digest that doesn't match under today's
masks is also tried under these. To change a mask that is named here, first move its old form into this module.
"""

import re

from modelnb.files import digest

from . import header, seeding
from .cells import FORMAT, Notebook, all_code, code_cells, copy_of, ours

# The names are those in proof/compare/noise.py.
MASKS = frozenset({"addresses", "paths", "timings", "warnings", "markup"})
_FORMAT_LINE = re.compile(r"(?m)^# *format *= *1\b")


def upgraded(notebook: Notebook) -> Notebook:
    """Return the notebook in today's format. One that has it already, or is not ours, is returned as it is."""
    cell, stored = header.own_cell(notebook), dict(ours(notebook))
    found = header.parse(cell["source"]) if cell else None
    old_header = found is not None and found.format == 1
    if not old_header and stored.get("format") != 1:
        return notebook
    new = copy_of(notebook)
    if old_header and (cell := header.own_cell(new)):
        line = f"# format = {FORMAT}"
        # Format 1 did not seed worker processes, and a notebook that may start some keeps its numbers.
        if "seed-workers" not in cell["source"] and seeding.may_start_workers(all_code(notebook)):
            line += "\n# seed-workers = false"
        cell["source"] = _FORMAT_LINE.sub(line, cell["source"], count=1)
    # The last verdict still covers the code.
    if stored.get("verdict", {}).get("covers") == _code_digest(notebook):
        stored["verdict"] = stored["verdict"] | {"covers": _code_digest(new)}
    new["metadata"]["modelnb"] = stored | {"format": FORMAT}
    return new


def _code_digest(notebook: Notebook) -> str:
    return digest([cell["source"] for _, cell in code_cells(notebook)])
