"""mpibootstrap list"""

import argparse
from itertools import compress
from typing import get_args

from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import formats
from mpibootstrap.client import users
from mpibootstrap.client.backends.base import Job
from mpibootstrap.model import arrays, requests
from mpibootstrap.model.status import Phase

_HEADER = ("NAMESPACE", "NAME", "PHASE", "READY", "RESTARTS", "EXIT", "AGE", "OUTPUTS", "MESSAGE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="JOB", help="only this job, or this array and its tasks")
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="list every namespace's jobs")
    add = parser.add_argument
    add(
        "--state",
        type=_states,
        metavar="PHASE,...",
        help="only jobs in these phases, or live or finished ones",
    )
    add("-l", "--selector", default="", metavar="LABELS", help="only jobs with these labels, as for kubectl")
    add("-u", "--user", metavar="NAME", help="only jobs that were submitted under this login name")
    add("--me", action="store_const", dest="user", const=users.login_name(), help="only yours")
    options.add_output(parser, "print the objects")
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)
    found = [cluster.get(args.name)] if args.name else cluster.jobs(args.all_namespaces, args.selector)
    if args.name and found[0].is_array:
        tasks = cluster.jobs(
            labels=f"{arrays.LABEL}={found[0].name},{args.selector}".rstrip(","), with_tasks=True
        )
        found += sorted(tasks, key=lambda job: job.task or ())
    jobs = [
        job
        for job in found
        if args.state is None or job.status.phase in args.state
        if args.user in (None, job.manifest["metadata"].get("annotations", {}).get(requests.USER))
    ]
    jobs.sort(key=lambda job: job.status.finished)
    if args.output:
        formats.print_all((job.manifest for job in jobs), args.output)
    elif jobs:
        shown = {
            "NAMESPACE": args.all_namespaces,
            "OUTPUTS": any(formats.outputs(job.status) for job in jobs),
        }
        columns = [shown.get(title, True) for title in _HEADER]
        print(formats.table([list(compress(row, columns)) for row in (_HEADER, *map(_row, jobs))]))
    else:
        none = "No such jobs" if args.state or args.selector or args.user else "No jobs"
        formats.note(f"{none}." if args.all_namespaces else f"{none} in namespace {cluster.namespace}.")
    return 0


def _row(job: Job) -> tuple[str, ...]:
    status, meta = job.status, job.manifest["metadata"]
    return (
        job.namespace,
        job.title,
        "Deleting" if "deletionTimestamp" in meta else status.phase,
        status.ready or "-",
        str(status.restarts),
        "-" if status.exit_code is None else str(status.exit_code),
        formats.age(meta["creationTimestamp"]),
        formats.outputs(status) or "-",
        f"{status.message}; warning: {status.warning}"
        if status.warning and not status.final_failure
        else status.message,
    )


def _states(text: str) -> set[str]:
    phases, ended = get_args(Phase), {"Succeeded", "Failed"}
    known = {each.lower(): {each} for each in phases} | {"live": {*phases} - ended, "finished": ended}
    if unknown := [each for each in text.split(",") if each.lower() not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
    return {phase for each in text.split(",") for phase in known[each.lower()]}
