"""The launcher's watch over a running job: faults, signals, and the facts for its exit report."""

import signal
import time
from collections.abc import Callable

import psutil

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.control.worker_connections import WorkerConnections
from mpibootstrap.agent.inspection import stall_watch
from mpibootstrap.agent.kubeflow import mpirun_watchdog
from mpibootstrap.agent.process import process_tree
from mpibootstrap.agent.process.command import Command
from mpibootstrap.agent.process.events import FORWARDED, Event, Exited, Message, Signal
from mpibootstrap.agent.remote_exec.framed_process import in_background
from mpibootstrap.agent.roles import exit_report
from mpibootstrap.agent.roles.host import POLL_SECONDS, STOP_SECONDS, Host
from mpibootstrap.deadline import Deadline
from mpibootstrap.protocol import reasons
from mpibootstrap.protocol.control import Drained, Fault, Finished, Simple
from mpibootstrap.protocol.report import Report

# How long mpirun gets to end by itself after a rank or a daemon has died.
_HUNG_SECONDS = 8
# An older fault belongs to an earlier mpirun, which the script outlived.
_FAULT_MEMORY_SECONDS = 30
# The node that failed first is not always the first whose torchrun exits.
_STRAGGLER_SECONDS = 3
# The ranks' last lines pass through mpirun, so it gets this long once they are gone.
_LAST_LINES_SECONDS = 2
_CLOCK_SKEW_SECONDS = 5


