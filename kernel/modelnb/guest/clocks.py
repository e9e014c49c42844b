"""Notes whether a run reads the clock or fresh entropy, or does something that could do so unseen."""

# ruff: noqa: SIM905
from __future__ import annotations

import _posixsubprocess
import _random
import asyncio
import contextlib
import datetime
import logging
import os
import sys
import time
import uuid
from types import FrameType
from typing import Any, Callable

from . import after_import, hooks, linking

# The functions that read the clock or entropy only for their own timings, ids and file headers.
_EXCUSED = tuple(
    "ipykernel. IPython. jupyter_client. tornado. zmq. comm. ipywidgets. traitlets. asyncio. selectors. threading. "
    "queue. concurrent.futures._base. multiprocessing. logging. tempfile. gzip. _strptime. sklearn. "
    "joblib. scipy.optimize. tqdm. matplotlib.backends. matplotlib.backend_bases. matplotlib.figure. duckdb. "
    "pandas.io.formats.style pandas.core.tools.datetimes._guess_datetime_format plotly.io. altair.utils. "
    "xarray.core.formatting_html. "
    "openpyxl.packaging. openpyxl.writer. sqlalchemy.pool. sqlalchemy.engine.base. sqlalchemy.sql.compiler.".split()
)
# These start a program only to count the CPUs, or to find a library or the fonts.
_EXCUSED_PROGRAMS = ("joblib.externals.loky.backend.context.", "ctypes.util.", "platform.", "matplotlib.font_manager.")
_PROGRAM_EVENTS = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"})
_STOPWATCHES = ("monotonic", "perf_counter", "process_time", "thread_time")
# A stopwatch tells no date, so a known package uses it only for its own timings.
_EXCUSED_STOPWATCHES = (*_EXCUSED, *(f"{name}." for name in hooks.KNOWN_PACKAGES))
_DEVICES = ("/dev/urandom", "/dev/random", "/proc/uptime", "/proc/sys/kernel/random/uuid")
_C_FUNCTIONS = frozenset(
    "time gettimeofday clock_gettime timespec_get getrandom getentropy arc4random system popen "
    "_ZNSt6chrono3_V212system_clock3nowEv _ZNSt13random_device9_M_getvalEv".split()
)
CLOCK, ENTROPY = "reads the clock", "draws fresh entropy"


class _Seen:
    # The first thing that would make another run differ.
    reason: str | None = None
    excused_program = False


seen = _Seen()
# What holds for every run of this process: native code that can't be watched, and libraries that lack a seed.
_lasting: dict[str, str] = {}
# The name and file of each native module that was loaded, until it is checked.
_extensions: list[tuple[str, ...]] = []


def install() -> None:
    clocks = {"time": _EXCUSED, "clock_gettime": _EXCUSED, **dict.fromkeys(_STOPWATCHES, _EXCUSED_STOPWATCHES)}
    hooks.listen_to_builtins(
        [
            *(
                (getattr(time, name + unit), _noting(CLOCK, f"time.{name}{unit}", excused=excused))
                for name, excused in clocks.items()
                for unit in ("", "_ns")
            ),
            *(
                (getattr(time, name), _noting(CLOCK, f"time.{name}", unless_given=place))
                for name, place in {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}.items()
            ),
            (os.times, _noting(CLOCK, "os.times")),
            *(
                (getattr(os, name), _noting(ENTROPY, f"os.{name}"))
                for name in ("urandom", "getrandom")
                if name in vars(os)
            ),
            # Process pools start their workers with this, which has no audit event.
            (_posixsubprocess.fork_exec, lambda frame, *_: _note_program(frame)),
        ]
    )
    for owner, name in (datetime.datetime, "now"), (datetime.datetime, "utcnow"), (datetime.date, "today"):
        hooks.listen(owner, name, _noting(CLOCK, f"{owner.__name__}.{name}"))
    hooks.listen(uuid, "uuid1", _noting(CLOCK, "uuid1"))
    hooks.listen(_random.Random, "seed", _noting(ENTROPY, "a generator without a seed", unless_given=1))
    hooks.listen(logging.Formatter, "format", _note_log_line)
    hooks.listen(logging.Formatter, "formatTime", _noting(CLOCK, "the time of a log line", excused=()))
    hooks.listen(asyncio.BaseEventLoop, "time", _noting(CLOCK, "the event loop's time", excused=_EXCUSED_STOPWATCHES))
    after_import.register("numpy", _watch_numpy)
    after_import.register("pyarrow.compute", _watch_arrow)
    after_import.register("torch", _watch_torch)
    hooks.on_audit(["open", "import", "ctypes.dlsym", *_PROGRAM_EVENTS], _audit)


