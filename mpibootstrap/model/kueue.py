"""A job's Workload, and what its admission adds to the pods.

The controller does for a ParallelJob what Kueue's own integrations do for theirs: it makes one Workload, and
makes pods only while that is admitted. Pod groups would not do, since a group's Workload goes with its pods.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from mpibootstrap.model import gang, names
from mpibootstrap.model.spec import ControllerConfig, JobSpec, Json, Role

GROUP = "kueue.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_LABEL = f"{GROUP}/priority-class"
TIME_LABEL = f"{GROUP}/max-exec-time-seconds"
JOB_UID_LABEL = f"{GROUP}/job-uid"
# Takes the jobs of its namespace that name no queue.
DEFAULT_QUEUE = "default"
FINALIZER = f"{GROUP}/managed"

# Tells Kueue that a pod's owner decides when it runs. Kueue still gates it, but makes no Workload for it.
ADMITTED = {f"{GROUP}/pod-suspending-parent": "mpibootstrap"}
_ADMISSION_GATE, _TOPOLOGY_GATE = f"{GROUP}/admission", f"{GROUP}/topology"
_WORKLOAD_ANNOTATION = f"{GROUP}/workload"

# On a Workload: what it was made from, and that it is inactive because the job wants no quota for now.
SPEC_ANNOTATION = "mpibootstrap.dev/spec-hash"
REQUEST_ANNOTATION = "mpibootstrap.dev/request"
PAUSED_ANNOTATION = "mpibootstrap.dev/paused"

_FOR_SCHEDULING = (
    "affinity",
    "hostNetwork",
    "nodeSelector",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
)
_TOPOLOGY_FIELDS = {
    "required-topology": "required",
    "preferred-topology": "preferred",
    "group-name": "podSetGroupName",
    "slice-required-topology": "podSetSliceRequiredTopology",
}


class Request(NamedTuple):
    queue: str
    priority_class: str
    max_seconds: str

    @property
    def text(self) -> str:
        return ",".join(self)


def request(job: JobSpec, config: ControllerConfig, has_default_queue: bool = False) -> Request | None:
    """None where the job goes to no queue of Kueue's through us. Kueue itself admits Kubeflow's kinds."""
    policy = job.run_policy.scheduling_policy
    for_volcano = config.gang_scheduler == gang.VOLCANO and gang.wanted(job, config)
    sources = (
        job.labels,
        {} if for_volcano else {QUEUE_LABEL: policy.queue, PRIORITY_LABEL: policy.priority_class},
        *(role.template.get("metadata", {}).get("labels", {}) for role in job.roles),
        {QUEUE_LABEL: DEFAULT_QUEUE} if has_default_queue else {},
    )
    labels = (QUEUE_LABEL, PRIORITY_LABEL, TIME_LABEL)
    wanted = Request(*(next((each[label] for each in sources if each.get(label)), "") for label in labels))
    return wanted if wanted.queue and not job.is_kubeflow_object else None


def workload_name(job: JobSpec) -> str:
    return f"paralleljob-{job.name}-{job.uid[:8]}"


def workload(job: JobSpec, wanted: Request, spec_hash: str, priority_class: Json | None) -> Json:
    """priority_class: the WorkloadPriorityClass or PriorityClass that applies, if any."""
    meta = names.metadata(job, workload_name(job))
    meta["labels"][JOB_UID_LABEL] = job.uid
    meta["annotations"] = {SPEC_ANNOTATION: spec_hash, REQUEST_ANNOTATION: wanted.text}
    for role in job.roles:
        for_autoscaler = (
            each for each in _annotations(role).items() if each[0].startswith(f"provreq.{GROUP}/")
        )
        meta["annotations"].update(for_autoscaler)
    reference = priority_class and {
        "group": priority_class["apiVersion"].partition("/")[0],
        "kind": priority_class["kind"],
        "name": priority_class["metadata"]["name"],
    }
    spec = {
        "queueName": wanted.queue,
        "podSets": [_pod_set(role) for role in job.roles],
        "priority": priority_class.get("value", 0) if priority_class else 0,
        "priorityClassRef": reference,
        "maximumExecutionTimeSeconds": int(wanted.max_seconds) if wanted.max_seconds else None,
    }
    return {"apiVersion": API_VERSION, "kind": "Workload", "metadata": meta, "spec": spec}


def _annotations(role: Role) -> dict[str, str]:
    return dict(role.template.get("metadata", {}).get("annotations", {}))


def _pod_set(role: Role) -> Json:
    """With no command or variable, which may be large and which Kueue's administrators need not see."""
    given = role.template["spec"]
    spec = {key: given[key] for key in _FOR_SCHEDULING if key in given}
    for part in ("containers", "initContainers"):
        kept = ("name", "image", "resources", "restartPolicy")
        spec[part] = [{key: each[key] for key in kept if key in each} for each in given.get(part, ())]
    pod_set = {"name": role.name, "count": role.count, "template": {"spec": spec}}
    stated = {key.removeprefix(f"{GROUP}/podset-"): value for key, value in _annotations(role).items()}
    topology: Json = {field: stated[key] for key, field in _TOPOLOGY_FIELDS.items() if key in stated}
    if "unconstrained-topology" in stated:
        topology["unconstrained"] = stated["unconstrained-topology"] == "true"
    if "slice-size" in stated:
        topology["podSetSliceSize"] = int(stated["slice-size"])
    return {**pod_set, "topologyRequest": topology} if topology else pod_set


