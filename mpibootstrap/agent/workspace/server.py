"""Answers one client's requests about a workspace, on standard input and output."""

import contextlib
import functools
import io
import os
import select
import signal
import sys
from collections.abc import Callable
from typing import Any

from mpibootstrap import sigterm
from mpibootstrap.agent.workspace import owners, probes, space
from mpibootstrap.agent.workspace.sync import Sync
from mpibootstrap.protocol import workspace
from mpibootstrap.protocol.file_transfer import Message, ProtocolError, StoreError, Stream


def idle() -> int:
    """The transfer pod's own process. Clients exec beside it, and the controller removes the pod."""
    sigterm.handle(sys.exit)
    while True:
        signal.pause()


def serve(root: str, claim: str = "") -> int:
    """root: the user's folder. claim: the whole claim, where this pod has it."""
    # The folders on the way to a job's, and the records, are for every UID.
    os.umask(0)
    stream = Stream(io.BufferedReader(_Pipe(0), 1 << 16), io.BufferedWriter(_Pipe(1), 1 << 16))
    sync = Sync(stream, root)
    handlers: dict[str, Callable[[Message], None]] = {
        **{each.__name__: each for each in (sync.open, sync.prepare, sync.prove, sync.list)},
        **{each.__name__: each for each in (sync.name, sync.folders, sync.hash, sync.get, sync.put)},
        **{each.__name__: functools.partial(each, stream, root) for each in (space.usage, space.free)},
        **{each.__name__: functools.partial(each, stream, claim) for each in (probes.share, probes.find)},
        "enter": lambda _: stream.send(owners=_enter(root, claim)),
        "open_up": lambda _: _open_up(stream, root, claim),
    }
    try:
        while True:
            request = stream.receive()
            if request.get("version") != workspace.VERSION or request.get("op") not in handlers:
                raise StoreError(
                    "it does not know that request. Use the controller's release of mpibootstrap"
                )
            handlers[request["op"]](request)
    except (ProtocolError, ConnectionError):
        return 0
    except StoreError as error:
        why = str(error)
    except OSError as error:
        where = str(error.filename or "a file").removeprefix(root)
        why = f"UID {os.getuid()} cannot use {where} ({error.strerror}). See: mpibootstrap workspace list"
    with contextlib.suppress(OSError):
        stream.send(error=why)
        stream.drain()
    return 1


def _enter(root: str, claim: str) -> list[int]:
    """Makes the user's folder. Returns the UID that must make way, if any."""
    try:
        if claim and not os.path.isdir(f"{claim}/{workspace.TOP}"):
            owners.make_top(claim)
        os.makedirs(root, exist_ok=True)
    except PermissionError:
        return [os.stat(claim or root).st_uid]
    return []


def _open_up(stream: Stream, root: str, claim: str) -> None:
    owners.make_top(claim)
    owners.open_up(root, stream.ping)
    stream.send(end=True)


class _Pipe(io.RawIOBase):
    """A client that falls silent must not keep its lock."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.set_blocking(descriptor, False)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._wait([self._descriptor], [])
        return os.readv(self._descriptor, [buffer])

    def write(self, data: Any) -> int:
        self._wait([], [self._descriptor])
        return os.write(self._descriptor, data)

    def _wait(self, reading: list[int], writing: list[int]) -> None:
        if not any(select.select(reading, writing, [], workspace.SILENCE_SECONDS)):
            raise ConnectionError("the client is silent")
