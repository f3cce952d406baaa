"""The one queue that an agent's main thread waits on: signals, ended children and messages.

It also does PID 1's duty of reaping, and takes that duty on where the agent is not PID 1.
"""

import contextlib
import enum
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mpibootstrap import sigterm
from mpibootstrap.agent.container import runfolder
from mpibootstrap.deadline import Deadline
from mpibootstrap.protocol import control

FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)
_PR_SET_CHILD_SUBREAPER = 36
# A lock cannot wait for much longer, and a time limit may be a row of nines.
_NEVER_SECONDS = 10**9


class Link:
    """One end of the control connection between the launcher and a worker."""

    def __init__(self, write: Callable[[bytes], object], close: Callable[[], object]) -> None:
        self._write = write
        self.close = close
        self._lock = threading.Lock()

    def send(self, message: control.Message | bytes) -> None:
        # The reader reports a broken connection, in one place.
        with self._lock, contextlib.suppress(OSError, EOFError, ValueError):
            self._write(message if isinstance(message, bytes) else control.encode(message))


class Local(enum.Enum):
    """What this pod notes about a link. FLUSHED: every fault so far was queued before it."""

    OPENED, FLUSHED, CLOSED = range(3)


class Login(NamedTuple):
    """The launcher has logged in to a worker."""

    address: str
    port: int
    own_address: str
    hello: control.Hello
    link: Link
    lines: Iterable[bytes]


class Resized(NamedTuple):
    members: int


class Signal(NamedTuple):
    number: int


class Exited(NamedTuple):
    pid: int
    name: str
    # Negative for a signal.
    code: int


class Message(NamedTuple):
    # None for what has nothing to do with a link.
    link: Link | None
    body: control.Message | Local | Resized


Event = Signal | Exited | Login | Message


class Events:
    clock = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Event] = queue.SimpleQueue()
        # Questions are answered whatever the main thread is doing.
        self.on_question: Callable[[Link, control.Ask | control.Answer], None] = lambda *_: None
        if os.getpid() != 1:
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # A handler would not wake the main thread when the kernel picks another thread for the signal.
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *FORWARDED):
            signal.signal(number, lambda *_: None)
        sigterm.handle(lambda: None)
        threading.Thread(target=self._read_signals, args=(reader,), daemon=True).start()

    def put(self, event: Event) -> None:
        self._queue.put(event)

    def after(self, seconds: float | None = None) -> Deadline:
        """The state machines take all their deadlines from here, so that a test can be their clock."""
        return Deadline(seconds, self.clock)

    def next(self, *deadlines: Deadline) -> Event | None:
        """None at the first deadline."""
        while True:
            try:
                event = self._queue.get(timeout=min([_NEVER_SECONDS, *(each.left for each in deadlines)]))
            except queue.Empty:
                return None
            if event != Signal(signal.SIGCHLD):
                return event
            self.reap()

    def follow(self, link: Link, lines: Iterable[bytes]) -> None:
        threading.Thread(target=self._read_lines, args=(link, lines), daemon=True).start()

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            # Looking first keeps the name readable.
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                name = runfolder.read(f"/proc/{ended.si_pid}/comm").strip()
                _, status = os.waitpid(ended.si_pid, 0)
                self.put(Exited(ended.si_pid, name, os.waitstatus_to_exitcode(status)))

    def _read_signals(self, reader: int) -> None:
        while numbers := os.read(reader, 256):
            for number in numbers:
                self.put(Signal(number))

    def _read_lines(self, link: Link, lines: Iterable[bytes]) -> None:
        try:
            with contextlib.suppress(OSError, EOFError, ValueError):
                for body in map(control.decode, lines):
                    if isinstance(body, control.Ask | control.Answer):
                        self.on_question(link, body)
                    elif body is not None:
                        self.put(Message(link, body))
        finally:
            self.put(Message(link, Local.CLOSED))
