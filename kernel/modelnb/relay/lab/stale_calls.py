"""A page's question which cells are stale, and the work in the kernel before and after it runs them."""

import asyncio
from dataclasses import asdict

from modelnb.notebook import header, seeding
from modelnb.notebook.cells import Notebook, all_code
from modelnb.notebook.effects import ANY_RANDOM
from modelnb.relay.run_log import Entry, Rewind, Run
from modelnb.relay.session import Session
from modelnb.subkernel.wire import Json

from . import document
from .stale_cells import EVERYTHING, plan_for

_KEPT = "_modelnb_set_aside"


async def stale_in(session: Session, call: Json) -> Json:
    """Return the plan for the document of a call. Its `earlier` cells show what another kernel has computed."""
    notebook = await asyncio.to_thread(document.read, call)
    order = [cell["id"] for cell in notebook["cells"]]
    session.log.note_order(order)
    earlier_order = [str(each["id"]) for each in call["earlier"]]
    log: list[Entry] = [
        Run(str(each["id"]), str(each["source"]), why_stale=str(each["stale"]), order=earlier_order)
        for each in call["earlier"]
    ]
    return asdict(await asyncio.to_thread(plan_for, notebook, [*log, EVERYTHING, *session.log.entries]))


async def rewind(session: Session, notebook: Notebook, request: Json) -> None:
    """Set a plan's `keep` aside, and remove its `drop`. To drop the random state is to seed as the header does."""
    keep, drop = ([str(name) for name in request.get(key, ())] for key in ("keep", "drop"))
    kernel, found = session.live.kernel, header.find(notebook)
    lines = [f"{_KEPT} = {{name: value for name, value in globals().items() if name in {keep!r}}}"] if keep else []
    lines += [f"globals().pop({name!r}, None)" for name in drop]
    await kernel.run("\n".join(lines), silent=True)
    if ANY_RANDOM in drop and found and found.seed is not None:
        statements = seeding.statements(found.seed, all_code(notebook), workers=found.seed_workers)
        await kernel.call("seed", source="\n".join(statements), keep=[])
    session.log.add(Rewind("keep", keep))
    session.log.add(Rewind("drop", drop))


async def put_back(session: Session) -> None:
    """Give the variables that `rewind` has set aside their values again."""
    await session.live.kernel.run(f"globals().update(globals().pop({_KEPT!r}, {{}}))", silent=True)
    session.log.add(Rewind("put_back", ()))
