"""Finds pickles that load only in this kernel, and undoes imports of the modules that cells write for them."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import importlib.util
import lzma
import os
import sys
import types
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Callable

_CHUNK, _MAX_BYTES = 1 << 20, 200 << 20
# What joblib and pandas compress a pickle with, by the bytes that it then starts with.
_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ZLIB = b"\x78"
# From protocol 2 on a pickle starts with the first of these. PyTorch keeps one in a zip, uncompressed.
_STARTS = (b"\x80", b"PK")
_MAIN = b"\x8c\x08__main__"
# These save a function or class itself, and not only its name.
_BY_VALUE = (b"cloudpickle.cloudpickle", b"dill._dill")


def cell_references(variables: Mapping[str, Any], paths: list[str]) -> dict[str, list[str]]:
    """Return, for each file that is a pickle, the functions and classes of cells that it names. Nothing is loaded."""
    # Not `isinstance`, which asks a proxy object for its class.
    defined = (value for value in variables.values() if issubclass(type(value), (type, types.FunctionType)))
    names = {each.__qualname__ for each in defined if each.__module__ == "__main__"}
    found = {}
    for path in paths if names else ():
        with contextlib.suppress(OSError, EOFError, zlib.error, lzma.LZMAError):
            found[path] = _names_in(path, names)
    return {path: each for path, each in found.items() if each}


def save_imports() -> Callable[[], None]:
    """Return a function that undoes later imports from outputs/, so that a module that is then mended is read anew."""
    before, folder = set(sys.modules), os.path.abspath("outputs") + os.sep

    def restore() -> None:
        for name in set(sys.modules) - before:
            with contextlib.suppress(AttributeError, TypeError, OSError):
                # Not `getattr`: that would wake a lazy module.
                file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
                if os.path.abspath(file).startswith(folder):
                    del sys.modules[name]
                    package, _, last = name.rpartition(".")
                    if package in sys.modules:
                        vars(sys.modules[package]).pop(last, None)
                    # Bytecode goes by the size of its source, and by whole seconds.
                    os.unlink(importlib.util.cache_from_source(file))

    return restore


def _names_in(path: str, names: set[str]) -> list[str]:
    # Up to protocol 3, a module and a name are two lines. Later they are two strings, each after its length.
    as_lines = {name: b"c__main__\n%b\n" % name.encode() for name in names}
    as_string = {name: b"\x8c%c%b" % (len(name.encode()) % 256, name.encode()) for name in names}
    wanted = {_MAIN, *_BY_VALUE, *as_lines.values(), *as_string.values()}
    seen: set[bytes] = set()
    size, tail = 0, b""
    for chunk in _chunks(path):
        if size > _MAX_BYTES or (size == 0 and not chunk.startswith(_STARTS)):
            break
        text = tail + chunk
        seen |= {each for each in wanted - seen if each in text}
        size, tail = size + len(chunk), text[-300:]
    if not seen.isdisjoint(_BY_VALUE):
        return []
    return sorted(name for name in names if as_lines[name] in seen or {_MAIN, as_string[name]} <= seen)


def _chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        start = file.read(8)
    opener = next((each for mark, each in _OPENERS.items() if start.startswith(mark)), open)
    with opener(path, "rb") as file:
        chunks = iter(lambda: file.read(_CHUNK), b"")
        yield from map(zlib.decompressobj().decompress, chunks) if start.startswith(_ZLIB) else chunks
