"""Makes a workspace, and proves that nodes share it."""

import contextlib
import os
import re
from collections.abc import Callable

from mpibootstrap.client.backends.api_errors import explain, explained
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.transfer import connection
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.client.workspace import claims, provisioners, session
from mpibootstrap.client.workspace.claims import Claim
from mpibootstrap.client.workspace.session import ask
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import ClusterError, Error, InvalidJob
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import CLAIMS, EVENTS, Resource
from mpibootstrap.model import resources
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol.file_transfer import Message, ProtocolError, Stream

SIZE = "100Gi"

_CLASSES = Resource("storage.k8s.io/v1", "storageclasses")
# A new volume belongs to root, and no pod may be root here. Where it can, the kubelet gives it to the group.
_IDENTITIES: tuple[Json, ...] = (
    {"runAsUser": session.AGENT_UID, "fsGroup": session.AGENT_UID},
    {},
)
# For an autoscaler to add a second node.
_SECOND_NODE_SECONDS = 120


def create(cluster: Cluster, name: str, storage_class: str | None, size: str, observer: Observer) -> str:
    """Returns what was proved. The claim gets its label only then, and is deleted if the proof fails."""
    try:
        if resources.quantity(size) < 1 << 20:
            raise ValueError
    except ValueError:
        raise InvalidJob(f"--size must be a size such as 100Gi or 2Ti, not {size!r}.") from None
    if existing := claims.find(cluster):
        raise InvalidJob(
            f"Namespace {cluster.namespace} has the workspace {existing.name} already. "
            "`mpibootstrap workspace check` tests it."
        )
    node = claims.only_node(cluster)
    storage_class, shared = _choose(cluster, storage_class, bool(node))
    spec = {
        "accessModes": [claims.SHARED if shared else "ReadWriteOnce"],
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": size}},
    }
    meta = {"name": mounts.claim_name(name), "namespace": cluster.namespace}
    try:
        made = cluster.api.create(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": spec}
        )
    except ApiError as error:
        if error.reason == "AlreadyExists":
            raise InvalidJob(
                f"A claim {name} exists already. Choose another --name, or make that one the workspace with: "
                f"kubectl label pvc {name} {claims.LABEL}=true"
            ) from None
        raise explain(error, cluster.namespace) from error
    try:
        proved = check(cluster, Claim(name, node), observer, made)
        with explained(cluster.namespace):
            cluster.api.patch(
                CLAIMS, cluster.namespace, name, {"metadata": {"labels": {claims.LABEL: "true"}}}
            )
    except BaseException:
        with contextlib.suppress(Error):
            cluster.api.delete(CLAIMS, cluster.namespace, name, made["metadata"]["uid"])
            observer.note(f"the claim {name} was deleted again")
        raise
    return f"{size} of the storage class {storage_class}; {proved}"


def _choose(cluster: Cluster, given: str | None, one_node: bool) -> tuple[str, bool]:
    """A storage class, and whether to ask it for a shared volume."""
    try:
        classes = cluster.api.list(_CLASSES).items
    except ApiError as error:
        if given and error.status == 403:
            return given, not one_node
        raise explain(
            error, cluster.namespace, "Name one that nodes can share with --storage-class."
        ) from error
    names = [each["metadata"]["name"] for each in classes]
    if given and given not in names:
        raise InvalidJob(f"There is no storage class {given}. The cluster has: {', '.join(names) or 'none'}.")
    sharing = provisioners.sharing([each for each in classes if given in (None, each["metadata"]["name"])])
    if given or sharing:
        return given or sharing, bool(sharing) or not one_node
    if one_node and (ordinary := provisioners.default(classes)):
        return ordinary, False
    raise ClusterError(
        f"No storage class is known to give a volume that nodes share ({', '.join(names) or 'none exists'}). "
        f"Ask an administrator to install {provisioners.to_install(classes)}. "
        "If one of those classes can share after all, name it with --storage-class."
    )


