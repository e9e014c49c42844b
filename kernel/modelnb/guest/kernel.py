"""A stock ipykernel, on sockets that the host made, which also answers the host's own requests."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib
import inspect
import io
import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any, Callable

import zmq
from ipykernel.compiler import XCachingCompiler
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from ipykernel.zmqshell import ZMQInteractiveShell
from tornado.ioloop import IOLoop
from traitlets.config import Config

from . import (
    commands,
    copied_files,
    describe,
    file_log,
    imports,
    output_notes,
    probes,
    profiles,
    random_state,
    saved_objects,
    streams,
    tables,
    tools,
)
from .rollback import Snapshot

# A fork's kernel has the shell of the kernel before it.
_command_watcher = functools.cache(commands.CommandWatcher)


class GuestKernel(IPythonKernel):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        for handlers in (self.shell_handlers, self.control_handlers):
            handlers.update({name: self._replying(each) for name, each in handlers.items() if "_request" in name})
        self.shell_handlers["modelnb_request"] = self._answer_host
        self._commands = _command_watcher(self.shell)
        self._running = os.open(os.path.join(os.environ["TMPDIR"], ".running"), os.O_WRONLY | os.O_CREAT, 0o600)
        self._snapshots: dict[str, Snapshot] = {}
        self.modules_at_start: frozenset[str] = frozenset()
        self.tools: tools.Client
        self._tracker: Any = None
        self._before: Any = None
        self.watcher: Any = None
        self._loaded_tables: list[tuple[str, str]] = []
        self._calls: dict[str, Callable[..., object]] = {
            "add_layer": imports.add_layer,
            "imported": lambda: imports.imported(self.modules_at_start),
            "names": lambda: list(self._variables()),
            "describe": lambda question="": describe.variables(self._variables(), question),
            "results": lambda names: describe.results(self._variables(), names),
            "column_names": lambda tables: profiles.column_names(self._variables(), tables),
            "flush": lambda: _flush_files(self._variables().values()),
            "files_being_written": lambda: _files_being_written(self._variables()),
            "lost_files": _lost_files,
            "cell_references": lambda paths: saved_objects.cell_references(self._variables(), paths),
            "release_copies": copied_files.release,
            "snapshot": self._snapshot,
            "restore": lambda name, source: self._snapshots[name].restore(source),
            "unrestorable": lambda name, source: self._snapshots[name].unrestorable(source),
            "watch_tables": tables.watch,
            "abbreviated_tables": tables.stop,
            "seal": lambda name: self._snapshots[name].seal(),
            "forget": self._forget,
            "rewind_process": lambda sources: self._tracker and self._tracker.rewind_process(sources),
            "seed": random_state.seed,
            "number": self._number,
            "log_files": file_log.start,
            "watch_probes": probes.watch,
            "probes": probes.found,
            "audit": lambda: self.watcher and self.watcher.report(),
            "begin_sharing": self._begin_sharing,
            "sharing": lambda step, **arguments: getattr(self.parent.sharing, step)(**arguments),  # type: ignore[union-attr]
            "count_from": lambda count: setattr(self.shell, "execution_count", count),
        }

    def init_metadata(self, parent: Any) -> Any:
        """Note the cell that begins in a file, since messages that are still in a queue die with the process."""
        if not self._aborting and not parent["header"].get("subshell_id"):
            self.tools.cell = parent["header"]["msg_id"], parent["content"].get("code", "")
            with contextlib.suppress(OSError):
                os.pwrite(self._running, parent["header"]["msg_id"].encode().ljust(200), 0)
            if (names := parent["metadata"].get("modelnb_track")) is not None:
                self._begin_tracking(parent["content"]["code"], names)
            if (audited := parent["metadata"].get("modelnb_audit")) is not None:
                self._begin_auditing(**audited)
        return super().init_metadata(parent)  # type: ignore[no-untyped-call]

    def finish_metadata(self, parent: Any, metadata: dict[str, Any], reply_content: Any) -> dict[str, Any]:
        failed = self._commands.take_failures()
        if self.watcher is not None and not parent["header"].get("subshell_id"):
            self._end_auditing()
        if self._before is not None and not parent["header"].get("subshell_id"):
            before, self._before = self._before, None
            # Without a report, the host judges the cell by its source.
            with contextlib.suppress(Exception, KeyboardInterrupt):
                metadata = {**metadata, "modelnb_effects": self._tracker.end(before, self.tools.calls)}
        return {**metadata, "failed_commands": failed} if failed else metadata

    def _begin_tracking(self, source: str, names: list[str]) -> None:
        shell: Any = self.shell
        self._before = None
        with contextlib.suppress(Exception):
            if self._tracker is None:
                # A kernel that tracks no cell doesn't load this.
                from .tracking import Tracker

                self._tracker = Tracker(shell.user_ns, shell.user_ns_hidden)
            self._before = self._tracker.begin(source, names, self.tools.calls)

    def _begin_auditing(self, cell: str, tables: list[str] | None, readings: list[str]) -> None:
        """Watch the cell that begins. A loader names its `tables`."""
        if self.watcher is None:
            # No other kernel loads the watchers.
            from . import audit

            self.watcher = audit.install(self.shell.user_ns)  # type: ignore[union-attr]
        self.watcher.readings = set(readings)
        # A loader reads its file in several ways, and only the table that it ends with counts.
        self.watcher.cell = cell if tables is None else None
        self._loaded_tables = [(cell, name) for name in tables or ()]

    def _end_auditing(self) -> None:
        loaded, self._loaded_tables = self._loaded_tables, []
        try:
            for cell, name in loaded:
                self.watcher.cell = cell
                self.watcher.check_variable(name)
        finally:
            self.watcher.cell = None

    def _replying(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        """Make a handler reply even if it raises. ipykernel would send nothing, and the host would keep waiting."""

        async def handle(stream: Any, identity: Any, request: dict[str, Any]) -> None:
            try:
                result = handler(stream, identity, request)
                if inspect.isawaitable(result):
                    await result
            except (Exception, KeyboardInterrupt) as error:
                reply = {"status": "error", "ename": type(error).__name__, "evalue": str(error), "traceback": []}
                assert self.session is not None
                self.session.send(stream, request["msg_type"].replace("_request", "_reply"), reply, request, identity)

        return handle

    def _answer_host(self, stream: Any, identity: Any, request: dict[str, Any]) -> None:
        content = request["content"]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reply = {"status": "ok", "value": self._calls[content["call"]](**content["arguments"])}
        except (Exception, KeyboardInterrupt) as error:
            reply = {"status": "error", "evalue": f"{type(error).__name__}: {error}"}
        assert self.session is not None
        self.session.send(stream, "modelnb_reply", reply, request, identity)

    def _variables(self) -> dict[str, Any]:
        shell: Any = self.shell
        hidden = shell.user_ns_hidden
        return {
            name: value
            for name, value in shell.user_ns.items()
            if name not in hidden or (hidden[name] is not value and not name.startswith("_"))
        }

    def _number(self, source: str) -> int:
        """Count a cell that the host ran."""
        shell: Any = self.shell
        count: int = shell.execution_count
        shell.history_manager.store_inputs(count, source, source)
        shell.execution_count += 1
        return count

    def _begin_sharing(self) -> None:
        # The live kernel needs none of the hooks that this imports.
        from .sharing import Sharing

        self.parent.sharing = Sharing(self.shell, self.tools)  # type: ignore[union-attr]

    def _snapshot(self, name: str, source: str = "", uses: list[str] | None = None) -> None:
        shell: Any = self.shell
        self._forget(name)
        self._snapshots[name] = Snapshot(shell.user_ns, self._variables, source, uses)

    def _forget(self, name: str) -> None:
        self._snapshots.pop(name, None)


class GuestApp(IPKernelApp):
    """A kernel on sockets that the host listens on already, so the host opens no path that code could swap."""

    listeners: dict[int, int]

    def _bind_socket(self, s: Any, port: int) -> int:
        s.setsockopt(zmq.USE_FD, self.listeners[port])
        # Publishing drops what exceeds the queue, and no output may be lost.
        s.setsockopt(zmq.SNDHWM, 0)
        s.bind(f"ipc://{self.ip}-{port}")
        return port

    def parse_command_line(self, argv: Any = None) -> None:
        pass

    def load_config_file(self, *arguments: Any, **options: Any) -> None:
        pass

    def log_connection_info(self) -> None:
        self._ports: dict[str, int] = {}

    def init_connection_file(self) -> None:
        pass

    def write_connection_file(self, **options: Any) -> None:
        pass

    def init_heartbeat(self) -> None:
        pass


def prepare() -> Any:
    """Do all of the start that needs no socket and no thread, so that a fork can go on from here."""
    config = Config()
    config.HistoryManager.hist_file = ":memory:"
    # The host waits for the idle status, so replies need not be held back for outputs.
    config.Kernel._execute_sleep = 0.0
    config.IPKernelApp.outstream_class = f"{streams.__name__}.OrderedStream"
    app: Any = GuestApp.instance(
        config=config, kernel_class=GuestKernel, transport="ipc", ip=os.path.join(os.environ["TMPDIR"], "kernel")
    )
    app.init_profile_dir()
    app.shell = ZMQInteractiveShell.instance(parent=app, profile_dir=app.profile_dir, compiler_class=XCachingCompiler)
    # The banner's tip draws from `random` at each kernel_info request.
    app.shell.enable_tip = False
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    importlib.import_module("ipykernel.debugger")
    del sys.modules["debugpy"]
    app.modules_at_start = frozenset(sys.modules)
    return app


def serve(app: Any, sockets: dict[str, int], key: str, until: int | None = None) -> None:
    """Be a kernel until it is shut down, or until the descriptor `until` can be read."""
    client = tools.Client(_take_sockets(app, sockets))
    _sign_headers_only(app.session, key)
    output_notes.install(app.shell, app.session)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Couldn't bind IOPub Pipe")
        app.initialize([])
    app.shell.kernel = app.shell.parent = app.kernel
    if not app.iopub_thread._pipe_flag:
        os.register_at_fork(after_in_child=_print_to_descriptors)
    app.kernel.modules_at_start, app.kernel.tools = app.modules_at_start, client
    if until is not None:
        # Since Python 3.14 asyncio makes no loop by itself, and since 3.12 a fork forgets the one that was set.
        app.first_loop = IOLoop.current().asyncio_loop  # type: ignore[attr-defined]
        app.first_loop.add_reader(until, app.first_loop.stop)
    app.start()


def stop(app: Any) -> None:
    """End the kernel's threads and sockets, and keep its shell, so that a fork can go on with `serve_again`."""
    app.streams = sys.stdout, sys.stderr
    for stream in app.streams:
        stream.suspend()
    context, app.context = app.context, None
    app.close()
    context.destroy(linger=0)
    # pyzmq starts this thread for the first large message, such as a plot, and again when it needs it.
    if garbage := sys.modules.get("zmq.utils.garbage"):
        garbage.gc.stop()
    os.unlink(os.path.join(os.environ["TMPDIR"], ".running"))


