"""mpibootstrap-batch: runs the script, or holds an allocation, until it ends or its time is up."""

import contextlib
import os
import signal
import time
from collections.abc import Sequence

from mpibootstrap.agent.batch import allocation, job_commands, node_setup, shells
from mpibootstrap.agent.batch.allocation import Allocation
from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.control import local_socket
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.agent.mpi import faults
from mpibootstrap.agent.output.pod_log import make_folder
from mpibootstrap.agent.process import binaries, process_tree
from mpibootstrap.agent.process.command import Command
from mpibootstrap.agent.process.events import Events, Exited, Signal
from mpibootstrap.agent.remote_exec import exec_socket
from mpibootstrap.agent.roles.exit_report import time_limit
from mpibootstrap.agent.ssh.environment import Variables
from mpibootstrap.protocol import batch, layout, reasons, slurm_syntax
from mpibootstrap.protocol.report import Report

_POLL_SECONDS = 0.05
# A client outlasts an outage of the API server for this long.
_UNUSED_SECONDS = 300


def main(arguments: list[str]) -> int:
    variables, folder = runfolder.of_caller()
    job = allocation.load(folder)
    if job.batch.workdir:
        try:
            os.chdir(job.batch.workdir)
        except OSError as error:
            raise AgentError(
                f"cannot start in {job.batch.workdir}: {error.strerror}. Choose a folder inside the submit "
                "folder, the image or a volume."
            ) from None
    variables["PWD"] = os.getcwd()
    if job.batch.scheduler != "pbs":
        now = int(time.time())
        variables["SLURM_JOB_START_TIME"] = str(now)
        if job.batch.time_limit:
            variables["SLURM_JOB_END_TIME"] = str(now + job.batch.time_limit)
    events = Events()
    runfolder.write(allocation.runner_path(folder), str(os.getpid()))
    if not (text := runfolder.read(allocation.script_path(folder))):
        return _Watch(job, folder, events, None, {}, exec_socket.hold_open(folder, variables)).finish()
    files = _open_outputs(job, int(variables.get("MPIBOOTSTRAP_ATTEMPT", 0)))
    try:
        if job.batch.needs_client and not job_commands.find_client(variables):
            # Now, and not once the script has run for days.
            raise AgentError(
                "the script submits or asks about other jobs, which needs mpibootstrap in its image. "
                "Install it there with pip."
            )
        _open_input(job)
        command = Command(_command(text, arguments, folder, variables), variables, files)
    except AgentError as failure:
        _note(files, str(failure))
        return failure.code
    code = _Watch(job, folder, events, command, files).finish()
    if not code and (refused := runfolder.read(folder.refusals).partition("\n")[0]):
        message = f"the script exited 0, but went on without something that it asked for: {refused}."
        _note(files, message)
        local_socket.tell_fault(folder.socket, Report(reasons.COMMAND_FAILED, message), None)
        return 1
    return code


def _command(text: str, arguments: Sequence[str], folder: RunFolder, variables: Variables) -> list[str]:
    words = shells.interpreter(text, binaries.shell())
    # The old cluster may have kept the same interpreter in another folder.
    names = (words[0], os.path.basename(words[0]))
    found = next(filter(None, (binaries.which(name, variables["PATH"]) for name in names)), None)
    if not found:
        raise AgentError(
            f"the script's first line names {words[0]}, which the image lacks. Install it there, or change "
            "that line.",
            code=127,
        )
    path = allocation.script_path(folder)
    return shells.command([found, *words[1:]], path, arguments, node_setup.prelude_path(folder))


def _open_input(job: Allocation) -> None:
    if job.batch.input:
        path = slurm_syntax.file_name(job.batch.input, job.pattern_values())
        try:
            os.dup2(os.open(path, os.O_RDONLY), 0)
        except OSError as error:
            raise AgentError(f"cannot read the --input file {path}: {error.strerror}.") from None


def _open_outputs(job: Allocation, attempt: int) -> dict[int, int]:
    """By the stream that each copies."""
    opened: dict[str, int] = {}
    files = {}
    for stream, pattern in ((1, job.batch.output), (2, job.batch.error or job.batch.output)):
        if pattern:
            path = os.path.abspath(slurm_syntax.file_name(pattern, job.pattern_values()))
            if path not in opened:
                if attempt and not job.batch.append:
                    _keep_last_attempts(path, job, attempt - 1)
                opened[path] = allocation.open_output(path, job.batch.append)
            files[stream] = opened[path]
    return files


