"""mpibootstrap delete"""

import argparse

from mpibootstrap.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="the jobs")
    options.add_timeout(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)
    # All are looked up first, so that a mistyped name deletes nothing.
    jobs = [cluster.get(name) for name in dict.fromkeys(args.names)]
    for job in jobs:
        cluster.cancel(job)
    for job in jobs:
        cluster.await_gone(job, args.timeout)
        print(f"{job.name} {'is being deleted' if args.timeout == 0 else 'deleted'}")
    return 0
