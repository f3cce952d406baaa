"""Flags and partitions over a manifest."""

import pytest

from mpibootstrap import InvalidJob, parallel_job
from mpibootstrap.client import sitefile
from mpibootstrap.client.manifest import builder, manifests, mounts, overrides

SITE = sitefile.parse(b"""
version: 1
partitions:
  gpu:
    image: site/image
    memoryPerCpu: 1Gi
    gpuResource: amd.com/gpu
    labels: {team: site, pool: gpu}
    template:
      spec:
        tolerations: [{key: gpu, operator: Exists}]
        containers:
        - env: [{name: A, value: site}, {name: B, value: site}]
          resources: {requests: {cpu: 10m}}
""")


def test_each_flag_reaches_the_pods_that_it_is_for():
    job = parallel_job(["sshd"], image="old", env={"A": "1", "B": "2"}, gpu=1)
    own = {"name": "main", "image": "old", "command": ["mpirun"], "args": ["old"]}
    job["spec"]["launcher"] = {"template": {"spec": {"containers": [own]}}}
    overrides.apply(
        job, ["new", "$(A)"], image="new", env={"A": "3"}, cpu=2, gpu=0, secrets=["s"], time_limit=9
    )
    node, launcher = (pod["containers"][0] for pod in mounts.pods(job))
    assert (node["command"], launcher["command"], "args" in launcher) == (["sshd"], ["new", "$$(A)"], False)
    assert node["image"] == launcher["image"] == "new"
    assert node["envFrom"] == launcher["envFrom"] == [{"secretRef": {"name": "s"}}]
    assert node["env"] == [{"name": "A", "value": "3"}, {"name": "B", "value": "2"}]
    assert node["resources"]["limits"] == {"cpu": "2"} and "resources" not in launcher
    assert manifests.prepare(job)[1].run_policy.time_limit_seconds == 9


def test_a_partition_lies_beneath_the_job():
    job = parallel_job(["x"], env={"A": "own"}, cpu=2, gpu=1, labels={"team": "own"})
    builder.in_partition(job, SITE, None, by_default=True)
    pod = manifests.prepare(job)[0]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert (container["image"], container["command"], pod["tolerations"][0]["key"]) == (
        "site/image",
        ["x"],
        "gpu",
    )
    assert {each["name"]: each["value"] for each in container["env"]} == {"A": "own", "B": "site"}
    limits = {"cpu": "2", "memory": "2048Mi", "amd.com/gpu": "1"}
    assert container["resources"] == {"requests": limits | {"cpu": "10m"}, "limits": limits}
    assert job["metadata"]["labels"] == {"team": "own", "pool": "gpu"}
    with pytest.raises(InvalidJob, match=r"no partition .*cpu.* has only gpu"):
        builder.in_partition(job, SITE, "cpu", by_default=True)


@pytest.mark.parametrize(
    "bad",
    [{"secrets": ["TOKEN=hunter2"]}, {"labels": {"a b": "c"}}, {"node_selector": {"a": "b,c"}}],
    ids=str,
)
def test_a_bad_value_is_refused_and_a_secret_is_not_repeated(bad):
    with pytest.raises(InvalidJob) as caught:
        parallel_job(["x"], **bad)
    assert "hunter2" not in str(caught.value)
