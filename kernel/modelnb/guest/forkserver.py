"""A process that imports once, and forks a kernel for each run. No notebook's code ever runs in it.

The host sends a job with the kernel's sockets, then perhaps `i` to interrupt, then `s` to stop. The answer is one
report on the pipe that came with the job, when none of the run's processes is left.

A job may also bring a socket `forks`. That kernel runs the cells that all runs share. At the first message on the
socket it stops being a kernel, and answers jobs in the same way.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import io
import json
import os
import random
import select
import signal
import socket
import stat
import struct
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Sequence
from typing import Any

from . import kernel, native_threads, precompiled, preloads, probes

_libc = ctypes.CDLL(None, use_errno=True)
_PIDFD_OPEN, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 434, 444, 445, 446
_DIE_WITH_PARENT, _SECCOMP, _SUBREAPER, _NO_NEW_PRIVS = 1, 22, 36, 38
_REFER = 1 << 13
_SECONDS_TO_END = 0.2

_LOADED_BY_A_KERNEL = (
    "IPython.core.debugger IPython.core.magics.packaging IPython.core.pylabtools IPython.extensions.storemagic "
    "faulthandler getpass ipykernel.subshell_manager tornado.platform.asyncio zmq.eventloop.zmqstream"
)


def serve(app: Any, launch: dict[str, Any]) -> None:
    """Import the libraries, then fork a kernel for each job from the host. This returns only in a fork."""
    control = socket.socket(fileno=launch["control"])
    # What one run left in a shared terminal, the next could read.
    for end in filter(None, os.environ.pop("MODELNB_PTY", "").split(",")):
        os.close(int(end))
    problem = _warm_up(app.shell, launch["seeding"], launch["libraries"], guarded=launch["guarded"])
    precompiled.prepare(app.shell, json.loads(zlib.decompress(control.recv(1 << 18))))
    gc.collect()
    job = _fork_on_request(control, launch, problem)
    os.chdir(job["folder"])
    if "forks" not in job["sockets"]:
        kernel.serve(app, job["sockets"], job["key"])
        return
    control = socket.socket(fileno=job["sockets"].pop("forks"))
    control.set_inheritable(False)
    kernel.serve(app, job["sockets"], job["key"], until=control.fileno())
    kernel.stop(app)
    job = _fork_on_request(control, launch, native_threads.end())
    kernel.serve_again(app, job["sockets"], job["key"])


def _fork_on_request(control: socket.socket, launch: dict[str, Any], greeting: object) -> dict[str, Any]:
    """Send the greeting, then fork for each job. This returns only in a fork, with its job."""
    _call("prctl", _SUBREAPER, 1, 0, 0, 0)
    # A collection in a fork would touch, and so copy, every page.
    gc.freeze()
    control.send(json.dumps(greeting).encode())
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 1 << 16, 16)
        if not message:
            os._exit(0)
        if not descriptors:
            continue
        job, (report, *sockets) = json.loads(message), descriptors
        for path in job["leftovers"]:
            _remove(path)
        child = os.fork()
        if child == 0:
            control.close()
            os.close(report)
            os.setsid()
            # Without a pid namespace, nothing else ends a fork whose supervisor is killed.
            _call("prctl", _DIE_WITH_PARENT, signal.SIGKILL, 0, 0, 0)
            _separate(launch["scopes"], bytes.fromhex(launch["seccomp"]))
            return {**job, "sockets": dict(zip(job["channels"], sockets))}
        for descriptor in sockets:
            os.close(descriptor)
        os.write(report, _supervise(child, control).encode())
        os.close(report)


def _remove(path: str) -> None:
    """Remove what the last run has left, also if it has taken away our permission."""
    if stat.S_ISDIR(os.lstat(path).st_mode):
        os.chmod(path, stat.S_IRWXU)
        for name in os.listdir(path):
            _remove(os.path.join(path, name))
        os.rmdir(path)
    else:
        os.unlink(path)


def _supervise(child: int, control: socket.socket) -> str:
    """Wait until a fork ends or is stopped, kill its group, and return the report."""
    ended = _call("syscall", _PIDFD_OPEN, child, 0)
    # `control` keeps the number that it has in the host, which can be too high for `select`.
    waiting = select.poll()
    for descriptor in (control.fileno(), ended):
        waiting.register(descriptor, select.POLLIN)
    stopped = False
    while not stopped and ended not in dict(waiting.poll()):
        stopped = control.recv(1) != b"i"
        if not stopped:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGINT)
    os.close(ended)
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    reason = "stopped" if stopped else "signal" if code < 0 else "exit"
    return f"{reason} {abs(code)} {'clean' if _reaped_all() else 'unclean'}"


def _reaped_all() -> bool:
    """Return whether all orphans have ended. One that left the run's group can only be ended with the sandbox."""
    deadline = time.monotonic() + _SECONDS_TO_END
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.002)
    except ChildProcessError:
        return True
    return False


