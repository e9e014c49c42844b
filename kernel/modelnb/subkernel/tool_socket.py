"""The lines over which notebook code calls host tools.

The guest asks for a line with one byte, and is sent one end of a new pair: the host takes no descriptor from the
sandbox. A call that is interrupted closes its line, so no late reply can meet a later call.
"""

import asyncio
import contextlib
import socket
import threading
from multiprocessing.connection import Connection

from modelnb.tools.calls import MAX_CALL_BYTES, HostCall
from modelnb.tools.dispatcher import Dispatcher
from modelnb.tools.tool import ToolError

MAX_LINES = 64


class ToolSocket:
    def __init__(self, port: socket.socket, dispatcher: Dispatcher) -> None:
        self._port = port
        self._dispatcher = dispatcher
        self._lines: set[Connection] = set()
        self._loop = asyncio.get_running_loop()
        port.setblocking(False)
        self._loop.add_reader(port, self._open_line)

    def close(self) -> None:
        if self._port.fileno() >= 0:
            self._loop.remove_reader(self._port)
            self._port.close()

    def _open_line(self) -> None:
        try:
            if not self._port.recv(1):
                self.close()
            elif len(self._lines) >= MAX_LINES:
                self._port.send(b"n")
            else:
                ours, theirs = socket.socketpair()
                with theirs:
                    self._lines.add(line := Connection(ours.detach()))
                    threading.Thread(target=self._serve, args=(line,), daemon=True).start()
                    socket.send_fds(self._port, [b"y"], [theirs.fileno()])
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def _serve(self, line: Connection) -> None:
        try:
            with line, contextlib.suppress(EOFError, OSError):
                while True:
                    try:
                        # While it waits the guest sends nothing, so anything to read is the end of the line.
                        ok, content = self._dispatcher.answer(
                            HostCall.parse(line.recv_bytes(MAX_CALL_BYTES), line.poll)
                        )
                    except ToolError as error:
                        ok, content = False, str(error).encode()
                    line.send_bytes(b"ok" if ok else b"error")
                    line.send_bytes(content)
        finally:
            self._lines.discard(line)
