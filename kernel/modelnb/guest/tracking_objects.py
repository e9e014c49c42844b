"""The state of each object that some variables lead to, in a form that tells later whether it has changed.

No reference is kept to an object that can change: that would delay the closing of a file, make pandas copy a table, or
stop an array from being resized. No iterator is advanced, and no method of a notebook's class is called.
"""

# ruff: noqa: SIM905
from __future__ import annotations

import collections
import gc
import pickle
import random
import sys
import types
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import hooks
from .objects import PLAIN, VALUES, class_attributes, code_within, is_grouping, library_of

# Beyond these, a change is judged from the cell's source. They keep the time of tracking apart from the data's size.
MAX_OBJECTS = 300
MAX_ITEMS = 2000
MAX_COPIED_BYTES = 200_000

# The objects of these keep all of their state in other Python objects.
_TRANSPARENT = frozenset("__main__ builtins abc typing types collections functools enum fractions sklearn".split())
_TRANSPARENT_BUILTINS = frozenset(
    "object type list tuple dict set frozenset cell method staticmethod classmethod property dict_keys dict_values "
    "dict_items".split()
)
_TOO_INTRICATE = frozenset("matplotlib mpl_toolkits seaborn plotly altair polars IPython logging".split())

_SKIPPED = object()


class Node(NamedTuple):
    """One object. `children` are the keys of the nodes that it leads to. A skipped one has no `state`."""

    state: object
    children: list[object]
    # Its parts that never change. While they are alive, no other object gets their ids.
    kept: object = None
    data: bytes | None = None


