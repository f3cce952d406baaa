"""The launcher: gathers the workers, starts the user's command, and lets the workers go at the end."""

import os
import signal
from collections.abc import Callable

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.control.worker_connections import WorkerConnections
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.output.saved_tail import SavedTail
from mpibootstrap.agent.process.events import Signal
from mpibootstrap.agent.process.process_tree import RankTerminator
from mpibootstrap.agent.roles.host import STOP_SECONDS, Host
from mpibootstrap.agent.roles.job_monitor import JobMonitor
from mpibootstrap.protocol import layout
from mpibootstrap.protocol.control import Simple
from mpibootstrap.protocol.report import Report


def launch(host: Host, hooked: bool, record: Callable[[Report], None]) -> tuple[int, Report]:
    if host.names[1:]:
        # Only then, since paramiko is slow to load.
        from mpibootstrap.agent.control.discovery import Discovery
    _await_record(host)
    discovery = Discovery(host) if host.names[1:] else None
    workers, ranks = WorkerConnections(host, discovery), RankTerminator(host.settings.on_every_node)
    host.inspector.questions.workers = workers.links
    code = 1
    try:
        workers.connect_all()
        if hooked and host.slots and (preload := workers.preload()):
            # The hook hid the image's own LD_PRELOAD. A worker from the same template still has it.
            host.variables.setdefault("LD_PRELOAD", preload)
        workers.send_peers()
        workers.await_ready()
        runfolder.write(f"{host.folder.path}/{layout.STARTED_MARKER}", "", 0o644)
        command = host.start()
        if host.settings.on_every_node:
            workers.tell(Simple.RUN)
        code, result = JobMonitor(host, workers, command, ranks).finish(record)
        # Before anything that takes time: the kubelet's SIGKILL may be near.
        record(result)
        # While the workers can still say whose lines those are.
        host.inspector.log.flush()
        return code, result
    except AgentError as failure:
        code = failure.code
        raise
    finally:
        workers.release(code)
        ranks.finish(STOP_SECONDS)
        if host.settings.reused:
            # Or the next container's probe could find it.
            host.folder.forget_attempt()


def _await_record(host: Host) -> None:
    """A controller that has not recorded this pod would make it again if it were lost, and so run the
    command twice. The deadline is the controller's, and with no controller there is no such file."""
    path, began = f"{host.settings.keys_dir}/{layout.RECORDED_FILE}", host.events.after()
    restarts = os.path.getsize(layout.STARTS_FILE) - 1 if host.settings.reused else 0
    tail = SavedTail(host.folder.log_tail)
    while os.path.exists(path):
        attempt, _, allowed = runfolder.read(path).partition(" ")
        if allowed.isdecimal() and int(allowed) >= restarts:
            if host.settings.reused:
                tail.take()
                host.inspector.log.tail = tail
            return host.begin_attempt(int(attempt))
        event = host.events.next(host.events.after(min(1, 0.02 + began.waited / 50)))
        if event in (Signal(signal.SIGTERM), Signal(signal.SIGINT)):
            stopped = host.termination(0)
            raise AgentError(stopped.message, stopped.reason, 0, 128 + signal.SIGTERM)
    return None
