"""Jobs that both the CRD and offline validation must refuse, each with the field that is to blame."""

import copy

GOOD = {
    "apiVersion": "mpibootstrap.dev/v1alpha1",
    "kind": "ParallelJob",
    "metadata": {"name": "job"},
    "spec": {
        "numNodes": 2,
        "template": {"spec": {"containers": [{"name": "main", "image": "localhost/none"}]}},
    },
}
POD = "spec.template.spec"
CONTAINER = f"{POD}.containers.0"


def edited(changes):
    """GOOD, with a value set at each dotted path."""
    job = copy.deepcopy(GOOD)
    for path, value in changes.items():
        *parents, last = path.split(".")
        place = job
        for step in parents:
            place = place[int(step)] if step.isdigit() else place.setdefault(step, {})
        place[last] = copy.deepcopy(value)
    return job


def _case(path, value, blamed=None):
    return {path: value}, blamed or path.replace(".0", "[0]")


BAD = [
    *(_case("metadata.name", name) for name in ("a.b", "1st", "x" * 48)),
    *(_case("spec.numNodes", count) for count in (None, 0, 10_001, "2", 1.5, True)),
    *(_case("spec.numProcPerNode", count) for count in (0, 4097, "2", "all", "gpu", 1.5)),
    ({"spec.numProcPerNode": "gpu", f"{CONTAINER}.resources.limits.cpu": 1}, "spec.numProcPerNode"),
    _case("spec.numNode", 2),
    _case("spec.ssh.port", 65536),
    _case("spec.ssh.hostKeyChecking", "pinned"),
    _case("spec.agent.source", "Sidecar"),
    _case("spec.launch", "Horovod"),
    _case("spec.launch", "MPI"),
    ({"spec.launch": "EveryNode", "spec.launcher.template": GOOD["spec"]["template"]}, "spec.launcher"),
    ({"spec.launch": "EveryNode", "spec.elastic": {"minNodes": 1, "maxNodes": 2}}, "spec.elastic"),
    _case("spec.elastic", {"minNodes": 3, "maxNodes": 4}, "spec.numNodes"),
    *(
        ({"spec.runPolicy.restartMode": "InPlace", **other}, "spec.runPolicy.restartMode")
        for other in (
            {},
            {f"{CONTAINER}.command": ["true"], "spec.elastic": {"minNodes": 1, "maxNodes": 2}},
            {f"{CONTAINER}.command": ["true"], "spec.files": {"path": "/work"}},
        )
    ),
    _case("spec.isolate", "yes"),
    _case("spec.runPolicy.backoffLimit", -1),
    _case("spec.runPolicy.failOnExitCodes", [0]),
    _case("spec.runPolicy.schedulingPolicy.queueName", "q"),
    _case("spec.launcher", {}, "spec.launcher.template"),
    _case("spec.template.containers", []),
    _case("spec.template.metadata.labels.version", 1),
    _case(f"{POD}.containers", []),
    _case(f"{POD}.volumes", [{"name": "mpibootstrap-keys"}]),
    _case(f"{POD}.terminationGracePeriodSeconds", "30"),
    _case(f"{CONTAINER}.name", "mpibootstrap"),
    _case(f"{CONTAINER}.name", "My_Main"),
    _case(f"{CONTAINER}.image", None),
    _case(f"{CONTAINER}.command", "mpirun a.out"),
    _case(f"{CONTAINER}.command", ["mpirun", "-n", 4]),
    _case(f"{CONTAINER}.env", [{"value": "nameless"}]),
    _case(f"{CONTAINER}.env", [{"name": "N", "value": 1}]),
]
