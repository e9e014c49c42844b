"""Loads the user's own functions: those of the setting tools.modules, and of the entry points `modelnb.tools`."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from modelnb.errors import InputError
from modelnb.tools.secrets import without_secrets
from modelnb.tools.tool import ENTRY_POINTS, Arguments, Limits, Tool, ToolError


def load(config: Mapping[str, Any], limits: Limits) -> list[Tool]:
    places: dict[str, Callable[[], object]] = {name: partial(_module, name) for name in config["modules"]}
    places |= {point.value: point.load for point in entry_points(group=ENTRY_POINTS)}
    tools: dict[str, Tool] = {}
    for place, open_it in places.items():
        for tool in _tools_in(place, open_it):
            if tools.setdefault(tool.name, tool) is not tool:
                raise InputError("config-invalid", f"Two tools are named {tool.name}. Rename the one in {place}.")
    return [replace(tool, run=partial(_explained, tool)) for tool in tools.values()]


def _module(name: str) -> ModuleType:
    if not name.endswith(".py"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"_tools_{len(sys.modules)}_{Path(name).stem}", name)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _tools_in(place: str, open_it: Callable[[], object]) -> Iterator[Tool]:
    try:
        found = open_it()
    except Exception as error:
        text = f"The tools of {place} can't be loaded ({type(error).__name__}: {error}). Mend or remove it."
        raise InputError("config-invalid", without_secrets(text)) from None
    members = vars(found).values() if isinstance(found, ModuleType) else [found]
    tools = [tool for each in members if isinstance(tool := getattr(each, "__modelnb_tool__", None), Tool)]
    if not tools:
        raise InputError("config-invalid", f"{place} has no tool. Mark a function in it with @modelnb.tool.")
    yield from tools


def _explained(tool: Tool, arguments: Arguments, key: str | None) -> object:
    try:
        return tool.run(arguments, key)
    except ToolError:
        raise
    except Exception as error:
        raise ToolError(without_secrets(f"It raised {type(error).__name__}: {error}")) from None
