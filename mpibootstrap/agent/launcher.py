"""The launcher: gathers the workers, runs the user's command once, and sees the job to its end."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence

import psutil

from mpibootstrap.agent import processes, runfolder, verdict
from mpibootstrap.agent.command import Command
from mpibootstrap.agent.crew import Crew
from mpibootstrap.agent.environment import Variables
from mpibootstrap.agent.events import FORWARDED, Event, Exited, Message, Signal
from mpibootstrap.agent.failure import AgentFailure
from mpibootstrap.agent.host import POLL_SECONDS, STOP_SECONDS, Host
from mpibootstrap.agent.peers import Peer
from mpibootstrap.protocol import layout, report
from mpibootstrap.protocol.report import Report

# How long mpirun gets to end by itself after a rank or a daemon has died.
_PATIENCE_SECONDS = 8
# An older fault belongs to an earlier mpirun, which the script outlived.
_FAULT_MEMORY_SECONDS = 30


def launch(
    host: Host, argv: Sequence[str], hooked: bool, record: Callable[[Report], None]
) -> tuple[int, Report]:
    crew = Crew(host)
    code = 1
    try:
        peers = crew.assemble()
        if hooked and host.slots and peers[1:] and (preload := crew.hello(1)["preload"]):
            # The hook hid the image's own LD_PRELOAD. A worker from the same template still has it.
            host.variables.setdefault("LD_PRELOAD", preload)
        variables = host.join(peers)
        crew.await_ready()
        code, result = _Run(host, crew, peers, argv, _start(host, argv, variables), record).finish()
        # Before anything that takes time: the kubelet's SIGKILL may be near.
        record(result)
        return code, result
    except AgentFailure as failure:
        code = failure.code
        raise
    finally:
        crew.dismiss(code)


def _start(host: Host, argv: Sequence[str], variables: Variables) -> Command:
    runfolder.write(f"{host.folder.path}/{layout.STARTED_MARKER}", "", 0o644)
    try:
        return Command(argv, variables)
    except AgentFailure as failure:
        if failure.code == 127 and processes.is_launcher(argv[0]) and not os.path.exists(argv[0]):
            missing = verdict.no_mpi(argv[0], host.label(0), 0)
            raise AgentFailure(missing.message, missing.reason, code=127) from None
        raise


class _Run:
    def __init__(
        self,
        host: Host,
        crew: Crew,
        peers: list[Peer],
        argv: Sequence[str],
        command: Command,
        record: Callable[[Report], None],
    ) -> None:
        self._host, self._crew, self._peers, self._command, self._record = host, crew, peers, command, record
        self._direct = processes.is_launcher(argv[0])
        self._code: int | None = None
        self._faults: list[tuple[float, Report]] = []
        # When to give up on the mpiruns that were alive at a fault.
        self._suspects: tuple[float, list[psutil.Process]] | None = None
        self._unstuck = False
        self._interruption: Report | None = None
        self._drained: set[int] = set()
        self._ranks_interrupted = False
        self._deadline = 0.0

    def finish(self) -> tuple[int, Report]:
        while self._code is None and not self._interruption:
            self._on(self._host.events.next(self._suspects[0] if self._suspects else None))
            self._unstick()
        if self._interruption:
            self._drain()
        ended, completed = time.monotonic(), self._code == 0 and not self._interruption
        # A worker that died takes mpirun down before its lost connection shows, so ask before judging.
        usage = {0: self._host.usage(), **self._crew.account(self._on)}
        ending = verdict.Ending(
            hosts=[self._host.label(member) for member in range(len(self._peers))],
            slots=[peer.slots for peer in self._peers],
            code=-signal.SIGKILL if self._code is None else self._code,
            output=self._command.output(),
            usage=usage,
            faults=[fault for at, fault in self._faults if ended - at < _FAULT_MEMORY_SECONDS],
            direct=self._direct,
            unstuck=self._unstuck,
            interruption=None if completed and not self._ranks_interrupted else self._interruption,
            ranks_interrupted=self._ranks_interrupted,
            strict=self._host.settings.strict_placement,
        )
        return verdict.decide(ending)

    def _on(self, event: Event | None) -> None:
        member = self._crew.sender(event)
        if found := self._crew.interruption(event):
            self._interrupt(found)
        elif fault := self._host.fault_in(event):
            self._note(fault)
        elif isinstance(event, Exited) and event.pid == self._command.pid and self._code is None:
            self._code = event.code
        elif isinstance(event, Signal) and event.number in FORWARDED and self._code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._command.pid, event.number)
        elif isinstance(event, Message) and member is not None and event.kind == "fault":
            self._note(Report(**event.body["fault"]))
        elif isinstance(event, Message) and member is not None and event.kind == "drained":
            (self._drained.add if event.body["done"] else self._drained.discard)(member)
            self._ranks_interrupted |= event.body["found_ranks"]
        elif (
            isinstance(event, Message)
            and event.link
            and member is None
            and event.kind in ("found", "connected")
        ):
            event.link.close()

    def _note(self, fault: Report) -> None:
        self._faults = [*self._faults[-1000:], (time.monotonic(), fault)]
        if not self._suspects:
            self._suspects = (time.monotonic() + _PATIENCE_SECONDS, processes.launchers())

    def _unstick(self) -> None:
        """Only mpirun is ended. Its script decides what a failed step means."""
        if self._suspects and time.monotonic() >= self._suspects[0]:
            suspects, self._suspects = self._suspects[1], None
            # If one of several has ended, that was the one.
            if suspects and all(process.is_running() for process in suspects):
                processes.send(suspects, signal.SIGKILL)
                self._unstuck = True

    def _interrupt(self, cause: Report) -> None:
        lost = cause.reason == report.PEER_LOST
        deadline = time.monotonic() + (STOP_SECONDS if lost else self._host.settings.grace_period)
        if self._interruption:
            self._deadline = min(self._deadline, deadline)
        else:
            self._interruption, self._deadline = cause, deadline

    def _drain(self) -> None:
        """SIGTERM to every rank of every pod. mpirun is left alone until they are gone."""
        assert self._interruption
        self._record(self._interruption)
        self._crew.tell("drain")
        drain = processes.Drain()
        drain.step()
        processes.terminate_command(self._command.pid)
        quiet_since: float | None = None
        next_look = 0.0
        while (now := time.monotonic()) < self._deadline:
            if now >= next_look:
                next_look = now + POLL_SECONDS
                quiet = drain.step() and self._crew.connected <= self._drained
                quiet_since = (quiet_since or now) if quiet else None
                # The ranks' last lines pass through mpirun, so it gets a moment.
                waited = quiet_since is not None and now - quiet_since > 2
                launchers = processes.launchers() if quiet else []
                if quiet and self._code is not None and not launchers:
                    break
                if waited:
                    processes.send(launchers, signal.SIGKILL)
            self._on(self._host.events.next(next_look))
        self._ranks_interrupted |= drain.found_ranks
