"""The subkernel's life, and the cells that need more from us than to be passed on."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from modelnb import __version__
from modelnb.errors import Error, UnavailableError
from modelnb.pins import Environment
from modelnb.subkernel import installs
from modelnb.subkernel.kernel import GuestError
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.subkernel.wire import Json, Message, new_message
from modelnb.tools.tool import ToolError

from . import magics
from .forwarding import Forwarded, Forwarder
from .frontend import Frontend
from .history import History
from .lab.service import Lab
from .start import launch_here

if TYPE_CHECKING:
    from modelnb.agent.events import Decision

    from .questions import Questions

_LANGUAGE = {"name": "python", "mimetype": "text/x-python", "file_extension": ".py"}


class Session:
    def __init__(
        self, connection_file: Path, frontend: Frontend, forwarder: Forwarder, on_death: Callable[[], None]
    ) -> None:
        self.frontend = frontend
        self.history = History()
        # The last header cell whose pins were not met.
        self.header_source = ""
        self.chosen_model: str | None = None
        self.lab = Lab(self)
        frontend.on_hint = self.lab.offer_grant
        self._connection_file = connection_file
        self._forwarder = forwarder
        self._on_death = on_death
        self._live: LiveKernel | None = None
        self._info: Json = {"protocol_version": "5.3", "language_info": _LANGUAGE}
        self._unsaid: list[str] = []
        self._prompt: asyncio.Future[str] | None = None
        self._questions: Questions | None = None

    @property
    def live(self) -> LiveKernel:
        assert self._live is not None
        return self._live

    @property
    def alive(self) -> bool:
        return self._live is not None and self._live.kernel.death is None and bool(self._live.kernel.info)

    @property
    def count(self) -> int:
        return self._forwarder.count

    @property
    def tokens(self) -> int:
        return self._questions.usage.total_tokens if self._questions else 0

    async def setup(self) -> Setup:
        """Raises the reason if no subkernel can be had."""
        if self._live is None:
            await self._ensure_kernel()
        return self.live.setup

    def cancel_proof(self) -> None:
        if self._questions is not None:
            self._questions.cancel_proof()

    def info(self) -> Json:
        tier = self.live.setup.tier.name if self._live else "not available"
        return {
            **{key: self._info.get(key) for key in ("protocol_version", "language_info")},
            "status": "ok",
            "implementation": "modelnb",
            "implementation_version": __version__,
            "banner": f"Model Notebook {__version__}, sandbox: {tier}. Ask with %%ask; %modelnb lists the magics.\n",
            "help_links": [],
            "debugger": False,
            "supported_features": [each for each in self._info.get("supported_features", []) if each != "debugger"],
        }

    async def begin(self, launched: Launched | None) -> None:
        if launched is not None:
            with contextlib.suppress(Error):
                await self._adopt(launched)

    async def recover(self, unsaid: str | None) -> None:
        """After a death. If this fails, the next cell tries again and says why not."""
        self._unsaid += [f"{unsaid} This cell runs in a new kernel."] if unsaid else []
        with contextlib.suppress(Error):
            await self._ensure_kernel()

    def has_work_for(self, request: Message) -> bool:
        source = request.content["code"]
        if self._unsaid and not request.content.get("silent"):
            return True
        if "# /// script" in source:
            return True
        return ("%" in source or "!" in source) and (magics.is_ours(source) or installs.mentioned(source))

    async def handle(self, request: Message) -> bool:
        """True if that was all; False if the cell is now ready for the subkernel."""
        source = request.content["code"]
        await self._ensure_kernel()
        while self._unsaid and not request.content.get("silent"):
            self.frontend.note(self._unsaid.pop(0), request)
        if magics.is_ours(source):
            await self._number(request)
            await (await self.asking()).handle(request)
            return True
        await self.prepare_for(source, request)
        return False

    async def prepare_for(self, source: str, request: Message) -> None:
        """Check the pins that a cell states, and install what it asks for."""
        if "# /// script" in source:
            from . import pinning

            await pinning.check(self, source, request)
        for wanted in installs.requested(source, self.live.setup.project):
            await self._install(wanted, request)

    def ran(self, cell: Forwarded) -> None:
        content = cell.request.content
        assert cell.reply is not None
        if content.get("silent") or not content.get("store_history", True) or not content["code"].strip():
            return
        if self._questions is not None:
            self._questions.cell_ran(edited=self.history.edits_a_cell(cell.request))
        seconds = time.monotonic() - cell.started
        if cell.reply.content.get("status") != "aborted":
            self.lab.cell_ran(cell.request.metadata.get("cellId"), seconds)
        if cell.reply.content.get("status") == "ok":
            self.history.add_cell(cell.request, cell.text, seconds)

    async def input(self, prompt: str, request: Message) -> str:
        """Ask the user ourselves. The subkernel sees neither the prompt nor the answer."""
        self._prompt, self._forwarder.prompting = asyncio.get_running_loop().create_future(), True
        try:
            self.frontend.ask_input(new_message("input_request", {"prompt": prompt, "password": False}), request)
            return await self._prompt
        finally:
            self._prompt, self._forwarder.prompting = None, False

    async def decide(self, code: str, reason: str, request: Message) -> "Decision | None":
        from modelnb.agent import events

        if not request.content.get("allow_stdin"):
            return None
        # In the prompt itself, where no output of the sandbox can cover or imitate it.
        return events.typed_decision(await self.input(f"{events.visible(code)}\n\n{reason} Run it? [y/N] ", request))

    async def _approve_write(self, call: str, reason: str) -> bool:
        """For the user's own cell."""
        from modelnb.agent import events

        request = self._forwarder.busy_with or self._forwarder.running
        if request is None or self._forwarder.guest_prompting:
            # An answer that the user meant for the code's own prompt must not count as approval.
            raise ToolError("A write can be approved only while its cell runs, and asks for no other input.")
        return events.allows_write(await self.decide(call, reason, request), call)

    def take_input(self, reply: Message) -> bool:
        if self._prompt is not None and not self._prompt.done():
            self._prompt.set_result(str(reply.content.get("value", "")))
        return self._prompt is not None

    async def close(self) -> None:
        if self._questions is not None:
            await self._questions.close()
        if self._live is not None:
            await self._live.kernel.shut_down()
            await self._live.close()

    async def _ensure_kernel(self) -> None:
        if self.alive:
            return
        pinned = self._live.setup.environment if self._live and self._live.setup.environment.pinned else None
        await self.restart(pinned)

    async def restart(self, environment: Environment | None) -> None:
        """On the user's own environment, unless one is given."""
        if self._live is not None:
            await self._live.close()
        self.history = History()
        self.lab.ran.clear()
        if self._questions is not None:
            self._questions.forget_turn()
        try:
            await self._adopt(launch_here(self._connection_file, environment))
        except OSError as error:
            raise UnavailableError("kernel-start", f"The kernel can't start: {error}. Restart it.") from None
        # Old turns hold the old kernel in cycles, and we allocate too little for a full collection to come soon.
        gc.collect()
        with contextlib.suppress(GuestError):
            await self.live.kernel.call("count_from", count=self.count + 1)

    async def _adopt(self, launched: Launched) -> None:
        self._live = LiveKernel(launched, self._attach)
        self._live.dispatcher.set_approver(self._approve_write)
        await self._live.start()
        self._info = self._live.kernel.info
        self.lab.send_status()
        self._unsaid += launched.setup.environment.notes

    def _attach(self) -> None:
        self.frontend.allow(self.live.setup.settings.output_allow)
        self._forwarder.attach(self.live.kernel)
        self.live.kernel.on_death = self._on_death

    async def _number(self, request: Message) -> None:
        """A cell of ours takes its place in the count and in the history, like any other."""
        content = request.content
        if not content.get("silent"):
            with contextlib.suppress(GuestError):
                count = await self.live.kernel.call("number", source=content["code"])
                self._forwarder.count = count if isinstance(count, int) else self.count + 1
            self.frontend.publish("execute_input", {"code": content["code"], "execution_count": self.count}, request)

    async def _install(self, wanted: installs.Install, request: Message) -> None:
        attended = bool(request.content.get("allow_stdin"))
        await installs.carry_out(wanted, self.live, lambda text: self.frontend.note(text, request), attended=attended)

    async def asking(self) -> "Questions":
        if self._questions is None:
            # The agent and the model's client are most of our weight, so they load at the first question.
            module = await asyncio.to_thread(__import__, f"{__package__}.questions", fromlist=["Questions"])
            self._questions = self._questions or module.Questions(self)
        return self._questions
