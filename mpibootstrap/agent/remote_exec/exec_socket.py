"""How exec gets into a job.

What the runtime starts for exec is no descendant of the agent, which could not end it with the job.
So it only hands its streams to an allocation's own process, or else to the agent, which starts the command.
"""

import contextlib
import os
import socket

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.process import binaries
from mpibootstrap.agent.ssh.environment import Variables
from mpibootstrap.deadline import until

# The job counts as running a moment before its command listens.
_OPENING_SECONDS = 30


def _path(folder: RunFolder) -> str:
    return f"{folder.private}/exec.sock"


def main(arguments: list[str]) -> int:
    _, folder = runfolder.of_caller()
    with socket.socket(socket.AF_UNIX) as connection:
        if not until(lambda: not connection.connect_ex(_path(folder)), _OPENING_SECONDS, 0.01):
            raise AgentError("this job takes no commands. Make one that does with mpibootstrap alloc.")
        socket.send_fds(connection, [b"."], [0, 1])
        # Closed when the command's server ends.
        connection.recv(1)
    return 0


def hold_open(folder: RunFolder, variables: Variables) -> list[int]:
    """Returns a list to which each session's process ID is added."""
    import threading

    sessions: list[int] = []
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_path(folder))
    listener.listen(128)
    program = f"{folder.bin}/mpibootstrap-serve"
    threading.Thread(target=_admit, args=(listener, program, variables, sessions), daemon=True).start()
    return sessions


def _admit(listener: socket.socket, program: str, variables: Variables, sessions: list[int]) -> None:
    while True:
        connection, _ = listener.accept()
        streams: list[int] = []
        with connection, contextlib.suppress(OSError):
            connection.settimeout(10)
            streams = socket.recv_fds(connection, 1, 2)[1]
            for descriptor in streams:
                os.set_inheritable(descriptor, False)
            sessions.append(start_session([program], variables, connection, streams))
        for descriptor in streams:
            os.close(descriptor)


def start_session(
    argv: list[str], variables: Variables, connection: socket.socket, streams: list[int]
) -> int:
    given = enumerate([*streams, 2, connection.fileno()])
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, target) for target, descriptor in given]
    return os.posix_spawn(
        argv[0], argv, variables, file_actions=actions, setsigdef=binaries.IGNORED_BY_PYTHON
    )
