"""How an ssh session, a rank or a client reaches the agent of its own pod."""

import contextlib
import os
import socket
from collections.abc import Sequence

from mpibootstrap.protocol import control
from mpibootstrap.protocol.report import Report


def offer_control(path: str) -> socket.socket:
    """Hands this session's input and output to the agent. It closes the socket when it is done with them."""
    connection = _connect(path)
    socket.send_fds(connection, [b"{}"], [0, 1])
    return connection


def rank_streams(path: str, request: str, own: Sequence[int] = ()) -> list[int]:
    """Empty where the agent gives none."""
    with contextlib.suppress(OSError), _connect(path) as connection:
        connection.settimeout(10)
        socket.send_fds(connection, [f"!{request}".encode()], own)
        streams = socket.recv_fds(connection, 1, 2)[1]
        for stream in streams:
            os.set_inheritable(stream, False)
        return streams
    return []


def offer_client(path: str, request: str, streams: Sequence[int]) -> socket.socket:
    """As offer_control, for a client."""
    connection = _connect(path)
    socket.send_fds(connection, [f"!{request}".encode()], streams)
    return connection


def lost_pods(path: str) -> list[str]:
    """Only the launcher's agent can tell."""
    with contextlib.suppress(OSError), _connect(path) as connection:
        connection.settimeout(30)
        connection.send(b"!lost")
        return connection.recv(4096).decode().split()
    return []


def tell_fault(path: str, fault: Report, step: int | None) -> None:
    with contextlib.suppress(OSError), _connect(path) as connection:
        connection.send(control.encode(control.Fault(fault, step)))
        # The agent hangs up once it has the fault, which so comes before the end of what found it.
        connection.settimeout(10)
        connection.recv(1)


def _connect(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(path)
    return connection
