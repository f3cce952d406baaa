"""The flags with which squeue, sacct and scancel choose jobs."""

import argparse
import contextlib
import math
import re
import time
from collections.abc import Iterator, Sequence

from mpibootstrap.batch.job import ID_LABEL
from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import slurm_rows
from mpibootstrap.client import users
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.errors import InvalidJob
from mpibootstrap.protocol import slurm_syntax
from mpibootstrap.protocol.slurm_tables import STATES, Fields


def add_arguments(parser: argparse.ArgumentParser, **spellings: Sequence[str]) -> None:
    """spellings: of name, partition, state and nodes, which differ between those commands."""
    add = parser.add_argument
    add(
        "-u",
        "--user",
        type=listed,
        metavar="NAME,...",
        help="only jobs that were submitted under these names",
    )
    add("--me", action="store_const", dest="user", const=[users.login_name()], help="only yours")
    add(*spellings["name"], dest="name", type=listed, metavar="NAME,...", help="only with these job names")
    add(
        *spellings["partition"],
        dest="partition",
        type=listed,
        metavar="NAME,...",
        help="only in these partitions",
    )
    add(
        *spellings["state"],
        dest="state",
        type=_states,
        metavar="STATE,...",
        help="only in these states, such as PD,R",
    )
    add("-A", "--account", "--accounts", type=listed, metavar="NAME,...", help="only with these accounts")
    hosts = options.read_with(slurm_syntax.expand)
    add(*spellings["nodes"], dest="nodes", type=hosts, metavar="LIST", help="only jobs on any of these pods")
    add_cluster(parser)


def add_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-M", "--clusters", metavar="NAME", help="no effect; --context chooses the cluster")
    options.add_cluster(parser, short=False)


def add_jobs(parser: argparse.ArgumentParser, *flags: str) -> None:
    parser.add_argument(
        *flags, dest="jobs", type=listed, action="extend", metavar="ID,...", help="only these jobs or tasks"
    )


def chosen(
    cluster: Cluster, args: argparse.Namespace, states: Sequence[str], one_by_one: bool = False
) -> list[tuple[Job, Fields]]:
    """The oldest first. states: where no flag gives any."""
    wanted = {
        "User": args.user,
        "JobName": args.name,
        "Partition": args.partition,
        "Account": args.account,
        "State": args.state or states,
    }
    return [
        (job, row)
        for job, row in rows(cluster, args.jobs or (), one_by_one)
        if all(given is None or row[key] in given for key, given in wanted.items())
        and (not args.nodes or set(args.nodes) & set(slurm_syntax.expand(row["Hosts"])))
    ]


def rows(cluster: Cluster, ids: Sequence[str], one_by_one: bool = False) -> list[tuple[Job, Fields]]:
    """With no IDs, of every job."""
    # So that polling a few jobs does not read all the others.
    numbers = {each.partition("_")[0] for each in ids}
    known = numbers and all(re.fullmatch("[0-9]{1,18}", each) for each in numbers) and len(numbers) < 100
    jobs = cluster.jobs(labels=f"{ID_LABEL} in ({','.join(numbers)})", with_tasks=True) if known else []
    if not known or numbers - {job.manifest["metadata"]["labels"][ID_LABEL] for job in jobs}:
        jobs = cluster.jobs(with_tasks=True)
    created = {job.name: job.manifest["metadata"]["creationTimestamp"] for job in jobs}

    def order(row: tuple[Job, Fields]) -> tuple[str, str, float]:
        name, index = row[0].task or (row[0].name, math.inf)
        return created.get(name, ""), name, index

    found = sorted(
        slurm_rows.of(jobs, time.time(), one_by_one or any("_" in each for each in ids)), key=order
    )
    wanted = set(ids)
    return [
        (job, row)
        for job, row in found
        if not wanted
        or wanted & {row["JobID"], row["JobIDRaw"], row["ArrayJobId"], job.name, (job.task or [""])[0]}
    ]


@contextlib.contextmanager
def formatting(command: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidJob(f"{command}: {error}.") from None


def listed(text: str) -> list[str]:
    return text.split(",")


def _states(text: str) -> list[str]:
    known = {word: [state] for state, short in STATES.items() for word in (state, short)}
    # Slurm has these too, and no job here is ever in them.
    known |= {
        "ALL": [*STATES],
        **{word: [word] for word in ("CG", "COMPLETING", "S", "SUSPENDED", "RQ", "REQUEUED")},
    }
    if unknown := [word for word in listed(text.upper()) if word not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(STATES)}")
    return [state for word in listed(text.upper()) for state in known[word]]
