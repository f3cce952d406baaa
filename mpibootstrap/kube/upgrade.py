"""Turns one request to the API server into a websocket, with the same credentials and proxy as any other."""

import binascii
import contextlib
import os
import socket
from collections.abc import Sequence
from typing import NamedTuple

from mpibootstrap._version import VERSION
from mpibootstrap.errors import ClusterError
from mpibootstrap.kube import errors
from mpibootstrap.kube.transport import Transport


class Upgraded(NamedTuple):
    sock: socket.socket
    # What arrived together with the answer's headers.
    received: bytes
    protocol: str


def to_websocket(api: Transport, url: str, protocols: Sequence[str]) -> Upgraded:
    import urllib3

    connection = api._connection
    headers = {
        "User-Agent": f"mpibootstrap/{VERSION}",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": binascii.b2a_base64(os.urandom(16), newline=False).decode(),
        "Sec-WebSocket-Protocol": ", ".join(protocols),
    }
    try:
        response = connection.pool.urlopen(
            "GET",
            connection.server + url,
            headers=headers | connection.headers(),
            timeout=api.timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        if response.status != 101:
            raise errors.from_answer(response.status, response.data)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise errors.Unreachable(
            f"Cannot reach the cluster at {api.server}: {error}. Check it with kubectl version."
        ) from error
    # urllib3's stand-in for TLS inside TLS can only block.
    if not isinstance(response.connection.sock, socket.socket):
        response.close()
        raise ClusterError(
            f"Cannot stream to a pod through the proxy in front of {api.server}. "
            "Give the proxy's http:// address: the connection to the cluster stays encrypted."
        )
    # The socket is ours from here on, and never goes back to the pool.
    sock, response.connection.sock = response.connection.sock, None
    sock.setblocking(False)
    received = b""
    with contextlib.suppress(OSError):
        received = response._fp.fp.read1(1 << 16) or b""
    response.close()
    response.release_conn()
    return Upgraded(sock, received, response.headers.get("Sec-WebSocket-Protocol", ""))
