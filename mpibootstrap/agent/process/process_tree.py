"""Finds the ranks among an agent's descendants, and ends them.

No mpirun gives its ranks time for a checkpoint, so SIGTERM goes around it, straight to the ranks.
"""

import contextlib
import re
import signal
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import psutil

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.process import binaries, executables
from mpibootstrap.agent.ssh.forced_command import CONTROL_COMMAND
from mpibootstrap.deadline import Deadline, until
from mpibootstrap.protocol import batch, mpi_names

_LAUNCHER = re.compile(mpi_names.LAUNCHER)
_DAEMON = re.compile(mpi_names.DAEMON_PROCESS)
_SLEEPER = re.compile(r"mpi(run|exec)(\.openmpi)?|orterun|orted")
_TRANSPORT = re.compile(r"sshd(-.*)?|ssh|pdsh")
# They pass a signal on to their child, which may be mpirun.
_FORWARDER = re.compile(r"tini(-.*)?|dumb-init|catatonit|docker-init|timeout")
_SHELL = re.compile(r"(ba|da|a|k|z|c|tc)?sh|busybox")
_OUR_MODES = {"--session", "--ssh", "--batch-task", CONTROL_COMMAND}
_SRUN = "--batch-srun"
EXEC_MODE = "--serve-exec"


class ProcessNode(NamedTuple):
    process: psutil.Process
    name: str
    # It starts ranks or carries their traffic.
    plumbing: bool
    # mpirun, srun or torchrun.
    launcher: bool
    children: list["ProcessNode"]


def _is_daemon(name: str) -> bool:
    return bool(_DAEMON.fullmatch(name))


def _is_torchrun(words: list[str]) -> bool:
    return bool(
        re.match(r"\S*python\S* (-\w+ )*(\S*/torchrun|torch\.distributed\.(run|launch)) ", " ".join(words))
    )


def tree(with_exec: bool = False, root: int | None = None) -> list[ProcessNode]:
    """What a user has started with exec in a job that has a command of its own is no part of that job."""
    me = psutil.Process(root)
    nodes: dict[int, ProcessNode] = {}
    parents: dict[int, int] = {}
    sessions = set()
    for process in me.children(recursive=True):
        with contextlib.suppress(psutil.Error), process.oneshot():
            if process.status() != psutil.STATUS_ZOMBIE:
                name, parents[process.pid] = process.name(), process.ppid()
                words = process.cmdline()
                launcher = bool(_LAUNCHER.fullmatch(name)) or _is_torchrun(words) or _SRUN in words
                ours = not _OUR_MODES.isdisjoint(words) and "mpibootstrap" in " ".join(words)
                plumbing = launcher or ours or _is_daemon(name) or bool(_TRANSPORT.fullmatch(name))
                if EXEC_MODE in words and not with_exec:
                    sessions.add(process.pid)
                nodes[process.pid] = ProcessNode(process, name, plumbing, launcher, [])
    top: list[ProcessNode] = []
    for pid, node in nodes.items():
        if pid not in sessions:
            (nodes[parents[pid]].children if parents[pid] in nodes else top).append(node)
    return top


def walk(nodes: Iterable[ProcessNode]) -> Iterator[ProcessNode]:
    for node in nodes:
        yield node
        yield from walk(node.children)


def launchers(above: int | None = None) -> list[psutil.Process]:
    """All of them, or those that are or that started one process."""
    found = (node for node in walk(tree()) if node.launcher)
    return [node.process for node in found if above in (None, *(each.process.pid for each in walk([node])))]


def forwarders(nodes: Iterable[ProcessNode]) -> Iterator[psutil.Process]:
    """The launchers that pass a signal on to their ranks, each rank having one."""
    for node in nodes:
        # Intel's mpirun is a script, which would die of it.
        if node.launcher and not _is_shell(node):
            yield node.process
        else:
            yield from forwarders(node.children)


def non_rank_processes(nodes: Iterable[ProcessNode]) -> Iterator[ProcessNode]:
    """What is neither a rank nor on the way to one from a launcher. tee ends with its input."""
    for node in nodes:
        if not node.launcher and node.name != "tee":
            yield node
            yield from non_rank_processes(node.children)


