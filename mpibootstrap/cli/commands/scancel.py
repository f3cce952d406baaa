"""mpibootstrap scancel"""

import argparse
import re
from collections import defaultdict

from mpibootstrap.cli.flags import options, slurm_filters
from mpibootstrap.client import remote_exec, users
from mpibootstrap.client.backends import tasks
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.errors import InvalidJob
from mpibootstrap.protocol import indexes, slurm_tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("jobs", nargs="*", metavar="ID", help="the jobs, or tasks such as 12345678_3 or 12345678_[3-9]")
    add("-s", "--signal", metavar="NAME", help="send this signal to the tasks of srun, and cancel nothing")
    add(
        "-b",
        "--batch",
        action="store_const",
        dest="whom",
        const=["-b"],
        default=[],
        help="send it to the script",
    )
    add("-f", "--full", action="store_const", dest="whom", const=["-f"], help="send it to both")
    add("-Q", "--quiet", action="store_true", help="no effect, since a job that has ended is no error")
    slurm_filters.add_arguments(
        parser,
        name=("-n", "--name"),
        partition=("-p", "--partition"),
        state=("-t", "--state"),
        nodes=("-w", "--nodelist"),
    )


def run(args: argparse.Namespace) -> int:
    filtered = args.user or args.name or args.partition or args.state or args.account or args.nodes
    if not (args.jobs or filtered):
        raise InvalidJob("Say which jobs to cancel: their IDs, or --me, --name, --partition or --state.")
    cluster, words = options.connect(args), [each for word in args.jobs for each in _expanded(word)]
    named, code = options.for_each((word.partition("_")[0] for word in words), cluster.get)
    if words and not named:
        return code
    # In Slurm only an administrator can cancel another user's job, so a filter alone reaches only yours.
    args.user, args.jobs = args.user or (None if named else [users.login_name()]), words
    found = [job for job, _ in slurm_filters.chosen(cluster, args, slurm_tables.LIVE, one_by_one=True)]
    if args.signal and args.signal.upper().removeprefix("SIG") not in ("KILL", "9"):
        for job in (job for job in found if job.status.phase == "Running"):
            code |= remote_exec.as_the_script(cluster.api, job, ["scancel", "-s", args.signal, *args.whom])
        return code
    _cancel(cluster, found)
    return code


def _cancel(cluster: Cluster, jobs: list[Job]) -> None:
    """An array's tasks in one request, so that none starts in place of another."""
    chosen = defaultdict(set)
    for job in jobs:
        if job.task:
            chosen[job.task[0]].add(job.task[1])
        else:
            cluster.cancel(job, 0)
    for array, of_array in chosen.items():
        tasks.cancel(cluster.api, cluster.get(array), frozenset(of_array))


def _expanded(word: str) -> list[str]:
    if not (found := re.fullmatch(r"([^,]+)_\[([^%]*)(%\d+)?\]", word)):
        return word.split(",")
    with slurm_filters.formatting("scancel"):
        return [f"{found[1]}_{index}" for index in indexes.parse(found[2])]
