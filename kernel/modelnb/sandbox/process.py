"""Starting a program in the sandbox, and the host's handle on it. The supervisor stands between the two."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import UnavailableError
from modelnb.files import format_size

from .files import overlay
from .files.workspace import Workspace
from .policy import make_policy
from .supervisor.plan import INTERRUPT, STOP, Container, Limits, Plan, encode
from .tier import Tier
from .zones import plan_monitoring

_RUN_SUPERVISOR = "import sys; sys.path.append(sys.argv[1]); from supervisor.main import main; main()"
# The most that macOS grants, whatever its hard limit says.
_OPEN_FILES = 10240


@dataclass(frozen=True)
class Ending:
    """How a program ended. `reason` is exit, signal, memory, processes or stopped; `code` is its code or signal."""

    reason: str
    code: int
    log: str
    limits: Limits

    def describe(self) -> str:
        """Return a phrase that can follow "The kernel"."""
        if self.reason == "memory":
            return f"used more than {format_size(self.limits.memory)} of memory (the setting sandbox.memory)"
        if self.reason == "processes":
            return f"ran more than {self.limits.processes} processes at once (the setting sandbox.processes)"
        if self.reason == "signal" and self.code == signal.SIGXFSZ:
            size = format_size(self.limits.file_size)
            return f"wrote a file of more than {size} (the setting sandbox.file_size)"
        if self.reason == "signal":
            return f"was ended by signal {self.code} ({signal.strsignal(self.code)})"
        return "was stopped" if self.reason == "stopped" else f"exited with code {self.code}"


class Process:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        # A workspace that nobody holds removes its folders.
        self._workspace = workspace
        self.limits = plan.limits
        self._container = plan.launch.container
        self._ending: Ending | None = None
        self._lock = threading.Lock()
        self._report, report = os.pipe()
        # Open for as long as this object lives, since an event loop may still hold the number.
        weakref.finalize(self, os.close, self._report).atexit = False
        commands, lifeline = os.pipe()
        self._lifeline = open(lifeline, "wb")  # noqa: SIM115
        try:
            self._supervisor = _start_supervisor(commands, report, plan.pass_fds)
        finally:
            os.close(commands)
            os.close(report)
        if isinstance(workspace.view, overlay.UpperLayer):
            workspace.view.merged = Path(f"/proc/{self._supervisor.pid}/root{workspace.project.root}")
        # A workspace may outlive many processes.
        self._withdraw = workspace.before_close(self.stop)
        self._send(encode(plan))

    def fileno(self) -> int:
        """Return a descriptor that becomes readable once the code and all its descendants have ended."""
        return self._report

    def memory(self) -> int:
        """Return the bytes of memory that the supervisor and all below it use."""
        # It loads ctypes, which would slow each kernel's start.
        from .supervisor import tree

        return tree.memory_of([self._supervisor.pid, *tree.descendants(self._supervisor.pid)])

    def interrupt(self) -> None:
        self._send(INTERRUPT)

    def stop(self) -> None:
        self._send(STOP)
        # Where code can send signals, it may have suspended the supervisor.
        self._supervisor.send_signal(signal.SIGCONT)
        self.ending()

    def ending(self) -> Ending:
        """Wait for the end, and return how it came."""
        with self._lock:
            if self._ending is None:
                with open(self._report, "rb", closefd=False) as pipe:
                    report = pipe.read().decode(errors="replace")
                self._ending = _parse(report, self._supervisor.wait(), self.limits)
                if self._container and self._supervisor.returncode < 0:
                    _remove_container(self._container)
                with contextlib.suppress(OSError):
                    self._lifeline.close()
                self._withdraw()
            return self._ending

    def _send(self, message: bytes) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._lifeline.write(message)
            self._lifeline.flush()


def start(
    tier: Tier,
    workspace: Workspace,
    settings: Settings,
    argv: Sequence[str],
    *,
    runtime: Sequence[Path],
    sources: Sequence[Path] = (),
    env: Mapping[str, str],
    pass_fds: Sequence[int] = (),
) -> Process:
    """Start a program and return at once. One that can't be run ends early, with the reason in its log."""
    _raise_limit_on_open_files()
    program = [Path(argv[0])] if os.path.isabs(argv[0]) and os.path.isfile(argv[0]) else []
    # Under a monitor no program can gain privileges, so the tier `none` has one only where it has work to do.
    has_work = workspace.view is not None or workspace.grants.network or bool(workspace.grants.write)
    monitored = tier.monitored and (tier.name != "none" or has_work)
    policy = make_policy(workspace, [*runtime, *program, *tier.needs], sources, env, monitored=monitored)
    workspace.monitor.is_active = monitored
    if monitored:
        monitoring = plan_monitoring(policy, workspace, tier)
        policy = replace(policy, monitoring=monitoring)
        pass_fds = [*pass_fds, *({monitoring.log, monitoring.channel} - {-1})]
    limits = Limits(settings.sandbox_memory, settings.sandbox_processes, settings.sandbox_file_size)
    launch = tier.launch(policy, [os.fspath(argument) for argument in argv])
    return Process(Plan(launch, limits, list(pass_fds), str(workspace.own), os.getpid()), workspace)


def _raise_limit_on_open_files() -> None:
    """Each sandbox takes dozens of descriptors here, so a sweep would pass macOS's soft limit of 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _start_supervisor(commands: int, report: int, pass_fds: Sequence[int]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _RUN_SUPERVISOR, str(overlay.SUPERVISOR_PARENT)],
            stdin=commands,
            stdout=report,
            stderr=report,
            pass_fds=pass_fds,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            start_new_session=True,
        )
    except OSError as error:
        raise UnavailableError(
            "no-sandbox", f"Can't start {sys.executable}: {error.strerror}. `modelnb doctor` may say more."
        ) from None


def _remove_container(container: Container) -> None:
    """Remove the container of a supervisor that was killed. Its engine has died too, and may not have done that."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            container.remove, env=container.env, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )


def _parse(report: str, status: int, limits: Limits) -> Ending:
    """Read the supervisor's report. Its first line says how the program ended, unless the supervisor itself died."""
    if match := re.match(r"(exit|signal|memory|processes|stopped) (\d+)\n", report):
        reason, code, report = match[1], int(match[2]), report[match.end() :]
    else:
        reason, code = "signal" if status < 0 else "exit", abs(status)
    # The log may be printed, and must not steer a terminal.
    return Ending(reason, code, re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", report), limits)