def check(cluster: Cluster, claim: Claim, observer: Observer, new: Json | None = None) -> str:
    """Returns what was proved, or raises ClusterError. new: the claim, if it was just made."""
    user, nodes = claims.user(cluster), list[str]()
    identities = _IDENTITIES if new else session.IDENTITIES
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(
            session.helper(cluster, claim.name, user, observer, identities, early=_provisioning(cluster, new))
        )
        session.run(cluster, first, "test", observer, lambda _: None)
        nodes.append(connection.await_pod(cluster, first, observer)["spec"]["nodeName"])
        alone = claim.node or claims.only_node(cluster)
        second = stack.enter_context(
            session.helper(
                cluster,
                claim.name,
                user,
                observer,
                affinity=None if alone else _not_on(nodes[0]),
                early=_second_node(),
            )
        )
        nodes.append(connection.await_pod(cluster, second, observer)["spec"]["nodeName"])
        one, other = (stack.enter_context(session.connect(cluster, job, observer)) for job in (first, second))
        try:
            ask(other, "enter").receive()
            fault = _fault(one, other)
        except ProtocolError as error:
            raise ClusterError(f"The test of {claim.name} broke off: {error}. Try it again.") from None
    where = " and ".join(dict.fromkeys(nodes))
    if fault:
        raise ClusterError(
            f"The claim {claim.name} fails on {where}: {fault}, or choose another --storage-class."
        )
    return f"two pods on {where} saw each other's writes and locks"


def _fault(one: Stream, other: Stream) -> str:
    """What the two do not share, and how to mend that. Empty if nothing."""
    token = os.urandom(8).hex()

    def turn(stream: Stream, **orders: object) -> Message:
        return ask(stream, "share", token=token, **orders).receive()

    first, second = turn(one, write="0", lock=True), turn(other, lock=True)
    stale = False
    for size, (writer, reader) in enumerate([(one, other), (other, one)] * 3, 2):
        turn(writer, write=str(size) * size)
        stale |= turn(reader)["text"] != str(size) * size
    turn(one, remove=True)
    if second["text"] != "0":
        return "they do not see each other's writes. Check that all nodes mount the same storage"
    if stale:
        return (
            "one read a file's old content after the other had written and closed it, so jobs would give "
            "wrong results. Turn off the caches of the file system's clients"
        )
    for kind, result in first["locks"].items():
        if (result, second["locks"][kind]) != ("taken", "busy"):
            return (
                f"they do not share {kind} locks ({'both took one' if result == 'taken' else result}), which "
                "MPI-IO and HDF5 need. Mount NFS without nolock or local_lock, and Lustre with flock"
            )
    return ""


def _not_on(node: str) -> Json:
    term = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [node]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def _second_node() -> Callable[[Json], None]:
    deadline = Deadline(_SECOND_NODE_SECONDS)

    def look(pod: Json) -> None:
        if pod and not pod["spec"].get("nodeName") and deadline.passed:
            why = "".join(each.get("message", "") for each in pod["status"].get("conditions", ()))
            raise ClusterError(
                f"No second node took a pod with the claim, so sharing cannot be tested: {why}"
            )

    return look


def _provisioning(cluster: Cluster, claim: Json | None) -> Callable[[Json], None]:
    """A provisioner that refuses a claim says so only in its events, and would be waited for in vain."""

    def look(pod: Json) -> None:
        if claim and not pod.get("spec", {}).get("nodeName"):
            with contextlib.suppress(ApiError):
                fields = f"involvedObject.uid={claim['metadata']['uid']},reason=ProvisioningFailed"
                for event in cluster.api.list(EVENTS, cluster.namespace, fields=fields).items:
                    # Slow provisioners report that they timed out, and go on.
                    if not re.search("DeadlineExceeded|Aborted|Unavailable", event["message"]):
                        raise ClusterError(f"The storage class gave no volume: {event['message']}")

    return look
