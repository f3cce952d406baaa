"""The fields of a ParallelJob's spec: the one source of the CRD, offline validation and the reference."""

from collections.abc import Callable
from typing import NamedTuple

from mpibootstrap.kinds import array_schema, files_schema, start_after_schema, template
from mpibootstrap.kinds.kubeflow import kubeflow_schema
from mpibootstrap.kinds.openapi import INT_OR_STRING, RULES, array, choice, field, integer, record
from mpibootstrap.model.spec import MAX_NAME_LENGTH, MAX_NODES, Elastic, JobSpec, Json, RunPolicy
from mpibootstrap.protocol.settings import ON_EVERY_NODE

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
    "launch",
    "setup",
    "backend",
    "masterPort",
    "elastic",
    "template",
    "launcher",
    "ssh",
    "agent",
    "strictPlacement",
    "isolate",
    "kubeflow",
    "runPolicy.restartMode",
    "runPolicy.startupTimeoutSeconds",
    "runPolicy.timeLimitSeconds",
    "runPolicy.stallTimeoutSeconds",
    "runPolicy.schedulingPolicy",
)

_SCHEDULING_POLICY = record(
    "Queueing. minAvailable and minResources need a controller installed with a gang scheduler.",
    {
        "minAvailable": integer(
            "Pods that must fit before any starts. All of them unless set.", 1, MAX_NODES + 1
        ),
        "minResources": {
            **template.AMOUNTS,
            "description": "What must be free before any pod starts. The pods' requests unless set.",
        },
        "queue": field("string", "Kueue's LocalQueue or, under Volcano, its queue.", maxLength=253),
        "priorityClass": field("string", "The job's priority in that queue.", maxLength=253),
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
            "These do not use up backoffLimit. An eviction by Kueue counts only if this is 0.",
            0,
            default=RunPolicy.disruption_limit,
        ),
        "restartMode": choice(
            "NewPods: each attempt has pods of its own. InPlace: it runs in those of the last, "
            "and only lost ones are replaced.",
            "NewPods",
            "InPlace",
        ),
        "failOnExitCodes": array(
            integer("", 1, 255), "Exit codes that fail the job at once, with no restart.", maxItems=255
        ),
        "activeDeadlineSeconds": integer("The job fails once it has been active for this long.", 1),
        "timeLimitSeconds": integer(
            "The job fails once an attempt's command has run for this long, as under Slurm's --time.", 1
        ),
        "stallTimeoutSeconds": integer(
            "An attempt fails once it has written no output and used no file for this long.", 1
        ),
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
    if path == "numNodes":
        same = f"has(self.elastic) || has(self.kubeflow) || ({same})"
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


class Rule(NamedTuple):
    """One rule across fields, for the API server and for offline validation."""

    field: str
    message: str
    cel: str
    holds: Callable[[Json], bool]


def _has_command(spec: Json) -> bool:
    return bool(spec.get("launcher", spec)["template"]["spec"]["containers"][0].get("command"))


def _suits_kubeflow(spec: Json) -> bool:
    if "elastic" in spec or "files" in spec or spec["agent"]["source"] != "Inject":
        return False
    if spec["kubeflow"]["kind"] == "MPIJob":
        return bool(spec["launch"] == "Command")
    return spec["launch"] in ("Command", "EveryNode") and "launcher" not in spec


_COMMAND_GIVEN = "has({0}.template.spec.containers[0].command)"
_HAS_COMMAND = (
    f"(has(self.launcher) ? {_COMMAND_GIVEN.format('self.launcher')} : {_COMMAND_GIVEN.format('self')})"
)


def _in_place_rule(message: str, cel: str, holds: Callable[[Json], bool]) -> Rule:
    return Rule(
        "runPolicy.restartMode",
        f"InPlace {message}",
        f"self.runPolicy.restartMode != 'InPlace' || {cel}",
        lambda spec: spec["runPolicy"]["restartMode"] != "InPlace" or holds(spec),
    )


CROSS_RULES = (
    _in_place_rule("needs a command in the first container", _HAS_COMMAND, _has_command),
    _in_place_rule(
        "cannot go with elastic or kubeflow. Use NewPods",
        "!(has(self.elastic) || has(self.kubeflow))",
        lambda spec: not spec.keys() & {"elastic", "kubeflow"},
    ),
    _in_place_rule(
        "cannot go with copies of a folder. Put the folder on a workspace, or use NewPods",
        "!has(self.files) || has(self.files.workspace)",
        lambda spec: "files" not in spec or bool(spec["files"].get("workspace")),
    ),
    Rule(
        "launcher",
        "cannot go with launch: Torchrun or EveryNode, where every pod runs the command",
        f"!has(self.launcher) || !(self.launch in {list(ON_EVERY_NODE)})",
        lambda spec: "launcher" not in spec or spec["launch"] not in ON_EVERY_NODE,
    ),
    Rule(
        "launch",
        "MPI and Torchrun need a command in the first container, since an image's ENTRYPOINT is not visible",
        f"!(self.launch in ['MPI', 'Torchrun']) || {_HAS_COMMAND}",
        lambda spec: spec["launch"] not in ("MPI", "Torchrun") or _has_command(spec),
    ),
    Rule(
        "elastic",
        "needs launch: Torchrun, or Command for a launcher such as horovodrun that finds its hosts itself",
        "!has(self.elastic) || self.launch in ['Torchrun', 'Command']",
        lambda spec: "elastic" not in spec or spec["launch"] in ("Torchrun", "Command"),
    ),
    Rule(
        "numNodes",
        "must be from elastic.minNodes to elastic.maxNodes",
        "!has(self.elastic) || "
        "(self.elastic.minNodes <= self.numNodes && self.numNodes <= self.elastic.maxNodes)",
        lambda spec: (
            "elastic" not in spec
            or spec["elastic"]["minNodes"] <= spec["numNodes"] <= spec["elastic"]["maxNodes"]
        ),
    ),
    Rule(
        "kubeflow",
        "cannot go with elastic, files or agent.source: Image. MPIJob needs launch: Command. "
        "PyTorchJob needs launch: Command or EveryNode, and no launcher",
        "!has(self.kubeflow) || (!has(self.elastic) && !has(self.files) && self.agent.source == 'Inject' && "
        "(self.kubeflow.kind == 'MPIJob' ? self.launch == 'Command' "
        ": self.launch in ['Command', 'EveryNode'] && !has(self.launcher)))",
        lambda spec: "kubeflow" not in spec or _suits_kubeflow(spec),
    ),
    Rule(
        "kubeflow",
        "with launch: EveryNode has no agent, so it cannot go with setup, timeLimitSeconds or "
        "stallTimeoutSeconds. Use an init container, or activeDeadlineSeconds",
        "!has(self.kubeflow) || self.launch != 'EveryNode' || !(has(self.setup) || "
        "has(self.runPolicy.timeLimitSeconds) || has(self.runPolicy.stallTimeoutSeconds))",
        lambda spec: (
            "kubeflow" not in spec
            or spec["launch"] != "EveryNode"
            or not ("setup" in spec or spec["runPolicy"].keys() & {"timeLimitSeconds", "stallTimeoutSeconds"})
        ),
    ),
)

_ELASTIC = record(
    "Lets numNodes change while the job runs, and a lost worker be replaced alone.",
    {
        "minNodes": integer("The job starts, and goes on, with this many nodes.", 1, MAX_NODES),
        "maxNodes": integer("The most that numNodes may be scaled to.", 1, MAX_NODES),
        "maxRestarts": integer(
            "How often torchrun restarts the ranks after one fails or a node is lost.",
            0,
            default=Elastic.max_restarts,
        ),
    },
    required=["minNodes", "maxNodes"],
)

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
        "Inject: an image volume or an init container brings it. Image: your image holds it.",
        "Inject",
        "Image",
    )
}