def _keep_last_attempts(path: str, job: Allocation, attempt: int) -> None:
    """As in Slurm, a restart empties the file."""
    import shutil

    folder = os.path.join(job.batch.submit_dir, layout.LOGS_DIR)
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path):
            make_folder(folder)
            shutil.copyfile(path, f"{folder}/{os.path.basename(path)}.attempt-{attempt}")


def _note(files: dict[int, int], text: str) -> None:
    log(text)
    if 2 in files:
        with contextlib.suppress(OSError):
            os.write(files[2], f"mpibootstrap: {text}\n".encode(errors="replace"))


class _Watch:
    def __init__(
        self,
        job: Allocation,
        folder: RunFolder,
        events: Events,
        script: Command | None,
        files: dict[int, int],
        sessions: Sequence[int] = (),
    ) -> None:
        """sessions: the processes that exec starts in an allocation, as they come."""
        self._sessions = sessions
        self._job, self._folder, self._events, self._script, self._files = job, folder, events, script, files
        self._code: int | None = None
        self._expired = False
        self._alarms = []
        if limit := job.batch.time_limit:
            if job.batch.signal:
                # Never at once: the script must get as far as its trap.
                early = min(job.batch.signal_seconds, limit - 1)
                self._alarms.append((events.after(limit - early), self._warn))
            self._alarms.append((events.after(limit), self._expire))
        if job.batch.single_use:
            self._alarms.append((events.after(_UNUSED_SECONDS), self._end_if_unused))
            self._alarms.sort(key=lambda alarm: alarm[0])

    def finish(self) -> int:
        while self._code is None:
            event = self._events.next(*(deadline for deadline, _ in self._alarms))
            if event is None and self._alarms:
                self._alarms.pop(0)[1]()
            elif event == Signal(signal.SIGTERM):
                self._stop()
                break
            else:
                self._on(event)
        if self._script:
            self._script.output()
        if self._expired:
            return batch.TIME_LIMIT_CODE
        return faults.shell_code(-signal.SIGTERM if self._code is None else self._code)

    def _on(self, event: object) -> None:
        if self._script and isinstance(event, Signal):
            self._script.signal(event.number)
        elif isinstance(event, Exited) and event.pid == self._main_pid():
            self._code = event.code

    def _main_pid(self) -> int | None:
        """The process with which the job ends."""
        if self._script:
            return self._script.pid
        return self._sessions[0] if self._job.batch.single_use and self._sessions else None

    def _end_if_unused(self) -> None:
        if not self._sessions:
            log("the salloc or srun that asked for this job is gone")
            self._code = 1

    def _warn(self) -> None:
        if self._script and self._job.batch.signal_script:
            self._script.signal(self._job.batch.signal)
        else:
            process_tree.send(process_tree.forwarders(process_tree.tree()), self._job.batch.signal)

    def _expire(self) -> None:
        """The agent then ends the job as for a deletion, and we get SIGTERM with every rank."""
        self._expired = True
        limit = slurm_syntax.clock(self._job.batch.time_limit or 0)
        _note(self._files, f"*** JOB {self._job.batch.job_id} CANCELLED DUE TO TIME LIMIT ({limit}) ***")
        local_socket.tell_fault(self._folder.socket, time_limit(self._job.batch.time_limit or 0), None)

    def _stop(self) -> None:
        """The ranks have their signal from the agent. What feeds on their output must outlast them."""
        others = [node.process for node in process_tree.non_rank_processes(process_tree.tree())]
        if self._script:
            self._script.signal(signal.SIGTERM)
            others = [process for process in others if process.pid != self._script.pid]
        deadline = self._events.after(self._job.grace_period)
        while (left := process_tree.tree()) and not deadline.passed:
            if others and not any(node.launcher for node in process_tree.walk(left)):
                process_tree.send(others, signal.SIGTERM)
                others = []
            self._on(self._events.next(self._events.after(_POLL_SECONDS)))
        self._events.reap()
        while event := self._events.next(self._events.after(0)):
            self._on(event)
