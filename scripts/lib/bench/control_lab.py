"""A control plane with no kubelets, and the real controller beside it under the shipped RBAC."""

import collections
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import yaml

from mpibootstrap.client.install import deployment
from mpibootstrap.errors import ClusterError
from mpibootstrap.kinds import paralleljob
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.resources import Json, Resource
from mpibootstrap.model.spec import ControllerConfig

REPO = Path(__file__).resolve().parents[3]
JOBS = Resource(paralleljob.API_VERSION, paralleljob.PLURAL)
CONFIG = ControllerConfig("localhost/mpibootstrap:dev", cluster_domain="lab.test")
_CLUSTER = REPO / "scripts/cluster"
_ACCOUNTS = Resource("v1", "serviceaccounts")


def until(check: Callable[[], object], what: str, timeout: float = 900, period: float = 0.2) -> None:
    deadline = time.monotonic() + timeout
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {timeout:g} s")
        time.sleep(period)


def manifest(namespace: str, name: str, nodes: int) -> Json:
    container = {"name": "main", "image": "localhost/openmpi4:dev", "command": ["mpirun", "hostname"]}
    return {
        "apiVersion": paralleljob.API_VERSION,
        "kind": paralleljob.KIND,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"numNodes": nodes, "template": {"spec": {"containers": [container]}}},
    }


class Controller:
    def __init__(self, process: subprocess.Popen, port: int) -> None:
        self._process, self._port = psutil.Process(process.pid), port

    def cpu(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def metrics(self) -> dict[str, float]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self._port}/metrics", timeout=60) as answer:
            found = re.findall(r"(?m)^mpibootstrap_(\S+) (\S+)$", answer.read().decode())
        return {name: float(value) for name, value in found}

    def requests(self) -> collections.Counter:
        """By method, and by status."""
        counts = collections.Counter()
        for name, value in self.metrics().items():
            if name.startswith("api_requests_total"):
                counts.update(dict.fromkeys(re.findall(r'"(\w+)"', name), int(value)))
        return counts

    def leads(self) -> bool:
        with contextlib.suppress(OSError):
            return self.metrics()["leader"] == 1
        if self._process.status() == psutil.STATUS_ZOMBIE:
            raise RuntimeError("the controller ended as it started")
        return False

    def await_rest(self) -> None:
        """Until two seconds pass with no pass and no request."""
        last = None

        def rests() -> bool:
            nonlocal last
            metrics = self.metrics()
            before, last = last, (metrics["reconcile_seconds_count"], self.requests())
            return before == last and not metrics["queue_depth"]

        until(rests, "the controller to come to rest", period=2)


class Lab:
    def __init__(self, kubeconfig: str, folder: Path) -> None:
        self.kubeconfig, self.folder = kubeconfig, folder
        self.api = Api(kubeconfig, timeout=120)
        self._namespaces = 0
        options = deployment.Options(CONFIG.agent_image)
        for obj in (
            deployment.namespace(options.namespace),
            *deployment.shared(),
            *deployment.access(options),
            *deployment.cluster_access(options),
        ):
            self.api.apply(obj)
        # With no node at all the scheduler would try every pod again every few seconds, for ever.
        self.api.apply(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": "full"},
                "spec": {"unschedulable": True},
            }
        )
        until(self._serves_jobs, "the CRD", 60)
        # The administrator would be exempt from the API server's flow control.
        token = self.api.request(
            "POST",
            _ACCOUNTS.path(options.namespace, deployment.NAME, "token"),
            {"spec": {"expirationSeconds": 86400}},
        )["status"]["token"]
        config = yaml.safe_load(Path(kubeconfig).read_text())
        config["users"][0]["user"] = {"token": token}
        self.controller_kubeconfig = folder / "kubeconfig"
        self.controller_kubeconfig.write_text(json.dumps(config))
        # As in an installed package, modules are compiled only once.
        self.environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}

    def _serves_jobs(self) -> bool:
        with contextlib.suppress(ClusterError):
            return bool(self.api.list(JOBS))
        return False

    def namespace(self) -> str:
        self._namespaces += 1
        name = f"bench-{os.getpid()}-{self._namespaces}"
        self.api.create(deployment.namespace(name))
        until(lambda: self.api.find(_ACCOUNTS, name, "default"), "the namespace's account", 60)
        return name

    @contextlib.contextmanager
    def controller(self, namespace: str, *flags: str) -> Iterator[Controller]:
        """A new process, so that its memory and counts are of this namespace's work alone."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "mpibootstrap", "controller", f"--http-port={port}", *flags]
        command += [f"--agent-image={CONFIG.agent_image}", f"--cluster-domain={CONFIG.cluster_domain}"]
        command += [f"--watch-namespace={namespace}", f"--lease-namespace={deployment.NAMESPACE}"]
        command += [f"--kubeconfig={self.controller_kubeconfig}", "--log-level=warning"]
        with subprocess.Popen(command, env=self.environment, cwd=REPO) as process:
            try:
                controller = Controller(process, port)
                until(controller.leads, "the controller to lead", 300, 0.1)
                yield controller
            finally:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(30)
                process.kill()


@contextlib.contextmanager
def opened() -> Iterator[Lab]:
    environment = {**os.environ, "MPIBOOTSTRAP_CLUSTER": f"control-{os.getpid()}"}

    def cluster(*args: str) -> str:
        command = [_CLUSTER, *args]
        return subprocess.run(
            command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=1800
        ).stdout.strip()

    try:
        cluster("up", "0")
        with tempfile.TemporaryDirectory() as folder:
            yield Lab(cluster("kubeconfig"), Path(folder))
    finally:
        cluster("down")
