"""The folder where an agent keeps its keys, configuration and helper scripts.

The agent writes it. Its short-lived modes, which run for each ssh, read it.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from mpibootstrap.agent.process import binaries
from mpibootstrap.agent.ssh.environment import RUN_DIR_VARIABLE, Variables, for_user, original
from mpibootstrap.protocol import layout


class JobState(NamedTuple):
    """What a short-lived mode needs. It exists once all peers are known."""

    variables: Variables
    # Variables that go to peers even when no script changed them.
    always_carried: list[str]
    workdir: str
    address: str
    openssh_variables: Variables
    # Every name of every peer, with its port and account.
    logins: dict[str, tuple[int, str]]
    # The agent's limits, umask and user.
    inherited: dict[str, Any]
    # The names of the container's own variables, and those of them that serve as defaults on its peers.
    own: list[str]
    offered: list[str]


class RunFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.bin = f"{path}/bin"
        self.private = f"{path}/private"
        self.socket = f"{self.private}/agent.sock"
        self.ssh_config = f"{self.private}/ssh_config"
        self.sshd_config = f"{self.private}/sshd_config"
        # One line for each rank that started here, and for each other command that a peer ran here.
        self.ranks = f"{self.private}/ranks"
        self.commands = f"{self.private}/commands"
        # One line for each daemon of Open MPI 5 that was started from here, with the name of its mpirun.
        self.prte_runs = f"{self.private}/prte_runs"
        # One line for each rank of Open MPI 5 that ended badly here: the rank and its code.
        self.exits = f"{self.private}/exits"
        # One line for each thing that a batch script asked for and did not get.
        self.refusals = f"{self.private}/refusals"
        # Held by the pod's agent.
        self.lock = f"{path}/lock"
        # What a launcher that restarts in place keeps of its last attempt.
        self.log_tail, self.last_summary = f"{path}/log-tail", f"{path}/last-summary"
        self._state = f"{self.private}/state.json"

    def save(self, state: JobState) -> None:
        write(self._state, json.dumps(state))

    def load(self) -> JobState | None:
        try:
            with open(self._state) as file:
                return JobState(*json.load(file))
        except FileNotFoundError:
            return None

    def forget_attempt(self) -> None:
        """With no state, the pod refuses ranks until it has its new peers."""
        for path in (self._state, self.commands, f"{self.path}/{layout.STARTED_MARKER}"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        for path in (self.ranks, self.prte_runs, self.exits, self.refusals):
            with contextlib.suppress(FileNotFoundError):
                os.truncate(path, 0)

    def add_program(self, name: str, body: str) -> None:
        # The caller may have cleared its environment.
        locate = f'export {RUN_DIR_VARIABLE}="${{{RUN_DIR_VARIABLE}:-{self.path}}}"'
        write(f"{self.bin}/{name}", f"#!{binaries.shell_command()}\n{locate}\n{body}", 0o755)


def of_caller() -> tuple[Variables, RunFolder]:
    """For a short-lived mode: the caller's variables, and the run folder that they name."""
    variables = for_user(original())
    return variables, RunFolder(variables.get(RUN_DIR_VARIABLE, layout.RUN_DIR))


def write(path: str, text: str, mode: int = 0) -> None:
    """A reader sees all of it or nothing."""
    new, mode = f"{path}.{os.getpid()}", mode or _mode_in(path)
    descriptor = os.open(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
    with open(descriptor, "w", errors="surrogateescape") as file:
        os.fchmod(descriptor, mode)
        file.write(text)
    os.replace(new, path)


def append(path: str, line: str) -> None:
    with open(path, "a", errors="replace") as file:
        file.write(f"{line}\n")


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    with open(os.open(path, os.O_RDONLY | os.O_CREAT)) as file:
        # Another user may have made it.
        with contextlib.suppress(PermissionError):
            os.fchmod(file.fileno(), _mode_in(path))
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _mode_in(path: str) -> int:
    """Private, unless the folder is open to the container's other users."""
    return 0o666 if os.stat(os.path.dirname(path)).st_mode & 0o1002 == 0o002 else 0o600


def read(path: str) -> str:
    """Empty where the file is missing or closed to us."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
