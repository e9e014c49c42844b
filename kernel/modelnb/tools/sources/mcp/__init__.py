"""The tools of one MCP server, from its table `[mcp.NAME]`."""

from collections.abc import Mapping
from typing import Any

from modelnb.errors import missing_extra
from modelnb.tools.tool import Limits, Tool

from .config import read_server


def load(config: Mapping[str, Any], limits: Limits) -> list[Tool]:
    servers = [read_server(name, table) for name, table in config.items()]
    try:
        from .catalogue import tools_of
    except ModuleNotFoundError as error:
        raise missing_extra("An MCP server's tool", "mcp", error) from None
    return [tool for server in servers for tool in tools_of(server, limits)]