def serve_again(app: Any, sockets: dict[str, int], key: str) -> None:
    """Be a new kernel for the shell of one that has been stopped. No step here changes the shell's state."""
    client = app.kernel.tools
    client.connect(_take_sockets(app, sockets))
    app.session.key, app.session.pid = key.encode(), os.getpid()
    for variable, value in app.sharing.context.items():
        variable.set(value)
    # The old loop's poll object is the parent's too, so it must be neither used nor closed.
    app.stopped = app.kernel, app.first_loop
    asyncio.set_event_loop(asyncio.new_event_loop())
    GuestKernel.clear_instance()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        app.init_sockets()
        app.reset_io()
        for stream in app.streams:
            stream.__init__(app.session, app.iopub_thread, stream.name)
        sys.stdout, sys.stderr = app.streams
        sys.displayhook, app.displayhook.pub_socket = app.displayhook, app.iopub_socket
        app.init_kernel()
    app.shell.kernel = app.shell.parent = app.kernel
    app.kernel.modules_at_start, app.kernel.tools = app.modules_at_start, client
    # It has what the audit has seen in the shared cells.
    app.kernel.watcher = app.stopped[0].watcher
    app.start()


def _take_sockets(app: Any, sockets: dict[str, int]) -> int:
    """Give the app its listeners, and return the descriptor for tools."""
    for descriptor in sockets.values():
        os.set_inheritable(descriptor, False)
    for_tools = sockets.pop("tools")
    for port, channel in enumerate(sockets, 1):
        setattr(app, f"{channel}_port", port)
    app.listeners = dict(enumerate(sockets.values(), 1))
    return for_tools


