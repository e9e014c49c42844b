"""Ways to see a call without changing it, and to tell on whose behalf it is made."""

# ruff: noqa: SIM905
from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import os
import sys
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any, Callable

# Gets the caller's frame, and the call's arguments and keywords.
Listener = Callable[[FrameType, "tuple[Any, ...]", "dict[str, Any]"], object]
# Gets an audit event, its arguments, and the frame that raised it.
AuditListener = Callable[[str, "tuple[Any, ...]", "FrameType | None"], object]

# What these do while they load, and in their native code, doesn't reach a result unless `clocks` watches for it.
KNOWN_PACKAGES = frozenset(
    "IPython ipykernel ipywidgets comm jupyter_client tornado zmq traitlets jedi parso psutil numpy scipy pandas "
    "dateutil pytz numexpr bottleneck matplotlib matplotlib_inline mpl_toolkits PIL kiwisolver contourpy fontTools "
    "seaborn plotly altair narwhals sklearn joblib threadpoolctl statsmodels patsy pyarrow duckdb _duckdb polars "
    "_polars_runtime_32 _polars_runtime_64 _polars_runtime_compat openpyxl xlrd python_calamine lxml h5py xarray "
    "sqlalchemy greenlet rpds pydantic_core yaml scrapbook papermill nbformat tqdm torch".split()
)
# These only pass a call on, so it belongs to their caller.
_HELPERS = frozenset(
    "uuid secrets random os datetime _pydatetime pathlib posixpath genericpath subprocess warnings zipfile".split()
) | {str(__package__)}
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_CALL = compile("_modelnb_call()", "<call>", "eval")
_audit_listeners: dict[str, list[AuditListener]] = {}


def caller(frame: FrameType | None, excused: tuple[str, ...]) -> str | None:
    """Return the module that makes a call. Return None for a library's function that starts with one of `excused`."""
    frame = past_helpers(frame)
    if frame is None:
        return None
    module = _module_of(frame)
    if f"{module}.{frame.f_code.co_name}".startswith(excused) and _is_installed(frame):
        return None
    # What a known package does as it loads is its own affair.
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return None if frame and frame.f_globals.get("__name__") != "__main__" and is_known(frame) else module


def past_helpers(frame: FrameType | None) -> FrameType | None:
    while frame and _module_of(frame).partition(".")[0] in _HELPERS and _is_installed(frame):
        frame = frame.f_back
    return frame


def is_known(frame: FrameType) -> bool:
    """Return whether a frame runs the standard library or one of the known packages."""
    file = frame.f_code.co_filename
    return _module_of(frame).partition(".")[0] in KNOWN_PACKAGES if "-packages/" in file else is_standard(file)


def is_standard(file: str) -> bool:
    return file.startswith(_STANDARD) and "-packages/" not in file


def _is_installed(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return "-packages/" in file or file.startswith(_STANDARD) or frame.f_globals.get("__package__") == __package__


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


class _Builtin:
    """Stands in for a built-in function. Unlike a Python function, it doesn't become a method in a class."""

    def __init__(self, original: Any, listener: Listener) -> None:
        self._original, self._listener = original, listener
        functools.update_wrapper(self, original)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        self._listener(sys._getframe(1), arguments, keywords)
        return self._original(*arguments, **keywords)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        return str(self._original.__name__)


def listen_to_builtins(listeners: Sequence[tuple[Any, Listener]]) -> None:
    """Listen to built-in functions, under each name that a loaded module has for them."""
    stand_ins = {id(original): _Builtin(original, listener) for original, listener in listeners}
    for module in list(sys.modules.values()):
        # Not `vars`: that would wake a lazy module.
        with contextlib.suppress(AttributeError):
            names = object.__getattribute__(module, "__dict__")
            names.update({name: stand_ins[id(value)] for name, value in list(names.items()) if id(value) in stand_ins})


def listen(owner: Any, name: str, listener: Listener) -> None:
    """Listen to a module's function, or to a method, which may be that of a type written in C."""
    original = vars(owner)[name]

    @functools.wraps(original)
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        listener(sys._getframe(1), arguments, keywords)
        return original(*arguments, **keywords)

    put(owner, name, classmethod(stand_in) if type(original).__name__ == "classmethod_descriptor" else stand_in)


def put(owner: Any, name: str, value: object) -> None:
    """Set an attribute, also of a type that refuses it."""
    try:
        setattr(owner, name, value)
    except TypeError:
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def call_as(frame: FrameType, call: Callable[[], Any], **more: Any) -> Any:
    """Make a call with the variables of `frame` and some `more`, since a query finds DataFrames there by name."""
    __tracebackhide__ = True
    variables = {**frame.f_locals, **more, "_modelnb_call": call, "__tracebackhide__": True}
    return eval(_CALL, frame.f_globals, variables)


def on_audit(events: Iterable[str], listener: AuditListener) -> None:
    """Listen to audit events. One hook serves all, since Python calls each hook for every event, even for `id()`."""
    if not _audit_listeners:
        sys.addaudithook(_audit)
    for event in events:
        _audit_listeners.setdefault(event, []).append(listener)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _audit_listeners:
        for listener in _audit_listeners[event]:
            listener(event, arguments, sys._getframe().f_back)
