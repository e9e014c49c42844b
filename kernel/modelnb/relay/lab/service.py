"""What the extension may ask of the kernel at any time, and what it is told outside a turn."""

import asyncio
import importlib
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modelnb.config import Grants, file, grants, settings
from modelnb.errors import Error, InputError
from modelnb.files import folder_beneath
from modelnb.notebook import file as notebook_file
from modelnb.notebook.cells import Notebook
from modelnb.relay.frontend import as_error
from modelnb.relay.session import Session
from modelnb.subkernel.setup import Setup
from modelnb.subkernel.wire import Json, Message
from modelnb.turn import events

from .diffs import diff_lines
from .link import Page
from .wording import explained

_ALLOW = re.compile(r"modelnb allow (--network|--read|--write) (.*?) ?--folder ")
_GRANTED = "The grant takes effect when the kernel restarts."


class Lab:
    """Serves the pages. `on_verify` is called when one asks for a proof, and `on_cancel` when it takes that back.

    `move_to` takes the kernel to another folder, and returns False if it has been used already.
    """

    def __init__(
        self,
        session: Session,
        on_verify: Callable[[Page, Json], None],
        on_cancel: Callable[[], object],
        move_to: Callable[[Path], bool],
    ) -> None:
        self.link = session.link
        # By page, the `verify` message whose verdict it still waits for.
        self.verifying: dict[str, Json] = {}
        # The task of a page's proof that no turn runs.
        self.proof: asyncio.Task[None] | None = None
        self.session = session
        self._on_verify = on_verify
        self._on_cancel = on_cancel
        self._move_to = move_to
        # The folder from which the pages' paths start, once it is known.
        self._server_root: Path | None = None
        # By the notebook's path, the task that waits for its verdict to go stale.
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._calls: set[asyncio.Task[None]] = set()
        self._awaited: tuple[str, str, asyncio.Future[Message | None]] | None = None
        self._offers: list[Grants] = []
        self._accepted: set[int] = set()
        session.link.on_message = self._handle
        session.frontend.on_hint = self._offer_grant

    async def claim_of(self, cell: Json, seconds: float) -> Message | None:
        """Have the page ask to run a cell. Return its request, or None if that doesn't come in time."""
        claim = asyncio.get_running_loop().create_future()
        self._awaited = cell["id"], cell["source"], claim
        try:
            self.link.send("run", cell=cell["id"])
            await asyncio.wait([claim], timeout=seconds)
        except asyncio.CancelledError:
            if claim.done() and claim.result():
                self.session.frontend.answer("shell", {"status": "aborted"}, claim.result())
            raise
        finally:
            self._awaited = None
        return claim.result() if claim.done() else None

    def take_claim(self, request: Message) -> None:
        """Take a page's request to run a turn's cell. Only the source that was approved runs, and only once."""
        cell = request.metadata.get("cellId")
        if self._awaited is not None and self._awaited[0] == cell and not self._awaited[2].done():
            genuine = request.content["code"] == self._awaited[1]
            self._awaited[2].set_result(request if genuine else None)
            if genuine:
                return
        outputs = self.link.journal.outputs_of(cell)
        reply: Json = {"status": "ok", "execution_count": outputs["count"] if outputs else None, "payload": []}
        self.session.frontend.answer("shell", reply, request)
        # The page has just cleared what the cell showed.
        if outputs:
            self.link.edit({**outputs, "claimed": False})

    async def approve(self, approval: events.Approval, page: Page | None = None) -> events.Decision:
        """Show the approval box, and wait for the user's decision."""
        shown = events.visible(approval.code)
        step = {"code": approval.code, "shown": shown, "reason": approval.reason, "editable": approval.editable}
        diff = None if approval.replaces is None else diff_lines(approval.replaces, approval.code)
        value = await self.link.ask("approval", page, **step, diff=diff)
        value = value if isinstance(value, dict) else {}
        code = value.get("code") if isinstance(value.get("code"), str) else None
        remark = str(value.get("remark") or "")[: events.MAX_REMARK_CHARACTERS]
        return events.Decision(value.get("decision") == "run", code, remark)

    async def replay_setup(self, page: Page, notebook: Notebook) -> Setup:
        """Return where and with which settings `replay` would run the page's notebook. It may have been moved."""
        live, path = await self.session.setup(), self._file_of(page)

        def find() -> Setup:
            from modelnb.proof import origin

            if path is None:
                return Setup.for_folder(live.project.folder, settings.load_settings())
            return origin.setup_for(path, notebook, settings.load_settings())

        return replace(await asyncio.to_thread(find), hidden=live.hidden)

    def _file_of(self, page: Page) -> Path | None:
        """Return the page's file, or None if the server has not said where that is, or doesn't keep it on this disk."""
        # The server names the file at each start of a kernel, by a path that ends as the page's does.
        started_in, parts = Path(os.environ.get("JPY_SESSION_NAME", "")).parent, Path(page.path).parent.parts
        depth = len(started_in.parts) - len(parts)
        if self._server_root is None and started_in.is_absolute() and started_in.parts[depth:] == parts:
            self._server_root = Path(*started_in.parts[:depth])
        if self._server_root is None or not os.path.isfile(self._server_root / page.path):
            return None
        return self._server_root / page.path

    def _follow(self, page: Page) -> None:
        """Bring the kernel to the notebook's folder. The server restarts a kernel where it was first started."""
        path, owner = self._file_of(page), self.link.page
        is_guest = owner is not None and owner.id != page.id and owner.path != page.path
        if path is None or is_guest or not self.session.alive:
            return
        folder = path.parent.resolve()
        if folder != self.session.live.setup.project.folder and not self._move_to(folder):
            self.link.send("restart", page, text="It was moved. The kernel works in the old folder until it restarts.")

    def _watch(self, page: Page, message: Json) -> None:
        """Tell the pages of this notebook when its verdict goes stale."""

        async def watch() -> None:
            module = await asyncio.to_thread(importlib.import_module, ".staleness", __package__)
            try:
                notebook = notebook_file.parse(message.get("notebook"), "The notebook")
                reason = await module.wait_until_stale(notebook, await self.replay_setup(page, notebook))
            except Error as error:
                reason = f"The files of this verdict can't be checked. {error.message}"
            self.link.tell_all("stale", path=page.path, reason=reason)

        self._end_watch(page.path)
        self._watches[page.path] = asyncio.create_task(watch())

    async def _answer_call(self, page: Page, call: Json) -> None:
        """Send the result of a page's call. No call needs the subkernel, so none waits for a cell."""
        try:
            if call.get("name") == "stale":
                module = await asyncio.to_thread(importlib.import_module, ".stale_calls", __package__)
                result = {"value": await module.stale_in(self.session, call)}
            elif call.get("name") == "audit":
                module = await asyncio.to_thread(importlib.import_module, ".calls", __package__)
                result = {"value": await module.audit(self._file_of(page), (await self.session.setup()).hidden)}
            else:
                module = await asyncio.to_thread(importlib.import_module, ".calls", __package__)
                result = {"value": await asyncio.to_thread(module.value_of, call, self._file_of(page))}
        except Exception as error:
            result = {"error": explained(as_error(error))}
        self.link.send("result", page, id=call.get("id"), **result)

    def _end_watch(self, path: str) -> None:
        if task := self._watches.pop(path, None):
            task.cancel()

    def _offer_grant(self, hint: str) -> None:
        """Offer the grant that a refusal names. Code can forge that, so the offer says exactly what it grants."""
        match = _ALLOW.search(hint) if self.link.connected and self.session.alive else None
        try:
            path = Path(shlex.split(match[2])[0]) if match and match[1] != "--network" else None
        except (ValueError, IndexError):
            return
        if match is None or (path and not (path.is_absolute() and str(path).isprintable())):
            return
        if path is None:
            offer, what = Grants(network=True), "use the network. A model's steps will then need your approval"
        elif match[1] == "--read":
            offer, what = Grants(read=(path.resolve(),)), f"read {path.resolve()}"
        else:
            offer, what = Grants(write=(path.resolve(),)), f"write to {path.resolve()}"
        if offer not in self._offers and len(self._offers) < 1000:
            self._offers.append(offer)
        if offer in self._offers and self._offers.index(offer) in self._accepted:
            self.link.tell_all("restart", text=_GRANTED)
        elif offer in self._offers:
            text = f"Let all notebooks in {self.session.live.setup.project.folder} {what}."
            self.link.tell_all("refusal", id=self._offers.index(offer), text=text)

    def _grant(self, offer: Grants) -> None:
        """Remember a grant. As `modelnb allow` does, make a folder to write to that the project lacks."""
        project = self.session.live.setup.project
        for path in offer.write:
            if path.is_relative_to(project.root) and not path.exists():
                try:
                    with folder_beneath(project.root, path.relative_to(project.root), create=True):
                        pass
                except OSError as error:
                    raise InputError(
                        "cannot-write", f"Can't make {path}: {error.strerror}. Make it yourself."
                    ) from None
        grants.remember(project.folder, grants.remembered().get(project.folder, Grants()) | offer)

    def set_model(self, choice: Json) -> None:
        """Save the dialog's choice. A blank key keeps the saved one, but never for another endpoint."""
        from modelnb.model import choose_endpoint

        model, key, url = (str(choice.get(name) or "").strip() or None for name in ("model", "key", "base_url"))
        if model is None:
            raise InputError("usage", "No model was named. Give one, such as openai/NAME or local.")
        saved, is_key_new = file.read(), key is not None
        if not is_key_new and settings.endpoint_of(saved) == settings.endpoint_of({"model": model, "base_url": url}):
            key = saved.get("api_key")
        source = choose_endpoint(settings.Settings(model=model, api_key=key, base_url=url)).key_source
        # A variable beats the saved setting, and would pair a key with another endpoint.
        is_url_new = url not in (None, saved.get("base_url"))
        for name in ("MODELNB_API_KEY", "MODELNB_BASE_URL", source):
            if (is_key_new or is_url_new) and os.environ.get(name):
                raise InputError("usage", f"{name} is set and would override this. Start Jupyter without it.")
        for name, value in (("api_key", None), ("model", model), ("base_url", url), ("api_key", key)):
            settings.store(name, value)
        self.session.chosen_model = model
        self.session.send_status()

    def _handle(self, page: Page, message: Json) -> None:
        try:
            match message:
                case {"type": "hello"}:
                    self.session.send_status()
                    self._follow(page)
                case {"type": "call"}:
                    self._calls.add(task := asyncio.create_task(self._answer_call(page, message)))
                    task.add_done_callback(self._calls.discard)
                case {"type": "watch"}:
                    self._watch(page, message)
                case {"type": "verify"}:
                    self._end_watch(page.path)
                    self.link.tell_all("stale", path=page.path, reason="A later clean run has begun.")
                    self.verifying[page.id] = message
                    self.link.turn_settled()
                    self._on_verify(page, message)
                case {"type": "cancel_verify"}:
                    self.verifying.pop(page.id, None)
                    self._on_cancel()
                case {"type": "set_model"}:
                    self.set_model(message)
                case {"type": "grant", "id": int(number)} if 0 <= number < len(self._offers):
                    self._grant(self._offers[number])
                    self._accepted.add(number)
                    self.link.send("restart", page, text=_GRANTED)
        except Error as error:
            self.link.send("notice", page, text=explained(error))
