"""The last steps before the program runs: start its monitor, confine and limit it, and replace this process with it."""

import _signal  # type: ignore[import-not-found]
import os
import resource

from . import linux
from .plan import Launch, Limits, receive


def run(launch: Launch, limits: Limits | None, inherited: list[int]) -> None:
    threads = _threads_on_the_machine() if linux.IS_LINUX else 0
    _limit(resource.RLIMIT_CORE, 0)
    if launch.monitoring:
        from .monitor.start import fork_monitored

        if launch.confinement:
            linux.drop_privileges()
        fork_monitored(launch.monitoring, inherited)
    if launch.confinement:
        linux.confine(launch.confinement)
    if limits:
        _apply(limits, threads)
    _execute(launch.argv, launch.env)


def inside(descriptor: int) -> None:
    """Take those steps inside the namespaces that a tier's own program has built."""
    plan = receive(descriptor)
    os.close(descriptor)
    # Python ignores these as it starts, and they would stay so in the program.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        run(plan.launch, plan.limits, plan.pass_fds)
    except OSError as error:
        os.write(2, f"Can't run {plan.launch.argv[0]}: {error}\n".encode(errors="replace"))
        os._exit(127)


def _execute(argv: list[str], env: dict[str, str]) -> None:
    """Replace this process. os.execvpe would import a module, which the confinement may no longer allow."""
    folders = [""] if "/" in argv[0] else env.get("PATH", os.defpath).split(":")
    paths = [os.path.join(folder, argv[0]) for folder in folders]
    os.execve(next((path for path in paths if os.path.isfile(path)), paths[0]), argv, env)


def _apply(limits: Limits, threads: int) -> None:
    _limit(resource.RLIMIT_FSIZE, limits.file_size)
    if linux.IS_LINUX:
        # Only a backstop between the supervisor's counts: it covers all threads of the user, and never root.
        _limit(resource.RLIMIT_NPROC, threads + 16 * limits.processes + 4096)
        _limit(resource.RLIMIT_DATA, limits.memory)


def _threads_on_the_machine() -> int:
    with open("/proc/loadavg", "rb") as file:
        return int(file.read().split()[3].partition(b"/")[2])


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = min(value, 2**63 - 1 if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(kind, (value, value))
