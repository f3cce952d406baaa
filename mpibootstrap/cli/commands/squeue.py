"""mpibootstrap squeue"""

import argparse
import time

from mpibootstrap.cli.flags import options, slurm_filters
from mpibootstrap.errors import NotFound
from mpibootstrap.model import times
from mpibootstrap.protocol import slurm_tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    slurm_filters.add_jobs(parser, "-j", "--jobs", "--job")
    add("-h", "--noheader", action="store_true", help="leave out the heading")
    add("-o", "--format", help="as in Slurm, such as '%%.10i %%T'")
    add(
        "-O",
        "--Format",
        dest="format",
        type=options.read_with(slurm_tables.long_format),
        metavar="FIELDS",
        help="such as JobID,TimeLeft",
    )
    add(
        "-l",
        "--long",
        action="store_const",
        dest="format",
        const=slurm_tables.SQUEUE_LONG_FORMAT,
        help="with the time limit",
    )
    add("-S", "--sort", default="", metavar="LETTERS", help="by these fields of --format, such as P,-M")
    add("--start", action="store_true", help="only waiting jobs; Kubernetes cannot tell when they will start")
    add("-r", "--array", action="store_true", help="a row for each waiting task of an array")
    add("-a", "--all", action="store_true", help="no effect, since no partition is hidden")
    slurm_filters.add_arguments(
        parser,
        name=("-n", "--name"),
        partition=("-p", "--partition"),
        state=("-t", "--states"),
        nodes=("-w", "--nodelist"),
    )


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)
    states = ["PENDING"] if args.start else slurm_tables.LIVE
    form = args.format or (slurm_tables.SQUEUE_START_FORMAT if args.start else slurm_tables.SQUEUE_FORMAT)
    rows = [row for _, row in slurm_filters.chosen(cluster, args, states, args.array)]
    # Scripts poll one job until squeue fails, which it does once Slurm has forgotten that job.
    ended = cluster.get(args.jobs[0]).status.completion_time if len(args.jobs or ()) == 1 and not rows else ""
    if ended and time.time() > times.seconds(ended) + slurm_tables.MIN_JOB_AGE:
        raise NotFound(f"Invalid job id specified: {args.jobs[0]} has ended. See: mpibootstrap sacct")
    with slurm_filters.formatting("squeue"):
        lines = slurm_tables.lines(slurm_tables.ordered(rows, args.sort), form, not args.noheader)
    if args.format == slurm_tables.SQUEUE_LONG_FORMAT and not args.noheader:
        print(time.ctime())
    for line in lines:
        print(line)
    return 0
