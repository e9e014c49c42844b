"""The comm to the extension. It never enters the sandbox, so its answers are the user's own."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

from modelnb.relay.frontend import COMM_TYPES, Frontend
from modelnb.subkernel.wire import MAX_MESSAGE_BYTES, Json, Message

from .journal import Journal

TARGET = "modelnb"
MAX_PAGES = 20


class Page:
    """One browser page that has the comm open, with what it has sent of a long message."""

    def __init__(self, opening: Message, path: str) -> None:
        self.opening = opening
        self.id: str = opening.content["comm_id"]
        self.path = path
        self.parts: list[str] = []


class LabLink:
    """The comm with each open page. Edits go only to `page`: two that share a document would both apply them."""

    def __init__(self, frontend: Frontend, on_edits: Callable[[Sequence[Json]], None]) -> None:
        self.page: Page | None = None
        self.journal = Journal()
        self._frontend = frontend
        self._on_edits = on_edits
        # Gets each message that is no response to a request.
        self.on_message: Callable[[Page, Json], None] = lambda page, message: None
        self._pages: dict[str, Page] = {}
        self._numbers = itertools.count(1)
        self._requests: dict[int, tuple[Json, asyncio.Future[tuple[Page, Any]]]] = {}
        self._turn: Json | None = None

    @property
    def connected(self) -> bool:
        return bool(self._pages)

    def owns(self, message: Message) -> bool:
        comm = message.content.get("comm_id") if message.type in COMM_TYPES else None
        opens = message.type == "comm_open" and message.content.get("target_name") == TARGET
        return isinstance(comm, str) and (opens or comm in self._pages)

    def receive(self, message: Message) -> None:
        data = message.content.get("data")
        data = data if isinstance(data, dict) else {}
        if message.type == "comm_open":
            types = data.get("mime_types")
            self._frontend.drawable = frozenset(map(str, types)) if isinstance(types, list) else None
            self._greet(Page(message, str(data.get("path"))), data.get("applied"))
        elif message.type == "comm_close":
            del self._pages[message.content["comm_id"]]
        elif whole := _joined(page := self._pages[message.content["comm_id"]], data):
            if whole.get("type") == "response":
                self._take_response(page, whole)
            else:
                self.on_message(page, whole)

    def send(self, type: str, to: Page | None = None, **values: object) -> None:
        if page := to or self.page:
            self._frontend.publish("comm_msg", {"comm_id": page.id, "data": {"type": type, **values}}, page.opening)

    def tell_all(self, type: str, **values: object) -> None:
        for page in self._pages.values():
            self.send(type, page, **values)

    def edit(self, *edits: Json) -> None:
        if edits:
            self._on_edits(edits)
            self.send("edits", mark=self.journal.add(edits), edits=edits)

    def edit_after_reload(self, *edits: Json) -> None:
        """Keep edits for a page that opens the file later. The present page has no need of them."""
        self.send("edits", mark=self.journal.add(edits), edits=[])

    def turn(self, **values: object) -> None:
        """Say that a turn has started or ended. A page that comes later is told too: it may have a proof to start."""
        self._turn = values
        self.send("turn", None, **values)

    def turn_settled(self) -> None:
        """Stop telling new pages of a turn that has ended, since a page has asked for its proof."""
        if self._turn and self._turn["state"] == "ended":
            self._turn = None

    def take_over(self, page: Page) -> None:
        """Send the edits to this page from now on."""
        if self.page is None or self.page.path != page.path:
            self.journal.clear()
        self.page = page

    async def ask(self, kind: str, to: Page | None = None, **values: object) -> Any:
        return (await self._request(kind, values, to))[1]

    async def confirm(self, title: str, text: str, accept: str, decline: str, to: Page | None = None) -> bool:
        """Show a dialog with two buttons, and return whether the user chose `accept`."""
        return bool(await self.ask("confirm", to, title=title, text=text, accept=accept, decline=decline))

    async def snapshot(self, cell: str, asker: Message, seconds: float) -> Json | None:
        """Ask for the document, if possible of the page that sent `asker`. The page that answers gets the edits."""
        session = asker.header.get("session")
        pages = [page for page in self._pages.values() if page.opening.header.get("session") == session]
        for page in reversed(pages or list(self._pages.values())[-2:]):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds if pages else seconds / 5):
                    answering, value = await self._request("snapshot", {"cell": cell}, page)
                if isinstance(value, dict):
                    self.take_over(answering)
                    return value
        return None

    async def _request(self, kind: str, values: dict[str, object], to: Page | None) -> tuple[Page, Any]:
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        request = {"id": number, "kind": kind, **values}
        self._requests[number] = request, answer
        try:
            self.send("request", to, **request)
            return await answer  # type: ignore[no-any-return]
        finally:
            del self._requests[number]
            self.tell_all("withdrawn", id=number)

    def _take_response(self, page: Page, response: Json) -> None:
        number = response.get("id")
        if isinstance(number, int) and number in self._requests and not self._requests[number][1].done():
            self._requests[number][1].set_result((page, response.get("value")))

    def _greet(self, page: Page, applied: object) -> None:
        self._pages[page.id] = page
        # A page that was closed or reloaded says nothing of it.
        while len(self._pages) > MAX_PAGES:
            del self._pages[next(iter(self._pages))]
        self.on_message(page, {"type": "hello"})
        if self.page is None or self.page.id == page.id or self.page.path == page.path or self.journal.knows(applied):
            if self.page and self.page.id != page.id and self._turn and self._turn["state"] == "started":
                self.send("notice", text="Another page has opened this notebook, and gets the rest of this turn.")
            self.page = page
            for mark, edits in self.journal.after(applied):
                self.send("edits", mark=mark, edits=edits)
            if self._turn:
                self.send("turn", **self._turn)
            for request, _ in self._requests.values():
                self.send("request", **request)


def _joined(page: Page, data: Json) -> Json | None:
    """Return the whole message once its last part has come, or else None."""
    if data.get("type") not in ("part", "last_part"):
        return data
    if sum(map(len, page.parts)) <= MAX_MESSAGE_BYTES:
        page.parts.append(str(data.get("text")))
    if data["type"] == "part":
        return None
    text, page.parts = "".join(page.parts), []
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return whole if isinstance(whole, dict) else None
