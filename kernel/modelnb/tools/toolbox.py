"""The tools that the user has enabled, and their limits. Nothing here comes from a notebook."""

import contextlib
import json
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelnb.config import Settings, config_file, file, load_settings
from modelnb.errors import Error
from modelnb.trace import Trace

from .calls import CallRecord, HostCall
from .processes import POLL_SECONDS, START_SECONDS, Abandoned, Gone, Source, held, never_gone
from .signatures import parameters_of
from .tool import ENTRY_POINTS, Arguments, Limits, ToolError, ToolInfo

# The tool of each of our own sources, by its table in config.toml.
_OWN = {"databases": "sql", "documents": "search", "fetch": "fetch"}
# These keep no state between calls, so several processes can serve them.
_STATELESS, _WIDTH = ("databases", "fetch"), 4
_FUNCTIONS = "tools.modules"


@dataclass
class Listing:
    """`context` is what the sources tell the model, such as a database's schema."""

    tools: list[ToolInfo] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Toolbox:
    """Follows config.toml and the files of tools as they change, and may be used from any thread.

    A sweep's runs share one: equal calls are then made once.
    """

    def __init__(self, folder: Path, *, sweep: bool = False) -> None:
        self._folder = folder
        self._sweep = sweep
        self._lock = threading.RLock()
        self._stamp: object = ()
        self._settings = Settings()
        self._sources: dict[str, Source] = {}
        self._times: defaultdict[str, deque[float]] = defaultdict(deque)
        self._shared: dict[Hashable, tuple[threading.Lock, list[CallRecord]]] = {}
        self._trace: Trace | None = None
        self._owner: object = None
        self._released = threading.Condition()
        self._closed = False

    def listing(self) -> Listing:
        found = Listing()
        try:
            sources = self._current()
        except ToolError as error:
            return Listing(problems=[f"No tool can be used. {error}"])
        for label, source in sources.items():
            tools: Iterable[ToolInfo] = ()
            try:
                tools = source.tools(never_gone).values()
                found.context += json.loads(source.ask({"do": "context"}, START_SECONDS, never_gone))
            except ToolError as error:
                fault = "are not described in full" if tools else "can't be used"
                found.problems.append(f"The tools of `{label}` {fault}. {error}")
            for tool in tools:
                if (owner := self._label_of(tool.name)) == label:
                    found.tools.append(tool)
                else:
                    found.problems.append(f"The name {tool.name} belongs to `{owner}`. Rename the one of `{label}`.")
        return found

    def find(self, call: HostCall) -> ToolInfo:
        source = self._current().get(self._label_of(call.tool))
        if source and (tool := source.tools(call.gone).get(call.tool)):
            return tool
        others = [_OWN.get(label, f"{label[4:]}_…") for label in self._sources if label != _FUNCTIONS]
        known = ", ".join([*(source.tools(call.gone) if source else ()), *others][:40])
        raise ToolError(
            f"There is no such tool. {f'There are: {known}.' if known else 'None is enabled.'} Only the user's "
            "config enables tools; `modelnb tools` lists them."
        )

    def checked(self, tool: ToolInfo, call: HostCall) -> Arguments:
        """The exact arguments that it would run with."""
        found: Arguments = json.loads(self._ask("check", tool, by_name(tool, call), None, call.gone))
        return found

    def read(self, tool: ToolInfo, call: HostCall) -> bytes:
        return self._ask("read", tool, by_name(tool, call), None, call.gone)

    def write(self, tool: ToolInfo, checked: Arguments, key: str) -> bytes:
        """It goes on when its caller has gone, so that its outcome is known."""
        return self._ask("write", tool, checked, key, never_gone)

    def reserve(self, owner: object, gone: Gone) -> None:
        """A tool may keep state, such as a browser's page. So from its first write on, a run writes alone."""
        while self._sweep:
            with self._released:
                if gone():
                    raise Abandoned
                if self._owner in (None, owner):
                    self._owner = owner
                    return
                self._released.wait(POLL_SECONDS)

    def release(self, owner: object) -> None:
        with self._released:
            if self._owner is owner:
                self._owner = None
                self._released.notify()

    def admit(self, call: HostCall, *, patient: bool = False) -> None:
        """Count a call against the rate limit. Above it, a sweep's call or a `patient` one waits."""
        while wait := self._seconds_to_wait(call.tool):
            if not (self._sweep or patient):
                raise ToolError(
                    f"It was called {self._settings.tools_rate:,} times in a minute, which is the limit (the setting "
                    f"tools.rate). Make fewer, larger calls, or wait {wait:.0f} s."
                )
            time.sleep(POLL_SECONDS)
            if call.gone():
                raise Abandoned

    def allows_unattended(self, tool: ToolInfo) -> bool:
        return tool.name in self._settings.tools_allow_writes

    def once(
        self, identity: Hashable, make: Callable[[], CallRecord], holds: Callable[[CallRecord], bool], gone: Gone
    ) -> CallRecord:
        """In a sweep, an earlier entry of this identity that `holds` stands in for a new one."""
        if not self._sweep:
            return make()
        lock, made = self._shared.setdefault(identity, (threading.Lock(), []))
        with held(lock, gone):
            if not (made and holds(made[0])):
                made[:] = [make()]
            return made[0]

    @property
    def trace(self) -> Trace:
        """For calls outside a turn."""
        with self._lock:
            self._trace = self._trace or Trace(self._settings, question="", model="", turn=0, folder=self._folder)
            return self._trace

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for source in self._sources.values():
                source.close()
            if self._trace:
                self._trace.close("closed")

    def _ask(self, what: str, tool: ToolInfo, arguments: Arguments, key: str | None, gone: Gone) -> bytes:
        request = {"do": what, "tool": tool.name, "arguments": arguments, "key": key}
        if (source := self._sources.get(self._label_of(tool.name))) is None:
            raise ToolError("It is no longer enabled.")
        return source.ask(request, tool.seconds or self._settings.tools_timeout, gone)

    def _seconds_to_wait(self, name: str) -> float:
        with self._lock:
            times, now = self._times[name], time.monotonic()
            while times and times[0] <= now - 60:
                times.popleft()
            if len(times) >= self._settings.tools_rate:
                return max(1, times[0] + 60 - now)
            times.append(now)
            return 0

    def _label_of(self, name: str) -> str:
        labels = [label for label in self._sources if _OWN.get(label) == name or f"mcp.{name}".startswith(f"{label}_")]
        return max(labels, key=len, default=_FUNCTIONS)

    def _current(self) -> dict[str, Source]:
        with self._lock:
            config = _stamps([config_file()])
            if self._closed:
                raise Abandoned
            if (config, _stamps(self._settings.tools_modules)) != self._stamp:
                try:
                    self._settings = load_settings()
                    code = _stamps(self._settings.tools_modules)
                    self._renew(_wanted(self._settings, file.read(), code))
                except Error as error:
                    raise ToolError(error.message) from None
                self._stamp = config, code
            return self._sources

    def _renew(self, wanted: dict[str, object]) -> None:
        old, limits = dict(self._sources), Limits(self._settings.tools_timeout, self._settings.tools_max_size)
        sources = {}
        for label, config in wanted.items():
            module = "functions" if label == _FUNCTIONS else label.partition(".")[0]
            same = label in old and old[label].spec == (module, config, limits)
            width = _WIDTH if label in _STATELESS else 1
            sources[label] = old.pop(label) if same else Source(module, config, limits, width)
        self._sources = sources
        for source in old.values():
            source.close()


