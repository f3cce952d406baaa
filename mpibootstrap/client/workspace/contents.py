"""What the user has on a workspace, apart from any job: see it, fetch it and free it."""

import os

from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.transfer.download import Fetched
from mpibootstrap.client.transfer.observer import Observer, some
from mpibootstrap.client.workspace import claims, in_use, listing, session
from mpibootstrap.client.workspace.claims import Claim
from mpibootstrap.client.workspace.fetch import fetch as fetch_folder
from mpibootstrap.client.workspace.listing import Usage
from mpibootstrap.client.workspace.session import ask
from mpibootstrap.errors import Error, InvalidJob, describe
from mpibootstrap.protocol import workspace
from mpibootstrap.protocol.file_transfer import Stream
from mpibootstrap.protocol.workspace import below


def path_of(given: str) -> str:
    """Below the user's folder, from a path as this machine or a job's pod has it."""
    if below(given, workspace.USER_DIR):
        return os.path.normpath(given).removeprefix(workspace.USER_DIR)[1:]
    return os.path.realpath(given)[1:]


def usage(cluster: Cluster, claim: Claim, path: str, observer: Observer) -> Usage:
    with session.helper(cluster, claim.name, claims.user(cluster), observer) as job:
        return session.run(cluster, job, "listing", observer, lambda stream: listing.usage(stream, [path]))


def fetch(cluster: Cluster, claim: Claim, path: str, to: str, observer: Observer) -> Fetched:
    with session.helper(cluster, claim.name, claims.user(cluster), observer) as job:
        try:
            return fetch_folder(cluster, job, to, observer, path)
        except OSError as error:
            raise Error(
                f"Cannot write the outputs in {to}: {describe(error)}. Choose another folder with --to DIR."
            ) from None


def free(cluster: Cluster, claim: Claim, path: str, discard_outputs: bool, observer: Observer) -> Usage:
    """Returns what was there."""
    user = claims.user(cluster)
    jobs = in_use.unfinished(cluster, claim.name, user)

    def work(stream: Stream) -> Usage:
        uses = listing.folders(stream)
        if busy := [job.name for job in jobs if in_use.needs(job, path, uses)]:
            raise InvalidJob(
                f"Nothing was freed: /{path} is in use by {some(busy)}. Wait for that, or cancel it."
            )
        found = listing.usage(stream, [path], writing=True)
        if (unfetched := sum(row.unfetched for row in found.rows)) and not discard_outputs:
            raise InvalidJob(
                f"Nothing was freed: /{path} holds outputs that were not fetched ({unfetched}). Get them "
                f"with `mpibootstrap workspace fetch /{path} --to DIR`, or give --discard-outputs."
            )
        ask(stream, "free", path=path).receive()
        return found

    with session.helper(cluster, claim.name, user, observer) as job:
        return session.run(cluster, job, "removal", observer, work)
