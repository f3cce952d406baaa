"""How the agent is fitted into the user's pod template."""

from decimal import Decimal

import pytest

import mpibootstrap
from mpibootstrap.agent.container import pod
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.paralleljob import to_spec
from mpibootstrap.model import pods, resources
from mpibootstrap.model.spec import ControllerConfig
from mpibootstrap.protocol import layout
from tests.support import world
from tests.support.commands import REPO


def spec_of(member=0, config=None, slots=1, **template):
    job = to_spec(world.job(world.template("image", **template), numProcPerNode=slots))
    return pods.pod(job, job.members[member], 0, config or ControllerConfig("agent"))["spec"]


def slots_of(wanted, **sizes):
    job = to_spec(world.job(world.template("image", resources=sizes), numProcPerNode=wanted))
    agent = pods.agent_settings(job, job.members[1], 0)
    return agent.slots, agent.cpus


@pytest.mark.parametrize(
    "name", ["nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "nvidia.com/mig-1g.5gb", "google.com/tpu"]
)
def test_accelerators_of_any_vendor_are_slots(name):
    limits = {name: 4, "nvidia.com/gpumem": 8000, "rdma/hca": 1}
    assert slots_of("gpu", limits=limits)[0] == slots_of("auto", limits=limits)[0] == 4
    assert slots_of("cpu", limits=limits)[0] is None


@pytest.mark.parametrize(
    ("wanted", "devices", "slots"),
    [("auto", 4, 4), ("gpu", 4, 4), ("auto", 0, 32), ("cpu", 4, 32), (2, 4, 2)],
)
def test_gpus_that_come_by_a_claim_are_counted_in_the_pod(wanted, devices, slots, monkeypatch):
    sizes = {"claims": [{"name": "gpus"}], "requests": {"cpu": 32}}
    job = to_spec(world.job(world.template("image", resources=sizes), numProcPerNode=wanted))
    monkeypatch.setattr(pod, "gpus", lambda: devices)
    assert pod.slots(pods.agent_settings(job, job.members[1], 0), 32) == slots


def test_cpu_slots_follow_the_request_then_the_limit():
    assert slots_of("auto", requests={"cpu": "2500m"}, limits={"cpu": 8}) == (None, 2.5)
    assert slots_of("cpu", limits={"cpu": 8}) == (None, 8)


def test_gpu_with_none_is_an_error():
    with pytest.raises(InvalidJob, match="numProcPerNode"):
        slots_of("gpu", limits={"cpu": 1})


@pytest.mark.parametrize(
    ("text", "value"),
    [("500m", "0.5"), (2, "2"), (0.1, "0.1"), ("1Ki", "1024"), ("1e3", "1000"), ("1E", "1e18")],
)
def test_quantities(text, value):
    assert resources.quantity(text) == Decimal(value)


def test_the_init_container_has_the_jobs_size_and_rights_but_no_device():
    limits, policy = {"cpu": 2, "memory": "1Gi"}, {"runAsUser": 5}
    spec = spec_of(resources={"limits": limits | {"nvidia.com/gpu": 1}}, securityContext=policy)
    (copier,) = spec["initContainers"]
    assert (copier["resources"], copier["securityContext"]) == ({"limits": limits}, policy)


def test_the_users_own_shared_memory_wins():
    own = {"name": "mine", "mountPath": "/dev/shm/"}
    spec = spec_of(volumeMounts=[own], pod={"volumes": [{"name": "mine", "emptyDir": {}}]})
    assert [each for each in spec["containers"][0]["volumeMounts"] if "shm" in each["mountPath"]] == [own]


def test_a_token_is_mounted_only_for_a_named_account():
    assert spec_of()["automountServiceAccountToken"] is False
    assert "automountServiceAccountToken" not in spec_of(pod={"serviceAccountName": "mine"})


def test_only_a_launcher_with_no_command_gets_the_hook():
    def preload(spec):
        return [each["value"] for each in spec["containers"][0]["env"] if each["name"] == "LD_PRELOAD"]

    assert preload(spec_of()) == [layout.ENTRY_HOOK]
    assert preload(spec_of(member=1)) == preload(spec_of(command=["mpirun"])) == []


def test_the_agents_pull_secrets_join_the_users():
    config = ControllerConfig("agent", agent_pull_secrets=("mirror", "mine"))
    spec = spec_of(config=config, pod={"imagePullSecrets": [{"name": "mine"}]})
    assert spec["imagePullSecrets"] == [{"name": "mine"}, {"name": "mirror"}]


def test_render_gives_every_object_and_no_key():
    secret, service, policy, *members = mpibootstrap.render(REPO / "examples/hello.yaml")
    assert policy["kind"] == "NetworkPolicy"
    assert (set(secret["data"].values()), service["spec"]["clusterIP"]) == ({""}, "None")
    assert [pod["metadata"]["name"] for pod in members] == ["hello-0", "hello-1", "hello-2", "hello-3"]
