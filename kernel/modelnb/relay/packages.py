"""What a cell needs before it runs: the pins that it states, and the packages that it installs."""

import asyncio

from modelnb import pins
from modelnb.errors import Error, InputError
from modelnb.notebook import header
from modelnb.subkernel import installs
from modelnb.subkernel.wire import Message

from .session import Session

_PINS = "# /// script"


def are_mentioned(source: str) -> bool:
    """Return whether a cell may need `prepare_for`. It is asked of every cell, so it is quick."""
    return _PINS in source or installs.mentioned(source)


async def prepare_for(session: Session, source: str, request: Message) -> None:
    """Check the pins that a cell states, and install what it asks for."""
    if _PINS in source:
        await _check_pins(session, source, request)
    attended = bool(request.content.get("allow_stdin"))
    for wanted in installs.requested(source, session.live.setup.project):
        await installs.carry_out(
            wanted, session.live, lambda text: session.frontend.note(text, request), attended=attended
        )


async def _check_pins(session: Session, source: str, request: Message) -> None:
    """If the pins are not met, switch a headless run to them. A person is warned, and keeps the choice."""
    attended = bool(request.content.get("allow_stdin"))
    try:
        found = header.parse(source)
        wrong = pins.mismatches(session.live.setup.environment, found.pins, found.python) if found else []
    except InputError as error:
        if not attended:
            raise
        return session.frontend.note(error.message, request)
    if found is None or not wrong:
        return None
    session.header_source = source
    if attended:
        session.link.tell_all("mismatch", text=f"Results may differ: {pins.describe(wrong)}.")
        offer = "To restart the kernel in the pinned environment, run: %modelnb switch"
        return session.frontend.note(f"Results may differ: {pins.describe(wrong)}.\n{offer}", request)
    # Papermill puts its parameters first when the notebook has no cell for them.
    earlier = [cell["source"] for cell in session.history.notebook()["cells"]]
    return await _restart_pinned(session, found, earlier, request)


async def switch(session: Session, request: Message) -> str:
    """Restart in the environment of the last header whose pins were not met."""
    found = header.parse(session.header_source)
    if found is None:
        raise InputError("usage", "There is nothing to switch to. Run a header cell whose pins differ first.")
    await _restart_pinned(session, found, [session.header_source], request)
    return "The kernel now runs in the pinned environment. All variables were lost: run the cells again."


async def _restart_pinned(session: Session, found: header.Header, sources: list[str], request: Message) -> None:
    loop, setup = asyncio.get_running_loop(), session.live.setup

    def tell(text: str) -> None:
        if request.content.get("allow_stdin"):
            loop.call_soon_threadsafe(session.frontend.note, text, request)

    environment = await asyncio.to_thread(
        pins.pinned_environment, setup.environment, found.pins, {}, found.python, tell
    )
    await session.restart(environment)
    for source in sources:
        run = await session.live.kernel.run(source, silent=True)
        if run.status != "ok":
            raise Error("cell-failed", f"An earlier cell fails in the pinned environment: {run.outputs[-1]['evalue']}")
