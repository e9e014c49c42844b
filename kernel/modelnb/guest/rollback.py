"""Undoing a step. Contents go back into the original objects, so that aliases stay aliases."""

from __future__ import annotations

import collections
import hashlib
import io
import os
import pickle
import random
import re
import sys
import traceback
import types
import warnings
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any, Callable

from . import random_state, saved_objects
from .objects import PLAIN, VALUES, class_attributes, code_within, is_grouping, library_of

MAX_OBJECTS = 200_000
MAX_COPIED_BYTES = 1_000_000_000
MAX_FINGERPRINT_BYTES = 200_000_000

_UNCHANGING = (*VALUES, frozenset, type({}.keys()), types.ModuleType, types.BuiltinFunctionType)
# Calls whose effect lies outside the interpreter's variables.
_BEYOND_REACH = {
    "DuckDB's state": r"(?is)\A(?=.*duckdb)(?=.*\b((insert|update|delete|drop|alter|or replace)\s|random|sample))",
    "polars' random state": r"(?s)\A(?=.*\b(pl|polars)\b)(?=.*\b(sample|shuffle)\b)",
}
_QUERY = r"""\.(execute|sql|query)\(\s*f?["']+\s*(?i:select|with|from|describe|show)\b"""
_CHANGING_SQL = re.compile(r"(?i)\b((create|insert|update|delete|drop|alter|set)\s|random|sample|nextval)")

Undo = Callable[[], object]


