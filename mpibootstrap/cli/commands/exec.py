"""mpibootstrap exec"""

import argparse
import contextlib

from mpibootstrap.cli.commands.alloc import await_running
from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import formats, terminal
from mpibootstrap.cli.output.progress import Meter
from mpibootstrap.client import remote_exec
from mpibootstrap.errors import Error, InvalidJob


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS] NAME [-- COMMAND...]"
    add = parser.add_argument
    add("name", metavar="NAME", help="a running job, or an allocation from alloc")
    add("--pod", "--node", help="where to run it, by the pod's name or number (default: the launcher)")
    add("--env", action="append", metavar="NAME[=VALUE]", help="set a variable, or pass on yours; repeatable")
    add("--no-upload", action="store_true", help="leave an allocation's copy of the folder as it is")
    options.add_cluster(parser)
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="default: a shell")


def run(args: argparse.Namespace) -> int:
    command = _command(args)
    variables = dict(map(options.variable, args.env or ()))
    cluster = options.connect(args)
    job = cluster.get(args.name)
    pod = job.pod(args.pod)
    remote_exec.require_live(job)
    if job.status.phase != "Running":
        job = await_running(cluster, job)
    # Edits must not reach a job that is at work on the files.
    if remote_exec.is_allocation(job) and not args.no_upload:
        with Meter(f"{job.name}: uploading") as meter:
            cluster.push(job, meter)
    code = terminal.run_in(cluster, job, pod, command, variables)
    if code > 128:
        # A signal may have come from a preemption or the like, of which the command knows nothing.
        with contextlib.suppress(Error):
            status = cluster.get(job.name).status
            if status.failure and status.failure != job.status.failure:
                formats.note(f"{job.name}: {formats.cause(status.failure)}")
    return code


def _command(args: argparse.Namespace) -> list[str]:
    """Flags may also stand between the name and --, as with kubectl."""
    words: list[str] = args.command
    if not words or not words[0].startswith("-"):
        return words
    end = words.index("--") if "--" in words else len(words)
    name = args.name
    args._parser.parse_args([*words[:end], name], args)
    if args.name != name:
        raise InvalidJob(f"Put -- in front of the command: mpibootstrap exec {name} [FLAGS] -- {args.name}")
    return words[end + 1 :]
