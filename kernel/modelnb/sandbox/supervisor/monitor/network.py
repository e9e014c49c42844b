"""Holding a network call until the host has said whether it may be made."""

import _socket
import errno
import os
import select
import struct

from .calls import Call

_DNS = 53
_LISTENING = "0A"
_MILLISECONDS_BETWEEN_LOOKS = 50


class Network:
    """While `hold-network` exists in `folder`, calls are held. They are asked about only while `ask` exists too."""

    def __init__(self, folder: str, channel: int) -> None:
        self._folder = folder
        self._channel = channel
        # A thread that an earlier cell started may go on calling when that cell has been stopped.
        self._refused_threads: set[int] = set()

    def decide(self, call: Call, program: int) -> None:
        """Refuse a call that names an address, unless nothing is held or the host allows it."""
        is_refused = call.pid in self._refused_threads
        if not is_refused and not os.path.exists(f"{self._folder}/hold-network"):
            return
        address = call.arguments[1]
        if call.operation == "send_message":
            address = int.from_bytes(call.read(address, 8), "little")
        host, port = _parse(call.read(address, 24)) if address else ("", 0)
        # Looking up a name has no effect, and the call that follows it is held.
        if not host or port == _DNS or (host.startswith("127.") and _listens_on(program, port)):
            return
        if is_refused or not self._ask(f"{host} port {port}"):
            call.fail(errno.ENETUNREACH)
            if call.pid != program:
                self._refused_threads.add(call.pid)

    def _ask(self, address: str) -> bool:
        question = os.urandom(8).hex().encode()
        waiting = select.poll()
        waiting.register(self._channel, select.POLLIN)
        if os.path.exists(f"{self._folder}/ask"):
            os.write(self._channel, b"%s %s" % (question, address.encode()))
        while os.path.exists(f"{self._folder}/ask"):
            # An answer may be left from an earlier question that we gave up.
            if waiting.poll(_MILLISECONDS_BETWEEN_LOOKS) and (answer := os.read(self._channel, 100)).startswith(
                question
            ):
                return answer.endswith(b"yes")
        return False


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
