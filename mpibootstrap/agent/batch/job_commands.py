"""squeue and scancel for the job itself. What concerns other jobs goes to the client in the job's image."""

import argparse
import os
import signal
import time
from collections.abc import Sequence
from typing import NoReturn

from mpibootstrap.agent.batch import allocation
from mpibootstrap.agent.batch.allocation import Allocation
from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.control import local_socket
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.process import binaries, executables
from mpibootstrap.agent.ssh.environment import Variables
from mpibootstrap.protocol import batch, reasons, slurm_tables
from mpibootstrap.protocol.report import Report
from mpibootstrap.protocol.slurm_tables import Fields


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def main(arguments: list[str]) -> int:
    given, folder = runfolder.of_caller()
    job, (command, *rest) = allocation.load(folder), arguments
    try:
        if command == "squeue" and _squeue(rest, job, folder, given):
            return 0
        if command == "scancel" and _scancel(rest, job, folder):
            return 0
        why = batch.NEEDS_CLIENT
    except ValueError as error:
        why = f"{error}. Beyond that, {batch.NEEDS_CLIENT}"
    if not (client := find_client(given)) or not runfolder.read(allocation.site_path(folder)):
        # A script that uses the answer of a query was refused when it was submitted.
        if command in ("sbatch", "scancel"):
            return allocation.refuse(folder, f"{command}: {why}")
        raise AgentError(f"{command}: {why}.")
    site = ["--site", allocation.site_path(folder)] if command in ("sbatch", "sinfo") else []
    own = {batch.PARENT_VARIABLE: job.nodes[0].name.removesuffix("-0"), batch.IMAGE_VARIABLE: job.batch.image}
    # The new job is its submitter's, whichever user the image runs as.
    return executables.execve([client, command, *site, *rest], given | own | {"LOGNAME": job.batch.user})


def find_client(given: Variables) -> str | None:
    """The agent has the same name, where it is in the image."""
    found = binaries.candidates("mpibootstrap", given["PATH"])
    return next((path for path in found if executables.first_line(path).startswith(b"#!")), None)


def fields(job: Allocation, folder: RunFolder, given: Variables) -> Fields:
    start = float(given.get("SLURM_JOB_START_TIME") or os.path.getmtime(allocation.script_path(folder)))
    return {
        **slurm_tables.of_batch(job.batch),
        **slurm_tables.of_state(
            "RUNNING", "None", [each.name for each in job.nodes], sum(each.cpus for each in job.nodes)
        ),
        **slurm_tables.of_times(start, 0, time.time(), job.batch.time_limit or 0),
        "NTasks": str(sum(node.tasks for node in job.nodes)),
        "Restarts": given.get("SLURM_RESTART_COUNT", "0"),
        "Command": allocation.script_path(folder),
        "WorkDir": job.batch.workdir or given.get("SLURM_SUBMIT_DIR", ""),
    }


def squeue_flags(arguments: Sequence[str]) -> argparse.Namespace:
    """Raises ValueError for what only the client can answer."""
    parser = _Parser(add_help=False)
    parser.add_argument("-j", "--jobs", "--job")
    parser.add_argument("-h", "--noheader", action="store_true")
    parser.add_argument("-o", "--format", default=slurm_tables.SQUEUE_FORMAT)
    parser.add_argument("-O", "--Format", dest="fields")
    parser.add_argument(
        "-l", "--long", action="store_const", dest="format", const=slurm_tables.SQUEUE_LONG_FORMAT
    )
    args = parser.parse_args(arguments)
    args.format = slurm_tables.long_format(args.fields) if args.fields else args.format
    slurm_tables.lines([], args.format, True)
    return args


def _squeue(arguments: list[str], job: Allocation, folder: RunFolder, given: Variables) -> bool:
    args = squeue_flags(arguments)
    if job.is_named(args.jobs):
        print("\n".join(slurm_tables.lines([fields(job, folder, given)], args.format, not args.noheader)))
    return job.is_named(args.jobs)


def _scancel(arguments: list[str], job: Allocation, folder: RunFolder) -> bool:
    parser = _Parser(add_help=False)
    parser.add_argument("job")
    parser.add_argument("-s", "--signal", type=_signal, default=signal.SIGKILL)
    parser.add_argument("-b", "--batch", action="store_true")
    parser.add_argument("-f", "--full", action="store_true")
    parser.add_argument("-Q", "--quiet", action="store_true")
    args = parser.parse_args(arguments)
    if not job.is_named(args.job):
        return False
    if args.signal == signal.SIGKILL:
        local_socket.tell_fault(folder.socket, Report(reasons.CANCELLED, "the job ran scancel"), None)
        return True
    if not (runner := runfolder.read(allocation.runner_path(folder))):
        raise ValueError("a signal can be sent only from the job's first node")
    from mpibootstrap.agent.process import process_tree

    below = process_tree.tree(root=int(runner))
    script = [node.process for node in below[:1] if args.batch or args.full]
    process_tree.send([*script, *([] if args.batch else process_tree.forwarders(below))], args.signal)
    return True


def _signal(text: str) -> int:
    try:
        return (
            signal.Signals(int(text))
            if text.isdecimal()
            else signal.Signals[f"SIG{text.upper().removeprefix('SIG')}"]
        )
    except KeyError:
        raise ValueError(text) from None
