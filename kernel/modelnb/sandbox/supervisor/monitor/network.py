"""Holding a network call until the host has said whether it may be made."""

import _socket
import errno
import os
import struct

from .calls import Call

_DNS = 53
_LISTENING = "0A"


def hold(call: Call, channel: int, program: int) -> None:
    """Ask the host about a call that names an address, and refuse the call if it says no."""
    address = call.arguments[1]
    if call.operation == "send_message":
        address = int.from_bytes(call.read(address, 8), "little")
    host, port = _parse(call.read(address, 24)) if address else ("", 0)
    # Looking up a name has no effect, and the call that follows it is held.
    if not host or port == _DNS or (host.startswith("127.") and _listens_on(program, port)):
        return
    question = os.urandom(8).hex().encode()
    os.write(channel, b"%s %s port %d" % (question, host.encode(), port))
    # An answer may be left from a monitor that was ended while it waited.
    while (answer := os.read(channel, 100)) and not answer.startswith(question):
        pass
    if not answer.endswith(b"yes"):
        call.fail(errno.ENETUNREACH)


def _parse(address: bytes) -> tuple[str, int]:
    family, port = struct.unpack("=H", address[:2])[0], int.from_bytes(address[2:4])
    if family == _socket.AF_INET:
        return _socket.inet_ntop(family, address[4:8]), port
    if family == _socket.AF_INET6:
        return _socket.inet_ntop(family, address[8:24]), port
    return "", 0


def _listens_on(program: int, port: int) -> bool:
    """Return whether the program itself listens on a port, as ipykernel does for the output of its forks."""
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTENING and row[1].endswith(f":{port:04X}")}
    folder = f"/proc/{program}/fd"
    return any(os.path.basename(os.path.realpath(f"{folder}/{name}")) in sockets for name in os.listdir(folder))
