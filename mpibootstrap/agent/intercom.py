"""The socket on which an ssh session reaches the agent of its own pod."""

import contextlib
import json
import os
import socket
import threading
from typing import TYPE_CHECKING

from mpibootstrap.protocol.report import Report

if TYPE_CHECKING:
    from mpibootstrap.agent.events import Events

# As in the bundle's shortcut.c.
_MAX_MESSAGE = 131072


def offer_control(path: str) -> socket.socket:
    """Hands this session's input and output to the agent. It closes the socket when it is done with them."""
    connection = _connect(path)
    socket.send_fds(connection, [b"{}"], [0, 1])
    return connection


def tell_fault(path: str, fault: Report, step: int | None) -> None:
    with contextlib.suppress(OSError), _connect(path) as connection:
        connection.send(json.dumps({"report": fault, "step": step}).encode())
        # The agent hangs up once the fault is in its queue.
        connection.settimeout(10)
        connection.recv(1)


def _connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(path)
    return connection


def serve(path: str, events: "Events") -> None:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(path)
    listener.listen(128)
    threading.Thread(target=_accept, args=(listener, events), daemon=True).start()


def _accept(listener: socket.socket, events: "Events") -> None:
    from mpibootstrap.agent.events import Message

    while True:
        connection, _ = listener.accept()
        connection.settimeout(10)
        try:
            data, descriptors, _, _ = socket.recv_fds(connection, _MAX_MESSAGE, 2)
            if descriptors:
                _open_link(connection, descriptors, events)
                continue
            if data.startswith(b"?"):
                _answer(connection, data)
            else:
                events.put(Message(None, "fault", json.loads(data)))
        except (OSError, ValueError):
            pass
        connection.close()


def _answer(connection: socket.socket, question: bytes) -> None:
    from mpibootstrap.agent import shortcut

    # The asker then does the work itself, meets the same fault, and reports it to its own caller.
    with contextlib.suppress(Exception):
        connection.send(shortcut.answer(question))


def _open_link(connection: socket.socket, descriptors: list[int], events: "Events") -> None:
    from mpibootstrap.agent.events import Link, Message

    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    reader, writer = os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb")

    def write(data: bytes) -> None:
        writer.write(data)
        writer.flush()

    def close() -> None:
        with contextlib.suppress(OSError):
            writer.close()
        connection.close()

    link = Link(write, close)
    events.put(Message(link, "connected", {}))
    events.follow(link, reader)
