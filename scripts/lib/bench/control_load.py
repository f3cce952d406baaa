"""The work that is put on the control plane, and what it costs the controller."""

import base64
import collections
import contextlib
import http.client
import itertools
import json
import ssl
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bench.control_lab import CONFIG, JOBS, Controller, Lab, manifest, until
from mpibootstrap.client.install import deployment
from mpibootstrap.kinds import paralleljob
from mpibootstrap.kube.resources import PODS, Json, resource_of
from mpibootstrap.model import objects

# As many as the controller uses for one job.
CONCURRENCY = 16
_SILENCE_SECONDS = 300
_CONTAINER = {"name": "main", "image": "-", "imageID": "-", "ready": False, "restartCount": 0}
_CONTAINER["state"] = {"terminated": {"exitCode": 0, "reason": "Completed"}}
_ENDED = {"status": {"phase": "Succeeded", "containerStatuses": [_CONTAINER]}}


@dataclass
class Cost:
    cpu: float = 0
    requests: collections.Counter = field(default_factory=collections.Counter)
    megabytes: float = 0

    @property
    def writes(self) -> int:
        return sum(self.requests[method] for method in ("POST", "PATCH", "PUT", "DELETE"))


@contextlib.contextmanager
def cost_to(controller: Controller) -> Iterator[Cost]:
    """Of what is done inside, and of all that follows from it."""
    cost, requests, cpu = Cost(), controller.requests(), controller.cpu()
    yield cost
    controller.await_rest()
    cost.cpu, cost.megabytes = controller.cpu() - cpu, controller.peak_megabytes()
    cost.requests = controller.requests() - requests


def seconds_to_pods(lab: Lab, namespace: str, count: int, action: Callable[[], object]) -> float:
    """From the action's beginning until a watch has shown that many new pods.

    Returns only once the scheduler has turned them all down, so that no backlog falls on the next measure.
    """
    now = lab.api.request("GET", PODS.path(namespace), query={"limit": 1})["metadata"]["resourceVersion"]
    took, unjudged = 0.0, set()
    with ThreadPoolExecutor(1) as pool, contextlib.closing(_pod_events(lab, namespace, now)) as events:
        began = time.monotonic()
        acting = pool.submit(action)
        for line in events:
            uid = _first(line, b"uid")
            if line.startswith(b'{"type":"ADDED"'):
                count, took = count - 1, time.monotonic() - began
                unjudged.add(uid)
            elif b'"Unschedulable"' in line:
                unjudged.discard(uid)
            if acting.done() or not (count or unjudged):
                acting.result()
            if not (count or unjudged):
                return took
    raise TimeoutError(f"gave up with {count} pods still to come")


def _pod_events(lab: Lab, namespace: str, version: str) -> Generator[bytes, None, None]:
    """Not parsed, to leave the cores to what is measured. Ends after a long silence."""
    deadline = time.monotonic() + _SILENCE_SECONDS
    # The server ends a watch that falls behind.
    while time.monotonic() < deadline:
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 30}
        for line in lab.api.stream(PODS.path(namespace), query, 120).lines():
            if line.startswith(b'{"type":"ERROR"'):
                raise RuntimeError(f"the watch on pods failed: {line!r}")
            version, deadline = _first(line, b"resourceVersion"), time.monotonic() + _SILENCE_SECONDS
            yield line
        yield b""


def _first(line: bytes, key: bytes) -> str:
    return line.partition(b'"%s":"' % key)[2].partition(b'"')[0].decode()


def by_controller(lab: Lab, controller: Controller, namespace: str, pods: int) -> tuple[float, Cost]:
    with cost_to(controller) as cost:
        took = seconds_to_pods(lab, namespace, pods, lambda: lab.api.create(manifest(namespace, "big", pods)))
    return took, cost