class Snapshot:
    """The variables as they are before the code `source`, which `uses` these of them, or else any that it names.

    An object of an unknown kind can't be restored. If `source` can reach one, its fingerprint is taken instead,
    which later tells whether it has changed.
    """

    def __init__(
        self,
        namespace: dict[str, Any],
        variables: Callable[[], dict[str, Any]],
        source: str = "",
        uses: Collection[str] | None = None,
    ) -> None:
        self._namespace = namespace
        self._variables = variables
        self._names = variables()
        self._uses = uses
        self._undo: list[Undo] = [
            random_state.save(),
            _save_figures(),
            _save_options(),
            _save_duckdb(),
            _save_process(),
            saved_objects.save_imports(),
        ]
        # By id, each saved object and the objects that it holds. Holding it keeps its id from being reused.
        self._saved: dict[int, tuple[object, list[object]]] = {}
        self._sealed: dict[str, Any] | None = None
        self._bytes_left = MAX_COPIED_BYTES
        for value in self._names.values():
            self._save(value)
        unsaved = {name: self._unsaved_parts(name) for name in self._names_in(source)}
        self._fingerprints = {name: _fingerprint(parts) for name, parts in unsaved.items() if parts}

    def seal(self) -> None:
        """Mark the end of the changes to undo. A name that is bound anew from now on is kept by a restore."""
        self._sealed = self._variables()

    def unrestorable(self, source: str) -> list[str]:
        """Return what `source` has or may have changed, and a restore can't bring back."""
        left = []
        for name in self._names_in(source):
            parts, before = self._unsaved_parts(name), self._fingerprints.get(name)
            if parts and (before is None or before != _fingerprint(parts)):
                left.append(f"`{name}`")
        return left + [what for what, pattern in _BEYOND_REACH.items() if re.search(pattern, source)]

    def restore(self, source: str) -> list[str]:
        """Go back, as often as asked. Return what `source` may have changed and is not restored."""
        now = self._variables()
        sealed, self._sealed = now if self._sealed is None else self._sealed, None
        later = {name: value for name, value in now.items() if name not in sealed or sealed[name] is not value}
        for name in now.keys() - self._names.keys():
            del self._namespace[name]
        self._namespace.update({**self._names, **later})
        # A traceback would keep the failed step's objects alive: their memory, and open files with unwritten text.
        traceback.clear_frames(getattr(sys, "last_traceback", None))
        for name in ("last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)
        refused = []
        for undo in self._undo:
            try:
                undo()
            except Exception as error:
                refused.append(f"an object that refused ({type(error).__name__})")
        return self.unrestorable(source) + refused

    def _names_in(self, source: str) -> list[str]:
        words = set(re.findall(r"\w+", source) if self._uses is None else self._uses)
        return [name for name, value in self._names.items() if name in words and not _only_queried(name, value, source)]

    def _unsaved_parts(self, name: str) -> list[object]:
        """Return the unsaved objects that a variable leads to, also through the globals that its functions use."""
        unsaved, seen, waiting = [], set(), [self._names[name]]
        while waiting:
            value = waiting.pop()
            if isinstance(value, _UNCHANGING) or id(value) in seen:
                continue
            seen.add(id(value))
            if id(value) not in self._saved:
                unsaved.append(value)
                continue
            waiting += self._saved[id(value)][1]
            waiting += [self._names[each] for each in _globals_used_by(value) if each in self._names]
        return unsaved

    def _save(self, root: object) -> None:
        """Save all that can be reached from `root`, as far as the limits allow."""
        waiting = [root]
        while waiting and len(self._saved) < MAX_OBJECTS:
            value = waiting.pop()
            if isinstance(value, _UNCHANGING) or id(value) in self._saved:
                continue
            try:
                parts = self._save_one(value)
            except Exception:
                parts = None
            if parts is not None:
                held = [part for part in parts if type(part) not in PLAIN]
                self._saved[id(value)] = value, held
                waiting += held

    def _save_one(self, value: Any) -> Iterable[object] | None:
        """Save one object. Return the objects that it holds, or None if it can't be saved."""
        if isinstance(value, tuple):
            return value
        if isinstance(value, (type, types.FunctionType)):
            return self._save_definition(value) if value.__module__ == "__main__" else ()
        if isinstance(value, (list, bytearray, collections.deque)):
            items = list(value)
            self._undo.append(partial(_refill, value, value.extend, items))
            return items
        if isinstance(value, set):
            self._undo.append(partial(_refill_set, value, set(value)))
            return ()
        if isinstance(value, dict):
            self._undo.append(partial(_refill, value, value.update, dict(value)))
            return value.values()
        if isinstance(value, random.Random):
            self._undo.append(partial(value.setstate, value.getstate()))
            return ()
        library = library_of(value)
        if library == "numpy":
            return self._save_numpy(value)
        if library == "pandas":
            return self._save_pandas(value)
        if library == "polars":
            return self._save_polars(value)
        if (isinstance(value, io.IOBase) and value.closed) or (library, type(value).__name__) == ("pyarrow", "Table"):
            return ()
        if library == "__main__" or isinstance(value, types.SimpleNamespace):
            return [vars(value), type(value)]
        return None

    def _save_definition(self, value: Any) -> Iterable[object]:
        if isinstance(value, types.FunctionType):
            cells = value.__closure__ or ()
            self._undo += [partial(setattr, cell, "cell_contents", cell.cell_contents) for cell in cells]
            return [value.__defaults__, vars(value), *(cell.cell_contents for cell in cells)]
        attributes = class_attributes(value)
        self._undo.append(partial(_refill_class, value, attributes))
        return [each for each in attributes.values() if not hasattr(each, "__get__")]

    def _save_numpy(self, value: Any) -> Iterable[object] | None:
        numpy = sys.modules["numpy"]
        if isinstance(value, (numpy.generic, numpy.dtype, numpy.ufunc)):
            return ()
        if type(value) is numpy.ndarray:
            if value.flags.writeable:
                if not self._afford(value.nbytes):
                    return None
                self._undo.append(partial(_refill_array, value, value.copy()))
            return value.flat if value.dtype == object else ()
        if isinstance(value, numpy.random.Generator):
            self._undo.append(partial(setattr, value.bit_generator, "state", value.bit_generator.state))
            return ()
        if isinstance(value, numpy.random.RandomState):
            self._undo.append(partial(value.set_state, value.get_state(legacy=False)))
            return ()
        return None

    def _save_pandas(self, value: Any) -> Iterable[object] | None:
        pandas = sys.modules["pandas"]
        if isinstance(value, pandas.Index):
            self._undo.append(partial(setattr, value, "names", list(value.names)))
            return ()
        if is_grouping(value):
            return [value.obj]
        if not isinstance(value, (pandas.DataFrame, pandas.Series)):
            return None
        # With copy-on-write, which pandas 3 always has, a shallow copy is a true snapshot.
        deep = int(pandas.__version__.split(".")[0]) < 3
        if deep and not self._afford(int(sys.modules["numpy"].sum(value.memory_usage(index=False)))):
            return None
        self._undo.append(partial(_refill_table, value, value.copy(deep=deep), deep))
        # No copy of a table copies the lists and dicts in its cells.
        table = value.to_frame() if value.ndim == 1 else value
        columns = (table.iloc[:, place] for place, kind in enumerate(table.dtypes) if kind == "object")
        return [cell for column in columns for cell in column.to_numpy() if type(cell) not in PLAIN]

    def _save_polars(self, value: Any) -> Iterable[object] | None:
        """A clone shares the data, whereas a fingerprint would copy all of it."""
        if type(value).__name__ not in ("DataFrame", "Series", "LazyFrame"):
            return None
        saved = value.clone()
        self._undo.append(lambda: vars(value).update(vars(saved.clone())))
        return ()

    def _afford(self, size: int) -> bool:
        if size > self._bytes_left:
            return False
        self._bytes_left -= size
        return True


def _only_queried(name: str, value: object, source: str) -> bool:
    """Return whether a variable is a database's connection that `source` only reads through."""
    if not type(value).__name__.endswith("Connection") or _CHANGING_SQL.search(source):
        return False
    return not re.search(rf"\b{re.escape(name)}\b(?!{_QUERY})", source)


def _globals_used_by(value: object) -> Iterator[str]:
    """Yield the names in the code of a function or class that the notebook has defined."""
    if isinstance(value, (type, types.FunctionType)) and value.__module__ == "__main__":
        functions = vars(value).values() if isinstance(value, type) else [value]
        for function in functions:
            if isinstance(function, types.FunctionType):
                yield from (name for code in code_within(function.__code__) for name in code.co_names)


class _Digest:
    """A file that keeps only the hash of what is written to it."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._size = 0

    def write(self, data: Any) -> None:
        self._size += memoryview(data).nbytes
        if self._size > MAX_FINGERPRINT_BYTES:
            raise OverflowError
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _StatePickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # Each part of a figure has one, and pickling it advances a counter that it holds.
        if (library_of(value), type(value).__name__) == ("matplotlib", "CallbackRegistry"):
            return str, ()
        return NotImplemented


def _fingerprint(objects: list[object]) -> bytes | None:
    """Return a hash of the objects' state, or None if they can't be pickled or are too large."""
    digest = _Digest()
    try:
        with warnings.catch_warnings(), random_state.untouched():
            warnings.simplefilter("ignore")
            _StatePickler(digest, protocol=5).dump(objects)
    except Exception:
        return None
    return digest.hash.digest()


def _refill(container: Any, fill: Callable[[Any], object], items: object) -> None:
    container.clear()
    fill(items)


def _refill_set(target: set[object], saved: set[object]) -> None:
    # Refilling can change the order of a set, so one that is unchanged is left alone.
    if target != saved:
        _refill(target, target.update, saved)


def _refill_array(array: Any, saved: Any) -> None:
    if array.shape != saved.shape:
        array.resize(saved.shape, refcheck=False)
    array[...] = saved


def _refill_table(table: Any, saved: Any, deep: bool) -> None:
    table._update_inplace(saved.copy(deep=deep))
    table.attrs = saved.attrs
    if table.ndim == 1:
        table.name = saved.name


def _refill_class(kind: type, saved: dict[str, object]) -> None:
    now = class_attributes(kind)
    for name in now.keys() - saved.keys():
        delattr(kind, name)
    for name, value in saved.items():
        if name not in now or now[name] is not value:
            setattr(kind, name, value)


def _save_duckdb() -> Undo:
    """Return the undo that drops new tables and views. Its own cursor leaves the notebook's pending result alone."""

    def tables() -> set[tuple[str, str]]:
        if "duckdb" not in sys.modules:
            return set()
        with sys.modules["duckdb"].cursor() as cursor:
            query = "SELECT table_type, table_name FROM information_schema.tables WHERE table_schema = 'main'"
            return set(cursor.execute(query).fetchall())

    def undo() -> None:
        for kind, name in tables() - before:
            quoted = name.replace('"', '""')
            sys.modules["duckdb"].execute(f'DROP {"VIEW" if kind == "VIEW" else "TABLE"} "{quoted}"').fetchall()

    try:
        before = tables()
    except Exception:
        return lambda: None
    return undo


def _save_figures() -> Undo:
    def numbers() -> set[int]:
        pyplot = sys.modules.get("matplotlib.pyplot")
        return set(pyplot.get_fignums()) if pyplot else set()

    before = numbers()
    return lambda: [sys.modules["matplotlib.pyplot"].close(number) for number in numbers() - before]


def _save_options() -> Undo:
    """Save pandas' display options and matplotlib's style. A library that the step imports is not covered."""
    pandas, matplotlib = sys.modules.get("pandas"), sys.modules.get("matplotlib")
    names = ("max_rows", "min_rows", "max_columns", "max_colwidth", "width", "precision", "float_format")
    display = {name: pandas.get_option(f"display.{name}") for name in names} if pandas else {}
    style = dict(dict.items(matplotlib.rcParams)) if matplotlib and "matplotlib.pyplot" in sys.modules else {}
    style.pop("backend", None)

    def undo() -> None:
        for name, value in display.items():
            sys.modules["pandas"].set_option(f"display.{name}", value)
        if style:
            dict.update(sys.modules["matplotlib"].rcParams, style)

    return undo


def _save_process() -> Undo:
    folder, variables = os.getcwd(), dict(os.environ)

    def undo() -> None:
        os.chdir(folder)
        _refill(os.environ, os.environ.update, variables)

    return undo
