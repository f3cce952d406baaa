"""Jobs whose ranks describe the world that they find, and ways to run and read them."""

import contextlib
import json
import re
from collections import Counter
from pathlib import Path

from mpibootstrap.kube.errors import ApiError
from tests.support.waiting import until

MPIS = ("openmpi4", "openmpi5", "mpich", "intelmpi")
PROGRAMS = {
    f"/tests/{path.name}": path.read_text() for path in Path(__file__).with_name("ranks").glob("*.py")
}
DESCRIBE = ["python3", "/tests/describe.py"]
MISBEHAVE = ["python3", "/tests/misbehave.py"]


def image(cluster, base="openmpi4", files=None, **variant):
    """An example image with the programs of tests/support/ranks in /tests."""
    return cluster.derive(base, files=PROGRAMS | (files or {}), **variant)


def template(image, command=None, pod=None, **container):
    main = {"name": "main", "image": image, **({"command": command} if command else {}), **container}
    # One node would otherwise be enough for a whole small job.
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchExpressions": [{"key": "mpibootstrap.dev/job", "operator": "Exists"}]},
    }
    pod = dict(pod or {})
    containers = [main, *pod.pop("containers", [])]
    return {"spec": {"containers": containers, "topologySpreadConstraints": [spread], **pod}}


def job(template, name="job", nodes=2, **spec):
    return {
        "apiVersion": "mpibootstrap.dev/v1alpha1",
        "kind": "ParallelJob",
        "metadata": {"name": name},
        "spec": {"numNodes": nodes, "template": template, **spec},
    }


def await_status(cluster, name, condition, what):
    def look():
        status = cluster.get("pjob", name).get("status", {})
        return status if condition(status) else None

    return until(look, f"{name} {what}")


def await_end(cluster, name="job"):
    return await_status(
        cluster, name, lambda status: status.get("phase") in ("Succeeded", "Failed"), "to end"
    )


def await_log(cluster, pod, text, count=1):
    def look():
        # The container may not have started.
        with contextlib.suppress(ApiError):
            return log if (log := cluster.logs(pod)).count(text) >= count else None

    return until(look, f"{count} times {text!r} in the log of {pod}")


def run(cluster, manifest):
    """The final status and the launcher's log."""
    cluster.apply(manifest)
    name = manifest["metadata"]["name"]
    status = await_end(cluster, name)
    return status, cluster.logs(f"{name}-launcher" if "launcher" in manifest["spec"] else f"{name}-0")


def succeed(cluster, manifest):
    status, log = run(cluster, manifest)
    assert (status["phase"], status.get("warning")) == ("Succeeded", None), (status, log)
    return log


def worlds(log):
    """For each run of describe.py, what each rank saw."""
    found = [json.loads(line[6:]) for line in log.splitlines() if line.startswith("world ")]
    for ranks in found:
        assert [rank["sum"] for rank in ranks] == [sum(range(len(ranks)))] * len(ranks)
    return found


def placement(ranks):
    return dict(Counter(rank["host"] for rank in ranks))


def everywhere(nodes, slots=1, name="job"):
    return {f"{name}-{index}": slots for index in range(nodes)}


def running_status(cluster, pod):
    """The kubelet may serve a container's log before it has published the pod's status."""

    def look():
        status = cluster.get("pod", pod)["status"]
        return status if status["phase"] == "Running" else None

    return until(look, f"the kubelet to report that {pod} runs")


def agent_pid(cluster, pod):
    """On this machine, of the first process in the job's container."""
    (container,) = running_status(cluster, pod)["containerStatuses"]
    identity = container["containerID"].rpartition("/")[2]
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            first = re.search(r"(?m)^NSpid:.*\t1$", (folder / "status").read_text())
            if first and identity in (folder / "cgroup").read_text():
                return int(folder.name)
    raise AssertionError(f"no process of {pod} runs")
