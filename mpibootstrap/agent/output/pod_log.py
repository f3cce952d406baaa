"""All that goes to the container's log passes through here, since the kubelet keeps only its latest part."""

import contextlib
import functools
import os
import re
import threading
import time

from mpibootstrap.agent.output.backlog import Backlog
from mpibootstrap.agent.output.pump import Pump
from mpibootstrap.agent.output.saved_tail import SavedTail
from mpibootstrap.protocol.frames import write_all

# The kubelet's copy of so little is whole, and the termination message has room for its labels.
_FEW_BYTES, _FEW_LINES = 1 << 18, 300


class PodLog:
    def __init__(self, followed: bool = False, copy: str = "") -> None:
        """copy: a file that gets all of it."""
        self.backlog = Backlog(followed)
        self.written_at = time.monotonic()
        self.tail: SavedTail | None = None
        self._streams = {1: 1, 2: 2}
        self._pumps: list[Pump] = []
        self._copy_path, self._copy = copy, -1
        self._lock = threading.Lock()
        self._runtime_would_change_it = False

    @property
    def captured(self) -> bool:
        return bool(self._pumps)

    def capture(self) -> None:
        """Takes over this process's own streams, which sshd and /proc/1/fd/1 lead to as well."""
        if os.isatty(1) or os.isatty(2):
            return
        self._streams = {stream: os.dup(stream) for stream in (1, 2)}
        # Two pipes into one file would reorder the lines.
        for streams in [(1, 2)] if os.path.sameopenfile(1, 2) else [(1,), (2,)]:
            reader, writer = os.pipe()
            for stream in streams:
                os.dup2(writer, stream)
            os.close(writer)
            self._pumps.append(Pump(reader, functools.partial(self.write, streams[0])))

    def write(self, stream: int, data: bytes) -> None:
        if not data:
            return
        self.written_at = time.monotonic()
        # The job goes on when its log's reader does not.
        with contextlib.suppress(OSError):
            write_all(self._streams[stream], data)
        if self.tail:
            self.tail.add(data)
        if self.captured:
            self._runtime_would_change_it |= b"\r" in data or not data.endswith(b"\n")
            self.backlog.add(data)
        if self._copy_path and (problem := self._keep(data)):
            self.write(2, f"mpibootstrap: {problem}\n".encode())

    def repeat(self, data: bytes) -> None:
        """An earlier container's output, which the file has already. Nothing more goes there."""
        self._copy_path = ""
        self.write(1, data)

    def begin_attempt(self, attempt: int) -> None:
        with self._lock:
            if self._copy >= 0:
                os.close(self._copy)
            self._copy_path, self._copy = re.sub(r"\d+(?=\.log$)", str(attempt), self._copy_path), -1

    def flush(self) -> None:
        """For the end of the job. Returns once a client that follows it has all of the output so far."""
        self.backlog.make_room()
        for pump in self._pumps:
            pump.settle(10)
        size, lines = self.backlog.end
        little = size < _FEW_BYTES and lines < _FEW_LINES and not self._runtime_would_change_it
        if self.backlog.taken is not None or not little:
            self.backlog.await_reader()
        self.backlog.await_others()

    def close(self) -> None:
        for stream, real in self._streams.items():
            os.dup2(real, stream)
        self.flush()
        self.backlog.close()

    def _keep(self, data: bytes) -> str:
        with self._lock:
            path = self._copy_path
            try:
                if path and self._copy < 0:
                    make_folder(os.path.dirname(path))
                    self._copy = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
                if path:
                    write_all(self._copy, data)
            except OSError as error:
                self._copy_path = ""
                return f"{path} ends here, since it cannot be written ({error.strerror}). The job goes on."
        return ""


def make_folder(path: str) -> None:
    """As open as its parent, in which jobs of several UIDs may work."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path)
        with contextlib.suppress(PermissionError):
            os.chmod(path, os.stat(os.path.dirname(path)).st_mode & 0o7777)