def _separate(scopes: int, seccomp: bytes) -> None:
    """Enter a Landlock domain of our own. It takes no right to a file, but stops tracing or signalling the parent."""
    _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=QQQ", _REFER, 0, scopes), 24, 0)
    root = os.open("/", os.O_PATH)
    _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", _REFER, root), 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(root)
    os.close(ruleset)
    steps = ctypes.create_string_buffer(seccomp)
    _call("prctl", _SECCOMP, 2, struct.pack("HP", len(seccomp) // 8, ctypes.addressof(steps)), 0, 0)


def _call(function: str, *arguments: int | bytes) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _warm_up(shell: Any, seeding: str, libraries: Sequence[str], *, guarded: bool) -> str | None:
    """Import the libraries, unseen in any output. Return the reason if a fork would then differ from a cold start."""
    printed = io.StringIO()
    probes.install()
    # Libraries look for `get_ipython` as they load, and draw their seeds from the header's stand-in.
    with shell.builtin_trap, contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        exec(seeding, {})
        before, modules, filters = _random_states(), set(sys.modules), list(warnings.filters)
        for library in libraries:
            importlib.import_module(library)
        if _random_states() != before:
            return "a library draws random numbers as it loads"
        if printed.getvalue():
            return "a library prints as it loads"
        loaded, set_filters = sys.modules.keys() - modules, warnings.filters != filters
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _use_once(shell)
    if name := preloads.register(loaded, libraries):
        return f"{name} in the notebook's folder is named like a module that a library loads"
    if guarded:
        preloads.guard(set_filters=set_filters)
    if "matplotlib_inline.backend_inline" in sys.modules:
        return "a library starts matplotlib's backend as it loads"
    return "a library starts a thread as it loads" if threading.active_count() > 1 else None


def _random_states() -> str:
    numpy_random = sys.modules.get("numpy.random")
    state = numpy_random.get_state() if numpy_random else None
    return repr([random.getstate(), state and (state[1].tobytes(), state[2:])])


def _use_once(shell: Any) -> None:
    """Use the libraries once, as they load much on first use. pyplot's backend must start when a cold one would."""
    for module in _LOADED_BY_A_KERNEL.split():
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    shell.transform_cell("x = 1")
    shell.find_line_magic("pip")
    pandas = sys.modules.get("pandas")
    if pandas is not None:
        table = pandas.read_csv(io.StringIO("a,b,c\nx,1.5,2020-01-01\ny,2.5,2020-01-02\n"), parse_dates=["c"])
        totals = table[table["a"] != "z"].groupby("a")["b"].sum().sort_values()
        for shown in (table, totals):
            shell.display_formatter.format(shown)
    if "matplotlib.pyplot" in sys.modules:
        canvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
        figure = sys.modules["matplotlib.figure"].Figure()
        axes = figure.subplots()
        axes.plot([1, 2])
        axes.bar(["a"], [1])
        if pandas is not None:
            importlib.import_module("pandas.plotting._matplotlib")
        canvas(figure).print_figure(io.BytesIO(), format="png", bbox_inches="tight")
