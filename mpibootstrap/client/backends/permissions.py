"""Asks the cluster what the user may do, before anything is made."""

import contextlib
from collections.abc import Iterable

from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.errors import ClusterError, InvalidJob, NotFound
from mpibootstrap.kinds import paralleljob
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import CLAIMS
from mpibootstrap.model.spec import Json

# A verb, a group and a resource.
Right = tuple[str, str, str]

# An exec over a websocket is a get, and since Kubernetes 1.35 also a create.
FOR_EXEC: tuple[Right, ...] = (("get", "", "pods/exec"), ("create", "", "pods/exec"))
FOR_FILES: tuple[Right, ...] = (("get", "", "pods"), ("list", "", "pods"), *FOR_EXEC)


def missing(cluster: Cluster, rights: Iterable[Right]) -> list[str]:
    def allowed(verb: str, group: str, name: str) -> bool:
        resource, _, part = name.partition("/")
        wish = {"namespace": cluster.namespace, "verb": verb, "group": group, "resource": resource}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "metadata": {}}
        answer = cluster.api.create({**review, "spec": {"resourceAttributes": {**wish, "subresource": part}}})
        return bool(answer["status"]["allowed"])

    return [f"{verb} {name}" for verb, group, name in rights if not allowed(verb, group, name)]


def grant(cluster: Cluster) -> str:
    command = f"kubectl create rolebinding NAME -n {cluster.namespace} --clusterrole edit --user YOU"
    return f"Ask an administrator to run: {command}"


def require(cluster: Cluster, rights: Iterable[Right]) -> None:
    with explained(cluster.namespace):
        lacking = missing(cluster, rights)
    if lacking:
        raise ClusterError(
            f"Nothing was submitted. To upload and fetch files you must be allowed to {', '.join(lacking)} "
            f"in namespace {cluster.namespace}. {grant(cluster)}"
        )


def require_claims(cluster: Cluster, claims: Iterable[str]) -> None:
    """A pod would wait for a mistyped claim for ever. A user who may not look is given the benefit."""
    for claim in sorted(claims):
        try:
            cluster.api.get(CLAIMS, cluster.namespace, claim)
        except ApiError as error:
            if error.status == 404:
                raise NotFound(
                    f"There is no PersistentVolumeClaim {claim} in namespace {cluster.namespace}. "
                    "`kubectl get pvc` shows them."
                ) from None


def require_submitter(cluster: Cluster, account: str) -> None:
    """Only some users may ask about another account. For the others, a lack shows when the script submits."""
    user = f"system:serviceaccount:{cluster.namespace}:{account}"
    groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{cluster.namespace}"]
    wish = {
        "namespace": cluster.namespace,
        "verb": "create",
        "group": paralleljob.GROUP,
        "resource": paralleljob.PLURAL,
    }
    review: Json = {"apiVersion": "authorization.k8s.io/v1", "kind": "LocalSubjectAccessReview"}
    review |= {
        "metadata": {"namespace": cluster.namespace},
        "spec": {"user": user, "groups": groups, "resourceAttributes": wish},
    }
    with contextlib.suppress(ApiError):
        if not cluster.api.create(review)["status"]["allowed"]:
            raise InvalidJob(
                f"Nothing was submitted: the script reaches other jobs, and the service account {account} "
                f"may not create any. Ask an administrator to run: kubectl create rolebinding NAME "
                f"-n {cluster.namespace} --clusterrole edit --serviceaccount {cluster.namespace}:{account}"
            )
