"""The job of one task of an array."""

import copy
from typing import NamedTuple

from mpibootstrap.model import names, requests
from mpibootstrap.model.spec import Json
from mpibootstrap.model.status import Failure, JobStatus
from mpibootstrap.protocol import indexes

LABEL = "mpibootstrap.dev/array"
INDEX_LABEL = "mpibootstrap.dev/array-index"
# On a task that its array has suspended, and will resume. One that the user suspended stays so.
HELD = "mpibootstrap.dev/held-by-array"
# What asks something of the array itself.
_NOT_INHERITED = (
    requests.CANCEL,
    requests.CANCEL_TASKS,
    requests.FOLLOWED,
    requests.TRANSFER_PREFIX,
    "kubectl.kubernetes.io/",
)


class Task(NamedTuple):
    """What an array needs to know of a task's job."""

    # The array's UID.
    array: str
    suspended: bool = False
    held: bool = False
    cancelling: bool = False
    exit_code: int | None = None
    failure: Failure | None = None

    @classmethod
    def of(cls, obj: Json, status: JobStatus) -> "Task | None":
        meta = obj["metadata"]
        owners = [each["uid"] for each in meta.get("ownerReferences", ()) if each.get("controller")]
        if not owners or LABEL not in meta.get("labels", {}):
            return None
        suspended, held = obj["spec"]["runPolicy"]["suspend"], HELD in meta.get("annotations", {})
        return cls(
            owners[0], suspended, held, requests.of(meta).cancel, status.exit_code, status.final_failure
        )


def task_name(array: str, index: int) -> str:
    return f"{array}-{index}"


def task(array: Json, index: int) -> Json:
    """From the array's manifest."""
    meta, spec = array["metadata"], copy.deepcopy(array["spec"])
    for name in ("array", "startAfter"):
        spec.pop(name, None)
    # Tasks go when their array goes.
    (spec.get("runPolicy") or {}).pop("ttlSecondsAfterFinished", None)
    for holder in filter(None, (spec, spec.get("launcher"))):
        container = holder["template"]["spec"]["containers"][0]
        # First, so that the user's variables and arguments can refer to it.
        container["env"] = [{"name": indexes.VARIABLE, "value": str(index)}, *(container.get("env") or ())]
    notes = {
        key: each for key, each in meta.get("annotations", {}).items() if not key.startswith(_NOT_INHERITED)
    }
    own = {
        "name": task_name(meta["name"], index),
        **({"namespace": meta["namespace"]} if "namespace" in meta else {}),
        "labels": {**meta.get("labels", {}), LABEL: meta["name"], INDEX_LABEL: str(index)},
        "annotations": notes | {requests.UPLOADED: requests.NO_UPLOAD},
    }
    return {"apiVersion": array["apiVersion"], "kind": array["kind"], "metadata": own, "spec": spec}


def held_task(array: Json, index: int) -> Json:
    """As the controller makes it. It may run only once the array's status records it."""
    made, meta = task(array, index), array["metadata"]
    made["metadata"]["ownerReferences"] = [
        names.owner(array["apiVersion"], array["kind"], meta["name"], meta["uid"])
    ]
    made["metadata"]["annotations"][HELD] = "true"
    made["spec"]["runPolicy"]["suspend"] = True
    return made