def _sign_headers_only(session: Any, key: str) -> None:
    """Sign headers only. Code here can read the key, so a signature only stops stray messages."""
    session.key = key.encode()
    # The host refuses replays.
    session.digest_history_size = 0
    sign = session.sign
    session.sign = lambda parts: sign(parts[:1])


def _flush_files(values: Iterable[object]) -> None:
    """Write out the files that a notebook left open. A stock kernel does so at its exit, but this one is killed."""
    for value in values:
        if isinstance(value, io.IOBase):
            with contextlib.suppress(OSError, ValueError):
                value.flush()


def _files_being_written(variables: dict[str, Any]) -> list[str]:
    """Return the variables that `_flush_files` can affect."""
    names = []
    for name, value in variables.items():
        if isinstance(value, io.IOBase) and not isinstance(value, (io.StringIO, io.BytesIO, streams.OrderedStream)):
            with contextlib.suppress(OSError, ValueError):
                if not value.closed and value.writable():
                    names.append(name)
    return names


def _lost_files(folder: str) -> list[str]:
    """Return the files below a folder that are open here, but have been replaced or removed."""
    paths = []
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{number}")
            if path.startswith(f"{folder}/") and path.endswith(" (deleted)"):
                paths.append(path.removesuffix(" (deleted)"))
    return paths


def _print_to_descriptors() -> None:
    """Make a forked child print to the captured descriptors. ipykernel's own way needs loopback TCP."""
    sys.stdout = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
