"""The subkernel's life, and what the relay knows of the user's work in it."""

import asyncio
import contextlib
import gc
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from modelnb import __version__
from modelnb.config import Settings, file, load_settings
from modelnb.config.settings import GUARDED_OPTIONS, tightened
from modelnb.errors import Error, UnavailableError
from modelnb.holding import Holder
from modelnb.notebook.questions import UNANSWERED, Question
from modelnb.pins import Environment
from modelnb.proof.kept_run import KeptRun
from modelnb.subkernel import tracking
from modelnb.subkernel.kernel import GuestError
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.subkernel.wire import Json, Message, new_message
from modelnb.tools.tool import ToolError
from modelnb.turn.events import Decision, allows_write, typed_decision, visible

from .cell_files import CellFiles
from .clients import as_one_line, is_hidden
from .forwarding import Forwarded, Forwarder
from .frontend import Frontend, marked
from .history import History
from .lab.link import LabLink
from .run_log import Run, RunLog
from .start import launch_here

MAX_REMEMBERED_CELLS = 20_000
_WHAT_IS_SENT = (
    "A hosted model is sent your question, the notebook's code and outputs, the names of the project's files, and "
    "each table's columns with ranges and sample values. With `local`, nothing leaves this machine, and up to "
    "5.1 GB are downloaded once. The key is saved in your modelnb settings, and never enters the notebook or its "
    "sandbox."
)
_LOOK_UP = "The box at the top of the window asks you to approve this:"
_LANGUAGE = {"name": "python", "mimetype": "text/x-python", "file_extension": ".py"}


