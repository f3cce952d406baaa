"""mpibootstrap workspace"""

import argparse
import os

from mpibootstrap.cli.flags import file_flags, options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.progress import Meter, size
from mpibootstrap.client import sitefile
from mpibootstrap.client.backends import permissions
from mpibootstrap.client.backends.cluster_files import ClusterBackend
from mpibootstrap.client.workspace import claims, contents, setup
from mpibootstrap.errors import InvalidJob, NotFound

_PATH = "a folder, as this machine or a job calls it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False
        )

    create = action("create", "make the namespace's workspace, and prove that nodes share it")
    create.add_argument("--storage-class", metavar="NAME", help="default: one that is known to share")
    create.add_argument("--size", default=setup.SIZE, help="default: %(default)s")
    create.add_argument("--name", default=claims.DEFAULT_NAME, help="the claim's name (default: %(default)s)")
    check = action("check", "prove that nodes share the workspace's writes and locks")
    listing = action("list", "show what you have on the workspace")
    listing.add_argument("path", nargs="?", default="/", metavar="DIR", help=f"{_PATH} (default: all)")
    fetch = action("fetch", "bring back what jobs wrote in a folder, also after they were deleted")
    fetch.add_argument("path", nargs="?", default=".", metavar="DIR", help=f"{_PATH} (default: this one)")
    fetch.add_argument("--to", metavar="DIR", help="default: that folder on this machine, which must exist")
    free = action("free", "remove a folder from the workspace; yours on this machine stays")
    free.add_argument("path", metavar="DIR", help=f"{_PATH}, or / for all that you have there")
    free.add_argument("--discard-outputs", action="store_true", help="also if outputs were not fetched")
    for each in (check, listing, fetch, free):
        each.add_argument(
            "--workspace", metavar="CLAIM", help="default: the site file's, or the labelled one"
        )
        each.add_argument("--site", metavar="FILE", help="the site file, or none")
    for each in (create, check, listing, fetch, free):
        options.add_cluster(each)


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)
    permissions.require(cluster, permissions.FOR_FILES)
    with file_flags.interruptible(), Meter("fetching") as meter:
        lines = _act(args, cluster, meter)
    print("\n".join(lines))
    return 0


def _act(args: argparse.Namespace, cluster: ClusterBackend, meter: Meter) -> list[str]:
    if args.action == "create":
        return [f"{args.name}: {setup.create(cluster, args.name, args.storage_class, args.size, meter)}"]
    site = None if args.workspace else sitefile.find(args.site, cluster)
    claim = claims.find(cluster, args.workspace or (site.workspace if site else ""))
    if not claim:
        raise NotFound(
            f"Namespace {cluster.namespace} has no workspace. Make one with: mpibootstrap workspace create"
        )
    if args.action == "check":
        return [f"{claim.name}: {setup.check(cluster, claim, meter)}"]
    path = contents.path_of(args.path)
    if args.action == "fetch":
        if not args.to and not (path and os.path.isdir(f"/{path}")):
            raise InvalidJob(f"Say where on this machine the outputs in /{path} go, with --to DIR.")
        return file_flags.account(
            contents.fetch(cluster, claim, path, os.path.abspath(args.to or f"/{path}"), meter)
        )
    if args.action == "free":
        rows = contents.free(cluster, claim, path, args.discard_outputs, meter).rows
        if not (count := sum(row.files for row in rows)):
            return [f"You have no files in /{path}. `mpibootstrap workspace list` shows your folders."]
        freed = size(sum(row.size for row in rows))
        return [f"freed {count} file{'s' * (count != 1)} ({freed}) in the workspace's copy of /{path}"]
    usage = contents.usage(cluster, claim, path, meter)
    table = [(row.folder, str(row.files), size(row.size), str(row.unfetched)) for row in usage.rows]
    return [
        formats.table([("FOLDER", "FILES", "SIZE", "UNFETCHED"), *table])
        if table
        else f"You have no files {f'in /{path}' if path else 'on the workspace'}.",
        f"{claim.name}: {size(usage.free)} of {size(usage.size)} free",
    ]