def _stamps(paths: Iterable[Path | str]) -> list[tuple[int, ...]]:
    """They change when one of the files does."""
    found: list[tuple[int, ...]] = []
    for path in filter(os.path.isabs, paths):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found.append((status.st_ino, status.st_size, status.st_ctime_ns))
    return found


def _wanted(settings: Settings, document: dict[str, Any], stamps: object) -> dict[str, object]:
    """Each source's part of the config, by a label that says where it stands."""
    from importlib.metadata import entry_points

    wanted: dict[str, object] = {label: document[label] for label in _OWN if document.get(label)}
    servers = document.get("mcp", {})
    if not isinstance(servers, dict) or not all(name.isascii() and name.isidentifier() for name in servers):
        raise ToolError(
            f"In {config_file()}, name each MCP server as [mcp.NAME], with letters, digits and underscores."
        )
    wanted |= {f"mcp.{name}": {name: table} for name, table in servers.items()}
    if settings.tools_modules or entry_points(group=ENTRY_POINTS):
        wanted[_FUNCTIONS] = {"modules": list(settings.tools_modules), "stamps": stamps}
    return wanted


def by_name(tool: ToolInfo, call: HostCall) -> Arguments:
    names = list(parameters_of(tool.schema))
    positional = dict(zip(names, call.arguments, strict=False))
    if len(call.arguments) > len(names) or not positional.keys().isdisjoint(call.keywords):
        raise ToolError(f"Wrong arguments: too many, or one given twice. Call it as {tool.signature()}.")
    return positional | call.keywords
