"""The agent's end of the socket on which ssh sessions, ranks and clients in its pod reach it."""

import array
import contextlib
import os
import socket
import struct
import threading
from collections.abc import Callable

from mpibootstrap.agent.process.events import Events, Link, Local, Message
from mpibootstrap.protocol import control

# As in the bundle's fast_path.c.
_MAX_MESSAGE = 131072
# For a request "!NAME ARGUMENT", with the streams that came with it. They are closed when it returns.
Handler = Callable[[socket.socket, list[int], str], None]


class LocalServer:
    def __init__(self, path: str, handlers: dict[str, Handler]) -> None:
        self.handlers = handlers
        # Set before sshd listens.
        self.events: Events
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(path)
        # Its folder decides who may reach it.
        os.chmod(path, 0o666)
        listener.listen(128)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            connection, _ = listener.accept()
            connection.settimeout(10)
            with contextlib.suppress(OSError, ValueError):
                data, streams = _receive(connection)
                if data.startswith(b"!"):
                    request = (connection, streams, data[1:].decode())
                    threading.Thread(target=self._handle, args=request, daemon=True).start()
                    continue
                if streams:
                    _open_link(connection, streams, self.events)
                    continue
                if data.startswith(b"?"):
                    _answer(connection, data)
                elif fault := control.decode(data):
                    self.events.put(Message(None, fault))
            connection.close()

    def _handle(self, connection: socket.socket, streams: list[int], request: str) -> None:
        name, _, argument = request.partition(" ")
        # With no answer, a rank keeps its own streams and a client says that the agent gave none.
        with connection, contextlib.suppress(Exception):
            try:
                self.handlers[name](connection, streams, argument)
            finally:
                for stream in streams:
                    os.close(stream)


def _receive(connection: socket.socket) -> tuple[bytes, list[int]]:
    """socket.recv_fds would let an sshd that starts just then inherit the streams, and hold them open."""
    data, rights, _, _ = connection.recvmsg(_MAX_MESSAGE, socket.CMSG_SPACE(8), socket.MSG_CMSG_CLOEXEC)
    return data, [stream for _, _, packed in rights for stream in array.array("i", packed)]


def _answer(connection: socket.socket, question: bytes) -> None:
    from mpibootstrap.agent.ssh import fast_path

    # The asker then does the work itself, meets the same fault, and reports it to its own caller.
    with contextlib.suppress(Exception):
        pid, _, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        connection.send(fast_path.answer(question, pid))


def _open_link(connection: socket.socket, descriptors: list[int], events: Events) -> None:
    reader, writer = os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb")

    def write(data: bytes) -> None:
        writer.write(data)
        writer.flush()

    def close() -> None:
        with contextlib.suppress(OSError):
            writer.close()
        connection.close()

    link = Link(write, close)
    events.put(Message(link, Local.OPENED))
    events.follow(link, reader)
