import asyncio
import contextlib
from pathlib import Path

import pytest

from modelnb.config import Settings
from modelnb.model import Message, Model, Options, choose_endpoint, client
from modelnb.trace import Trace


@pytest.fixture
def start():
    return lambda **settings: Trace(Settings(**settings), question="Why?", model="m", turn=1, folder=Path("project"))


@pytest.fixture
def ask(monkeypatch):
    """The items of one traced reply, which is left after `most` of them."""
    monkeypatch.setattr(client, "FIRST_WAIT", 0.0)

    async def collect(server, trace, *texts, most=None, **chosen):
        settings = Settings(**{"model": "m", "base_url": server.url, "reply_cache": False} | chosen)
        messages, found = [Message("user", text) for text in texts or ["hi"]], []
        async with (
            contextlib.aclosing(Model(choose_endpoint(settings), settings)) as model,
            contextlib.aclosing(model.reply(messages, Options(), trace)) as items,
        ):
            async for item in items:
                found.append(item)
                if len(found) == most:
                    break
        return found

    return lambda *arguments, **options: asyncio.run(collect(*arguments, **options))
