"""Runs a command in a pod, as kubectl exec does, with its streams in flat memory."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from mpibootstrap.errors import ClusterError
from mpibootstrap.kube import errors, upgrade
from mpibootstrap.kube.resources import PODS
from mpibootstrap.kube.transport import Transport
from mpibootstrap.kube.websocket import WebSocket

STDOUT, STDERR = 1, 2

_STDIN, _STATUS, _CLOSE = 0, 3, 255
# Only version 5 can end the input.
_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_PIECE = 1 << 18
_KEPT_ERRORS = 8192


class Execution:
    """One thread iterates over (STDOUT | STDERR, data) while others may write. Then exit_code is set.

    Raises ApiError where the server refuses, Unreachable where the connection breaks or nothing moves for
    idle_timeout seconds, and ClusterError where the command cannot start. Closing does not end the command.
    """

    def __init__(
        self,
        api: Transport,
        namespace: str,
        pod: str,
        container: str,
        command: Sequence[str],
        stdin: bool = False,
        idle_timeout: float | None = None,
    ) -> None:
        """No container means the pod's only one."""
        query = [("command", word) for word in command] + [("stdout", "true"), ("stderr", "true")]
        query += [("stdin", "true")] if stdin else []
        query += [("container", container)] if container else []
        url = f"{PODS.path(namespace, pod, 'exec')}?{urlencode(query, errors='surrogateescape')}"
        opened = upgrade.to_websocket(api, url, _PROTOCOLS)
        self._socket = WebSocket(opened.sock, opened.received, idle_timeout)
        self._pod = pod
        self.can_close_input = opened.protocol == _PROTOCOLS[0]
        self.exit_code: int | None = None

    def __enter__(self) -> "Execution":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def write(self, data: bytes) -> None:
        with self._connected():
            for at in range(0, len(data), _PIECE):
                self._socket.send(bytes([_STDIN]) + data[at : at + _PIECE])

    def close_input(self) -> None:
        if not self.can_close_input:
            raise _too_old()
        with self._connected():
            self._socket.send(bytes([_CLOSE, _STDIN]))

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        status = b""
        while self.exit_code is None:
            with self._connected():
                message = self._socket.receive()
                if message is None:
                    raise ConnectionError("it closed before the command ended")
            if len(message) > 1 and message[0] in (STDOUT, STDERR):
                yield message[0], message[1:]
            elif len(message) > 1 and message[0] == _STATUS:
                status += message[1:]
                with contextlib.suppress(ValueError):
                    self.exit_code = _exit_code(status, self._pod)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            why = error.strerror or error
            raise errors.Unreachable(f"The connection to pod {self._pod} broke: {why}.") from error


def _exit_code(text: bytes, pod: str) -> int:
    status = json.loads(text)
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise ClusterError(f"Cannot run a command in pod {pod}: {status.get('message', 'no reason given')}")


def _too_old() -> ClusterError:
    return ClusterError(
        f"The cluster, or a proxy in front of it, lacks the protocol {_PROTOCOLS[0]}, which sending data to "
        "a pod needs. Use Kubernetes 1.30 or later."
    )


class Result(NamedTuple):
    code: int
    # Empty where a function took the output.
    stdout: bytes
    # Its end.
    stderr: str


def run(
    api: Transport,
    namespace: str,
    pod: str,
    container: str,
    command: Sequence[str],
    stdin: Iterable[bytes] | None = None,
    stdout: Callable[[bytes], object] | None = None,
    idle_timeout: float | None = 120,
) -> Result:
    """To the command's end. Another thread reads stdin, and what it raises there is raised here."""
    output, complaints = bytearray(), b""
    failures: list[Exception] = []
    with Execution(api, namespace, pod, container, command, stdin is not None, idle_timeout) as execution:
        if stdin is not None:
            if not execution.can_close_input:
                raise _too_old()
            threading.Thread(target=_feed, args=(execution, stdin, failures), daemon=True).start()
        try:
            for channel, data in execution:
                if channel == STDOUT:
                    (stdout or output.extend)(data)
                else:
                    complaints = (complaints + data)[-_KEPT_ERRORS:]
        except errors.Unreachable:
            if not failures:
                raise
    if failures:
        raise failures[0]
    assert execution.exit_code is not None
    return Result(execution.exit_code, bytes(output), complaints.decode(errors="replace"))


def _feed(execution: Execution, pieces: Iterable[bytes], failures: list[Exception]) -> None:
    try:
        for piece in pieces:
            try:
                execution.write(piece)
            except errors.Unreachable:
                # The reader learns why: the command may just have ended early.
                return
        with contextlib.suppress(errors.Unreachable):
            execution.close_input()
    except Exception as error:  # Whatever the caller's iterator raises belongs to the caller.
        failures.append(error)
        execution.close()
