"""What the extension may ask of the kernel at any time, and what it is told outside a turn."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from modelnb.config import Grants, file, grants, settings
from modelnb.errors import Error, InputError
from modelnb.relay.session import Session
from modelnb.subkernel.wire import Json, Message

from .link import Page

_ALLOW = re.compile(r"modelnb allow (--network|--read|--write) (.*?) ?--folder ")
_FLAG_OR_VARIABLE = re.compile(r"(?<!\S)--\w|\b[A-Z]+_[A-Z_]+\b")


class Lab:
    """Serves the pages. `on_verify` is called when one asks for a proof, and `on_cancel` when it takes that back."""

    def __init__(
        self, session: Session, on_verify: Callable[[Page, Json], None], on_cancel: Callable[[], None]
    ) -> None:
        self.link = session.link
        # By page, the `verify` message whose verdict it still waits for.
        self.verifying: dict[str, Json] = {}
        self.session = session
        self._on_verify = on_verify
        self._on_cancel = on_cancel
        self._awaited: tuple[str, str, asyncio.Future[Message | None]] | None = None
        self._offers: list[Grants] = []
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
        if offer in self._offers:
            text = f"Let all notebooks in {self.session.live.setup.project.folder} {what}."
            self.link.tell_all("refusal", id=self._offers.index(offer), text=text)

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
                case {"type": "verify"}:
                    self.verifying[page.id] = message
                    self.link.turn_settled()
                    self._on_verify(page, message)
                case {"type": "cancel_verify"}:
                    self.verifying.pop(page.id, None)
                    self._on_cancel()
                case {"type": "set_model"}:
                    self.set_model(message)
                case {"type": "grant", "id": int(number)} if 0 <= number < len(self._offers):
                    folder = self.session.live.setup.project.folder
                    grants.remember(folder, grants.remembered().get(folder, Grants()) | self._offers[number])
        except Error as error:
            self.link.send("notice", page, text=explained(error))


def explained(error: Error) -> str:
    """Return an error's message. For the model's errors, the dialog takes the place of flags and variables."""
    message = error.message.replace("with --base-url", "as the base URL")
    if not error.code.startswith(("model-", "no-model")):
        return message
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z])|\n", message)
    kept = [sentence for sentence in advice if not _FLAG_OR_VARIABLE.search(sentence)]
    return " ".join([cause, *kept, "To set the model, its key or its base URL, click the model in the status bar."])
