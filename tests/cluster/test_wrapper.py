"""ENTRYPOINT ["mpibootstrap", "agent", "--"] with no controller, and with one."""

from pathlib import Path

import pytest

import mpibootstrap
from tests.support import world
from tests.support.commands import REPO
from tests.support.world import DESCRIBE, everywhere, placement, worlds

pytestmark = pytest.mark.usefixtures("namespace")

KEYS = {
    "pod": {"volumes": [{"name": "keys", "secret": {"secretName": "keys"}}]},
    "volumeMounts": [{"name": "keys", "mountPath": "/etc/mpibootstrap/keys"}],
}


def headless(name, selector):
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def bare_pod(image, name, env, args, **spec):
    template = world.template(image, args=args, env=env, **KEYS)
    template["spec"] |= {"restartPolicy": "Never", **spec}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"pod": name}},
        **template,
    }


def await_placement(cluster, pod):
    """Waits for the end of the line: the log shows one of more than 16 KiB in pieces."""
    return placement(worlds(world.await_log(cluster, pod, "}]\n"))[0])


def exit_codes(cluster, selector):
    def look():
        statuses = [
            pod["status"].get("containerStatuses", [{}])[0] for pod in cluster.items("pods", selector)
        ]
        codes = [status.get("state", {}).get("terminated", {}).get("exitCode") for status in statuses]
        return None if None in codes else codes

    return cluster.until(look, "all pods to end")


@pytest.mark.disruptive
def test_the_example_indexed_job_runs_with_no_crd_installed(cluster, controller):
    cluster.image("wrapper")
    client = mpibootstrap.Client(kubeconfig=cluster.kubeconfig)
    client.uninstall(purge=True)
    assert cluster.get("crd", "paralleljobs.mpibootstrap.dev") is None
    cluster.apply(cluster.cli("keygen", "hello-keys", check=True).stdout)
    cluster.apply(Path(REPO / "examples/wrapper/indexed-job.yaml").read_text())
    cluster.kubectl("wait", "--for=condition=Complete", "job/hello", "--timeout=150s")
    logs = sorted(cluster.logs(pod["metadata"]["name"]) for pod in cluster.items("pods"))
    ranks = "".join(f"rank {rank} of 3 on hello-{rank}\n" for rank in range(3))
    # With a DNS cache the launcher may first say what it waits for.
    assert logs[:2] == ["", ""] and logs[2].endswith(f"{ranks}sum of ranks: 3\n")
    client.install(controller.image)
    assert client.list() == {}


def test_a_stateful_set_jobsets_names_and_pytorchjobs_variables(cluster):
    """Together, because each waits for DNS, whose first 'no such name' is cached."""
    image = world.image(cluster, "wrapper")
    cluster.apply(cluster.cli("keygen", "keys", check=True).stdout)
    describe = ["mpirun", *DESCRIBE]

    size = variables(MPIBOOTSTRAP_NUM_NODES="2", MPIBOOTSTRAP_NUM_PROC_PER_NODE="2")
    template = world.template(image, args=["sh", "-c", f"{' '.join(describe)}; sleep 600"], env=size, **KEYS)
    template["metadata"] = {"labels": {"app": "set"}}
    spec = {
        "serviceName": "set",
        "replicas": 2,
        "selector": {"matchLabels": {"app": "set"}},
        "template": template,
    }
    stateful_set = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "set"}, "spec": spec}

    # A JobSet is Indexed Jobs named SET-GROUP-N under one Service.
    listed = variables(MPIBOOTSTRAP_HOSTS="js-leader-0-0.js,js-workers-0-[0-0].js")
    job_set = []
    for name in ("js-leader-0", "js-workers-0"):
        template = world.template(image, args=describe, env=listed, **KEYS)
        template["spec"] |= {"restartPolicy": "Never", "subdomain": "js"}
        template["metadata"] = {"labels": {"app": "js"}}
        spec = {"completionMode": "Indexed", "completions": 1, "backoffLimit": 0, "template": template}
        job_set.append({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})

    pytorch_job = []
    for rank, name in enumerate(["pt-master-0", "pt-worker-0"]):
        env = variables(MASTER_ADDR="pt-master-0", RANK=str(rank), WORLD_SIZE="2", PET_NNODES="2")
        pytorch_job += [headless(name, {"pod": name}), bare_pod(image, name, env, describe)]

    cluster.apply(
        headless("set", {"app": "set"}), stateful_set, headless("js", {"app": "js"}), *job_set, *pytorch_job
    )

    assert await_placement(cluster, "set-0") == everywhere(2, 2, "set")
    leader = cluster.until(lambda: cluster.items("pods", "job-name=js-leader-0"), "the leader's pod")[0]
    assert await_placement(cluster, leader["metadata"]["name"]) == {"js-leader-0-0": 1, "js-workers-0-0": 1}
    assert await_placement(cluster, "pt-master-0") == {"pt-master-0": 1, "pt-worker-0": 1}
    assert exit_codes(cluster, "app=js") == exit_codes(cluster, "pod") == [0, 0]


@pytest.mark.usefixtures("controller")
def test_the_controller_uses_an_agent_that_is_in_the_image(cluster):
    image = world.image(cluster, "wrapper")
    in_image = {"source": "Image"}
    cluster.apply(
        world.job(world.template(image, args=["mpirun", *DESCRIBE]), "entrypoint", agent=in_image),
        world.job(world.template(image, ["mpirun", *DESCRIBE]), "command", agent=in_image),
        world.job(world.template(image, args=["mpirun", *DESCRIBE]), "injected"),
    )
    for name in ("entrypoint", "command", "injected"):
        assert world.await_end(cluster, name)["phase"] == "Succeeded"
        assert placement(worlds(cluster.logs(f"{name}-0"))[0]) == everywhere(2, name=name)
        assert ("initContainers" in cluster.get("pod", f"{name}-1")["spec"]) == (name == "injected")