class Session:
    def __init__(
        self, connection_file: Path, frontend: Frontend, forwarder: Forwarder, on_death: Callable[[], None]
    ) -> None:
        self.frontend = frontend
        self.log = RunLog()
        self.link = LabLink(frontend, self.log.follow)
        self.history = History()
        # The cells of JupyterLab's document that have run in this subkernel, with the seconds that each took.
        self.ran: dict[str, float] = {}
        # The time at which the user last ran each of them.
        self.ran_at: dict[str, float] = {}
        # The last header cell whose pins were not met.
        self.header_source = ""
        self.chosen_model: str | None = None
        # The model's tokens and calls, over all turns.
        self.usage: Counter[str] = Counter()
        # Notes for the next cell that can show them.
        self.unsaid: list[str] = []
        # Called before the subkernel is replaced.
        self.on_restart: Callable[[], None] = lambda: None
        self.kept = KeptRun(self._list_kept)
        self._holder = Holder("jupyter", partial(self.kept.close, "the last clean run is no longer kept"))
        self._files = CellFiles(frontend.clients)
        forwarder.before_cell = lambda: self._files.before(self.live, self._page_path)
        forwarder.after_cells = self._after_cells
        forwarder.metadata_for = self._tracking_metadata
        self._connection_file = connection_file
        self._forwarder = forwarder
        self._on_death = on_death
        self._live: LiveKernel | None = None
        self._info: Json = {"protocol_version": "5.3", "language_info": _LANGUAGE}
        self._prompt: asyncio.Future[str] | None = None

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
    def _page_path(self) -> str | None:
        return self.link.page.path if self.link.page else None

    async def setup(self) -> Setup:
        """Return the subkernel's setup. Raise the reason if no subkernel can be had."""
        if self._live is None:
            await self.ensure_kernel()
        return self.live.setup

    def settings_for(self, question: Question, request: Message) -> Settings:
        """Return a question's settings. They are read anew, so that `modelnb config` needs no restart."""
        if request.content.get("allow_stdin"):
            free = {name: value for name, value in question.options.items() if name not in GUARDED_OPTIONS}
            settings = load_settings(**{"model": self.chosen_model, **free})
        elif not (settings := load_settings()).headless_ask:
            raise Error("open-question", UNANSWERED)
        # The sandbox stays as it was started.
        sandbox = {name: value for name, value in vars(self.live.setup.settings).items() if name.startswith("sandbox_")}
        return replace(tightened(settings, question.options), **sandbox)

    def send_status(self) -> None:
        """Tell JupyterLab's pages the sandbox tier, the model's settings without the key, and the tokens used."""
        if not self.link.connected:
            return
        try:
            model, saved = load_settings(model=self.chosen_model).model, file.read()
        except Error:
            model, saved = None, {}
        self.link.tell_all(
            "status",
            tier=self.live.setup.tier.name if self.alive else None,
            model=model,
            base_url=str(saved.get("base_url", "")),
            has_key="api_key" in saved,
            tokens=self.usage["total_tokens"],
            sent=_WHAT_IS_SENT,
        )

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
        """Replace a subkernel that has died. If this fails, the next cell tries again and says why not."""
        if unsaid:
            self.unsaid.append(f"{unsaid} This cell runs in a new kernel.")
        with contextlib.suppress(Error):
            await self.ensure_kernel()

    async def move_to(self, folder: Path) -> None:
        """Start a new subkernel in `folder`. If this fails, the next cell tries again and says why not."""
        with contextlib.suppress(Error, OSError):
            os.chdir(folder)
            await self.restart(None)

    def note_run(self, cell: Forwarded) -> None:
        """Remember a cell that the user has run."""
        assert cell.reply is not None
        status, seconds = cell.reply.content.get("status"), time.monotonic() - cell.started
        cell_id = cell.request.metadata.get("cellId")
        if (
            status != "aborted"
            and isinstance(cell_id, str)
            and self.link.connected
            and len(self.ran) < MAX_REMEMBERED_CELLS
        ):
            self.ran[cell_id], self.ran_at[cell_id] = seconds, time.time()
            observed = tracking.effects_in(cell.reply) if status == "ok" else None
            self.log.add(Run(cell_id, cell.request.content["code"], status != "ok", observed, by_user=True))
        if status == "ok":
            self.history.add_cell(cell.request, cell.text, seconds)
        elif status == "error":
            self.history.add_failure(cell.request, cell.reply)

    def own_files(self) -> None:
        """Have the files that the next turn writes belong to the page's notebook."""
        self._files.history(self.live, self._page_path)

    def _tracking_metadata(self, request: Message) -> Json:
        """Have a page's cell tracked, so that only the cells which really depend on it are marked as stale."""
        if self.link.connected and "cellId" in request.metadata and not is_hidden(request):
            return tracking.request_metadata(request.content["code"])
        return {}

    def _after_cells(self, last: Message) -> None:
        """Keep the files that the user's cells have displaced, and say where."""
        for note in self._files.after():
            if is_hidden(last):
                self.unsaid.append(note)
            else:
                self.frontend.note(note, last)

    async def input(self, prompt: str, request: Message) -> str:
        """Ask the user ourselves. The subkernel sees neither the prompt nor the answer."""
        self._prompt, self._forwarder.prompting = asyncio.get_running_loop().create_future(), True
        try:
            self.frontend.ask_input(new_message("input_request", {"prompt": prompt, "password": False}), request)
            return await self._prompt
        finally:
            self._prompt, self._forwarder.prompting = None, False

    async def decide(self, code: str, reason: str, request: Message, *, in_users_cell: bool = False) -> Decision | None:
        if not request.content.get("allow_stdin"):
            return None
        # The code stands in the prompt itself, where no output of the sandbox can cover or imitate it.
        if self.frontend.clients.is_vscode(request):
            # Its input box is far from the cell and shows no line ends, so the cell gets a copy that is easier to read.
            self.frontend.note(f"{_LOOK_UP}\n{visible(code)}", request, "stdout")
            prompt = f"{reason} Run it? [y/N] {as_one_line(visible(code))}"
            return typed_decision(await self.input(prompt, request))
        prompt = f"{visible(code)}\n\n{reason} Run it? [y/N] "
        # JupyterLab keeps an answered prompt among the cell's outputs, where a replay must not look for it.
        return typed_decision(await self.input(marked(prompt).rstrip("\n") if in_users_cell else prompt, request))

    async def _approve_write(self, call: str, reason: str) -> bool:
        """Ask about a tool's write in one of the user's own cells."""
        request = self._forwarder.busy_with or self._forwarder.running
        if request is None or self._forwarder.guest_prompting:
            # An answer that the user meant for the code's own prompt must not count as approval.
            raise ToolError("A write can be approved only while its cell runs, and asks for no other input.")
        return allows_write(await self.decide(call, reason, request, in_users_cell=True), call)

    def take_input(self, reply: Message) -> bool:
        if self._prompt is not None and not self._prompt.done():
            self._prompt.set_result(str(reply.content.get("value", "")))
        return self._prompt is not None

    async def _list_kept(self) -> None:
        """Have `modelnb cache` list the kept clean run, for as long as there is one."""
        setup = self.kept.setup
        if setup is None or not self._holder.announce(
            setup.notebook or setup.project.folder, self.kept.size(), setup.settings
        ):
            self._holder.withdraw()
            await self.kept.close()

    async def close(self) -> None:
        self._holder.withdraw()
        await self.kept.close()
        if self._live is not None:
            await self._live.kernel.shut_down()
            for note in self._files.after():
                # No cell is left to show it, so it goes to the server's log.
                print(marked(note), end="", file=sys.stderr)
            await self._live.close()

    async def ensure_kernel(self) -> None:
        if self.alive:
            return
        pinned = self._live.setup.environment if self._live and self._live.setup.environment.pinned else None
        await self.restart(pinned)

    async def restart(self, environment: Environment | None) -> None:
        """Start a new subkernel, on the user's own environment unless one is given."""
        if self._live is not None:
            self.unsaid += self._files.after()
            await self._live.close()
        self.history = History()
        self.ran.clear()
        self.ran_at.clear()
        self.log.entries = []
        self.on_restart()
        try:
            await self._adopt(launch_here(self._connection_file, environment))
        except OSError as error:
            raise UnavailableError("kernel-start", f"The kernel can't start: {error}. Restart it.") from None
        # The old kernel's parts refer to each other, and we allocate too little for a full collection to come soon.
        gc.collect()
        with contextlib.suppress(GuestError):
            await self.live.kernel.call("count_from", count=self.count + 1)

    async def _adopt(self, launched: Launched) -> None:
        self._live = LiveKernel(launched, self._attach)
        self._live.dispatcher.set_approver(self._approve_write)
        await self._live.start()
        self._info = self._live.kernel.info
        self.send_status()
        self.unsaid += launched.setup.environment.notes

    def _attach(self) -> None:
        self.frontend.allow(self.live.setup.settings.output_allow)
        self._forwarder.attach(self.live.kernel)
        self.live.kernel.on_death = self._on_death
        if code := self.frontend.clients.startup_code():
            # It is first in the subkernel's queue, so nothing has to wait for its reply.
            self.live.kernel.send("shell", new_message("execute_request", {"code": code, "silent": True}))

    async def number(self, request: Message) -> None:
        """Give a cell of ours its place in the execution count and in IPython's history."""
        content = request.content
        if not content.get("silent"):
            with contextlib.suppress(GuestError):
                count = await self.live.kernel.call("number", source=content["code"])
                self._forwarder.count = count if isinstance(count, int) else self.count + 1
            self.frontend.publish("execute_input", {"code": content["code"], "execution_count": self.count}, request)