SPEC = record(
    "The job to run.",
    {
        "numNodes": integer("Pods that run ranks.", 1, MAX_NODES),
        "numProcPerNode": _PROCS,
        "template": template.schema("The nodes' pod template. Its first container is the job's."),
        "launch": choice(
            "Command: the command runs once, on the launcher. MPI: it is each rank, under mpirun. "
            "Torchrun: it is each rank, under torchrun. EveryNode: it runs once in every pod.",
            "Command",
            "MPI",
            "Torchrun",
            "EveryNode",
        ),
        "setup": field("string", "A shell line that every pod runs first.", maxLength=16384),
        "backend": field(
            "string",
            "Reaches the program as MPIBOOTSTRAP_BACKEND, such as nccl, gloo, mpi or mpi4py.",
            maxLength=63,
        ),
        "masterPort": integer(
            "MASTER_PORT, and torchrun's rendezvous port.", 1, 65535, default=JobSpec.master_port
        ),
        "elastic": _ELASTIC,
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
            "Admit only the job's own pods, but for the ports that the template declares. "
            "True unless the controller is installed with --no-isolate.",
        ),
        "files": files_schema.FILES,
        "array": array_schema.ARRAY,
        "startAfter": start_after_schema.START_AFTER,
        "runPolicy": _RUN_POLICY,
        "kubeflow": kubeflow_schema.BLOCK,
    },
    required=["numNodes", "template"],
    **{
        RULES: [
            _gpu_needs_accelerator(),
            *(
                {"rule": rule.cel, "message": rule.message, "fieldPath": f".{rule.field}"}
                for rule in CROSS_RULES
            ),
            *map(_unchanged, FIXED_WHILE_ACTIVE),
            files_schema.FIXED,
            array_schema.FIXED,
            start_after_schema.FIXED,
        ]
    },
)
