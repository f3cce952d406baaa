"""The fields of a ParallelJob's spec: the one source of the CRD, offline validation and the reference."""

from mpibootstrap.kinds import template
from mpibootstrap.kinds.openapi import INT_OR_STRING, RULES, array, choice, field, integer, record
from mpibootstrap.model.spec import MAX_NAME_LENGTH, MAX_NODES, JobSpec, Json, RunPolicy

MAX_PROCS_PER_NODE = 4096
PROC_WORDS = ("auto", "cpu", "gpu")
PROCS_RULE = f"must be a whole number from 1 to {MAX_PROCS_PER_NODE}, or auto, cpu or gpu"

NAME_PATTERN = "^[a-z]([-a-z0-9]*[a-z0-9])?$"
NAME_RULE = (
    f"must have at most {MAX_NAME_LENGTH} lower-case letters, digits and hyphens, start with a letter "
    "and not end with a hyphen, because it becomes part of each host name"
)

# Pods are built from these, so an edit can take effect only through a suspend and a resume.
FIXED_WHILE_ACTIVE = (
    "numNodes",
    "numProcPerNode",
    "template",
    "launcher",
    "ssh",
    "agent",
    "strictPlacement",
    "isolate",
    "runPolicy.startupTimeoutSeconds",
    "runPolicy.schedulingPolicy",
)

_SCHEDULING_POLICY = record(
    "Queueing. All but scheduleTimeoutSeconds need a controller installed with a gang scheduler.",
    {
        "minAvailable": integer(
            "Pods that must fit before any starts. All of them unless set.", 1, MAX_NODES + 1
        ),
        "minResources": {
            **template.AMOUNTS,
            "description": "What must be free before any pod starts. The pods' requests unless set.",
        },
        "queue": field("string", "The Volcano queue.", maxLength=253),
        "priorityClass": field("string", "The PodGroup's priority class, for Volcano.", maxLength=253),
        "scheduleTimeoutSeconds": integer("The job fails if its pods are not all scheduled in this time.", 1),
    },
)

_RUN_POLICY = record(
    "Restarts, deadlines, clean-up and queueing.",
    {
        "backoffLimit": integer(
            "How often the whole group restarts after a failure.", 0, default=RunPolicy.backoff_limit
        ),
        "disruptionLimit": integer(
            "How often it restarts after eviction, preemption, pod deletion or node loss. "
            "These do not use up backoffLimit.",
            0,
            default=RunPolicy.disruption_limit,
        ),
        "failOnExitCodes": array(
            integer("", 1, 255), "Exit codes that fail the job at once, with no restart.", maxItems=255
        ),
        "activeDeadlineSeconds": integer("The job fails once it has been active for this long.", 1),
        "startupTimeoutSeconds": integer(
            "How long scheduled pods may take to start and reach each other. Time in a queue does not count.",
            1,
            default=RunPolicy.startup_timeout_seconds,
        ),
        "ttlSecondsAfterFinished": integer("The job is deleted this long after it ends.", 0),
        "cleanPodPolicy": choice(
            "Which pods are deleted when the job ends. With None, they are stopped and kept for their logs.",
            "None",
            "Running",
            "All",
        ),
        "suspend": field("boolean", "Frees every pod. Resuming starts a new attempt.", default=False),
        "schedulingPolicy": _SCHEDULING_POLICY,
    },
    default={},
)


def _unchanged(path: str) -> Json:
    same = f"has(self.{path}) ? has(oldSelf.{path}) && self.{path} == oldSelf.{path} : !has(oldSelf.{path})"
    return {
        "rule": f"self.runPolicy.suspend || oldSelf.runPolicy.suspend || ({same})",
        "message": "can change only while the job is suspended; suspend it, or delete it and make it again",
        "fieldPath": f".{path}",
    }


def _gpu_needs_accelerator() -> Json:
    # CEL cannot list untyped keys within its cost limit, but it can count them.
    # The controller checks the rest.
    container = "self.template.spec.containers[0]"
    limits = f"dyn({container}.resources.limits)"
    ordinary = " + ".join(
        f"(has({limits}.{name.replace('-', '__dash__')}) ? 1 : 0)" for name in template.AMOUNTS["properties"]
    )
    stated = f"has({container}.resources) && has({container}.resources.limits)"
    return {
        "rule": f"string(self.numProcPerNode) != 'gpu' || ({stated} && size({limits}) > {ordinary})",
        "message": "is gpu, but the first container has no accelerator limit such as nvidia.com/gpu: 1",
        "fieldPath": ".numProcPerNode",
    }


_PROCS = {
    "description": "Slots on each node: a number, cpu (the container's CPU request or limit), "
    "gpu (its accelerators) or auto (accelerators if it has any, else CPUs).",
    INT_OR_STRING: True,
    "default": JobSpec.num_proc_per_node,
    RULES: [
        {
            "rule": f"type(self) == int ? self >= 1 && self <= {MAX_PROCS_PER_NODE} "
            f": self in {list(PROC_WORDS)}",
            "message": PROCS_RULE,
        }
    ],
}

_SSH = {
    "hostKeyChecking": choice(
        "Pinned: every peer must show the job's host key. Disabled: no host checking.", "Pinned", "Disabled"
    ),
    "port": integer(
        "Where each pod's sshd listens. hostNetwork pods take the first free port from here up.",
        1,
        65535,
        default=JobSpec.ssh_port,
    ),
}
_AGENT = {
    "source": choice(
        "Inject: an init container copies the agent in. Image: the image already holds it.", "Inject", "Image"
    )
}

SPEC = record(
    "The job to run.",
    {
        "numNodes": integer("Pods that run ranks.", 1, MAX_NODES),
        "numProcPerNode": _PROCS,
        "template": template.schema("The nodes' pod template. Its first container is the job's."),
        "launcher": record(
            "A separate pod that runs the command and no ranks. Without it, node 0 is the launcher.",
            {"template": template.schema("The launcher's pod template.")},
            required=["template"],
        ),
        "ssh": record("How pods log in to each other.", _SSH, default={}),
        "agent": record("How the agent gets into the pods.", _AGENT, default={}),
        "strictPlacement": field(
            "boolean", "Fail, rather than warn, if the job ends with pods that ran nothing.", default=False
        ),
        "isolate": field(
            "boolean",
            "Add a NetworkPolicy that admits only the job's own pods. The controller's setting unless set.",
        ),
        "runPolicy": _RUN_POLICY,
    },
    required=["numNodes", "template"],
    **{RULES: [_gpu_needs_accelerator(), *map(_unchanged, FIXED_WHILE_ACTIVE)]},
)
