"""From a manifest to a JobSpec, and what is refused on the way."""

import contextlib
import copy
import random

import pytest

from mpibootstrap.client.manifest import manifests
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.paralleljob import to_spec
from mpibootstrap.model import objects
from mpibootstrap.model.spec import ControllerConfig, JobSpec, RunPolicy, SchedulingPolicy
from tests.support.bad_jobs import BAD, CONTAINER, GOOD, POD, edited


def refusal(changes):
    with pytest.raises(InvalidJob) as caught:
        to_spec(edited(changes))
    return str(caught.value)


def test_the_schemas_defaults_are_the_models():
    job = to_spec(GOOD)
    assert job == JobSpec(GOOD["apiVersion"], "ParallelJob", "job", "default", "", job.roles)
    assert [member.name for member in job.members] == ["job-0", "job-1"]


def test_every_field_reaches_the_spec():
    scheduling = {"minAvailable": 2, "minResources": {"cpu": 4}, "queue": "q", "priorityClass": "p"}
    policy = {
        "backoffLimit": 1,
        "disruptionLimit": 2,
        "failOnExitCodes": [3],
        "activeDeadlineSeconds": 4,
        "startupTimeoutSeconds": 5,
        "ttlSecondsAfterFinished": 0,
        "cleanPodPolicy": "All",
        "suspend": True,
        "schedulingPolicy": {**scheduling, "scheduleTimeoutSeconds": 6},
    }
    changes = {
        "metadata.labels": {"kueue.x-k8s.io/queue-name": "team"},
        "spec.numProcPerNode": "cpu",
        "spec.launcher.template": GOOD["spec"]["template"],
        "spec.ssh": {"port": 22, "hostKeyChecking": "Disabled"},
        "spec.agent.source": "Image",
        "spec.strictPlacement": True,
        "spec.isolate": False,
        "spec.runPolicy": policy,
    }
    job = to_spec(edited(changes))
    members = [(member.name, member.role.runs_ranks) for member in job.members]
    assert members == [("job-launcher", False), ("job-0", True), ("job-1", True)]
    assert (job.num_proc_per_node, job.ssh_port, job.labels["kueue.x-k8s.io/queue-name"]) == (
        "cpu",
        22,
        "team",
    )
    assert (job.pinned_host_key, job.inject_agent, job.strict_placement, job.isolate) == (
        False,
        False,
        True,
        False,
    )
    gang = SchedulingPolicy(2, {"cpu": 4}, "q", "p", 6)
    assert job.run_policy == RunPolicy(1, 2, (3,), 4, 5, 0, "All", True, gang)


@pytest.mark.parametrize(("changes", "field"), BAD, ids=str)
def test_a_bad_job_is_refused_by_its_field(changes, field):
    assert refusal(changes).startswith(field)


@pytest.mark.parametrize(
    ("path", "value", "advice"),
    [
        ("spec.numnodes", 1, "Did you mean numNodes?"),
        ("spec.backoffLimit", 1, "Did you mean spec.runPolicy.backoffLimit?"),
        ("spec.template.containers", [], "Did you mean spec.template.spec.containers?"),
        ("spec.ssh.zzz", 1, "The fields here are hostKeyChecking, port."),
        ("metadata.lables", {}, "Did you mean labels?"),
        (f"{POD}.node_selector", {}, "Did you mean nodeSelector?"),
        (f"{POD}.image", "x", "It belongs in a container."),
        (f"{CONTAINER}.comand", [], "Did you mean command?"),
        (f"{CONTAINER}.commands", [], "Did you mean command?"),
        (f"{CONTAINER}.resoucres", {}, "Did you mean resources?"),
        (f"{CONTAINER}.limits", {}, "It belongs under resources."),
        (f"{CONTAINER}.resources.limits.memory", "4GB", 'such as 2, 500m or 4Gi, not "4GB".'),
        (f"{CONTAINER}.args", [4], "Put it in quotes."),
    ],
)
def test_a_slip_comes_with_its_fix(path, value, advice):
    message = refusal({path: value})
    assert message.startswith(path.replace(".0", "[0]")) and message.endswith(advice)


@pytest.mark.parametrize("field", ["workloadRef", "hostUID", "restartPolicyOverride", "resourcePools"])
def test_a_pod_field_that_may_be_newer_passes_through(field):
    job = to_spec(edited({f"{POD}.{field}": {"a": 1}, f"{CONTAINER}.{field}": 2}))
    assert (job.roles[0].template["spec"][field], job.roles[0].container[field]) == ({"a": 1}, 2)


def test_null_fields_count_as_absent():
    nulls = ["spec.ssh", "spec.launcher", "spec.template.metadata", f"{POD}.affinity", f"{CONTAINER}.env"]
    assert to_spec(edited(dict.fromkeys(nulls))) == to_spec(GOOD)


def test_a_stored_job_may_hold_fields_of_a_newer_crd():
    assert to_spec(edited({"metadata.uid": "u", "spec.newer": 1, "status.phase": "Running"})).uid == "u"


def test_an_exported_job_can_be_submitted_again_and_is_still_checked():
    exported = edited({"metadata.uid": "u", "metadata.resourceVersion": "5", "status.phase": "Failed"})
    assert manifests.prepare(exported)[0] == GOOD
    exported["spec"]["numNode"] = 1
    with pytest.raises(InvalidJob, match="numNode is not a known field"):
        manifests.prepare(exported)


def test_a_job_for_another_namespace_is_refused():
    with pytest.raises(InvalidJob, match='namespace is "a", but the job is being submitted to b'):
        manifests.prepare(edited({"metadata.namespace": "a"}), "b")


def test_a_callers_manifest_may_hold_tuples_but_nothing_foreign_to_json():
    assert manifests.plain({"command": ("a", "b")}) == {"command": ["a", "b"]}
    with pytest.raises(InvalidJob, match="only what JSON can"):
        manifests.plain({"command": {"a"}})


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def test_whatever_passes_can_be_built_into_pods():
    amounts = {"limits": {"cpu": 1, "nvidia.com/gpu": 1}, "requests": {"memory": "1Gi"}}
    container = {
        "command": ["a"],
        "env": [{"name": "LD_PRELOAD", "value": "b"}],
        "resources": amounts,
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
    }
    pod = {
        "volumes": [{"name": "v"}],
        "initContainers": [{"name": "i", "image": "i", "resources": amounts, "restartPolicy": "Always"}],
        "imagePullSecrets": [{"name": "s"}],
        "dnsConfig": {"searches": ["x"]},
        "resources": amounts,
        "overhead": {"cpu": 1},
        "terminationGracePeriodSeconds": 1,
    }
    full = edited(
        {"spec.numProcPerNode": "auto", "spec.template.metadata": {"labels": {"a": "b"}, "annotations": {}}}
        | {f"{POD}.{key}": value for key, value in pod.items()}
        | {f"{CONTAINER}.{key}": value for key, value in container.items()}
    )
    config = ControllerConfig(
        "agent", agent_pull_secrets=("s",), cluster_domain="d", isolate=True, gang_scheduler="volcano"
    )
    chance, built = random.Random(1), 0
    for _ in range(1500):
        job = copy.deepcopy(full)
        parent, key = chance.choice(list(places(job)))
        parent[key] = chance.choice([None, "", "x", 0, -1, 1.5, True, [], [None], [[]], {}, {"name": None}])
        with contextlib.suppress(InvalidJob):
            built += bool(list(objects.for_attempt(manifests.prepare(job)[1], 0, config, {})))
    assert built > 200
