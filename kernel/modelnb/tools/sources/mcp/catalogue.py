"""Makes host tools of the tools that an MCP server lists. The schemas that it gives are not trusted."""

import functools
import re
from collections import Counter
from typing import Any

import jsonschema
import referencing
from mcp import Client, types

from modelnb.errors import InputError, UnavailableError
from modelnb.files import digest
from modelnb.tools.tool import Arguments, Limits, Tool, ToolError, parameters_of

from .config import Server
from .session import Session

IDEMPOTENCY_KEY = "idempotency_key"
MOST_TOOLS, _MOST_PAGES = 500, 1000
_LONGEST_NAME, _LONGEST_DESCRIPTION = 100, 1000

_MAY_ADD_NAMES = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


def tools_of(server: Server, limits: Limits) -> list[Tool]:
    session = Session(server, limits)
    try:
        offered = session.request(_listed, at_least=limits.seconds)
    except ToolError as error:
        raise UnavailableError("tool-unavailable", f"Its tools can't be listed. {error}") from None
    _require_offered(server, offered)
    chosen = [each for name, each in offered.items() if server.only is None or name in server.only]
    if len(chosen) > MOST_TOOLS:
        message = f"The MCP server {server.name} has {len(chosen)} tools, and the limit is {MOST_TOOLS}."
        raise InputError("config-invalid", f"{message} Name those that you need with tools in {server.table}.")
    names = _python_names(server.name, list(offered))
    return [_tool(names[each.name], each, server, session) for each in chosen]


async def _listed(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursors: list[str | None] = []
    cursor = None
    while cursor not in cursors and len(cursors) < _MOST_PAGES:
        cursors.append(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {each.name: each for each in page.tools}
        cursor = page.next_cursor or None
    return tools


def _require_offered(server: Server, offered: dict[str, types.Tool]) -> None:
    for key, named in (("tools", server.only or ()), ("effects", server.effects)):
        if unknown := [name for name in named if name not in offered]:
            raise InputError(
                "config-invalid",
                f"{key} in {server.table} names {unknown[0]!r}, which the server doesn't have. "
                f"Use the server's own names: {server.masked(', '.join(offered))[:1500] or 'it has none'}.",
            )


def _python_names(prefix: str, names: list[str]) -> dict[str, str]:
    """Return each tool's name in Python. Recorded results rest on it, so it doesn't depend on the list's order."""
    plain = {name: f"{prefix}_{re.sub(r'[^A-Za-z0-9_]', '_', name)}"[:_LONGEST_NAME] for name in names}
    uses = Counter(plain.values())
    return {
        name: own if uses[own] == 1 or own == f"{prefix}_{name}" else f"{own[: _LONGEST_NAME - 9]}_{digest(name)[:8]}"
        for name, own in plain.items()
    }


def _tool(name: str, offered: types.Tool, server: Server, session: Session) -> Tool:
    def run(arguments: Arguments, key: str | None) -> object:
        meta: Any = None if key is None else {IDEMPOTENCY_KEY: key}
        result = session.request(lambda client: client.call_tool(offered.name, arguments, meta=meta))
        if result.is_error:
            raise session.failure(_text(result))
        return _value(result, offered)

    description = (offered.description or offered.title or "").strip()[:_LONGEST_DESCRIPTION]
    effect = server.effects.get(offered.name, "irreversible")
    schema = offered.input_schema
    return Tool(name, description, effect, _bounded(schema), server.seconds, Checker(schema), run)


def _bounded(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_bounded(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value[:_LONGEST_DESCRIPTION] if key == "description" and isinstance(value, str) else _bounded(value)
        for key, value in schema.items()
    }


def _value(result: types.CallToolResult, offered: types.Tool) -> object:
    structured = result.structured_content
    if structured is not None:
        return structured["result"] if _is_wrapper(structured, offered) else structured
    if all(isinstance(block, types.TextContent) for block in result.content):
        return _text(result)
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]


def _is_wrapper(structured: object, offered: types.Tool) -> bool:
    """Return whether this is the SDK's `{"result": …}` around a value, and not an object that has that key."""
    declared = (offered.output_schema or {}).get("properties", {})
    only_result = isinstance(structured, dict) and list(structured) == ["result"]
    return only_result and (offered.output_schema is None or list(declared) == ["result"])


def _text(result: types.CallToolResult) -> str:
    return "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))


class Checker:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._properties = parameters_of(schema)

    def __call__(self, arguments: Arguments) -> Arguments:
        if faults := self._unknown(arguments) + self._faults(arguments):
            raise ToolError("; ".join(faults[:5]))
        defaults = {
            name: each["default"]
            for name, each in self._properties.items()
            if isinstance(each, dict) and "default" in each and name not in arguments
        }
        # A default need not fit its own schema.
        return dict(arguments) if self._faults(arguments | defaults) else arguments | defaults

    def _unknown(self, arguments: Arguments) -> list[str]:
        """Name the unknown arguments. Most schemas allow any by omission, and their servers would ignore a typo."""
        if "properties" not in self._schema or any(key in self._schema for key in _MAY_ADD_NAMES):
            return []
        known = ", ".join(self._properties)[:500] or "none"
        return [
            f"{name[:80]}: no such argument (it takes: {known})" for name in arguments if name not in self._properties
        ]

    def _faults(self, arguments: Arguments) -> list[str]:
        try:
            errors = list(self._validator.iter_errors(arguments))
        except Exception as error:
            # A broken schema is met with whatever the code that walks it happens to raise.
            raise ToolError(
                f"The server's schema for this tool is invalid, or refers to another document ({type(error).__name__})."
                " Use another tool, or update the server."
            ) from None
        return [f"{'.'.join(map(str, each.path))[:80] or 'arguments'}: {each.message[-300:]}" for each in errors]

    @functools.cached_property
    def _validator(self) -> Any:
        kind = jsonschema.validators.validator_for(self._schema, default=jsonschema.Draft202012Validator)
        # An empty registry retrieves nothing.
        return kind(self._schema, registry=referencing.Registry())
