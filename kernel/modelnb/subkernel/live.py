"""The subkernel that holds a user's variables: it works in the project itself, and can start again."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from modelnb import pins

from .kernel import Subkernel
from .launch import Launched, launch
from .setup import Setup


class LiveKernel:
    """Owns the workspace of `launched`."""

    def __init__(self, launched: Launched) -> None:
        self.setup = launched.setup
        self.workspace = launched.workspace
        self.kernel = Subkernel(launched)

    async def restart(self, setup: Setup | None = None) -> None:
        old = self.kernel
        listener, on_death = old.listener, old.on_death
        await old.close()
        self.setup = setup or self.setup
        self.kernel = Subkernel(launch(self.setup, self.workspace))
        await self.kernel.ready()
        self.kernel.listener, self.kernel.on_death = listener, on_death

    async def install(self, requirements: Sequence[str], *, upgrade: bool = False) -> list[str]:
        """Add a layer of ours, if one is needed. Returns what it holds, as pins."""
        old = self.setup.environment
        new = await asyncio.to_thread(pins.with_packages, old, requirements, upgrade=upgrade)
        for layer in reversed(new.layers):
            if layer not in old.layers:
                await self.kernel.add_layer(layer)
        self.setup = replace(self.setup, environment=new)
        added = (each for name, each in new.distributions.items() if each != old.distributions.get(name))
        return sorted(f"{each.name}=={each.version}" for each in added)

    async def close(self) -> None:
        try:
            await self.kernel.close()
        finally:
            self.workspace.close()