class JobMonitor:
    def __init__(
        self, host: Host, workers: WorkerConnections, command: Command, ranks: process_tree.RankTerminator
    ) -> None:
        self._host, self._workers, self._command, self._ranks = host, workers, command, ranks
        self._settings, self._after = host.settings, host.events.after
        # Of each member's command, in the order in which they ended.
        self._results: dict[int, Finished] = {}
        # Each until it is forgotten.
        self._faults: list[tuple[Deadline, Report]] = []
        # When to give up on the mpirun that a fault belongs to, by step.
        self._suspects: dict[int | None, tuple[Deadline, list[psutil.Process]]] = {}
        self._killed_mpirun = self._ranks_interrupted = False
        self._interruption: Report | None = None
        self._drained: set[int] = set()
        self._drain_deadline = self._after(None)
        # Set once a command has failed.
        self._stragglers: Deadline | None = None
        self._time_limit = self._after(self._settings.time_limit or None)

    def finish(self, record: Callable[[Report], None]) -> tuple[int, Report]:
        host, workers, settings = self._host, self._workers, self._settings
        watchdog = mpirun_watchdog.MpirunWatchdog(host)
        if settings.stall_timeout:
            in_background(self._watch_for_stall)
        while not (self._interruption or self._over()):
            watchdog.look()
            hung = (deadline for deadline, _ in self._suspects.values())
            self._on(
                host.events.next(
                    watchdog.next_look, self._time_limit, *hung, *filter(None, [self._stragglers])
                )
            )
            if self._time_limit.passed and not self._over():
                self._note(Fault(exit_report.time_limit(settings.time_limit), None))
            self._kill_hung_mpirun()
        workers.stop_admitting()
        completed = not (self._interruption or self._stragglers)
        if self._interruption:
            record(self._interruption)
            self._interruption = self._with_stacks(self._interruption)
            self._drain()
        self._faults = [each for each in self._faults if not each[0].passed]
        # A worker that died takes mpirun down before its lost connection shows, so ask before judging.
        usage = {0: host.usage(), **workers.account(self._on)}
        if completed and self._interruption and self._interruption.reason == reasons.TERMINATED:
            # It came after the end. A lost worker is different: Open MPI 5 exits 0 when it loses one.
            self._interruption = None
        member = 0 if self._interruption else exit_report.first_real_failure(self._results)
        code, output, refusal = self._results.get(member, Finished(-signal.SIGKILL, ""))
        facts = exit_report.RunFacts(
            hosts=[host.label(index) for index in range(len(host.names))],
            slots=[peer.slots for peer in workers.peers()],
            code=code,
            output=output if member else host.last_output(self._command),
            usage=usage,
            faults=[refusal] if refusal else [each for _, each in self._faults],
            direct=process_tree.is_launcher(self._command.program),
            argv=host.argv,
            script=process_tree.is_script(self._command.program, host.variables["PATH"]),
            prte_runs=runfolder.read(host.folder.prte_runs).split(),
            killed_mpirun=self._killed_mpirun,
            interruption=self._interruption,
            ranks_interrupted=self._ranks_interrupted,
            strict=settings.strict_placement,
            member=member if settings.on_every_node else None,
            elastic=settings.survives_loss,
            other_fix=mpirun_watchdog.FIX if settings.expects_mpirun else "",
        )
        code, result = exit_report.decide(facts)
        if result.reason == reasons.RANK_FAILED and result.rank is not None:
            result = exit_report.in_own_words(result, host.inspector.last_words(result.rank), facts.hosts)
        return code, result

    def _watch_for_stall(self) -> None:
        seconds = self._settings.stall_timeout
        stall_watch.await_stall(seconds, self._host.inspector.progress)
        stalled = Report(reasons.STALLED, f"the job made no progress for {seconds} s")
        self._host.events.put(Message(None, Fault(stalled, None)))

    def _with_stacks(self, cause: Report) -> Report:
        """Before the ranks are told to stop."""
        inspector, deadline = self._host.inspector, self._settings.deadline
        if cause.reason == reasons.TERMINATED and deadline and time.time() > deadline - _CLOCK_SKEW_SECONDS:
            inspector.log_stacks("the job reached its activeDeadlineSeconds")
        elif cause.reason in (reasons.STALLED, reasons.TIME_LIMIT):
            return exit_report.with_stacks(cause, *inspector.log_stacks(cause.message.partition(".")[0]))
        return cause

    def _over(self) -> bool:
        if not self._settings.on_every_node:
            return 0 in self._results
        if self._stragglers:
            return self._stragglers.passed or len(self._results) > len(self._workers.connected)
        # An elastic torchrun waits for its round's other nodes itself, and a latecomer has nothing to finish.
        everyone = len(self._results) == len(self._host.names)
        return 0 in self._results and (everyone or bool(self._settings.min_nodes))

    def _on(self, event: Event | None) -> None:
        if self._workers.adjust(event):
            return
        member, running = self._workers.sender(event), 0 not in self._results
        match event:
            case _ if cause := self._workers.interruption(event):
                self._interrupt(cause)
            case _ if fault := self._host.fault_in(event):
                self._note(fault)
            case Exited(pid, _, code) if running and pid == self._command.pid:
                self._ended(0, Finished(code, self._host.last_output(self._command)))
            case Signal(number) if running and number in FORWARDED:
                self._command.signal(number)
            case Message(_, Fault() as fault) if member:
                self._note(fault)
            case Message(_, Finished() as result) if member:
                self._ended(member, result)
            case Message(_, Drained(done, found_ranks)) if member:
                (self._drained.add if done else self._drained.discard)(member)
                self._ranks_interrupted |= found_ranks

    def _ended(self, member: int, result: Finished) -> None:
        if self._settings.survives_loss and 0 in self._results and not self._results[0].code:
            return
        self._results[member] = result
        if result.code and not self._stragglers:
            self._stragglers = self._after(_STRAGGLER_SECONDS)

    def _note(self, fault: Fault) -> None:
        if fault.report.reason in (reasons.REQUEUED, reasons.CANCELLED):
            # It also holds for a script that has ended since, or that asks as its time runs out.
            if self._interruption and self._interruption.reason == reasons.TIME_LIMIT:
                self._interruption = None
            self._interrupt(fault.report._replace(member=None))
            return
        if fault.report.reason in (reasons.TIME_LIMIT, reasons.STALLED):
            if not self._over():
                self._interrupt(fault.report._replace(member=None))
            return
        self._faults = [*self._faults[-1000:], (self._after(_FAULT_MEMORY_SECONDS), fault.report)]
        if fault.step not in self._suspects:
            self._suspects[fault.step] = self._after(_HUNG_SECONDS), process_tree.launchers(fault.step)

    def _kill_hung_mpirun(self) -> None:
        """Only mpirun is ended. Its script decides what a failed step means."""
        for step in [step for step, (deadline, _) in self._suspects.items() if deadline.passed]:
            _, suspects = self._suspects.pop(step)
            # With no step, all were suspects. If one has ended, that was the one.
            if suspects and all(process.is_running() for process in suspects):
                process_tree.send(suspects, signal.SIGKILL)
                self._killed_mpirun = True

    def _interrupt(self, cause: Report) -> None:
        # An elastic job's workers leave as soon as their own ranks have saved.
        lost = cause.reason == reasons.PEER_LOST and not self._settings.survives_loss
        deadline = self._after(STOP_SECONDS if lost else self._settings.grace_period)
        self._interruption, self._drain_deadline = (
            self._interruption or cause,
            min(self._drain_deadline, deadline),
        )

    def _drain(self) -> None:
        """SIGTERM to every rank of every pod. mpirun is left alone until they are gone."""
        self._workers.tell(Simple.DRAIN)
        self._ranks.step()
        if not self._settings.on_every_node:
            process_tree.terminate_command(self._command.pid)
        last_lines: Deadline | None = None
        next_look = self._after(0)
        while not self._drain_deadline.passed:
            if next_look.passed:
                next_look = self._after(POLL_SECONDS)
                quiet = self._ranks.step() and self._workers.connected <= self._drained
                last_lines = (last_lines or self._after(_LAST_LINES_SECONDS)) if quiet else None
                launchers = process_tree.launchers() if quiet else []
                if quiet and 0 in self._results and not launchers:
                    break
                if launchers:
                    process_tree.wake_open_mpi()
                if last_lines and last_lines.passed:
                    process_tree.send(launchers, signal.SIGKILL)
            self._on(self._host.events.next(next_look))
        self._ranks_interrupted |= self._ranks.found_ranks