def ranks(nodes: Iterable[ProcessNode], launched: bool = False) -> Iterator[ProcessNode]:
    """Whatever mpirun, a daemon or sshd started, short of more of their own kind."""
    for node in nodes:
        leads_on = any(each.launcher or _is_daemon(each.name) for each in walk(node.children))
        if launched and not node.plumbing and not leads_on:
            yield node
        else:
            yield from ranks(node.children, launched or node.plumbing)


def terminate_rank(node: ProcessNode) -> None:
    """SIGTERM goes to the program. A shell around it would die at once and take the job with it."""
    if node.name == "tee":
        return
    wrapper = bool(node.children) and _is_shell(node)
    if not wrapper or _catches_term(node.process.pid):
        send([node.process], signal.SIGTERM)
    if wrapper:
        for child in node.children:
            terminate_rank(child)


def terminate_command(pid: int) -> None:
    """Unless it is mpirun, which would kill its ranks within seconds."""
    node = next((each for each in tree() if each.process.pid == pid), None)
    while node and _FORWARDER.fullmatch(node.name) and node.children:
        node = node.children[0]
    if node and not node.plumbing:
        send([node.process], signal.SIGTERM)


def is_launcher(program: str) -> bool:
    return bool(_LAUNCHER.fullmatch(program.rpartition("/")[2]))


def is_script(program: str, path: str) -> bool:
    """Or a shell, with its script in the arguments."""
    if program == batch.PROGRAM or _SHELL.fullmatch(program.rpartition("/")[2]):
        return True
    return executables.first_line(binaries.which(program, path) or "").startswith(b"#!")


def is_wrapper(node: ProcessNode) -> bool:
    return _is_shell(node) or node.name == "time" or bool(_FORWARDER.fullmatch(node.name))


def _is_shell(node: ProcessNode) -> bool:
    # A script's process is named after the script.
    with contextlib.suppress(psutil.Error, IndexError):
        return bool(_SHELL.fullmatch(node.process.cmdline()[0].rpartition("/")[2]))
    return False


def _catches_term(pid: int) -> bool:
    found = re.search(r"^SigCgt:\s+(\w+)", runfolder.read(f"/proc/{pid}/status"), re.M)
    return bool(found and int(found[1], 16) >> (signal.SIGTERM - 1) & 1)


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def wake_open_mpi() -> None:
    """For when no rank is left. Open MPI sleeps 2 s before it would kill them, unless a signal comes."""
    send((node.process for node in walk(tree()) if _SLEEPER.fullmatch(node.name)), signal.SIGCHLD)


def await_tracers() -> None:
    """Briefly, since a script may have left an mpirun running."""
    until(lambda: not any(map(_is_tracer, walk(tree()))), 2, 0.01)


def _is_tracer(node: ProcessNode) -> bool:
    with contextlib.suppress(psutil.Error):
        return node.plumbing and "--session" in node.process.cmdline()
    return False


def kill_all() -> bool:
    """Looks again after each round, since a process may fork while we look. False if one is left."""
    for _ in Deadline(5).polls(0.005):
        if not (left := [node.process for node in walk(tree(with_exec=True))]):
            return True
        send(left, signal.SIGKILL)
    return False


class RankTerminator:
    """Gives each rank one SIGTERM, also those that mpirun is still starting."""

    def __init__(self, command_is_a_rank: bool) -> None:
        self._command_is_a_rank = command_is_a_rank
        self._signalled: set[psutil.Process] = set()

    @property
    def found_ranks(self) -> bool:
        return bool(self._signalled)

    def step(self) -> bool:
        """True while no rank is left."""
        alive = list(ranks(tree(), self._command_is_a_rank))
        for node in alive:
            if node.process not in self._signalled:
                self._signalled.add(node.process)
                terminate_rank(node)
        # A rank whose daemon died has become our own child.
        return not alive and not any(_lives(process) for process in self._signalled)

    def finish(self, seconds: float) -> None:
        until(self.step, seconds)


def _lives(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
