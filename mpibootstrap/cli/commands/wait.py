"""mpibootstrap wait"""

import argparse

from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.foreground import exit_code
from mpibootstrap.client.backends.base import Notice
from mpibootstrap.deadline import Deadline

# As timeout(1) exits.
_TIMED_OUT = 124


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help="the jobs")
    add("--running", action="store_true", help="return as soon as they run")
    add("--timeout", type=options.seconds, metavar="SECONDS", help="then exit 124 (default: no limit)")
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster, deadline = options.connect(args), Deadline(args.timeout)
    jobs, code = options.for_each(args.names, cluster.get)
    for job in jobs:
        for event in cluster.watch(job, deadline):
            if isinstance(event, Notice):
                formats.note(f"{job.title}: {event.text}")
            elif (job := event).status.phase == "Running" and args.running:
                break
        status = job.status
        why = formats.cause(status.final_failure) if status.final_failure else status.warning
        formats.note(f"{job.title}: {status.phase}: {why or status.message}".rstrip(": "))
        if status.finished:
            code = code or exit_code(status)
        elif not (args.running and status.phase == "Running"):
            formats.note(f"{job.title}: stopped waiting after {args.timeout:g} s. The job goes on")
            code = code or _TIMED_OUT
    return code
