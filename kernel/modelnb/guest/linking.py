"""The C functions that a loaded 64-bit ELF library imports, and a way to see its calls to one of them."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import struct
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

_libc = ctypes.CDLL(None)
_LINK_MAP = 2
# Tags of the dynamic section.
_PLT_SIZE, _STRINGS, _SYMBOLS, _TABLE, _TABLE_SIZE, _PLT, _RELATIVE_COUNT = 2, 5, 6, 7, 8, 23, 0x6FFFFFF9
_RELOCATION, _SYMBOL_SIZE = struct.Struct("QQq"), 24
_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
# C holds only their addresses.
_callbacks: list[Any] = []


def imports(library: str | None) -> Iterator[tuple[str, int]]:
    """Yield each symbol that a library refers to, with the place of its address. None is the main program."""
    if sys.platform != "linux" or struct.calcsize("P") != 8:
        raise OSError("not a 64-bit ELF library")
    link_map = ctypes.c_void_p()
    _libc.dlinfo(ctypes.c_void_p(ctypes.CDLL(library, os.RTLD_NOLOAD)._handle), _LINK_MAP, ctypes.byref(link_map))
    base, _, dynamic = struct.unpack("QQQ", ctypes.string_at(link_map, 24))
    entries = (struct.unpack("qQ", ctypes.string_at(place, 16)) for place in itertools.count(dynamic, 16))
    tags = dict(itertools.takewhile(lambda entry: entry[0], entries))

    def address(tag: int) -> int:
        # glibc has added the base already, and musl has not.
        return int(tags[tag] if tags[tag] >= base else tags[tag] + base)

    # The table starts with the many entries that name no symbol.
    for table, size, start in (_PLT, _PLT_SIZE, 0), (_TABLE, _TABLE_SIZE, tags.get(_RELATIVE_COUNT, 0) * 24):
        content = ctypes.string_at(address(table) + start, tags[size] - start) if table in tags else b""
        for offset, info, _ in _RELOCATION.iter_unpack(content):
            name = ctypes.c_uint32.from_address(address(_SYMBOLS) + (info >> 32) * _SYMBOL_SIZE).value
            yield ctypes.string_at(address(_STRINGS) + name).decode(errors="replace"), base + offset


def listen(library: str | None, function: str, listener: Callable[[FrameType | None], object]) -> bool:
    """Listen to a library's calls to a C function of up to two pointers. Return whether it imports that function."""
    original = _FUNCTION((function, _libc))

    def stand_in(first: int, second: int) -> int:
        listener(sys._getframe().f_back)
        return int(original(first, second))

    _callbacks.append(callback := _FUNCTION(stand_in))
    places = [place for name, place in imports(library) if name == function]
    for place in places:
        page = ctypes.c_void_p(place - place % mmap.PAGESIZE)
        if _libc.mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_WRITE):
            raise OSError("its table of imports is read-only")
        ctypes.c_void_p.from_address(place).value = ctypes.cast(callback, ctypes.c_void_p).value
    return bool(places)
