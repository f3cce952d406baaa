"""A connection to a pod that has a workspace: a job's launcher, its transfer pod, or a helper job's."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.manifest import builder, mounts
from mpibootstrap.client.transfer import connection
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.errors import ClusterError, Error
from mpibootstrap.model import requests, transfer_pod
from mpibootstrap.model.pods import RESTRICTED
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import workspace
from mpibootstrap.protocol.file_transfer import Message, Stream

AGENT_UID = 65532
# With no UID, OpenShift gives one of the namespace's range.
IDENTITIES: tuple[Json, ...] = ({"runAsUser": AGENT_UID}, {})
_HELPER = "helper"
_TOP_HINT = f"The claim's root must have a folder {workspace.TOP} of mode 777."

_Result = TypeVar("_Result")


class Blocked(Exception):
    """Files of these UIDs are in the way."""

    def __init__(self, owners: Iterable[int]) -> None:
        self.owners = {int(each) for each in owners}


def ask(stream: Stream, op: str, **fields: object) -> Stream:
    stream.send(version=workspace.VERSION, op=op, **fields)
    return stream


def ask_about(stream: Stream, op: str, paths: Iterable[str], **fields: object) -> Stream:
    """One message could not hold all of the paths."""
    ask(stream, op, **fields)
    for path in paths:
        stream.send(path=path)
    stream.send(end=True)
    return stream


def unblocked(answer: Message) -> Message:
    if answer.get("owners"):
        raise Blocked(answer["owners"])
    return answer


@contextlib.contextmanager
def connect(cluster: Cluster, job: Job, observer: Observer) -> Iterator[Stream]:
    files = job.spec.files
    assert files
    title = f"The workspace {files.workspace}"
    # A running job's own pod is there at once, and needs no more quota. An agent from its image may be older.
    running = job.status.phase == "Running" and job.spec.inject_agent and not job.is_array
    if running and cluster.get(job.name).status.phase == "Running":
        container = job.spec.roles[0].container["name"]
        with connection.stream_to(
            cluster, job.launcher, container, ["workspace", workspace.USER_DIR], title
        ) as stream:
            yield stream
        return
    words = ["workspace", f"{workspace.CLAIM_DIR}/{workspace.TOP}/{files.user}", workspace.CLAIM_DIR]
    # Until the upload has ended, whoever made the job keeps its pod.
    with (
        contextlib.nullcontext() if job.status.store == "Uploading" else connection.keeping_pod(cluster, job)
    ):
        name = connection.await_pod(cluster, job, observer)["metadata"]["name"]
        with connection.stream_to(cluster, name, transfer_pod.CONTAINER, words, title) as stream:
            yield stream


def run(
    cluster: Cluster, job: Job, what: str, observer: Observer, work: Callable[[Stream], _Result]
) -> _Result:
    """Does the work again after a break, and after the owners of what it found Blocked have made way."""
    files, opened = job.spec.files, set[int]()
    assert files

    def once() -> _Result:
        with connect(cluster, job, observer) as stream:
            unblocked(ask(stream, "enter").receive())
            return work(stream)

    while True:
        try:
            return connection.resuming(once, what, observer)
        except Blocked as blocked:
            if not (owners := blocked.owners - opened):
                raise ClusterError(
                    f"The {what} failed: on the workspace {files.workspace}, files of UID "
                    f"{min(blocked.owners)} stay closed to others. Wait for its jobs to end. {_TOP_HINT}"
                ) from None
            for owner in owners:
                _open_up(cluster, job, owner, observer)
            opened |= owners


def call(cluster: Cluster, job: Job, what: str, observer: Observer, op: str, **fields: object) -> Message:
    """One request that needs no folder of the user's, again after a break."""

    def once() -> Message:
        with connect(cluster, job, observer) as stream:
            return ask(stream, op, **fields).receive()

    return connection.resuming(once, what, observer)


def _open_up(cluster: Cluster, job: Job, owner: int, observer: Observer) -> None:
    files = job.spec.files
    assert files
    observer.wait(f"Making the workspace's files of UID {owner} writable")
    try:
        with helper(
            cluster, files.workspace, files.user, observer, [{"runAsUser": owner}], job.manifest
        ) as theirs:
            call(cluster, theirs, "change of modes", observer, "open_up")
    except connection.PodRefused as refusal:
        raise connection.PodRefused(
            f"On the workspace {files.workspace}, files of UID {owner} are in the way, and no pod may run as "
            f"that UID to open them. Ask an administrator to do that. {_TOP_HINT} {refusal}"
        ) from None


@contextlib.contextmanager
def helper(
    cluster: Cluster,
    claim: str,
    user: str,
    observer: Observer,
    identities: Iterable[Json] = IDENTITIES,
    like: Json | None = None,
    affinity: Json | None = None,
    early: Callable[[Json], object] | None = None,
) -> Iterator[Job]:
    """A job that never starts, for the sake of its transfer pod.

    It has the first of the identities that is admitted. like: a manifest whose pods are admitted here.
    """
    refusal: Error = ClusterError("no identity was tried")
    for identity in identities:
        job = cluster.create(_manifest(claim, user, identity, like, affinity))
        try:
            with connection.keeping_pod(cluster, job, _HELPER):
                job = cluster.await_pickup(job)
                try:
                    connection.await_pod(cluster, job, observer, early=early)
                except connection.PodRefused as error:
                    refusal = error
                    continue
                yield job
                return
        finally:
            # If this fails, the controller ends it for its silent client, and then its time to live.
            with contextlib.suppress(Error):
                cluster.delete(job)
    raise refusal


def _manifest(claim: str, user: str, identity: Json, like: Json | None, affinity: Json | None) -> Json:
    manifest = builder.parallel_job(["true"], image=transfer_pod.NO_IMAGE, cpu="500m", memory="512Mi")
    manifest["metadata"] = {
        "generateName": "workspace-",
        "annotations": {requests.HELPER: "true", requests.TRANSFER_PREFIX + _HELPER: "0"},
    }
    spec = manifest["spec"]
    spec["files"] = {"path": mounts.SPARE_PATH, "workspace": claim, "user": user}
    spec["runPolicy"] = {"ttlSecondsAfterFinished": 0}
    pod = spec["template"]["spec"]
    if like:
        theirs = copy.deepcopy(like["spec"]["template"])
        spec["template"]["metadata"] = theirs.get("metadata", {})
        pod |= {
            key: theirs["spec"][key]
            for key in (*transfer_pod.INHERITED, "nodeSelector")
            if key in theirs["spec"]
        }
    pod["securityContext"] = {**identity, "runAsNonRoot": identity.get("runAsUser") != 0}
    # OpenShift gives every pod an fsGroup, and the kubelet would then go through the whole claim.
    pod["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch"
    pod["containers"][0]["securityContext"] = dict(RESTRICTED)
    if affinity:
        pod["affinity"] = affinity
    return manifest
