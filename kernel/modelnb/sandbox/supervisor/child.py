"""Starting the program in a fork of the supervisor, apart from its signals and its terminal."""

import os
import signal

from . import confined, linux
from .plan import Launch, Limits, Plan, encode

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


def spawn(launch: Launch, limits: Limits | None, log: int, pass_fds: list[int]) -> int:
    """Start the program with its output going to `log`, and return its id. A container's engine has no `limits`."""
    if pid := os.fork():
        return pid
    try:
        _detach(log)
        _run(launch, limits, pass_fds)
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


def _run(launch: Launch, limits: Limits | None, pass_fds: list[int]) -> None:
    options = [word for option, content in launch.option_files.items() for word in (option, _descriptor_with(content))]
    launch.argv[1:1] = options
    os.chdir(launch.cwd)
    if launch.terminal:
        terminal = _open_terminal()
        launch.env["MODELNB_PTY"] = ",".join(map(str, terminal))
        pass_fds = [*pass_fds, *terminal]
    if launch.inner and limits:
        launch.argv.append(_descriptor_with(encode(Plan(launch.inner, limits, pass_fds, "", 0))))
        limits = None
    confined.run(launch, limits, pass_fds)


def _descriptor_with(content: bytes) -> str:
    descriptor = linux.memory_file()
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return str(descriptor)


def _open_terminal() -> tuple[int, int]:
    """Open one pseudo-terminal for the program. Granting /dev/pts would grant the user's terminals too."""
    pair = os.openpty()
    for end in pair:
        os.set_inheritable(end, True)
    return pair
