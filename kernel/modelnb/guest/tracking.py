"""What a cell reads and changes, found by comparing the state before it with that after it."""

# ruff: noqa: SIM905
from __future__ import annotations

import decimal
import os
import re
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from . import hooks, random_state
from .objects import PLAIN
from .tracking_objects import Walk

MAX_TEXT = 20_000
# The keys of `notebook/effects.py`.
_SETTINGS, _FIGURE, _TOOLS = "state:the settings of modules", "state:the current figure", "state:the tools"
# With one of these, a text may name a variable.
_QUERYING = frozenset("sql execute executemany query eval table from_query show_answer".split())
_WORD = re.compile(r"[^\W\d]\w*")
# Further down, a line that starts in this way may be part of a string.
_OPENING_COMMENTS = re.compile(r"\A(?:#.*\n)+")


class Tracker:
    """Tracks one cell at a time. `hidden` has IPython's own variables."""

    def __init__(self, namespace: dict[str, Any], hidden: Collection[str] = ()) -> None:
        self._namespace, self._hidden = namespace, hidden
        # The words of the queries that have made views, which look up their tables whenever they are read.
        self._view_words: set[str] = set()
        # By a cell's source, what it found where it changed the folder or the environment.
        self._folders: dict[str, str] = {}
        self._environments: dict[str, dict[bytes, bytes | None]] = {}

    def begin(self, source: str, names: Iterable[str], tool_calls: int = 0) -> Before:
        """Take the state that a cell can reach. `names` are those that its code reads."""
        walk, namespace = Walk(self._namespace), self._namespace
        code = _OPENING_COMMENTS.sub("", source)
        words = set(_WORD.findall(code))
        walk.names.update(names)
        reads: set[str] = set()
        texts_read = 0
        while True:
            is_querying = not _QUERYING.isdisjoint(words) or not _QUERYING.isdisjoint(walk.names)
            if is_querying or re.search(r"[@~$]|^[ \t]*[!%]", code, re.MULTILINE):
                walk.names |= words | self._view_words
            for text in walk.texts[texts_read:]:
                if is_querying or "~" in text:
                    walk.names.update(_WORD.findall(text[:MAX_TEXT]))
            texts_read = len(walk.texts) if is_querying else 0
            new = {name for name in walk.names - reads if name in namespace and name not in self._hidden}
            if not new:
                break
            reads |= new
            for name in sorted(new):
                walk.add(namespace[name])
        if is_querying and not {"view", "VIEW"}.isdisjoint(walk.names):
            self._view_words |= walk.names
        return Before(source, self._ids(), reads | set(names), walk, words | walk.names, tool_calls, namespace)

    def end(self, before: Before, tool_calls: int = 0) -> dict[str, list[str]]:
        """Return what the cell has read, changed and replaced, and the variables of which that is not certain."""
        ids, namespace = self._ids(), self._namespace
        self._note_process(before)
        replaced = {name for name, _ in ids.items() ^ before.ids.items() if name not in self._hidden}
        kept = before.reads.intersection(ids) - replaced
        walk = Walk(namespace, before.walk)
        for name in sorted(kept):
            if name not in self._hidden:
                walk.add(namespace[name])
        changed, unsure = walk.changed_since(before.walk), before.unsure()
        changes = set(replaced)
        if changed or not before.walk.nodes.keys() <= walk.nodes.keys():
            # Any variable may lead to an object that was changed, or that the cell no longer leads to.
            others = [name for name in ids if name not in self._hidden and name not in replaced]
            for name in others:
                walk.add(namespace[name])
            changed = walk.leading_to(walk.changed_since(before.walk))
            unchecked = walk.leading_to(walk.unchecked)
            changes.update(name for name in others if ids[name] in changed)
            unsure.update(name for name in others if ids[name] in unchecked)
        # What the cell has imported for itself.
        modules = {_module_of(namespace[name]) for name in before.words.intersection(ids)} | before.walk.modules
        state = before.changed_state(tool_calls) | {f"state:the module {name}" for name in _with_state(modules)}
        reads = before.reads | state | {_SETTINGS}
        if not {"getstate", "get_state", "get_rng_state"}.isdisjoint(before.words):
            reads.add("random:*")
        found = {"reads": reads, "changes": changes | state, "replaces": replaced, "unsure": unsure}
        return {key: sorted(names) for key, names in found.items()}

    def rewind_process(self, sources: list[str]) -> None:
        """Take back what these cells did to the working folder and to the environment."""
        for source in reversed(sources):
            if source in self._folders:
                os.chdir(self._folders[source])
            for name, value in self._environments.get(source, {}).items():
                if value is None:
                    os.environb.pop(name, None)
                else:
                    os.environb[name] = value

    def _note_process(self, before: Before) -> None:
        if os.getcwd() != before.folder:
            self._folders[before.source] = before.folder
        if changed := _environment().items() ^ before.environment.items():
            self._environments[before.source] = {name: before.environment.get(name) for name, _ in changed}

    def _ids(self) -> dict[str, int]:
        return dict(zip(self._namespace, map(id, self._namespace.values())))


