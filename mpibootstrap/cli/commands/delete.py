"""mpibootstrap delete"""

import argparse

from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.progress import Meter
from mpibootstrap.client.backends.base import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="the jobs")
    parser.add_argument(
        "--discard-outputs", action="store_true", help="also if outputs that were not fetched go with a job"
    )
    options.add_timeout(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)

    def begin(name: str) -> Job:
        job = cluster.get(name)
        with Meter() as meter:
            cluster.before_delete(
                job, args.timeout, meter, "" if args.discard_outputs else "--discard-outputs"
            )
        cluster.delete(job)
        return job

    jobs, code = options.for_each(args.names, begin)
    for job in jobs:
        cluster.await_gone(job, args.timeout)
        print(f"{job.name} {'is being deleted' if args.timeout == 0 else 'deleted'}")
    kept = (job.manifest["spec"].get("files", {}) for job in jobs)
    for folder in sorted(
        {files["folder"] for files in kept if files.get("workspace") and files.get("folder")}
    ):
        formats.note(f"The job's folder stays on the workspace. See: mpibootstrap workspace list /{folder}")
    return code
