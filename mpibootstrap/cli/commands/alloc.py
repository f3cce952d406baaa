"""mpibootstrap alloc"""

import argparse
import random
import signal
import sys
from pathlib import Path

from mpibootstrap.batch.job import IDS
from mpibootstrap.cli.flags import file_flags, options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.progress import Progress
from mpibootstrap.client import remote_exec
from mpibootstrap.client.backends.base import Backend, Job, Notice
from mpibootstrap.client.manifest import builder
from mpibootstrap.errors import Error
from mpibootstrap.protocol import slurm_syntax
from mpibootstrap.protocol.batch import Batch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--image", help="an image that has MPI and /bin/sh (default: the site file's)")
    options.add_pods(parser)
    add(
        "-t",
        "--time",
        type=options.slurm_time,
        default=3600,
        metavar="TIME",
        help="how long to hold them once ready, as in Slurm: 30, 1:30:00, 2-12, unlimited (default: 60)",
    )
    add("--name", help="the allocation's name (default: alloc- and a number)")
    add("--upload", type=Path, metavar="DIR", help="a folder for the pods; each exec brings its edits over")
    add("--detach", action="store_true", help="return before the pods are ready")
    add("--dry-run", action="store_true", help="print the ParallelJob and submit nothing")
    file_flags.add_arguments(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    number = random.SystemRandom().choice(IDS)
    name = f"alloc-{number}" if args.name is None else args.name
    manifest = builder.parallel_job(name=name, **options.shape(args), **options.pods(args))
    options.mark_own_variables(manifest, args)
    if args.namespace:
        manifest["metadata"]["namespace"] = args.namespace
    cluster = options.connect(args)
    folder = file_flags.declare(manifest, args, cluster)
    settings = Batch(
        job_id=number,
        job_name=name,
        submit_dir=folder,
        workdir=folder,
        nodes=args.nodes or 1,
        partition=args.partition or "",
        counted=args.nproc_per_node is not None,
        ntasks_per_node=args.nproc_per_node if isinstance(args.nproc_per_node, int) else None,
        gpus_per_node=int((args.gpu or "0").rpartition("=")[2]),
        time_limit=args.time or None,
    )
    remote_exec.hold(manifest, settings)
    if args.dry_run:
        options.print_dry_run(manifest)
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    job = cluster.await_pickup(file_flags.submit(cluster, manifest, args.upload))
    if not args.detach:
        try:
            await_running(cluster, job)
        except KeyboardInterrupt:
            # Or the pods would be held later, with nobody expecting them.
            cluster.delete(job)
            formats.note(f"{name}: cancelled")
            raise
        held = f"for {slurm_syntax.clock(args.time)}" if args.time else "with no time limit"
        formats.note(
            f"{name}: ready {held}. Use: mpibootstrap exec {name} -- COMMAND. "
            f"Free the pods with: mpibootstrap cancel {name}"
        )
    print(name)
    return 0


def await_running(cluster: Backend, job: Job, quiet: bool = False) -> Job:
    """The job's own start-up timeout bounds the wait."""
    progress = Progress()
    try:
        for event in cluster.watch(job):
            if isinstance(event, Notice):
                progress.say(f"{job.name}: {event.text}")
                continue
            job = event
            if job.status.phase == "Running":
                return job
            if not (job.status.finished or (quiet and not sys.stderr.isatty())):
                progress.show(f"{job.name}: {job.status.phase}: {job.status.message}".rstrip(": "))
    finally:
        progress.clear()
    failure = job.status.final_failure
    raise Error(f"{job.name}: Failed: {formats.cause(failure) if failure else job.status.message}")
