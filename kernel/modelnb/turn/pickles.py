"""Tells when a step has saved a pickle that no other process can load."""

import os
from collections.abc import Sequence

from modelnb.notebook import analysis
from modelnb.notebook.cells import code_cells
from modelnb.text import list_first

from .live_notebook import LiveNotebook

_MAX_FILES = 50


async def cell_references(notebook: LiveNotebook, written: Sequence[str]) -> list[str]:
    """Return the functions and classes of cells that the `written` files refer to, and tell the user of them."""
    paths = [path for path in written if os.path.isfile(path)][:_MAX_FILES]
    found = await notebook.call("cell_references", paths=paths) if paths else None
    if not found or not isinstance(found, dict):
        return []
    # The reply is untrusted, and code can name a class after a value.
    defined = {name for _, cell in code_cells(notebook.document) for name in analysis.analyse(cell["source"]).defined}
    all_names: set[str] = set()
    for path in paths:
        if isinstance(found.get(path), list) and (names := sorted(defined.intersection(map(str, found[path])))):
            all_names.update(names)
            notebook.notify(
                f"{os.path.relpath(path, notebook.live.setup.project.folder)} refers to {list_first(names, 5)} of "
                "this notebook, so no other process can load it. Code in a module under outputs/ can be imported."
            )
    return sorted(all_names)
