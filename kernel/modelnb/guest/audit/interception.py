"""Sees the calls to a library's function, and leaves no trace in its identity, its warnings or its tracebacks."""

from __future__ import annotations

import ctypes
import functools
import inspect
import sys
from types import CodeType, FrameType, FunctionType
from typing import Any, Callable

# Gets the caller's frame, the call's arguments and keywords, and its result. Returns what the caller gets.
AfterCall = Callable[[FrameType, "tuple[Any, ...]", "dict[str, Any]", Any], Any]

# A function's new code needs as many free variables as its old code had, so it is compiled for each number.
_CODE = """
def outer({free}):
    def intercepting(*arguments, _original, _interception, **keywords):
        {declaration}
        if _interception is None:
            return _original(*arguments, **keywords)
        try:
            result = _interception.stand_in_for_caller()(_original, arguments, keywords)
        except BaseException as error:
            _interception.drop_frames(error, 2)
            raise
        return _interception.returned(arguments, keywords, result)
    return intercepting
"""
_PASS_ON = (lambda function, arguments, keywords: function(*arguments, **keywords)).__code__


class Interception:
    """Replaces a function's code in place, so every name for it stays the same object, and pickles as before.

    The frames that this adds name the files of their neighbours, since a warning finds its line by counting frames
    or by skipping those of its library.
    """

    def __init__(self, function: Any, after_call: AfterCall) -> None:
        code = function.__code__
        self._after_call = after_call
        self.original = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        self.original.__kwdefaults__ = function.__kwdefaults__
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
            value = getattr(function, name)
            setattr(self.original, name, dict(value) if name == "__dict__" else value)
        self.signature = inspect.signature(function)
        if not hasattr(function, "__wrapped__"):
            # pandas asks `getfullargspec` whether a method takes an axis, and that doesn't follow `__wrapped__`.
            function.__wrapped__, function.__signature__ = self.original, self.signature
        function.__kwdefaults__ = {"_original": self.original, "_interception": self}
        function.__code__ = _code_with(len(code.co_freevars)).replace(
            co_filename=code.co_filename, co_name=code.co_name, co_firstlineno=code.co_firstlineno
        )

    def stand_in_for_caller(self) -> Any:
        """Return a function that makes a call as if from the caller's line."""
        frame = sys._getframe(2)
        code = frame.f_code
        return FunctionType(_code_at(code.co_filename, code.co_name, frame.f_lineno or 1), frame.f_globals)

    def returned(self, arguments: tuple[Any, ...], keywords: dict[str, Any], result: Any) -> Any:
        return self._after_call(sys._getframe(2), arguments, keywords, result)

    @staticmethod
    def drop_frames(error: BaseException, count: int) -> None:
        """Take the first frames out of the traceback of the error being handled. A bare `raise` adds none."""
        rest = error.__traceback__
        for _ in range(count):
            rest = rest and rest.tb_next
        error.__traceback__ = rest
        if sys.version_info < (3, 11):
            # There `raise` takes the traceback from the thread's state. The call that sets it steals references.
            parts = [ctypes.py_object(each) for each in (type(error), error, rest)]
            for part in parts:
                ctypes.pythonapi.Py_IncRef(part)
            ctypes.pythonapi.PyErr_SetExcInfo(*parts)

    def __reduce__(self) -> tuple[Any, ...]:
        # A function that is sent to a worker by value arrives there without its interception.
        return type(None), ()


@functools.cache
def _code_with(free_variables: int) -> CodeType:
    names = ", ".join(f"free_{number}" for number in range(free_variables))
    scope: dict[str, Any] = {}
    exec(_CODE.format(free=names, declaration=f"nonlocal {names}" if names else ""), scope)
    code: CodeType = scope["outer"](*range(free_variables)).__code__
    return code


@functools.lru_cache(maxsize=4096)
def _code_at(file: str, name: str, line: int) -> CodeType:
    return _PASS_ON.replace(co_filename=file, co_name=name, co_firstlineno=line)
