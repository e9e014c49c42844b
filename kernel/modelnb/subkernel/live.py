"""The subkernel that holds a user's variables. It works in the project itself, and can be restarted."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from modelnb import pins
from modelnb.errors import UnavailableError
from modelnb.notebook.effects import Effects
from modelnb.tools.dispatcher import Dispatcher
from modelnb.tools.toolbox import Toolbox

from .kernel import GuestError, Subkernel
from .launch import Launched, launch
from .setup import Setup


class LiveKernel:
    """Owns the workspace of `launched`. `on_start` is called whenever a new kernel is ready."""

    def __init__(self, launched: Launched, on_start: Callable[[], None] = lambda: None) -> None:
        self.setup = launched.setup
        self.workspace = launched.workspace
        self.dispatcher = Dispatcher(Toolbox(self.setup.project.folder))
        self.kernel = Subkernel(launched, self.dispatcher)
        self._on_start = on_start
        # By a cell's id, its source and what it did when a turn last ran it.
        self.effects: dict[str, tuple[str, Effects]] = {}

    async def start(self) -> None:
        await self.kernel.ready()
        self._on_start()

    async def restart(self, setup: Setup | None = None) -> None:
        await self.kernel.close()
        self.setup = setup or self.setup
        self.kernel = Subkernel(launch(self.setup, self.workspace), self.dispatcher)
        await self.start()

    async def install(self, requirements: Sequence[str], *, upgrade: bool = False) -> list[str]:
        """Add a layer with these packages, if one is needed, and return what it holds as pins."""
        old = self.setup.environment
        if not requirements:
            return []
        new = await asyncio.to_thread(pins.with_packages, old, requirements, upgrade=upgrade)
        try:
            for layer in reversed(new.layers):
                if layer not in old.layers:
                    await self.kernel.add_layer(layer)
        except (GuestError, OSError) as error:
            raise UnavailableError(
                "environment-unavailable", f"The packages can't be added to this kernel ({error}). Restart it."
            ) from None
        self.setup = replace(self.setup, environment=new)
        added = (each for name, each in new.distributions.items() if each != old.distributions.get(name))
        return sorted(f"{each.name}=={each.version}" for each in added)

    async def close(self) -> None:
        try:
            await self.kernel.close()
        finally:
            self.dispatcher.toolbox.close()
            self.workspace.close()
