"""The labels and names of what a job owns."""

from mpibootstrap.model.spec import JobSpec, Json

# What Kubernetes takes as the name of a Secret or a claim.
OBJECT_NAME = r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?"

JOB_LABEL = "mpibootstrap.dev/job"
ATTEMPT_LABEL = "mpibootstrap.dev/attempt"
# How often the job had given its pods back. It tells the pods of one attempt from those that they replace.
RETURNS_LABEL = "mpibootstrap.dev/returns"
ROLE_LABEL = "mpibootstrap.dev/role"
MEMBER_LABEL = "mpibootstrap.dev/member"

# Names the job's container. Admission may put a sidecar in front of it, so its position proves nothing.
CONTAINER_ANNOTATION = "mpibootstrap.dev/container"
INIT_CONTAINER = "mpibootstrap"


def attempt_name(job: JobSpec, attempt: int) -> str:
    """For what one attempt owns. It holds the job's UID, so an object of this name can only be ours."""
    return f"{job.name[:20].rstrip('-')}-{job.uid.replace('-', '') or 'uid'}-{attempt}"


def metadata(job: JobSpec, name: str) -> Json:
    meta: Json = {"name": name, "namespace": job.namespace, "labels": {JOB_LABEL: job.name}}
    if job.uid:
        meta["ownerReferences"] = [owner(job.api_version, job.kind, job.name, job.uid)]
    return meta


def owner(api_version: str, kind: str, name: str, uid: str) -> Json:
    identity = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}
    return {**identity, "controller": True, "blockOwnerDeletion": True}
