"""Starts the user's command and passes its output through, keeping the end for the report."""

import contextlib
import errno
import os
import select
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from mpibootstrap.agent import programs
from mpibootstrap.agent.environment import Variables
from mpibootstrap.agent.failure import AgentFailure
from mpibootstrap.protocol import report

_KEPT_BYTES = 16384
_Result = TypeVar("_Result")


def start(
    argv: Sequence[str], variables: Variables, launch: Callable[[str, Sequence[str]], _Result]
) -> _Result:
    """Finds the program as a shell would, and fails with a shell's codes."""
    name = argv[0]
    path = name if "/" in name else programs.which(name, variables.get("PATH", programs.DEFAULT_PATH))
    try:
        if path is None:
            raise FileNotFoundError(errno.ENOENT, "")
        try:
            return launch(path, argv)
        except OSError as error:
            if error.errno != errno.ENOEXEC or _first_line(path).startswith(b"\x7fELF"):
                raise
            return launch("/bin/sh", ["/bin/sh", path, *argv[1:]])
    except OSError as error:
        raise _cannot_start(name, path, error) from None


def _first_line(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.readline(200)
    return b""


def _cannot_start(name: str, path: str | None, error: OSError) -> AgentFailure:
    code = 127 if error.errno == errno.ENOENT else 126
    first = _first_line(path) if path else b""
    if code == 126:
        problem = f"cannot be run ({error.strerror}). Check its mode and the architecture it was built for"
    elif first.endswith(b"\r\n"):
        problem = "has Windows line ends, so its first line names no interpreter. Save it with LF line ends"
    elif first:
        problem = (
            "needs an interpreter or loader that the image lacks. Check its first line or how it was linked"
        )
    elif " " in name:
        problem = "was not found. Give each word as an item of its own, or use [sh, -c, LINE]"
    else:
        problem = "was not found. Check the command and the image's PATH"
    return AgentFailure(f"{name} {problem}.", report.PROGRAM_NOT_FOUND, code=code)


class Command:
    def __init__(self, argv: Sequence[str], variables: Variables) -> None:
        self._tail = b""
        self._lock = threading.Lock()
        # A terminal stays the command's own.
        pipes = {target: os.pipe() for target in (1, 2) if not os.isatty(target)}
        if len(pipes) == 2 and os.path.sameopenfile(1, 2):
            # Two pipes into one file would reorder the lines.
            for descriptor in pipes.pop(2):
                os.close(descriptor)
            actions = [(os.POSIX_SPAWN_DUP2, pipes[1][1], target) for target in (1, 2)]
        else:
            actions = [(os.POSIX_SPAWN_DUP2, writer, target) for target, (_, writer) in pipes.items()]

        def spawn(path: str, words: Sequence[str]) -> int:
            defaults = programs.IGNORED_BY_PYTHON
            return os.posix_spawn(path, list(words), variables, file_actions=actions, setsigdef=defaults)

        self.pid = start(argv, variables, spawn)
        self._readers = [reader for reader, _ in pipes.values()]
        self._busy: set[int] = set()
        for target, (reader, writer) in pipes.items():
            os.close(writer)
            threading.Thread(target=self._copy, args=(reader, target), daemon=True).start()

    def _copy(self, reader: int, target: int) -> None:
        poller = select.poll()
        poller.register(reader, select.POLLIN)
        while poller.poll():
            self._busy.add(reader)
            data = os.read(reader, 65536)
            with self._lock:
                self._tail = (self._tail + data)[-_KEPT_BYTES:]
            # The job goes on when its log's reader does not.
            with contextlib.suppress(OSError):
                view = memoryview(data)
                while view:
                    view = view[os.write(target, view) :]
            if not data:
                self._readers.remove(reader)
            self._busy.discard(reader)
            if not data:
                return

    def output(self) -> str:
        """Waits until what was written so far is passed on. A background child may still hold the pipes."""
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline and (
            select.select(list(self._readers), [], [], 0)[0] or self._busy
        ):
            time.sleep(0.002)
        return self._tail.decode(errors="replace")
