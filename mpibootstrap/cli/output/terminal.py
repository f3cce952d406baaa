"""Joins this process's streams, terminal and signals to a command in a pod."""

import contextlib
import os
import queue
import signal
import threading
from collections.abc import Iterator, Sequence

from mpibootstrap.cli.output import formats
from mpibootstrap.client import remote_exec
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.remote_exec import PlainCommand, RemoteCommand
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import Error
from mpibootstrap.protocol import frames

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_RESIZED = "SIGWINCH"
_IMPATIENT = 3
_CAUSE_SECONDS = 60


def terminal_size() -> tuple[int, int] | None:
    """None where any stream is redirected: a terminal would mix them and change their bytes."""
    if not all(map(os.isatty, (0, 1, 2))) or os.name != "posix":
        return None
    with contextlib.suppress(OSError):
        if os.tcgetpgrp(0) == os.getpgrp():
            columns, rows = os.get_terminal_size(0)
            return rows, columns
    return None


def run_in(
    cluster: Cluster, job: Job, pod: str, argv: Sequence[str], variables: dict[str, str], tty: bool = True
) -> int:
    """tty: it gets a terminal, if we have one."""
    size = terminal_size() if tty else None
    variables = {"TERM": os.environ.get("TERM", "xterm"), **variables} if size else variables
    try:
        return _attach(remote_exec.start(cluster.api, job, pod, argv, variables, size), bool(size))
    except remote_exec.PodLost as error:
        formats.note(f"{job.name}: {error} {_cause(cluster, job)}")
        return 1


def _cause(cluster: Cluster, job: Job) -> str:
    """It takes the kubelet and the controller a moment."""
    with contextlib.suppress(Error):
        for now in cluster.watch(job, Deadline(_CAUSE_SECONDS)):
            if isinstance(now, Job) and now.status.failure and now.status.failure != job.status.failure:
                return formats.cause(now.status.failure)
    return f"For the cause, see: mpibootstrap status {job.name}"


def _attach(command: RemoteCommand | PlainCommand, terminal: bool) -> int:
    """Until the command ends. Returns its exit code."""
    with (
        contextlib.closing(command),
        _signals(command, terminal),
        _raw() if terminal else contextlib.nullcontext(),
    ):
        threading.Thread(target=_copy_input, args=(command,), daemon=True).start()
        for kind, data in command:
            frames.write_all(1 if kind == frames.OUTPUT else 2, data)
    return command.exit_code


def _copy_input(command: RemoteCommand | PlainCommand) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            command.write(data)
    command.write(b"")


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(0)
    # What was typed ahead is kept.
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


@contextlib.contextmanager
def _signals(command: RemoteCommand | PlainCommand, terminal: bool) -> Iterator[None]:
    # A handler must not send: it may have interrupted the thread that holds the connection.
    arrived: queue.SimpleQueue[str] = queue.SimpleQueue()
    interrupts = 0

    def handle(number: int, frame: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts == _IMPATIENT:
            raise KeyboardInterrupt
        arrived.put(signal.Signals(number).name)

    def pass_on() -> None:
        while name := arrived.get():
            if name != _RESIZED:
                command.signal(name)
            elif size := terminal_size():
                command.resize(size)

    names = [name for name in (*_PASSED_ON, *[_RESIZED] * terminal) if hasattr(signal, name)]
    # Under nohup, SIGHUP stays ignored.
    handlers = {name: handle for name in names if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN}
    before = {name: signal.signal(signal.Signals[name], handler) for name, handler in handlers.items()}
    if hasattr(signal, "SIGTTIN"):
        # In the background, reading the terminal then fails where it would stop us.
        before["SIGTTIN"] = signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    threading.Thread(target=pass_on, daemon=True).start()
    try:
        yield
    finally:
        arrived.put("")
        for name, handler in before.items():
            signal.signal(signal.Signals[name], handler)
