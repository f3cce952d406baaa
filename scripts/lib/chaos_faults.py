"""The faults of scripts/chaos. Each touches only the throw-away cluster that the script made."""

import contextlib
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

from chaos_audit import Fault, Job, parse
from chaos_jobs import NAMESPACE, resize

from mpibootstrap.client.install import deployment
from mpibootstrap.deadline import until
from mpibootstrap.kinds.registry import KUBEFLOW, PARALLELJOB
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.resources import LEASES, PODS, Resource
from mpibootstrap.model.names import JOB_LABEL
from mpibootstrap.model.transfer_pod import LABEL_SUFFIX

WEIGHTS = {
    "delete-pod": 20,
    "evict-pod": 15,
    "suspend": 15,
    "resize": 25,
    "delete-store": 40,
    "kill-rank": 12,
    "kill-container": 12,
    "cut-link": 6,
    "kill-controller": 5,
    "stop-controller": 5,
    "restart-api": 3,
    "lose-node": 3,
}


def cluster(*words: str, check: bool = True) -> bool:
    script = Path(__file__).parents[1] / "cluster"
    result = subprocess.run([script, *words], capture_output=True, text=True, timeout=300)
    if check and result.returncode:
        print(f"chaos: cluster {' '.join(words)} failed: {result.stderr.strip()}", file=sys.stderr)
    return result.returncode == 0


def resource_for(job: Job) -> Resource:
    kind = next((each for each in KUBEFLOW.values() if each.name.lower() == job.shape), PARALLELJOB)
    return Resource(kind.api_version, kind.plural)