def flavor_names(admitted: Json) -> set[str]:
    assignments = admitted["status"]["admission"]["podSetAssignments"]
    return {name for each in assignments for name in each.get("flavors", {}).values()}


def admit(pod: Json, admitted: Json, flavors: Sequence[Json]) -> None:
    """Puts the pod where its Workload has quota: by the flavors, the admission checks and the topology."""
    meta, spec, status = pod["metadata"], pod["spec"], admitted["status"]
    role = meta["labels"][names.ROLE_LABEL]
    assignment = next(each for each in status["admission"]["podSetAssignments"] if each["name"] == role)
    changes = [
        {
            "nodeSelector": each["spec"].get("nodeLabels", {}),
            "tolerations": each["spec"].get("tolerations", []),
        }
        for each in flavors
        if each["metadata"]["name"] in assignment.get("flavors", {}).values() and each.get("spec")
    ]
    for check in status.get("admissionChecks", ()):
        changes += [each for each in check.get("podSetUpdates", ()) if each["name"] == role]
    for change in copy.deepcopy(changes):
        meta["labels"] |= change.get("labels", {})
        meta["annotations"] |= change.get("annotations", {})
        spec["nodeSelector"] = {**spec.get("nodeSelector", {}), **change.get("nodeSelector", {})}
        spec["tolerations"] = [*spec.get("tolerations", ()), *change.get("tolerations", ())]
    meta["labels"] |= {
        f"{GROUP}/podset": role,
        f"{GROUP}/local-queue-name": admitted["spec"]["queueName"][:63],
    }
    meta["annotations"] |= ADMITTED
    if "topologyAssignment" in assignment:
        # Kueue lifts this gate, as it gives each pod its place.
        meta["annotations"][_WORKLOAD_ANNOTATION] = admitted["metadata"]["name"]
        spec["schedulingGates"] = [*spec.get("schedulingGates", ()), {"name": _TOPOLOGY_GATE}]
        if not any(
            key.startswith(f"{GROUP}/podset-") and key.endswith("-topology") for key in meta["annotations"]
        ):
            meta["annotations"][f"{GROUP}/podset-unconstrained-topology"] = "true"


def gates_to_lift(pod: Json) -> tuple[str, ...]:
    """Those that Kueue's webhook has put on a pod that needs no admission of its own."""
    annotations = pod["metadata"].get("annotations", {})
    ours = [_ADMISSION_GATE] + [_TOPOLOGY_GATE] * (_WORKLOAD_ANNOTATION not in annotations)
    gates = (gate["name"] for gate in pod["spec"].get("schedulingGates", ()))
    return tuple(gate for gate in gates if gate in ours and ADMITTED.items() <= annotations.items())
