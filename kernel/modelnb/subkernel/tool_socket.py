"""Serving the calls that notebook code makes to host tools.

The guest asks for a connection with one byte, and is sent one end of a new socket pair: the host takes no descriptor
from the sandbox. A call that is interrupted closes its connection, so no late reply can meet a later call.
"""

import asyncio
import contextlib
import socket
import threading
from multiprocessing.connection import Connection

from modelnb.tools.calls import MAX_CALL_BYTES, HostCall
from modelnb.tools.dispatcher import Dispatcher
from modelnb.tools.tool import ToolError

MAX_CONNECTIONS = 64


class ToolSocket:
    def __init__(self, control: socket.socket, dispatcher: Dispatcher) -> None:
        self._socket = control
        self._dispatcher = dispatcher
        self._connections: set[Connection] = set()
        self._loop = asyncio.get_running_loop()
        control.setblocking(False)
        self._loop.add_reader(control, self._open_connection)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _open_connection(self) -> None:
        try:
            if not self._socket.recv(1):
                self.close()
            elif len(self._connections) >= MAX_CONNECTIONS:
                self._socket.send(b"n")
            else:
                ours, theirs = socket.socketpair()
                with theirs:
                    self._connections.add(connection := Connection(ours.detach()))
                    threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
                    socket.send_fds(self._socket, [b"y"], [theirs.fileno()])
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def _serve(self, connection: Connection) -> None:
        try:
            with connection, contextlib.suppress(EOFError, OSError):
                while True:
                    try:
                        # While it waits the guest sends nothing, so anything to read is the end of the connection.
                        ok, content = self._dispatcher.answer(
                            HostCall.parse(connection.recv_bytes(MAX_CALL_BYTES), connection.poll)
                        )
                    except ToolError as error:
                        ok, content = False, str(error).encode()
                    connection.send_bytes(b"ok" if ok else b"error")
                    connection.send_bytes(content)
        finally:
            self._connections.discard(connection)