def begin() -> None:
    seen.reason, seen.excused_program = None, False


def reason() -> str | None:
    """Return why another run could give another result, or None."""
    _check_extensions()
    for name in after_import.missed():
        _lasting[name] = f"{name} was loaded in a way that can't be watched"
    return seen.reason or next(iter(_lasting.values()), None)


def note(what: str, how: str, frame: FrameType | None, excused: tuple[str, ...] = _EXCUSED) -> None:
    if seen.reason is None and (module := hooks.caller(frame, () if _is_task(frame) else excused)):
        seen.reason = f"{'the code' if module == '__main__' else module} {what} ({how})"


def _is_task(frame: FrameType | None) -> bool:
    """Return whether joblib calls a function as its task, as in `delayed(uuid.uuid4)`."""
    frame = hooks.past_helpers(frame)
    return frame is not None and frame.f_globals.get("__name__") == "joblib.parallel" and "func" in frame.f_locals


def require_seed(library: Any, function: str) -> None:
    """Count a library whose native generator starts from entropy, until its seed is set. The header does that."""
    name = library.__name__
    _lasting[name] = f"{name} is loaded without a seed (import it in a cell, and record the notebook again)"
    hooks.listen(library, function, lambda *_: _lasting.pop(name, None))


def _noting(
    what: str, how: str, unless_given: int | None = None, excused: tuple[str, ...] = _EXCUSED
) -> hooks.Listener:
    def listener(frame: FrameType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if unless_given is None or len(arguments) <= unless_given or arguments[unless_given] is None:
            note(what, how, frame, excused)

    return listener


def _note_log_line(frame: FrameType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Count a log line that shows its time. Every record has one, so making a record doesn't count."""
    layout = str(getattr(arguments[0], "_fmt", "")).lower()
    if any(field in layout for field in ("asctime", "created", "msecs")):
        note(CLOCK, "the time of a log line", frame, excused=())


def _note_program(frame: FrameType | None) -> None:
    if hooks.caller(frame, _EXCUSED_PROGRAMS) is None:
        seen.excused_program = True
    elif seen.reason is None:
        seen.reason = "the code starts a program or a process, which can't be watched"


def _audit(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if event == "open":
        if isinstance(arguments[0], (str, os.PathLike)) and os.fspath(arguments[0]) in _DEVICES:
            note(ENTROPY, os.fspath(arguments[0]), frame, excused=())
    elif event in _PROGRAM_EVENTS:
        _note_program(frame)
    elif event == "import" and arguments[1]:
        _extensions.append(arguments[:2])
    elif event == "ctypes.dlsym" and arguments[1] in _C_FUNCTIONS and frame and frame.f_globals is not vars(linking):
        note(CLOCK, f"C's {arguments[1]}", frame, excused=())


def _check_extensions() -> None:
    """Count each native module that can call the system's clock or entropy, unless we know what it does with them."""
    while _extensions:
        name, file = _extensions.pop()
        package = file.rpartition("-packages/")[2].partition("/")[0].partition(".")[0]
        if package not in hooks.KNOWN_PACKAGES and not hooks.is_standard(file):
            # A module that failed to load can call nothing.
            with contextlib.suppress(OSError):
                if any(symbol in _C_FUNCTIONS for symbol, _ in linking.imports(file)):
                    _lasting[name] = f"the native code of {name} can read the clock or entropy unseen"


def listen_natively(libraries: list[str | None], function: str, listener: Callable[[FrameType | None], object]) -> bool:
    """Listen to a C function in those of the libraries that are loaded. Return whether any of them calls it."""
    found = False
    for library in libraries:
        with contextlib.suppress(OSError, AttributeError):
            found |= linking.listen(library, function, listener)
    return found


def _watch_numpy(numpy: Any) -> None:
    """Watch NumPy's C code, which reads the clock wherever it turns the text "now" or "today" into a date."""
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    if not listen_natively([core.__file__], "time", lambda frame: note(CLOCK, 'NumPy\'s "now" or "today"', frame, ())):
        _lasting["numpy"] = "NumPy's clock can't be watched on this system"


def _watch_arrow(compute: Any) -> None:
    def listener(frame: FrameType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if keywords.get("initializer", "system") == "system":
            note(ENTROPY, "pyarrow.compute.random", frame)

    if "random" in vars(compute):
        hooks.listen(compute, "random", listener)


def _watch_torch(torch: Any) -> None:
    require_seed(torch, "manual_seed")
    hooks.listen(torch, "seed", _noting(ENTROPY, "torch.seed"))
