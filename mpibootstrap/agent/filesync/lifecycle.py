"""What an agent does for a job with files: get them first, and save what changed before its pod ends."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable

from mpibootstrap import sigterm
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.agent.filesync import ssh_hooks
from mpibootstrap.agent.filesync.working_copy import WorkingCopy
from mpibootstrap.deadline import Deadline
from mpibootstrap.protocol import hostlist, reasons, store
from mpibootstrap.protocol.file_transfer import ProtocolError
from mpibootstrap.protocol.report import Report
from mpibootstrap.protocol.settings import Settings

# For a node that is lost with no warning. Large outputs are saved less often, in a twentieth of the time.
_SAVE_EVERY_SECONDS = 300
_REST_FACTOR = 20
# A store that replaces a lost one has nothing until a node notices it.
_CHECK_EVERY_SECONDS = 5


def run_with_files(job: Settings, access: str, work: Callable[[], tuple[int, Report]]) -> tuple[int, Report]:
    names = hostlist.expand(job.hosts)
    try:
        copy = _arrive(job, access, names[job.index])
    except ValueError as error:
        raise AgentError(f"cannot read the settings in {store.VARIABLE}: {error}.") from None
    threading.Thread(
        target=_save_now_and_then, args=(ssh_hooks.state_file(job.run_dir),), daemon=True
    ).start()
    try:
        code, result = work()
    except AgentError:
        with contextlib.suppress(AgentError):
            copy.save(final=True, timeout=1)
        raise
    interrupted = result.reason in reasons.SECONDARY
    # A drain may have taken the store too, and the grace period bounds the wait for the next one.
    timeout = store.SAVE_SECONDS - 10 if interrupted else job.startup_timeout
    try:
        problems = [(job.index, problem)] if (problem := copy.save(final=True, timeout=timeout)) else []
        # The launcher's end is the job's, after which the other pods have only seconds.
        if job.index == 0 and not interrupted:
            problems = copy.await_others()
    except AgentError as failure:
        problems = [(job.index, str(failure).rstrip("."))]
    messages = [f"not all outputs of {names[member]} were saved: {why}." for member, why in problems]
    for message in messages:
        log(message)
    # An elastic job may lose nodes.
    failed = [at for at, (member, _) in enumerate(problems) if not (job.min_nodes and member)]
    if failed and result.reason == reasons.COMPLETED:
        return 1, Report(
            reasons.TRANSFER_FAILED,
            f"the command succeeded, but {messages[failed[0]]}",
            problems[failed[0]][0],
        )
    return code, result


def _arrive(job: Settings, access: str, name: str) -> WorkingCopy:
    def stop() -> None:
        raise AgentError(f"{name} was told to stop", reasons.TERMINATED, job.index, 128 + signal.SIGTERM)

    sigterm.handle(stop)
    members = job.min_nodes or len(hostlist.expand(job.hosts))
    copy = WorkingCopy.create(ssh_hooks.state_file(job.run_dir), access, job.index, job.attempt, members)
    try:
        # A NetworkPolicy may take a while to admit a new pod.
        copy.pull(timeout=job.startup_timeout)
    except AgentError as failure:
        if failure.report.reason != reasons.TRANSFER_FAILED:
            raise
        raise AgentError(f"{name} {failure}", reasons.TRANSFER_FAILED, job.index) from None
    return copy


def _save_now_and_then(state_file: str) -> None:
    due = Deadline(_SAVE_EVERY_SECONDS)
    while True:
        time.sleep(min(_CHECK_EVERY_SECONDS, _SAVE_EVERY_SECONDS))
        with contextlib.suppress(AgentError, OSError, ProtocolError):
            copy = WorkingCopy(state_file)
            copy.check()
            if due.passed:
                due = Deadline(_SAVE_EVERY_SECONDS)
                copy.save(timeout=1)
                due = max(due, Deadline(due.waited * (_REST_FACTOR - 1)))
