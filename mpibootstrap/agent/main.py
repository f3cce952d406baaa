"""The agent from start to exit: find the job, take a role, and report how it ended."""

import contextlib
import fcntl
import functools
import os
import socket
from collections.abc import Sequence
from typing import NoReturn

from mpibootstrap import sigterm
from mpibootstrap.agent.container import pod, runfolder
from mpibootstrap.agent.control.local_server import LocalServer
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.agent.inspection.inspector import Inspector
from mpibootstrap.agent.output.pod_log import PodLog
from mpibootstrap.agent.process import binaries, executables
from mpibootstrap.agent.process.events import Events
from mpibootstrap.agent.roles.host import Host
from mpibootstrap.agent.ssh import environment
from mpibootstrap.agent.ssh.environment import Variables
from mpibootstrap.protocol import batch, layout, reasons, report, settings, store, summary
from mpibootstrap.protocol.report import Report
from mpibootstrap.protocol.settings import Settings


def run(argv: Sequence[str], hooked: bool = False) -> int:
    given = environment.original()
    if binaries.BUNDLED:
        os.environ["OPENSSL_CONF"] = "/dev/null"
    report_file, inspector = layout.REPORT_FILE, None
    try:
        with contextlib.ExitStack() as stack:
            job = _find_job(given, stack)
            if job is None:
                _just_run(argv, given)
            report_file = job.report_file
            stack.callback(_leave_nothing)
            inspector, server = _open_to_clients(job, given)
            work = functools.partial(_take_part, job, given, argv, hooked, inspector, server)
            if store.VARIABLE in given and job.managed:
                from mpibootstrap.agent.filesync import lifecycle

                code, result = lifecycle.run_with_files(job, given[store.VARIABLE], work)
            else:
                code, result = work()
    except AgentError as failure:
        code, result = failure.code, failure.report
        if inspector and result.reason == reasons.TERMINATED:
            inspector.repeat_last_attempt()
    except OSError as error:
        code, result = 1, Report(reasons.AGENT_ERROR, f"the agent cannot go on: {error}")
    except BaseException:
        # Or Python's traceback would stay in our own pipe.
        if inspector:
            inspector.log.close()
        raise
    _record(report_file, result)
    # Under a controller the status tells how the job ended, and the log stays the job's own.
    if layout.SETTINGS_VARIABLE not in given or result.reason in (reasons.AGENT_ERROR, reasons.LAUNCHER_LOST):
        if result.message:
            log(result.message)
        elif result.warning:
            log(f"warning: {result.warning}")
    if inspector:
        inspector.log.close()
        _record(report_file, result, inspector.summary())
    return code


def _open_to_clients(job: Settings, given: Variables) -> tuple[Inspector, LocalServer]:
    # A batch script has an output file of its own.
    pod_log = PodLog(job.followed, "" if batch.VARIABLE in given else job.log_file)
    if job.managed:
        pod_log.capture()
    inspector = Inspector(job, pod_log, environment.for_user(given))
    folder = runfolder.RunFolder(job.run_dir)
    os.makedirs(folder.private, mode=0o700, exist_ok=True)
    handlers = {"inspect": inspector.serve, "rank": inspector.streams.relay, "watch": inspector.streams.watch}
    return inspector, LocalServer(folder.socket, {**handlers, "lost": inspector.name_lost_pods})


def _find_job(given: Variables, stack: contextlib.ExitStack) -> Settings | None:
    if layout.SETTINGS_VARIABLE in given:
        try:
            job = settings.decode(given[layout.SETTINGS_VARIABLE])
        except ValueError as error:
            raise AgentError(f"cannot read the settings in {layout.SETTINGS_VARIABLE}: {error}.") from None
        return job if _first_in_pod(job) else None
    if environment.RUN_DIR_VARIABLE in given:
        return None
    from mpibootstrap.agent.container import temp_folder
    from mpibootstrap.agent.roles import standalone

    name = pod.full_name(socket.gethostname(), runfolder.read("/etc/hosts"))
    has_keys = os.path.isdir(standalone.keys_dir(given))
    found = standalone.derive(given, name, has_keys, pod.gpus())
    return found and stack.enter_context(temp_folder.folders(found, given))


def _first_in_pod(job: Settings) -> bool:
    """The loader hook can fire more than once, and the job's command must run only once."""
    folder = runfolder.RunFolder(job.run_dir)
    path = folder.lock
    used = os.path.exists(path)
    try:
        # Never closed: the lock lasts as long as this process.
        fcntl.flock(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    if job.reused and not job.index:
        with open(layout.STARTS_FILE, "ab", buffering=0) as file:
            file.write(b".")
            os.fsync(file.fileno())
    if used and job.reused:
        import shutil

        folder.forget_attempt()
        shutil.rmtree(folder.private, ignore_errors=True)
    elif used:
        raise AgentError(
            "the image's ENTRYPOINT is statically linked and starts several programs, so the agent cannot "
            "wrap it. Give it as the container's command."
        )
    return True


def _just_run(argv: Sequence[str], given: Variables) -> NoReturn:
    if not argv:
        raise AgentError(
            "no command was given, and this is no pod of a job. Use: mpibootstrap agent -- COMMAND", code=2
        )
    sigterm.handle()
    executables.execve(argv, environment.for_user(given))


def _take_part(
    job: Settings,
    given: Variables,
    argv: Sequence[str],
    hooked: bool,
    inspector: Inspector,
    server: LocalServer,
) -> tuple[int, Report]:
    if (job.index == 0 or job.on_every_node) and not argv:
        raise AgentError("there is nothing to run. Give the container a command or args.", code=2)
    if not os.path.exists(given.get(store.PROOF_VARIABLE, "/")):
        raise AgentError(
            "this pod does not see the uploaded folder. Either it was freed while the job waited, or the "
            "workspace is not shared between nodes: `mpibootstrap workspace check` tests that.",
            reasons.TRANSFER_FAILED,
            job.index,
        )
    events, own_sshd = Events(), False
    server.events, events.on_question = events, inspector.questions.receive
    if job.setup:
        from mpibootstrap.agent.roles import setup_command

        setup_command.run(job, environment.for_user(given), events, inspector.log)
    if job.worker_line and argv:
        from mpibootstrap.agent.kubeflow import worker_command

        own_sshd = worker_command.wait_for_setup(job, argv, environment.for_user(given), events)
    host = Host(job, given, argv, events, inspector)
    server.handlers["exec"] = host.serve_exec
    # Before the role's imports, so that the port is open as early as can be.
    host.listen(job.probed_ports if job.index and not own_sshd else ())
    if job.index:
        from mpibootstrap.agent.roles.worker import serve

        return serve(host)
    from mpibootstrap.agent.roles.launcher import launch

    return launch(host, hooked, lambda result: _record(job.report_file, result))


def _leave_nothing() -> None:
    from mpibootstrap.agent.process import process_tree

    process_tree.kill_all()


def _record(path: str, result: Report, used: summary.Summary | None = None) -> None:
    text = report.encode(result).encode()
    text += summary.encode(used, summary.MAX_BYTES - len(text)).encode() if used else b""
    # The kubelet made the file. Outside a pod there is none, and no reader.
    with contextlib.suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_TRUNC), "wb") as file:
        file.write(text)
