"""The flags and the steps that bring a folder to a job, for every command that submits one."""

import argparse
import os
from pathlib import Path

from mpibootstrap.cli import options
from mpibootstrap.client import mounts
from mpibootstrap.client.backend import Backend, Job
from mpibootstrap.errors import InvalidJob
from mpibootstrap.model.spec import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add(
        "--volume",
        action="append",
        metavar="CLAIM:PATH",
        help="mount a PersistentVolumeClaim in every pod, read-only with :ro; repeatable",
    )
    add("--store-claim", metavar="CLAIM", help="keep the uploaded folder and the outputs on this claim")
    add(
        "--keep-days",
        type=options.at_least(1),
        metavar="N",
        help="how long outputs can be fetched after the job ends (default: 7)",
    )


def declare(manifest: Json, folder: Path | None, args: argparse.Namespace) -> str:
    """Edits the manifest, and returns the folder's path as the pods see it."""
    for volume in args.volume or ():
        mounts.add_volume(manifest, volume)
    if folder is None:
        if args.store_claim or args.keep_days:
            raise InvalidJob("--store-claim and --keep-days are for a job with a folder. Add --upload DIR.")
        return ""
    if not folder.is_dir():
        raise InvalidJob(f"Cannot upload {folder}: it is not a folder.")
    path = os.path.abspath(folder)
    if getattr(args, "local", False):
        mounts.start_in(manifest, path)
        return path
    return mounts.add_folder(manifest, path, args.store_claim, args.keep_days and args.keep_days * 86400)


def submit(backend: Backend, manifest: Json, folder: Path | None) -> Job:
    """Returns once the job no longer needs this process."""
    return backend.await_pickup(backend.create(manifest))