def by_bare_client(lab: Lab, pods: int) -> float:
    """The same pods under the same account, encoded beforehand, over plain keep-alive connections."""
    namespace = lab.namespace()
    job = paralleljob.to_spec(lab.api.create(manifest(namespace, "big", pods)))
    bodies = collections.deque(json.dumps(objects.member_pod(job, each, 0, CONFIG)) for each in job.members)
    config = json.loads(lab.controller_kubeconfig.read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def send(_: int) -> None:
        connection = http.client.HTTPSConnection(
            urlsplit(cluster["server"]).netloc, timeout=60, context=context
        )
        with contextlib.closing(connection), contextlib.suppress(IndexError):
            while True:
                connection.request("POST", PODS.path(namespace), bodies.popleft().encode(), headers)
                answer = connection.getresponse()
                text = answer.read()
                if answer.status != 201:
                    raise RuntimeError(f"the bare client's pod was refused: {text!r}")

    return seconds_to_pods(lab, namespace, pods, lambda: in_parallel(send, CONCURRENCY))


def many_jobs(lab: Lab, controller: Controller, namespace: str, jobs: int, pods: int) -> Cost:
    def submit(index: int) -> None:
        lab.api.create(manifest(namespace, f"job-{index}", pods))

    with cost_to(controller) as cost:
        seconds_to_pods(lab, namespace, jobs * pods, lambda: in_parallel(submit, jobs))
    return cost


def array(lab: Lab, controller: Controller, namespace: str, tasks: int) -> Cost:
    """There is no kubelet, so each task's pod is given its end here."""
    given = manifest(namespace, "sweep", 1)
    given["spec"]["template"]["spec"]["schedulerName"] = "none"
    given["spec"]["array"] = {"indexes": f"1-{tasks}"}
    now = lab.api.request("GET", PODS.path(namespace), query={"limit": 1})["metadata"]["resourceVersion"]
    with cost_to(controller) as cost, contextlib.closing(_pod_events(lab, namespace, now)) as events:
        lab.api.create(given)
        for line in itertools.islice((each for each in events if each.startswith(b'{"type":"ADDED"')), tasks):
            lab.api.patch(PODS, namespace, _first(line, b"name"), _ENDED, "status")
        until(
            lambda: lab.api.get(JOBS, namespace, "sweep")["status"]["phase"] == "Succeeded",
            "the array's end",
            period=1,
        )
    return cost


def restart(lab: Lab, controller: Controller, namespace: str, pods: int) -> Cost:
    with cost_to(controller) as cost:
        seconds_to_pods(lab, namespace, pods, lambda: lab.api.delete(PODS, namespace, "big-1"))
    return cost


def deletion(lab: Lab, controller: Controller, namespace: str) -> Cost:
    with cost_to(controller) as cost:
        lab.api.delete(JOBS, namespace, "big", propagation="Foreground")
        until(lambda: not lab.api.find(JOBS, namespace, "big"), "the job to go", period=1)
    return cost


def finished_jobs(lab: Lab, namespace: str, count: int) -> None:
    """Jobs that each keep one ended pod. There is no kubelet, so the pods' ends are written here.

    The controller finishes the first, and the others are given its status.
    """

    def create(name: str) -> Json:
        given = manifest(namespace, name, 1)
        given["spec"]["template"]["spec"]["schedulerName"] = "none"
        return lab.api.create(given)

    def first() -> Json:
        return lab.api.get(JOBS, namespace, "first").get("status", {})

    def copy(index: int) -> None:
        job = paralleljob.to_spec(create(f"done-{index}"))
        lab.api.create(objects.member_pod(job, job.members[0], 0, CONFIG))
        lab.api.patch(PODS, namespace, job.members[0].name, _ENDED, "status")
        lab.api.patch(JOBS, namespace, job.name, {"status": status}, "status")

    with lab.controller(namespace):
        create("first")
        until(lambda: lab.api.find(PODS, namespace, "first-0"), "the first pod")
        lab.api.patch(PODS, namespace, "first-0", _ENDED, "status")
        until(lambda: first().get("phase") == "Succeeded", "the first job's end")
    status = first()
    in_parallel(copy, count - 1)


@contextlib.contextmanager
def throttled(lab: Lab) -> Iterator[None]:
    """The API server serves about three of the controller's requests at a time, and refuses the others."""
    group, name = "flowcontrol.apiserver.k8s.io/v1", "bench-tight"
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    account = {"namespace": deployment.NAMESPACE, "name": deployment.NAME}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [everything],
    }
    specs = {
        "PriorityLevelConfiguration": {"type": "Limited", "limited": limited},
        "FlowSchema": {"priorityLevelConfiguration": {"name": name}, "rules": [rule]},
    }
    made = [
        lab.api.create({"apiVersion": group, "kind": kind, "metadata": {"name": name}, "spec": spec})
        for kind, spec in specs.items()
    ]
    until(lambda: lab.api.get(resource_of(made[1]), "", name).get("status"), "the FlowSchema", 60)
    yield
    for each in made:
        lab.api.delete(resource_of(each), "", name)


def in_parallel(task: Callable[[int], None], count: int) -> None:
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(task, range(count)))
