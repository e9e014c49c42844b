"""`modelnb mcp`: our commands for an MCP client, which is not trusted."""

import argparse
import asyncio
import signal
from pathlib import Path

from modelnb.errors import missing_extra


def run(arguments: argparse.Namespace) -> int:
    try:
        from .server import Service
    except ModuleNotFoundError as error:
        raise missing_extra("`modelnb mcp`", "mcp", error) from None
    # A read of stdin can't be interrupted. Workers save their work however this process ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(Service(Path.cwd()).serve())
    return 0
