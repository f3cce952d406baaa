"""The controller as a service: it is killed, upgraded and cut off while jobs go on."""

import json
import signal
import sys
from pathlib import Path

import pytest

from mpibootstrap.kube.api import Api
from mpibootstrap.kube.resources import LEASES, PODS, Resource
from tests.support import crashing_controller, held
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("namespace")

LEASE = "mpibootstrap-controller"
KUEUE_FINALIZER = "kueue.x-k8s.io/managed"


def leader(api, namespace):
    return api.get(LEASES, namespace, LEASE)["spec"].get("holderIdentity", "")


def processes(controller):
    return {each["containerID"] for pod in controller.pods() for each in pod["status"]["containerStatuses"]}


def fetch(api, controller, pod, path):
    url = f"{PODS.path(controller.namespace)}/{pod}:8080/proxy/{path}"
    return b"".join(api.stream(url, idle_timeout=30)).decode()


def flags(controller, namespace):
    scope = [f"--watch-namespace={namespace}", f"--lease-namespace={namespace}"]
    return ["controller", f"--agent-image={controller.image}", "--http-port=0", *scope]


def stand_in_crd(group, version, kind):
    """Only the name of another project's resource."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def test_metrics_probes_and_logs(cluster, controller):
    job = held.submit(cluster, "job", hold=1, nodes=1).running()
    job.release()
    job.succeeded()
    pods = [pod["metadata"]["name"] for pod in controller.pods()]
    assert {fetch(job.api, controller, pod, path) for pod in pods for path in ("healthz", "readyz")} == {
        "ok\n"
    }
    metrics = {pod: fetch(job.api, controller, pod, "metrics") for pod in pods}
    (leading,) = (text for text in metrics.values() if "\nmpibootstrap_leader 1.0" in text)
    assert 'mpibootstrap_jobs_finished_total{phase="Succeeded",reason="Completed"}' in leading
    assert "mpibootstrap_queue_depth" in leading and "mpibootstrap_job_start_seconds_count 0" not in leading

    log = controller.logs()
    lines = [json.loads(line) for line in log.splitlines()]
    assert "Running" in [line["reason"] for line in lines if line.get("job") == f"{job.namespace}/job"]
    (secret,) = cluster.items("secrets")
    assert "PRIVATE KEY" not in log and not any(value[-60:] in log for value in secret["data"].values())


@pytest.mark.disruptive
def test_a_job_outlives_an_api_restart_and_an_upgrade(cluster, controller):
    job = held.submit(cluster, "job", hold=1).running()
    pods = {pod["metadata"]["uid"] for pod in job.pods().values()}
    running = processes(controller)

    cluster.restart_api()
    # The same processes take up their watches again.
    held.submit(cluster, "later", nodes=1).succeeded()
    assert processes(controller) == running

    before = leader(job.api, controller.namespace)
    newer = cluster.derive("mpibootstrap", env={"RELEASE": "next"})
    cluster.cli("install", "--image", newer, check=True)
    until(lambda: leader(job.api, controller.namespace) not in ("", before), "another replica to lead")
    job.release()
    assert job.succeeded()["restarts"] == 0
    assert {pod["metadata"]["uid"] for pod in job.pods().values()} == pods


@pytest.mark.disruptive
def test_killed_after_every_write_and_replaced_while_frozen(cluster, controller, namespace, tmp_path):
    controller.stop()
    job = held.submit(cluster, "job", hold=1)
    arguments, writes = flags(controller, namespace), []
    while job.status().get("phase") != "Running":
        assert len(writes) < 25, writes
        died = cluster.run(sys.executable, Path(crashing_controller.__file__), *arguments, check=False)
        writes.append(died.stdout.strip())
        # Or each successor would wait for it to run out.
        assert job.api.delete(LEASES, namespace, LEASE), died.stderr
    assert [writes.count(f"POST {kind}") for kind in ("secrets", "services", "pods")] == [1, 1, 2]
    job.running()

    log = tmp_path / "first.log"
    with log.open("w") as file:
        first = cluster.popen(*arguments, stderr=file)
    # The Lease exists a moment before its holder knows.
    until(lambda: '"leading"' in log.read_text(), "the first replica to lead")
    holder = leader(job.api, namespace)
    second = cluster.popen(*arguments)
    first.send_signal(signal.SIGSTOP)
    job.release()
    assert job.succeeded()["restarts"] == 0
    assert leader(job.api, namespace) != holder

    # It wakes to news of the job's end and to a new job, and must act on neither.
    first.send_signal(signal.SIGCONT)
    held.submit(cluster, "next", nodes=1, suspend=True).phase("Suspended")
    until(lambda: "no longer leading" in log.read_text(), "the first replica to notice")
    for process in (first, second):
        process.terminate()
        process.communicate(timeout=30)
        assert process.returncode == 0
    assert '"job":' not in log.read_text()
    assert leader(job.api, namespace) == ""


@pytest.mark.disruptive
def test_one_namespace_with_a_gang_scheduler(cluster, controller, namespace):
    """No scheduler but the default one runs here. The pods get the finalizer of a pod group of Kueue's."""
    groups = Resource("scheduling.volcano.sh/v1beta1", "podgroups")
    crds = [
        stand_in_crd("scheduling.volcano.sh", "v1beta1", "PodGroup"),
    ]
    for crd in crds:
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test's stand-in"}
    api = Api(cluster.kubeconfig)
    cluster.apply(*crds)
    cluster.kubectl("delete", "deployment", "--all", "--namespace", controller.namespace)
    until(lambda: not controller.pods(), "the cluster-wide controller to go")
    options = ["--image", controller.image, "--namespace", namespace, "--replicas", "1"]
    try:
        cluster.cli(
            "install", *options, "--watch-namespace", namespace, "--gang-scheduler", "volcano", check=True
        )
        outside = held.Job(cluster, held.manifest(cluster, namespace, suspend=True), "default")
        body = held.manifest(cluster, "job", schedulingPolicy={"queue": "team"})
        job = held.Job(cluster, body)
        job.says("waiting for the scheduler")
        (group,) = api.list(groups, namespace).items
        name = group["metadata"]["name"]
        assert (group["spec"]["minMember"], group["spec"]["queue"]) == (2, "team")
        for pod in job.pods():
            api.patch(PODS, namespace, pod, {"metadata": {"finalizers": [KUEUE_FINALIZER]}})

        api.delete(PODS, namespace, "job-1")
        job.wait(
            lambda status: status["attempt"] == 1 and "scheduler" in status["message"], "a second attempt"
        )
        (group,) = api.list(groups, namespace).items
        assert group["metadata"]["name"] != name

        for pod in job.pods():
            target = {"kind": "Node", "name": "node1"}
            binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": target}
            api.request("POST", PODS.path(namespace, pod, "binding"), binding)
        job.succeeded(attempt=1)
        until(lambda: not api.list(groups, namespace).items, "the PodGroup to be released")
        assert outside.status() == {}
    finally:
        cluster.kubectl("delete", "pjob", namespace, "--namespace", "default", "--ignore-not-found")
        cluster.kubectl("delete", "deployment", "--all")
        cluster.kubectl("delete", "crd", *(crd["metadata"]["name"] for crd in crds), "--wait=false")
