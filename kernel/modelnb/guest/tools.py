"""The module `modelnb_tools`: each of its names is a function that asks the host to call that tool."""

from __future__ import annotations

import datetime
import hashlib
import importlib
import importlib.machinery
import json
import os
import socket
import sys
import types
from typing import Any, Callable

NAME = "modelnb_tools"
_MAX_CALL_BYTES = 2_000_000
_TYPED = "modelnb:typed"


class ToolError(Exception):
    __module__ = NAME


class _NoList:
    """An `__all__` that refuses `import *`. A replay has no config, so it could not give the same names."""

    def __getitem__(self, place: int) -> str:
        raise ImportError(f"Import each tool by its name: from {NAME} import NAME. `modelnb tools` lists them.")


class Client:
    """Provides the module, and sends its calls. `cell` is the id and the source of the request that began last."""

    def __init__(self, descriptor: int) -> None:
        self.cell = ("", "")
        self.calls = 0
        self.connect(descriptor)
        self._idle: list[Any] = []
        os.register_at_fork(after_in_child=self._idle.clear)
        self._module = sys.modules[NAME] = types.ModuleType(NAME, "Tools that run outside the sandbox.")
        spec = importlib.machinery.ModuleSpec(NAME, None)
        vars(self._module).update(__getattr__=self._function, __all__=_NoList(), __spec__=spec, ToolError=ToolError)

    def connect(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)

    def _function(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments: object, **keywords: object) -> Any:
            __tracebackhide__ = True
            self.calls += 1
            ok, content = self._exchange(self._message(name, arguments, keywords))
            if not ok:
                raise ToolError(content.decode())
            return _table(content) if content[:1] == b"\xff" else json.loads(content)

        call.__module__, call.__name__, call.__qualname__ = NAME, name, name
        setattr(self._module, name, call)
        return call

    def _message(self, name: str, arguments: object, keywords: object) -> bytes:
        run, source = self.cell
        digest = hashlib.sha256(json.dumps(source).encode()).hexdigest()
        convert = _typed if name == "sql" else _plain
        try:
            message = json.dumps([name, arguments, keywords, digest, run], default=convert, allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise ToolError(f"{name}: Its arguments can't be sent ({error}). Give it plain values.") from None
        if len(message) > _MAX_CALL_BYTES:
            raise ToolError(f"{name}: Its arguments have more than {_MAX_CALL_BYTES:,} bytes. Send less.")
        return message

    def _exchange(self, message: bytes) -> tuple[bool, bytes]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._new_connection()
        try:
            connection.send_bytes(message)
            answer = connection.recv_bytes() == b"ok", connection.recv_bytes()
        except BaseException as error:
            connection.close()
            if isinstance(error, (EOFError, OSError)):
                raise ToolError("The host gave no answer. Call the tool again.") from None
            raise
        self._idle.append(connection)
        return answer

    def _new_connection(self) -> Any:
        from multiprocessing.connection import Connection

        self._socket.send(b"l")
        descriptors = socket.recv_fds(self._socket, 1, 1)[1]
        if not descriptors:
            raise ToolError("Too many tools are called at once. Use fewer threads or processes.")
        os.set_inheritable(descriptors[0], False)
        return Connection(descriptors[0])


def _typed(value: Any) -> object:
    """Return a parameter of a query. One that a database must not take for text gets its type beside its text."""
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    if kind in ("m", "M") and value.ndim:
        return list(value)
    if type(value).__name__ in ("NaTType", "NAType") or (kind in ("m", "M") and str(value) == "NaT"):
        return {_TYPED: ["null", None, "NaT"]}
    if isinstance(value, datetime.datetime) or (kind == "M" and "T" in str(value)):
        return {_TYPED: ["datetime", _plain(value), _plain(value)]}
    if isinstance(value, datetime.timedelta) or kind == "m":
        duration = importlib.import_module("pandas").Timedelta(value)
        return {_TYPED: ["microseconds", duration // datetime.timedelta(microseconds=1), duration.isoformat()]}
    if type(value).__name__ == "Decimal":
        return {_TYPED: ["decimal", str(value), str(value)]}
    return _plain(value)


def _plain(value: Any) -> object:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        return value.to_dict("records")
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":
        return str(value) if value.ndim == 0 else list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, os.PathLike) or type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not a plain value")


def _table(content: bytes) -> Any:
    """Read an Arrow table. Integers with gaps get a nullable type, since as floats they would lose digits."""
    arrow, pandas = importlib.import_module("pyarrow"), importlib.import_module("pandas")
    table = arrow.ipc.open_stream(content).read_all()
    frame = table.to_pandas(date_as_object=False)
    for place, column in enumerate([] if table.schema.pandas_metadata else table.columns):
        if column.null_count and (arrow.types.is_integer(column.type) or arrow.types.is_boolean(column.type)):
            name = {"b": "boolean", "u": "UInt64", "i": "Int64"}[str(column.type)[0]]
            frame.isetitem(place, pandas.api.types.pandas_dtype(name).__from_arrow__(column))
        elif column.type == arrow.list_(arrow.int64()) and column.combine_chunks().flatten().null_count:
            lists = column.to_pylist()
            if any(abs(item or 0) > 2**53 for items in lists for item in items or ()):
                frame.isetitem(place, pandas.Series(lists, dtype="object"))
    return frame
