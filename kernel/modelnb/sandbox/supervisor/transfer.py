"""Passing a plan and its descriptors to the supervisor inside a container, which can inherit neither."""

import _socket
import fcntl
import os
import struct

from .plan import Plan, encode, receive

_NUMBER = struct.Struct("i")


def listen(path: str) -> _socket.socket:
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    return listener


def give(listener: _socket.socket, plan: Plan) -> _socket.socket:
    """Only the first caller is served, and that is before any code runs."""
    line = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    listener.close()
    line.sendall(encode(plan))
    for descriptor in plan.pass_fds:
        line.sendmsg([b"d"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _NUMBER.pack(descriptor))])
    return line


def take(path: str) -> Plan:
    """The connection becomes standard input and output, and each descriptor gets the number that it had outside."""
    line = _socket.socket(_socket.AF_UNIX)
    line.connect(path)
    plan = receive(line.fileno())
    spare = max([2, *plan.pass_fds]) + 1
    parked = [(number, _receive_descriptor(line, spare)) for number in plan.pass_fds]
    os.dup2(line.fileno(), 0)
    os.dup2(line.fileno(), 1)
    line.close()
    for number, descriptor in parked:
        os.dup2(descriptor, number)
        os.close(descriptor)
    return plan


def _receive_descriptor(line: _socket.socket, lowest: int) -> int:
    [(_, _, data)] = line.recvmsg(1, _socket.CMSG_LEN(_NUMBER.size))[1]
    [arrived] = _NUMBER.unpack(data)
    moved = fcntl.fcntl(arrived, fcntl.F_DUPFD, lowest)
    os.close(arrived)
    return moved