class Walk:
    """The `nodes` by each object's id. With an `earlier` walk, it takes what is needed to compare with that one."""

    def __init__(self, namespace: dict[str, Any], earlier: Walk | None = None) -> None:
        self.nodes: dict[object, Node] = {}
        # The objects that may change whenever they are used, and those whose state is not taken in full.
        self.opaque: set[object] = set()
        self.unchecked: set[object] = set()
        # The names in the code that was reached, its texts and those of variables, and the modules that were reached.
        self.names: set[str] = set()
        self.texts: list[str] = []
        self.modules: set[str] = set()
        self._namespace = namespace
        self._earlier = earlier
        self._bytes_left = MAX_COPIED_BYTES

    def add(self, root: object) -> None:
        waiting, room = [root] if not self._is_leaf(root) else [], MAX_OBJECTS
        while waiting:
            value = waiting.pop()
            if id(value) in self.nodes:
                continue
            room -= 1
            try:
                state, parts = self._look_at(value) if room >= 0 else self._skip(value)
            except Exception:
                state, parts = self._skip(value)
            kinds = list(map(type, parts))
            children: list[Any] = []
            kept = parts
            if not PLAIN.issuperset(kinds):
                kept = []
                for part in parts:
                    (kept if self._is_leaf(part) else children).append(part)
            elif str in kinds:
                self.texts += [part for part in parts if type(part) is str]
            keys: list[object] = list(map(id, children))
            if id(value) in self.opaque and (library := library_of(value)) not in _TRANSPARENT:
                # Two objects of a library may share what only its native code sees.
                keys.append(library)
            state = None if state is _SKIPPED else (type(value), state, list(map(id, parts)), kinds)
            self.nodes[id(value)] = Node(state, keys, kept, self._data_of(value))
            waiting += children

    def changed_since(self, earlier: Walk) -> set[object]:
        """Return the keys of the objects in both walks that have changed."""
        changed = set(earlier.opaque)
        changed.update(key for each in earlier.opaque for key in earlier.nodes[each].children if isinstance(key, str))
        for key, old in earlier.nodes.items():
            new = self.nodes.get(key)
            if new and old.state and new.state and (new.state, new.data) != (old.state, old.data):
                changed.add(key)
        return changed

    def leading_to(self, keys: Iterable[object]) -> set[object]:
        """Return these keys, and those of all objects that lead to one of them."""
        found, waiting = set(keys), list(keys)
        parents = collections.defaultdict(list)
        for key, node in self.nodes.items() if waiting else ():
            for child in node.children:
                parents[child].append(key)
        while waiting:
            new = set(parents[waiting.pop()]) - found
            found |= new
            waiting += new
        return found

    def _is_leaf(self, value: Any) -> bool:
        kind = type(value)
        if kind is str:
            self.texts.append(value)
        if kind in PLAIN:
            return True
        if issubclass(kind, types.ModuleType):
            self.modules.add(str(object.__getattribute__(value, "__dict__").get("__name__")))
            return True
        if kind is types.CodeType:
            self._note_code(value)
            return True
        if issubclass(kind, type):
            self.modules.add(str(value.__module__))
            return bool(value.__module__ != "__main__")
        if kind is types.FunctionType and value.__code__.co_filename.startswith("<header:"):
            return True
        module = str(kind.__module__)
        if module == "numpy":
            numpy = sys.modules["numpy"]
            return issubclass(kind, (numpy.generic, numpy.ufunc)) or kind.__name__ == "_ArrayFunctionDispatcher"
        if module.startswith("pandas"):
            return issubclass(kind, VALUES) or kind.__name__.endswith(("Dtype", "NAType", "Period", "Interval"))
        if module == "pyarrow.lib":
            return kind.__name__.endswith(("Table", "Array"))
        is_descriptor = kind in (types.MemberDescriptorType, types.GetSetDescriptorType)
        return module == "numpy.dtypes" or is_descriptor or (issubclass(kind, VALUES) and module != "__main__")

    def _note_code(self, outer: types.CodeType) -> None:
        file = outer.co_filename
        if "-packages/" not in file and not hooks.is_standard(file):
            for code in code_within(outer):
                self.names.update(code.co_names)
                self.texts += [each for each in code.co_consts if type(each) is str]

    def _skip(self, value: object) -> tuple[object, list[Any]]:
        self.unchecked.add(id(value))
        return _SKIPPED, []

    def _look_at(self, value: Any) -> tuple[object, list[Any]]:
        """Return what an object's state has besides its parts, and these parts."""
        kind, library = type(value), library_of(value)
        if kind in (list, tuple, set, frozenset, dict):
            if len(value) > MAX_ITEMS or (kind is dict and "__name__" in value and "__builtins__" in value):
                return self._skip(value)
            return None, [*value, *value.values()] if kind is dict else list(value)
        if library == "numpy":
            return self._look_at_numpy(value)
        if library == "pandas":
            return self._look_at_pandas(value)
        if library in _TOO_INTRICATE:
            self.modules.add(library)
            return self._skip(value)
        if kind is types.FunctionType:
            self.modules.add(str(value.__module__))
            if value.__globals__ is not self._namespace:
                return None, [*(value.__closure__ or ())]
            return None, [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), value.__closure__]
        if kind is types.BuiltinFunctionType:
            return None, [value.__self__]
        if issubclass(kind, type):
            methods = [each for each in vars(value).values() if type(each) is types.FunctionType]
            return list(vars(value).keys() - {"__slotnames__"}), [
                *class_attributes(value).values(),
                *methods,
                *value.__bases__,
            ]
        if kind is random.Random:
            return value.getstate(), []
        return self._look_inside(value)

    def _look_inside(self, value: Any) -> tuple[object, list[Any]]:
        kind = type(value)
        self.modules.add(str(kind.__module__))
        if not all(map(_is_transparent, kind.__mro__)):
            self.opaque.add(id(value))
        if kind.__dictoffset__:
            # Python makes this dict only when it is asked for, and its parts are listed otherwise until then.
            object.__getattribute__(value, "__dict__")
        parts = [part for part in gc.get_referents(value) if part is not self._namespace]
        if issubclass(kind, dict):
            # The collector leaves out keys that are text, and knows nothing of an OrderedDict's order.
            parts += (
                collections.OrderedDict.keys(value) if issubclass(kind, collections.OrderedDict) else dict.keys(value)
            )
        if kind is types.FrameType:
            parts = [part for part in parts if part is not value.f_builtins and part is not value.f_back]
        return (None, parts) if len(parts) <= MAX_ITEMS else self._skip(value)

    def _look_at_numpy(self, value: Any) -> tuple[object, list[Any]]:
        name = type(value).__name__
        if name == "ndarray":
            parts = [value.base]
            if value.dtype.hasobject:
                if value.size > MAX_ITEMS or value.dtype != object:
                    self.unchecked.add(id(value))
                else:
                    parts += value.flat
            return (value.shape, value.strides, value.dtype), parts
        if name == "Generator":
            return None, [value.bit_generator]
        if type(value).__module__.startswith("numpy.random"):
            return pickle.dumps(value), []
        state, parts = self._look_inside(value)
        return state, [*parts, getattr(value, "base", None)]

    def _look_at_pandas(self, value: Any) -> tuple[object, list[Any]]:
        pandas = sys.modules["pandas"]
        if isinstance(value, (pandas.DataFrame, pandas.Series)):
            manager, own = value._mgr, vars(value)
            return None, [*manager.axes, *(block.values for block in manager.blocks), own.get("_name"), own["_attrs"]]
        if isinstance(value, pandas.Index):
            # A reference that has died equals no other, so a new index at the same address counts as a change.
            return (weakref.ref(value), list(value.names)), []
        if isinstance(value, pandas.api.extensions.ExtensionArray):
            if hasattr(value, "_ndarray"):
                return None, [value._ndarray, value.dtype]
            return None, [part for name, part in vars(value).items() if name != "_cache"]
        if is_grouping(value):
            return None, [value.obj]
        return self._look_inside(value)

    def _data_of(self, value: Any) -> bytes | None:
        """Return a copy of an array's numbers, if it is small. A view's are those of its base."""
        if type(value).__name__ != "ndarray" or library_of(value) != "numpy" or type(value.base) is type(value):
            return None
        if self._earlier is not None:
            old = self._earlier.nodes.get(id(value))
            return value.tobytes() if old and old.data is not None and len(old.data) == value.nbytes else None
        if value.nbytes > self._bytes_left:
            self.unchecked.add(id(value))
            return None
        self._bytes_left -= value.nbytes
        return bytes(value.tobytes())


def _is_transparent(kind: type) -> bool:
    library = str(kind.__module__).partition(".")[0]
    if library == "builtins":
        return kind.__name__ in _TRANSPARENT_BUILTINS
    return library in _TRANSPARENT and kind.__name__ != "_lru_cache_wrapper"
