"""The button Accept the Present Inputs: the edits of `record --accept` for a page's document, and their undo."""

import asyncio
from collections.abc import Sequence

from modelnb import sources
from modelnb.notebook import edits
from modelnb.notebook.cells import Notebook, ours, role_of
from modelnb.proof import run_setup
from modelnb.proof.accept import accept

from . import document
from .journal import as_json
from .service import Lab


async def accept_inputs(lab: Lab, notebook: Notebook) -> None:
    """Send the page that gave `notebook` the edits that take the present inputs and wording as the new normal."""
    link = lab.link
    assert link.page is not None
    setup = await lab.replay_setup(link.page, notebook)
    setup = await asyncio.to_thread(run_setup.as_recorded, setup, notebook, lambda text: None)
    notes = await asyncio.to_thread(sources.refresh, setup.project, setup.settings)
    accepted = await accept(notebook, setup)
    if not (undo := _undo_of(accepted.edits, notebook)):
        notes.append("The notebook expects the present inputs already. Run the cells to update their outputs.")
    for note in (*notes, *accepted.notes):
        link.send("notice", text=note)
    if undo:
        # A question then offers to run these cells, and doesn't go by what they said before.
        for cell in notebook["cells"]:
            if role_of(cell) == "expectations":
                lab.session.ran.pop(cell["id"], None)
        link.send("accepted", edits=list(map(as_json, accepted.edits)), undo=list(map(as_json, undo)))


def _undo_of(changes: Sequence[edits.Edit], before: Notebook) -> list[edits.Edit]:
    """Return the edits that bring back the sources and the metadata of `before`. They are none if nothing changes."""
    after = edits.applied(before, changes)
    undo: list[edits.Edit] = []
    for cell in after["cells"]:
        if (old := document.find(before, cell["id"])) is None:
            undo.append(edits.Remove(cell["id"], cell["source"]))
        elif old["source"] != cell["source"]:
            undo.append(edits.Replace(cell["id"], cell["source"], old["source"]))
    then, now = ours(before), ours(after)
    if values := {key: then.get(key) for key in {*then, *now} if then.get(key) != now.get(key)}:
        undo.append(edits.SetMetadata(values))
    return undo