class Before:
    """The state before a cell. `words` are those of its source, and of the functions that it can reach."""

    def __init__(
        self,
        source: str,
        ids: dict[str, int],
        reads: set[str],
        walk: Walk,
        words: set[str],
        tool_calls: int,
        namespace: dict[str, Any],
    ) -> None:
        self.ids, self.reads, self.walk, self.words = ids, reads, walk, words
        self.source, self.folder, self.environment = source, os.getcwd(), _environment()
        self._tool_calls = tool_calls
        self._random = random_state.fingerprints()
        self._settings = _settings()
        self._had_figures = _has_figures()
        self._modules = {name: _attributes(name) for name in walk.modules if name != "__main__"}
        # While these are alive, a variable that is set anew can't get the same id.
        self._kept = [namespace[name] for name in words if type(namespace.get(name)) in PLAIN and name in namespace]

    def unsure(self) -> set[str]:
        unchecked = self.walk.leading_to(self.walk.unchecked)
        return {name for name in self.reads if self.ids.get(name) in unchecked}

    def changed_state(self, tool_calls: int) -> set[str]:
        """Return the keys of what has changed outside the variables."""
        keys = {f"random:{name}" for name, _ in random_state.fingerprints().items() - self._random.items()}
        if "polars" in sys.modules and not {"sample", "shuffle", "set_random_seed"}.isdisjoint(self.words):
            keys.add("random:polars")
        now = _settings()
        is_patched = any(not old.items() <= _attributes(name).items() for name, old in self._modules.items())
        if is_patched or any(now[name] != old for name, old in self._settings.items()):
            keys.add(_SETTINGS)
        if self._had_figures or _has_figures():
            keys.add(_FIGURE)
        if tool_calls != self._tool_calls:
            keys.add(_TOOLS)
        return keys


def _environment() -> dict[bytes, bytes]:
    """Copy the environment without decoding it, which is slow."""
    return dict(os.environ._data)  # type: ignore[attr-defined]


def _settings() -> dict[str, object]:
    """Return the settings of the process and of the libraries that are loaded."""
    context = decimal.getcontext()
    found: dict[str, object] = {
        "process": (_environment(), list(sys.path), os.getcwd(), context.prec, context.rounding)
    }
    if options := getattr(sys.modules.get("pandas._config.config"), "_global_config", None):
        found["pandas"] = _flat(options)
    if numpy := sys.modules.get("numpy"):
        found["numpy"] = numpy.get_printoptions(), numpy.geterr()
    if "matplotlib.pyplot" in sys.modules:
        # The backend is chosen by the first figure.
        style = dict(dict.items(sys.modules["matplotlib"].rcParams))
        found["matplotlib"] = style | {"backend": None, "backend_fallback": None, "interactive": None}
    return found


def _flat(options: dict[str, Any]) -> list[object]:
    return [_flat(value) if type(value) is dict else value for value in options.values()]


def _attributes(module: str) -> dict[str, int]:
    """Return the id of each attribute of a module. Not by `vars`, which would wake a lazy one."""
    if module not in sys.modules or module in ("builtins", "sys"):
        return {}
    names = object.__getattribute__(sys.modules[module], "__dict__")
    return dict(zip(names, map(id, names.values())))


def _has_figures() -> bool:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return bool(helpers and helpers.Gcf.figs)


def _module_of(value: Any) -> str:
    if type(value) is types.ModuleType:
        return str(value.__name__)
    return str(value.__module__) if type(value) in (types.FunctionType, type) else "builtins"


def _with_state(modules: Iterable[str]) -> set[str]:
    """Return the packages that may keep a state of their own, since nothing is known of them."""
    packages = {name.partition(".")[0] for name in modules} - hooks.KNOWN_PACKAGES - {"__main__", "modelnb_tools"}
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in packages}
    return {name for name, file in files.items() if file and not hooks.is_standard(file) and name != __package__}
