"""An assembler for seccomp filters. A rule is a piece of BPF that returns a verdict or falls through."""

import errno
import os
import struct
from collections.abc import Iterable

from .syscalls import FIRST_UNKNOWN, MACHINES, number_of

_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_STEP = struct.Struct("=HBBI")


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return _STEP.pack(code, if_true, if_false, value)


ALLOW = _step(_RETURN, 0x7FFF0000)


def fail(code: int) -> bytes:
    """With 0, the call reports success and does nothing."""
    return _step(_RETURN, 0x00050000 | code)


def on_calls(names: Iterable[str], *body: bytes) -> bytes:
    """Calls that this machine lacks are passed over."""
    numbers = [number for name in names if (number := number_of(name)) is not None]
    return _step(_LOAD, _NUMBER_AT) + _if_among(numbers, b"".join(body)) if numbers else b""


def on_argument(index: int, values: Iterable[int], *body: bytes, mask: int = 0xFFFFFFFF) -> bytes:
    """Looks at the low 32 bits, as the kernel does for every argument that we test."""
    load = _step(_LOAD, _ARGUMENTS_AT + 8 * index) + _step(_AND, mask)
    return load + _if_among(list(values), b"".join(body))


def assemble(*rules: bytes) -> bytes:
    """Foreign ABIs, x32 among them, and calls newer than our table are refused. The rest is allowed."""
    native = _step(_LOAD, _MACHINE_AT) + _step(_JUMP_EQUAL, MACHINES[os.uname().machine], if_true=1)
    known = _step(_LOAD, _NUMBER_AT) + _step(_JUMP_AT_LEAST, FIRST_UNKNOWN, if_false=1)
    return b"".join((native, fail(errno.ENOSYS), known, fail(errno.ENOSYS), *rules, ALLOW))


def _if_among(values: list[int], body: bytes) -> bytes:
    if not values:
        return b""
    *others, last = values
    tests = [_step(_JUMP_EQUAL, value, if_true=len(others) - i) for i, value in enumerate(others)]
    return b"".join((*tests, _step(_JUMP_EQUAL, last, if_false=len(body) // _STEP.size), body))
