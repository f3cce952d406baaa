"""Finds a namespace's workspace, and the user's folder on it."""

import contextlib
import hashlib
import re
from typing import NamedTuple

from mpibootstrap.client.backends.api_errors import explain, explained
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.users import login_name
from mpibootstrap.errors import InvalidJob, NotFound
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import CLAIMS, NODES
from mpibootstrap.model.spec import Json

LABEL = "mpibootstrap.dev/workspace"
DEFAULT_NAME = "mpibootstrap-workspace"
SHARED = "ReadWriteMany"
HOSTNAME = "kubernetes.io/hostname"


class Claim(NamedTuple):
    name: str
    # The cluster's only node, where the claim cannot be shared between nodes.
    node: str = ""


def find(cluster: Cluster, name: str = "") -> Claim | None:
    """The one of that name, or else the labelled one. Raises InvalidJob for one that cannot serve."""
    try:
        if name:
            found = [cluster.api.get(CLAIMS, cluster.namespace, mounts.claim_name(name))]
        else:
            found = cluster.api.list(CLAIMS, cluster.namespace, f"{LABEL}=true").items
    except ApiError as error:
        if error.status == 404:
            raise NotFound(
                f"The workspace is {name}, but namespace {cluster.namespace} has no PersistentVolumeClaim of "
                "that name. `kubectl get pvc` shows them."
            ) from None
        if error.status != 403:
            raise explain(error, cluster.namespace) from error
        # A user who may not look is taken at their word. Each pod checks that it sees the upload.
        return Claim(name) if name else None
    found = [each for each in found if name or "deletionTimestamp" not in each["metadata"]]
    if len(found) > 1:
        names = ", ".join(each["metadata"]["name"] for each in found)
        raise InvalidJob(f"Several claims have the label {LABEL}: {names}. Choose one with --workspace.")
    return checked(cluster, found[0]) if found else None


def checked(cluster: Cluster, claim: Json) -> Claim:
    name, modes = claim["metadata"]["name"], claim["spec"].get("accessModes", [])
    if SHARED in modes:
        return Claim(name)
    if "ReadWriteOnce" in modes and (node := only_node(cluster)):
        return Claim(name, node)
    raise InvalidJob(
        f"The workspace {name} is {', '.join(modes)}, so nodes cannot share it. It must be {SHARED}, "
        f"unless the cluster has one node and you may list nodes. Remove its label {LABEL}, "
        "and run: mpibootstrap workspace create --name NAME"
    )


def only_node(cluster: Cluster) -> str:
    """Its host name. Empty where there are several, or the user may not see them."""
    with contextlib.suppress(ApiError):
        nodes = next(cluster.api.pages(NODES)).items
        return str(nodes[0]["metadata"]["labels"].get(HOSTNAME, "")) if len(nodes) == 1 else ""
    return ""


def user(cluster: Cluster) -> str:
    """From both of the user's names: many people are root on their machine, or share one kubeconfig."""
    with explained(cluster.namespace):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}
        return folder_name(login_name(), cluster.api.create(review)["status"]["userInfo"].get("username", ""))


def folder_name(login: str, in_cluster: str) -> str:
    # AWS's tools put the time into the name of each session.
    steady = re.sub(r"(botocore-session|aws-go-sdk)-\d+$", r"\1", in_cluster)
    digest = hashlib.sha256(ascii((login, steady)).encode()).hexdigest()[:10]
    return f"{re.sub(r'[^a-z0-9]+', '-', login.lower()).strip('-')[:32] or 'user'}-{digest}"