class Faults:
    def __init__(self, api: Api, pick: random.Random, ledger: Path) -> None:
        self.api, self.pick, self.ledger = api, pick, ledger
        self.repairs: list[threading.Timer] = []
        self.node_down = threading.Event()

    def inject(self, jobs: list[Job]) -> str | None:
        """Returns the kind, or None where there was nothing to hit."""
        (kind,) = self.pick.choices(list(WEIGHTS), list(WEIGHTS.values()))
        job, member, seconds = self.pick.choice(jobs), self.pick.randrange(6), self.pick.uniform(0, 1)
        if kind in ("kill-controller", "stop-controller"):
            return kind if self.hit_controller(kill=kind == "kill-controller") else None
        if kind == "restart-api":
            return kind if cluster("restart-api") or cluster("start-api") else None
        if kind == "lose-node":
            return kind if self.lose_node(f"node{1 + member % 2}", 5 + 55 * seconds, jobs) else None
        if kind == "resize":
            return kind if self.resize(job, 1 + member % 3) else None
        if kind == "kill-rank":
            return kind if until(lambda: self.kill_rank(jobs), 10, 0.2) else None
        # An upload that loses its pod fails, which is the client's to report.
        label = job.name + LABEL_SUFFIX * (kind == "delete-store" and job.status.get("store") == "Ready")
        pods = self.api.list(PODS, NAMESPACE, f"{JOB_LABEL}={label}").items
        if not pods or (kind == "delete-store" and label == job.name):
            return None
        pod = pods[member % len(pods)]
        # Noted first: a request that fails may still have had its effect.
        job.faults.append(Fault(time.time(), kind, pod["metadata"]["name"]))
        if self.hit_job(kind, job, pod, seconds):
            return kind
        job.faults.pop()
        return None

    def hit_job(self, kind: str, job: Job, pod: dict, seconds: float) -> bool:
        api, name = self.api, pod["metadata"]["name"]
        if kind in ("delete-pod", "delete-store"):
            return api.delete(PODS, NAMESPACE, name)
        if kind == "evict-pod":
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            return bool(api.request("POST", PODS.path(NAMESPACE, name, "eviction"), eviction))
        if kind == "suspend":
            self.later(4 * seconds, lambda: self.resume(job))
            return bool(
                api.patch(resource_for(job), NAMESPACE, job.name, {"spec": {"runPolicy": {"suspend": True}}})
            )
        if pod["status"]["phase"] != "Running":
            return False
        if kind == "kill-container":
            return self.kill(pod)
        node, address = pod["spec"]["nodeName"], pod["status"]["podIP"]

        def firewall(verb: str) -> bool:
            rules = [
                ("iptables", "-w", verb, "FORWARD", side, address, "-j", "DROP") for side in ("-s", "-d")
            ]
            return sum(cluster("node-exec", node, *rule, check=False) for rule in rules) > 0

        self.later(10 + 25 * seconds, lambda: firewall("-D"))
        return firewall("-I")

    def kill_rank(self, jobs: list[Job]) -> bool:
        """Ranks run for a small part of a job's time, so a pod that is drawn at random seldom has one."""
        running = [
            (job, line.host)
            for job in jobs
            if job.shape != "elastic" and (self.ledger / job.name).exists()
            for line in parse((self.ledger / job.name).read_text())
            if line.what == "tick" and line.time > time.time() - 1
        ]
        if not running:
            return False
        job, pod = self.pick.choice(running)
        job.faults.append(Fault(time.time(), "kill-rank", pod))
        command = ["kubectl", "exec", pod, "--", "sh", "-c", "kill -9 $(cat /tmp/rank)"]
        if not (killed := cluster("exec", *command, check=False)):
            job.faults.pop()
        return killed

    def resize(self, job: Job, nodes: int) -> bool:
        before = [job.nodes, *job.sizes][-1]
        if nodes == before or not (patch := resize(job, nodes)):
            return False
        job.sizes.append(nodes)
        if job.shape == "mpijob" and nodes < before:
            # mpirun loses the ranks of a worker that is let go.
            job.faults.append(Fault(time.time(), "shrink-mpijob"))
        return bool(self.api.patch(resource_for(job), NAMESPACE, job.name, patch))

    def resume(self, job: Job) -> None:
        for _ in range(120):
            with contextlib.suppress(Exception):
                self.api.patch(
                    resource_for(job), NAMESPACE, job.name, {"spec": {"runPolicy": {"suspend": False}}}
                )
                return
            if job.finished:
                return
            time.sleep(1)

    def kill(self, pod: dict) -> bool:
        socket = Path(os.environ["KUBECONFIG"]).parent / pod["spec"]["nodeName"] / "containerd.sock"
        container = pod["status"]["containerStatuses"][0].get("containerID", "").rpartition("/")[2]
        command = [
            "ctr",
            f"--address={socket}",
            "--namespace=k8s.io",
            "tasks",
            "kill",
            "--signal=KILL",
            container,
        ]
        return socket.exists() and cluster("exec", *command, check=False)

    def hit_controller(self, kill: bool) -> bool:
        holder = self.api.get(LEASES, deployment.NAMESPACE, deployment.NAME)["spec"].get("holderIdentity")
        pod = holder and self.api.find(PODS, deployment.NAMESPACE, holder.partition("_")[0])
        if not pod or (kill and not self.kill(pod)):
            return False
        # Also after a kill, or the kubelet's growing restart delay would soon leave no replica at all.
        return self.api.delete(PODS, deployment.NAMESPACE, pod["metadata"]["name"])

    def lose_node(self, node: str, seconds: float, jobs: list[Job]) -> bool:
        if self.node_down.is_set():
            return False
        self.node_down.set()
        for job in jobs:
            job.faults.append(Fault(time.time(), "lose-node"))
        cluster("stop-node", node)

        def bring_back() -> None:
            if any(cluster("start-node", node) for _ in range(3)):
                self.node_down.clear()

        self.later(seconds, bring_back)
        return True

    def later(self, seconds: float, repair) -> None:
        self.repairs.append(threading.Timer(seconds, repair))
        self.repairs[-1].daemon = True
        self.repairs[-1].start()
