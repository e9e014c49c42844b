"""The official client, connected to `modelnb mcp`."""

import itertools
import json
import os

from mcp import Client, StdioServerParameters

from support import BIN


def environment(model=None, **variables):
    chosen = {"MODELNB_MODEL": "scripted", "MODELNB_BASE_URL": model.url} if model else {}
    return os.environ | chosen | variables


def served(model=None, mode="auto", user=None, **variables):
    server = StdioServerParameters(command=str(BIN / "modelnb"), args=["mcp"], env=environment(model, **variables))
    return Client(server, mode=mode, elicitation_callback=user)


async def call(client, tool, seen=None, **arguments):
    async def on_progress(*notification):
        if seen is not None:
            seen.append(notification)

    result = await client.call_tool(tool, arguments, progress_callback=on_progress)
    assert json.loads(result.content[0].text) == result.structured_content
    assert result.is_error == ("error" in result.structured_content)
    return result.structured_content


async def code_of(client, tool, **arguments):
    return (await call(client, tool, **arguments))["error"]["code"]


def rises(seen):
    return len(seen) > 2 and all(one[0] < other[0] for one, other in itertools.pairwise(seen))
