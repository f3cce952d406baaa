"""mpibootstrap salloc"""

import argparse
import os
from collections.abc import Iterable, Sequence

from mpibootstrap.batch import reading
from mpibootstrap.cli.commands.alloc import await_running
from mpibootstrap.cli.flags import file_flags, options, sbatch_flags
from mpibootstrap.cli.output import formats, terminal
from mpibootstrap.cli.output.progress import Meter
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.manifest import batch_script, manifests, overrides
from mpibootstrap.protocol import reasons

# These need a script.
ONLY_FOR_SBATCH = ("array", "output", "error", "input", "open-mode", "wait", "parsable", "hold", "requeue")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS] [COMMAND...]"
    sbatch_flags.add_job_flags(parser, "Slurm's flags", ONLY_FOR_SBATCH)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="default: a shell")


def run(args: argparse.Namespace) -> int:
    command = args.command[args.command[:1] == ["--"] :]
    return in_new_allocation(args, args.options, command, command[0] if command else "interactive")


def in_new_allocation(
    args: argparse.Namespace,
    flags: Iterable[tuple[str, str]],
    command: Sequence[str],
    name: str,
    tty: bool = True,
) -> int:
    """Runs the command on the first node. The allocation ends with it, also if this process is killed."""
    cluster, folder = options.connect(args), batch_script.current_folder()
    given = batch_script.submission("", os.path.basename(name), name, ())
    request = reading.read("", [*flags, ("no-requeue", "")])
    with Meter() as meter:
        manifest = batch_script.manifest(
            cluster, given, request, folder, file_flags.choice(args, cluster), meter
        )
    overrides.apply(manifest, **options.extras(args))
    job = cluster.await_pickup(
        file_flags.submit(
            cluster, manifests.prepare(manifest, args.namespace)[0], folder, request.has("quiet")
        )
    )
    try:
        with file_flags.interruptible():
            job = await_running(cluster, job, quiet=request.has("quiet"))
        if not request.has("quiet"):
            formats.note(f"Granted job allocation {given.job_id}")
        code = terminal.run_in(cluster, job, job.launcher, command, {}, tty)
    except BaseException:
        cluster.cancel(job, 0)
        raise
    *_, job = (each for each in cluster.watch(job) if isinstance(each, Job))
    if (failure := job.status.final_failure) and failure.reason != reasons.COMMAND_FAILED:
        formats.note(f"{job.name}: {formats.cause(failure)}")
    fetched = file_flags.fetch(cluster, job, folder, release=True, quiet=request.has("quiet"))
    return code or int(not fetched or job.status.phase == "Failed")
