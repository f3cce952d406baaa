"""Runs one command of exec, and clears up after a client that gave up or died."""

import contextlib
import json
import os
import signal

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.control import local_socket
from mpibootstrap.agent.mpi import faults
from mpibootstrap.agent.process import binaries
from mpibootstrap.agent.remote_exec import kill_leftovers
from mpibootstrap.agent.remote_exec.framed_process import Channel, FramedProcess, in_background
from mpibootstrap.protocol import frames

# Held until we end: the process that the client talks to waits on it.
_CONNECTION = 3


def main(arguments: list[str]) -> int:
    os.set_inheritable(_CONNECTION, False)
    variables, folder = runfolder.of_caller()
    with contextlib.suppress(OSError):
        os.chdir(variables.get("PWD", "."))
    channel = Channel(0, 1, frames.SILENCE_SECONDS)
    kind, data = next(channel.received, (0, b""))
    if kind != frames.START:
        return 1
    order = json.loads(data)
    if order.get("version") != frames.VERSION:
        channel.send(
            frames.ERROR, b"mpibootstrap: use the version of mpibootstrap that the controller has.\n"
        )
        channel.tell(frames.EXIT, 1)
        return 1
    mark = kill_leftovers.new_mark()
    variables |= {**order["variables"], mark: "1"}
    size = order.get("size")
    argv = order["argv"] or [binaries.shell()]
    command = FramedProcess(channel, argv, variables, True, "all" if size else "", size or ())
    interrupted = False

    def on_frame(kind: int, data: bytes) -> None:
        nonlocal interrupted
        if kind == frames.RESIZE:
            command.resize(json.loads(data))
        elif kind == frames.SIGNAL:
            number = signal.Signals[json.loads(data)]
            interrupted |= number not in (signal.SIGUSR1, signal.SIGUSR2)
            command.signal(number)

    def end_with_client() -> None:
        command.abandoned.wait()
        if not command.ended.is_set():
            command.signal(signal.SIGHUP)
            kill_leftovers.everywhere(folder, mark)
            # The main thread may be stuck writing to a client that only fell silent.
            os._exit(1)

    def on_term(*_: object) -> None:
        """The job is ending, and the command has its own SIGTERM, which a shell ignores."""
        if not order["argv"]:
            command.signal(signal.SIGHUP)

    signal.signal(signal.SIGTERM, on_term)
    in_background(end_with_client)
    code = command.run(on_frame)
    if interrupted or command.abandoned.is_set():
        kill_leftovers.everywhere(folder, mark)
    if order.get("check_pods") and (lost := local_socket.lost_pods(folder.socket)):
        channel.tell(frames.LOST, lost)
    channel.tell(frames.EXIT, faults.shell_code(code))
    # The client hangs up first, or falls silent. Its next frame would draw a reset from a closed
    # connection, and lose the output that it has not read yet.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    command.abandoned.wait()
    return faults.shell_code(code)
