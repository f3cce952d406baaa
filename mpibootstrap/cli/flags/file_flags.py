"""The flags and the steps that bring a folder to a job, for every command that submits one."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output.progress import Meter, size
from mpibootstrap.client import sitefile
from mpibootstrap.client.backends.base import Backend, Choice, Folder, Job
from mpibootstrap.client.manifest import builder, mounts, overrides
from mpibootstrap.client.transfer.download import Fetched
from mpibootstrap.errors import ClusterError, InvalidJob
from mpibootstrap.model.spec import Json

_LISTED = 10
_NO_IMAGE = "Say what to run: --image IMAGE for a cluster, --local for this machine, or -f FILE."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("files")
    add = group.add_argument
    add(
        "--volume",
        action="append",
        metavar="CLAIM:PATH",
        help="mount a PersistentVolumeClaim in every pod, read-only with :ro; repeatable",
    )
    add(
        "--workspace",
        metavar="CLAIM",
        help="share the folder on this claim (default: the site file's, or the labelled one)",
    )
    add(
        "--files",
        choices=("shared", "copies"),
        help="shared: all nodes have one folder; copies: each has its own (default: shared)",
    )
    options.add_site(group)
    add("--store-claim", metavar="CLAIM", help="with copies: keep the folder and the outputs on this claim")
    add(
        "--keep-days",
        type=options.at_least(1),
        metavar="N",
        help="with copies: how long outputs can be fetched after the job ends (default: 7)",
    )


def choice(args: argparse.Namespace, backend: Backend) -> Choice:
    site = sitefile.find(args.site, backend, Meter() if args.dry_run else None)
    keep = args.keep_days and args.keep_days * 86400
    return Choice(site, args.workspace, args.files, args.store_claim, keep, args.volume or (), args.dry_run)


def declare(manifest: Json, args: argparse.Namespace, backend: Backend, from_flags: bool = True) -> str:
    """Edits the manifest for the partition, --volume and --upload. Returns the folder's path in the pods."""
    needs_site = from_flags or args.partition or args.upload is not None
    try:
        chosen = choice(args, backend) if needs_site else Choice()
    except ClusterError as error:
        raise InvalidJob(f"{_NO_IMAGE} {error}") if from_flags and not args.image else error from None
    builder.in_partition(manifest, chosen.site, args.partition, from_flags and backend.runs_images)
    # Again, since a partition may name a queue.
    overrides.set_queue(manifest, args.queue, args.priority_class)
    if backend.runs_images and next(mounts.pods(manifest))["containers"][0]["image"] == overrides.NO_IMAGE:
        raise InvalidJob(_NO_IMAGE)
    for volume in args.volume or ():
        mounts.add_volume(manifest, volume)
    if args.upload is not None:
        with Meter() as meter:
            return backend.place(manifest, mounts.folder_path(args.upload), chosen, meter).path
    if args.store_claim or args.keep_days or args.workspace or args.files:
        raise InvalidJob(
            "--workspace, --files, --store-claim and --keep-days need a folder. Add --upload DIR."
        )
    return ""


def submit(backend: Backend, manifest: Json, folder: Folder | None, quiet: bool = False) -> Job:
    with interruptible(), Meter("uploading", quiet) as meter:
        return backend.submit(manifest, folder, meter)


def fetch(backend: Backend, job: Job, folder: Folder | None, release: bool, quiet: bool = False) -> bool:
    """Says what it did, and returns whether that was everything."""
    with interruptible(), Meter(f"{job.name}: fetching", quiet) as meter:
        fetched = backend.fetch(job, folder, meter, release)
        for line in [*fetched.missing] if quiet and not fetched.renamed else account(fetched):
            meter.note(f"{job.name}: {line}")
    return not fetched.missing


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """So that a transfer that is told to stop leaves no waiting job and no part of a file."""
    main = threading.current_thread() is threading.main_thread()
    numbers = [
        each for each in (signal.SIGTERM, signal.SIGHUP) if main and signal.getsignal(each) == signal.SIG_DFL
    ]
    for number in numbers:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def account(fetched: Fetched) -> list[str]:
    count, there = len(fetched.written), len(fetched.unchanged)
    named = f": {', '.join(fetched.written)}" if 0 < count <= _LISTED else ""
    lines = [f"fetched {count} file{'s' * (count != 1)} ({size(fetched.size)}) into {fetched.folder}{named}"]
    lines[0] += f"; {there} {'was' if there == 1 else 'were'} there already" if there else ""
    lines += [f"{name}: {why}" for name, why in list(fetched.renamed.items())[:_LISTED]]
    if len(fetched.renamed) > _LISTED:
        lines.append(f"{len(fetched.renamed) - _LISTED} more files have their node's number in their name")
    return lines + fetched.notes + fetched.missing
