"""Becoming the monitor: start the program as a child, answer its calls, and end as it ends."""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import os

from .. import linux
from ..plan import Monitoring
from .calls import Call, make_quick
from .rules import Rules

_CANNOT_RUN = 127


def fork_monitored(plan: Monitoring, inherited: list[int]) -> None:
    """Fork, and return only in the child, whose calls this process answers. It closes the `inherited` descriptors."""
    linux.make_undumpable()
    # Linux may let a process read only the memory of its descendants.
    linux.adopt_orphans()
    ours, theirs = _socket.socketpair()
    rules = Rules(plan)
    rules.program = os.fork()
    if rules.program == 0:
        linux.die_with_parent()
        for descriptor in {ours.detach(), plan.log, plan.channel} - {-1}:
            os.close(descriptor)
        _hand_over_listener(plan, theirs)
        return
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    for descriptor in {theirs.detach(), *inherited} - {plan.log, plan.channel}:
        os.close(descriptor)
    # Landlock's rule for /proc/self holds only while Linux keeps this entry.
    os.open(f"/proc/{rules.program}", os.O_PATH)
    # Nothing comes if the child has failed.
    for _, _, number in ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        listener = int.from_bytes(number, "little")
        make_quick(listener)
        _thread.start_new_thread(_answer_all, (listener, plan, rules))
    ours.close()
    _end_as(rules.program)


def _hand_over_listener(plan: Monitoring, monitor: _socket.socket) -> None:
    """Install the filter, and send the monitor the descriptor to which it reports.

    Sending may itself be a call that is reported. So a thread does it that is older than the filter, and has none.
    """
    listeners: list[int] = []
    is_ready, is_sent = _thread.allocate_lock(), _thread.allocate_lock()

    def send() -> None:
        is_ready.acquire()
        try:
            monitor.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listeners[0].to_bytes(4, "little"))])
        finally:
            is_sent.release()

    is_ready.acquire()
    is_sent.acquire()
    _thread.start_new_thread(send, ())
    linux.make_dumpable()
    listeners.append(linux.listen_to(plan.seccomp, plan.seccomp_call))
    is_ready.release()
    is_sent.acquire()
    os.close(listeners[0])
    monitor.close()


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
