"""What passes between a command or an agent in a pod and a client: exec, srun, or a reader of the output.

A frame is a kind, a length and that many bytes. Readers skip kinds that they do not know.
"""

import os
import select
import struct
from collections.abc import Sequence

# In the START frame of exec, whose client may be of another release than the agent.
VERSION = 1
# In the run folder of an allocation's launcher.
EXEC_PROGRAM = "bin/mpibootstrap-exec"

# To the command. START, SIGNAL and RESIZE hold JSON. An empty INPUT is the end of the input.
START, INPUT, SIGNAL, RESIZE, ALIVE, PEER_FAILED = range(1, 7)
# From the command. All but OUTPUT and ERROR hold JSON.
HELLO, OUTPUT, ERROR, TAKEN, EXIT = range(11, 16)
# To a reader of a pod's output, who says with TAKEN how far it has got. See agent/output/reader_session.py.
LABELS, GAP = range(16, 18)
# Before EXIT, to a client that gave "check_pods": the names of those that were lost meanwhile.
LOST = 18

# Input that may be on its way and not yet TAKEN. With no bound, a signal would queue behind it for ever.
WINDOW = 1 << 20
ALIVE_SECONDS = 5
SILENCE_SECONDS = 60

_HEAD = struct.Struct("!BI")
_MAX_BYTES = 1 << 24


def pack(kind: int, data: bytes = b"") -> bytes:
    return _HEAD.pack(kind, len(data)) + data


class Unpacker:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The frames that are now whole. Raises ValueError for what is no frame."""
        self._pending += data
        found = []
        while len(self._pending) >= _HEAD.size:
            kind, size = _HEAD.unpack_from(self._pending)
            if size > _MAX_BYTES:
                raise ValueError("the other end sent something other than frames")
            if len(self._pending) < _HEAD.size + size:
                break
            found.append((kind, bytes(self._pending[_HEAD.size : _HEAD.size + size])))
            del self._pending[: _HEAD.size + size]
        return found


def readable(descriptors: Sequence[int], seconds: float | None) -> list[int]:
    # select() fails on the high numbers that a launcher with many peers has.
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(None if seconds is None else seconds * 1000)]


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            poller = select.poll()
            poller.register(descriptor, select.POLLOUT)
            poller.poll()
