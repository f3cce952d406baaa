"""A worker serves ranks until the launcher says that the job is over, or is lost."""

import functools
import signal
from typing import TYPE_CHECKING

from mpibootstrap.agent.control.peers import Peer
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.process.command import Command
from mpibootstrap.agent.process.events import Event, Exited, Link, Local, Message, Signal
from mpibootstrap.agent.roles.host import POLL_SECONDS, STOP_SECONDS, Host
from mpibootstrap.protocol import control, layout, reasons
from mpibootstrap.protocol.control import Finished, Simple
from mpibootstrap.protocol.report import Report

if TYPE_CHECKING:
    # Only an attempt's end needs that module, and psutil would take 2 MB in each worker until then.
    from mpibootstrap.agent.process.process_tree import RankTerminator

# The exit code and the report.
_End = tuple[int, Report]


def serve(host: Host) -> _End:
    """One attempt, or in a reused pod each one until the job has succeeded or the pod is stopped."""
    while True:
        worker = Worker(host)
        code, report = worker.run()
        if not (host.settings.reused and worker.attempt_failed):
            return code, report
        host.folder.forget_attempt()
        from mpibootstrap.agent.process import process_tree

        if not process_tree.kill_all():
            raise AgentError("a process of the last attempt cannot be killed, so the pod must be replaced")
        # A signal must not be lost with the last attempt's events.
        host.events.reap()
        while event := host.events.next(host.events.after(0)):
            if event in (Signal(signal.SIGTERM), Signal(signal.SIGINT)):
                return 128 + signal.SIGTERM, host.termination(host.settings.index)
            if isinstance(event, Message) and event.link:
                event.link.close()


class Worker:
    def __init__(self, host: Host) -> None:
        self._host, self._settings, self._events = host, host.settings, host.events
        self._launcher: Link | None = None
        self._command: Command | None = None
        self._draining = self._drained = self._terminated = self.attempt_failed = False
        # Under a controller the launcher may be queued for any time, and the deadline is the controller's.
        self._deadline = host.events.after(None if host.settings.managed else host.settings.startup_timeout)

    @functools.cached_property
    def _ranks(self) -> "RankTerminator":
        from mpibootstrap.agent.process import process_tree

        return process_tree.RankTerminator(self._settings.on_every_node)

    def run(self) -> _End:
        try:
            while not self._deadline.passed:
                poll = self._events.after(POLL_SECONDS if self._draining else None)
                if end := self._on(self._events.next(self._deadline, poll)):
                    return end
                if self._draining and self._ranks.step() != self._drained:
                    self._drained = not self._drained
                    self._send(control.Drained(self._drained, self._ranks.found_ranks))
                if self._drained:
                    from mpibootstrap.agent.process import process_tree

                    process_tree.wake_open_mpi()
            if self._draining:
                return self._termination()
            message = (
                f"the launcher {self._host.names[0]} did not log in within "
                f"{self._settings.startup_timeout} s. Its log names the step that failed."
            )
            raise AgentError(message, reasons.LAUNCHER_LOST, member=0)
        finally:
            self._stop_ranks(STOP_SECONDS)

    def _on(self, event: Event | None) -> _End | None:
        host, settings = self._host, self._settings
        match event:
            case _ if fault := host.fault_in(event):
                self._send(fault)
            case Signal(signal.SIGTERM | signal.SIGINT):
                return self._on_termination()
            case Signal(number) if self._command:
                self._command.signal(number)
            case Exited(pid, _, code) if self._command and pid == self._command.pid:
                self._send(Finished(code, host.last_output(self._command)))
                self._command = None
            case Message(Link() as link, Local.OPENED) if not self._launcher:
                job, preload = [settings.hosts, settings.service], host.variables.get("LD_PRELOAD")
                link.send(control.Hello(job, settings.index, host.slots, host.account.name, preload))
            case Message(Link() as link, Simple.CLAIM) if not self._launcher:
                self._launcher, self._deadline = link, self._events.after(None)
            case Message(Link() as link, body):
                if link is self._launcher:
                    return self._on_message(link, body)
                link.close()
        return None

    def _on_message(self, launcher: Link, body: object) -> _End | None:
        host = self._host
        match body:
            case control.Attempt(number):
                host.begin_attempt(number)
            case control.Peers(peers):
                host.join([Peer(each[0], host.names[each[0]], *each[1:]) for each in peers])
                launcher.send(Simple.READY)
            case Simple.RUN:
                try:
                    self._command = host.start()
                except AgentError as failure:
                    launcher.send(
                        Finished(failure.code, "", failure.report._replace(member=self._settings.index))
                    )
            case Simple.DRAIN:
                self._start_drain()
            case Simple.ACCOUNT:
                from mpibootstrap.agent.process import process_tree

                # mpirun may be gone before a tracer has told of a fault, and that must go out first.
                process_tree.await_tracers()
                self._events.put(Message(launcher, Local.FLUSHED))
            case Local.FLUSHED:
                launcher.send(host.usage())
            case control.Over(code):
                launcher.close()
                self.attempt_failed = bool(code) and not self._terminated
                # With no controller, all pods must fail for a Job to retry them together.
                released = 0 if self._settings.managed else code, Report(reasons.RELEASED)
                return self._termination() if self._terminated else released
            case Local.CLOSED:
                self.attempt_failed = not self._terminated
                message = (
                    f"{host.label(self._settings.index)} lost its connection to the launcher {host.label(0)}"
                )
                return (
                    self._termination()
                    if self._terminated
                    else (1, Report(reasons.LAUNCHER_LOST, message, 0))
                )
        return None

    def _on_termination(self) -> _End | None:
        self._terminated = True
        if not self._launcher:
            return self._termination()
        self._launcher.send(Simple.TERMINATING)
        if not self._settings.survives_loss:
            self._start_drain()
            return None
        from mpibootstrap.agent.process import process_tree

        # An elastic job goes on. torchrun would start this pod's ranks again, so it goes first.
        process_tree.send(process_tree.launchers(), signal.SIGKILL)
        self._stop_ranks(self._settings.grace_period)
        return self._termination()

    def _send(self, message: control.Message) -> None:
        if self._launcher:
            self._launcher.send(message)

    def _start_drain(self) -> None:
        if not self._draining:
            self._draining = True
            self._deadline = self._events.after(self._settings.grace_period + layout.SILENCE_SECONDS)

    def _stop_ranks(self, seconds: float) -> None:
        self._ranks.finish(seconds)
        if self._command:
            self._host.last_output(self._command)

    def _termination(self) -> _End:
        return 128 + signal.SIGTERM, self._host.termination(self._settings.index)
