"""Becoming the monitor: start the program as a child, answer its calls, and end as it ends."""

import _signal  # type: ignore[import-not-found]
import _thread
import os

from .. import linux
from ..plan import Monitoring
from .calls import Call, make_quick
from .rules import Rules

_CANNOT_RUN = 127


def fork_monitored(plan: Monitoring, inherited: list[int]) -> None:
    """Fork, and return only in the child, whose calls this process then answers. It closes the `inherited` descriptors.

    A filter holds only for the thread that installs it. So the thread that answers is started first, and has none.
    """
    linux.make_undumpable()
    # Linux may let a process read only the memory of its descendants.
    linux.adopt_orphans()
    rules, ready = Rules(plan), _thread.allocate_lock()
    listeners: list[int] = []
    ready.acquire()

    def answer() -> None:
        ready.acquire()
        _answer_all(listeners[0], plan, rules)

    _thread.start_new_thread(answer, ())
    listeners.append(linux.listen_to(plan.seccomp, plan.seccomp_call))
    make_quick(listeners[0])
    ready.release()
    rules.program = os.fork()
    if rules.program == 0:
        linux.die_with_parent()
        for descriptor in {listeners[0], plan.log, plan.channel} - {-1}:
            os.close(descriptor)
        return
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    for descriptor in set(inherited) - {plan.log, plan.channel}:
        os.close(descriptor)
    # Landlock's rule for /proc/self holds only while Linux keeps this entry.
    os.open(f"/proc/{rules.program}", os.O_PATH)
    _end_as(rules.program)


def _answer_all(listener: int, plan: Monitoring, rules: Rules) -> None:
    try:
        while True:
            try:
                call = Call(listener, plan.names)
            except (FileNotFoundError, InterruptedError):
                # The caller was interrupted before we got its call.
                continue
            rules.handle(call)
    except BaseException as error:
        os.write(2, f"The sandbox's monitor failed: {error!r}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_RUN)


def _end_as(program: int) -> None:
    """Wait for the program, and end with its exit code or by its signal."""
    while (ended := os.wait())[0] != program:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    if code < 0:
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
