"""Starting the program in a fork of the supervisor, with its confinement and its limits."""

import os
import resource
import signal

from . import linux
from .plan import Launch, Limits

_CANNOT_RUN = 127


def signal_pipe() -> int:
    """Return a pipe that carries the number of each signal that tells of a child's end, or asks for ours."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reader


def spawn(launch: Launch, limits: Limits | None, log: int) -> int:
    """Start the program with its output going to `log`, and return its id. A container's engine has no `limits`."""
    if pid := os.fork():
        return pid
    try:
        _detach(log)
        _run(launch, limits)
    except BaseException as error:
        os.write(2, f"Can't run {launch.argv[0]}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_RUN)


def _detach(log: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.setsid()
    linux.die_with_parent()
    signal.set_wakeup_fd(-1)
    # An ignored or blocked signal would stay so in the program.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _run(launch: Launch, limits: Limits | None) -> None:
    program, *arguments = launch.argv
    options = [word for option, content in launch.option_files.items() for word in (option, _descriptor_with(content))]
    threads = _threads_on_the_machine() if linux.IS_LINUX else 0
    os.chdir(launch.cwd)
    if launch.terminal:
        launch.env["MODELNB_PTY"] = _terminal()
    if launch.confinement:
        linux.confine(launch.confinement)
    if limits:
        _apply(limits, threads)
    _execute([program, *options, *arguments], launch.env)


def _apply(limits: Limits, threads: int) -> None:
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_FSIZE, limits.file_size)
    if linux.IS_LINUX:
        # Only a backstop between the supervisor's counts: it covers all threads of the user, and never root.
        _limit(resource.RLIMIT_NPROC, threads + 16 * limits.processes + 4096)
        _limit(resource.RLIMIT_DATA, limits.memory)


def _execute(argv: list[str], env: dict[str, str]) -> None:
    """Replace this process. os.execvpe would import a module, which the confinement may no longer allow."""
    folders = [""] if "/" in argv[0] else env.get("PATH", os.defpath).split(":")
    paths = [os.path.join(folder, argv[0]) for folder in folders]
    os.execve(next((path for path in paths if os.path.isfile(path)), paths[0]), argv, env)


def _descriptor_with(content: bytes) -> str:
    descriptor = linux.memory_file()
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return str(descriptor)


def _terminal() -> str:
    """Open one pseudo-terminal for the program. Granting /dev/pts would grant the user's terminals too."""
    pair = os.openpty()
    for end in pair:
        os.set_inheritable(end, True)
    return ",".join(map(str, pair))


def _threads_on_the_machine() -> int:
    with open("/proc/loadavg", "rb") as file:
        return int(file.read().split()[3].partition(b"/")[2])


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = min(value, 2**63 - 1 if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(kind, (value, value))
