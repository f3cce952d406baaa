"""mpibootstrap.dev/v1alpha1 ParallelJob to JobSpec."""

import re
from typing import Any

from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds import array_schema, files_schema, start_after_schema, template
from mpibootstrap.kinds import paralleljob_schema as schema
from mpibootstrap.kinds.kubeflow import kubeflow_roles
from mpibootstrap.kinds.openapi import OPEN, conform, field, record, show
from mpibootstrap.model import requests, resources
from mpibootstrap.model.spec import MAX_NAME_LENGTH, Elastic, JobSpec, Json, Role, RunPolicy, SchedulingPolicy

GROUP = "mpibootstrap.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "ParallelJob"
PLURAL = "paralleljobs"

_TEXT_MAP = field("object", additionalProperties=field("string"))
_METADATA = {
    **{name: field("string") for name in ("name", "generateName", "namespace", "uid")},
    "labels": _TEXT_MAP,
    "annotations": _TEXT_MAP,
    "ownerReferences": {OPEN: True},
    "finalizers": {OPEN: True},
}
LOOSE_METADATA = record("", _METADATA)
_JOB = record(
    "",
    {
        "apiVersion": field("string", enum=[API_VERSION]),
        "kind": field("string", enum=[KIND]),
        "metadata": record("", _METADATA, required=["name"]),
        "spec": schema.SPEC,
    },
    required=["metadata", "spec"],
)


def to_spec(obj: Json, any_name: bool = False) -> JobSpec:
    """Raises InvalidJob, naming the field."""
    # A stored job may hold fields of a newer CRD, and must outlive that upgrade.
    stored = isinstance(obj.get("metadata"), dict) and bool(obj["metadata"].get("uid"))
    obj = conform(obj, _JOB, "", strict=not stored)
    meta, spec = obj["metadata"], obj["spec"]
    job = JobSpec(
        API_VERSION,
        KIND,
        meta["name"] if any_name else _name(meta["name"]),
        meta.get("namespace") or "default",
        meta.get("uid", ""),
        _roles(meta["name"], spec),
        num_proc_per_node=_procs(spec["numProcPerNode"]),
        launch=spec["launch"],
        setup=spec.get("setup", ""),
        backend=spec.get("backend", ""),
        master_port=spec["masterPort"],
        pod_policy="Elastic" if "elastic" in spec else "Gang",
        elastic=_elastic(spec["elastic"]) if "elastic" in spec else None,
        files=files_schema.to_files(spec),
        ssh_port=spec["ssh"]["port"],
        pinned_host_key=spec["ssh"]["hostKeyChecking"] == "Pinned",
        inject_agent=spec["agent"]["source"] == "Inject",
        strict_placement=spec["strictPlacement"],
        isolate=spec.get("isolate"),
        labels=meta.get("labels", {}),
        run_policy=_run_policy(spec["runPolicy"]),
        start_after=start_after_schema.to_start_after(meta["name"], spec),
        array=array_schema.to_array(meta["name"], spec),
        followed=requests.FOLLOWED in meta.get("annotations", {}),
    )
    resources.slots(job, job.roles[-1])
    for rule in schema.CROSS_RULES:
        if not rule.holds(spec):
            raise InvalidJob(f"spec.{rule.field} {rule.message}.")
    if job.reuses_pods and "$(MPIBOOTSTRAP_ATTEMPT)" in re.sub(
        r"\$\$", "", str([role.template for role in job.roles])
    ):
        raise InvalidJob(
            "With restartMode: InPlace, $(MPIBOOTSTRAP_ATTEMPT) in the template would keep its first value. "
            "Read the variable in your program or shell."
        )
    return kubeflow_roles.applied(job, spec) if "kubeflow" in spec else job


def _name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH or not re.fullmatch(schema.NAME_PATTERN, name):
        raise InvalidJob(f"metadata.name {schema.NAME_RULE}. It is {show(name)}.")
    return name


def _procs(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value in schema.PROC_WORDS or (type(value) is int and 1 <= value <= schema.MAX_PROCS_PER_NODE):
        return value
    unquote = " Leave out the quotes." if isinstance(value, str) and value.isdigit() else ""
    raise InvalidJob(f"spec.numProcPerNode {schema.PROCS_RULE}, not {show(value)}.{unquote}")


def _elastic(given: Json) -> Elastic:
    return Elastic(given["minNodes"], given["maxNodes"], given["maxRestarts"])


def _roles(name: str, spec: Json) -> tuple[Role, ...]:
    template.check(spec["template"], "spec.template")
    nodes = Role("node", spec["template"], spec["numNodes"], name)
    if "launcher" not in spec:
        return (nodes,)
    own = spec["launcher"]["template"]
    template.check(own, "spec.launcher.template")
    return Role("launcher", own, 1, f"{name}-launcher", numbered=False, runs_ranks=False), nodes


def _run_policy(policy: Json) -> RunPolicy:
    scheduling = policy.get("schedulingPolicy", {})
    template.check_amounts(scheduling.get("minResources", {}), "spec.runPolicy.schedulingPolicy.minResources")
    return RunPolicy(
        backoff_limit=policy["backoffLimit"],
        disruption_limit=policy["disruptionLimit"],
        fail_on_exit_codes=tuple(policy.get("failOnExitCodes", ())),
        active_deadline_seconds=policy.get("activeDeadlineSeconds"),
        time_limit_seconds=policy.get("timeLimitSeconds", 0),
        stall_timeout_seconds=policy.get("stallTimeoutSeconds", 0),
        startup_timeout_seconds=policy["startupTimeoutSeconds"],
        ttl_seconds_after_finished=policy.get("ttlSecondsAfterFinished"),
        clean_pod_policy=policy["cleanPodPolicy"],
        restart_mode=policy["restartMode"],
        suspend=policy["suspend"],
        scheduling_policy=SchedulingPolicy(
            min_available=scheduling.get("minAvailable"),
            min_resources=scheduling.get("minResources"),
            queue=scheduling.get("queue", ""),
            priority_class=scheduling.get("priorityClass", ""),
            schedule_timeout_seconds=scheduling.get("scheduleTimeoutSeconds"),
        ),
    )
