"""The benchmark's own cluster, with the images and the controller on it."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.rows import say
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.resources import PODS, Json, resource_of

REPO = Path(__file__).resolve().parents[3]
CLI = str(Path(sys.executable).with_name("mpibootstrap"))
NAMESPACE = "default"
PLAIN, WRAPPER, SSHD = (f"localhost/{name}:dev" for name in ("openmpi4", "wrapper", "replay"))
_PATIENCE_SECONDS = 240


class Failed(Exception):
    pass


def run(*command: str | Path, timeout: float = _PATIENCE_SECONDS, **variables: str) -> str:
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | variables,
    )
    if done.returncode:
        line = " ".join(map(str, command))[:200]
        raise Failed(f"'{line}' exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def program(name: str) -> list[str]:
    """A command that runs one of the scripts in inside/, which no image holds."""
    return ["python3", "-c", (Path(__file__).parent / "inside" / f"{name}.py").read_text()]


def now() -> float:
    """The clock of a process's start time. Pods share it, since they share the kernel."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Lab:
    def __init__(self, cluster: str, kubeconfig: str, dns_cache: int, kind: str) -> None:
        self.cluster, self.dns_cache, self.kind = cluster, dns_cache, kind
        self.api = Api(kubeconfig)
        self._kubeconfig = kubeconfig
        self._numbers = itertools.count()
        self._made: list[Json] = []

    def name(self) -> str:
        """Never used before, so DNS has nothing cached for it."""
        return f"job{next(self._numbers)}"

    def run(self, *command: str) -> str:
        return run(*command, KUBECONFIG=self._kubeconfig)

    def inside(self, pod: str, *command: str) -> str:
        return self.run("kubectl", "exec", pod, "--container", "main", "--", *command)

    def create(self, obj: Json) -> None:
        obj["metadata"]["namespace"] = NAMESPACE
        self._made.append(obj)
        self.api.create(obj)

    def log(self, pod: str, follow: bool = False) -> Iterator[str]:
        query = {"container": "main", "follow": "true" if follow else None}
        stream = self.api.stream(PODS.path(NAMESPACE, pod, "log"), query, _PATIENCE_SECONDS)
        with contextlib.closing(stream):
            yield from (line.decode() for line in stream.lines())

    def until(self, condition: Callable[[list[Json]], object], what: str) -> list[Json]:
        """Returns the pods. It watches, since polling would take CPU from what is measured."""
        listing = self.api.list(PODS, NAMESPACE)
        pods = {pod["metadata"]["uid"]: pod for pod in listing.items}
        events = self.api.watch(PODS, NAMESPACE, listing.resource_version, seconds=_PATIENCE_SECONDS)
        while not condition(list(pods.values())):
            kind, pod = next(events, (None, {}))
            if kind is None:
                raise Failed(f"gave up waiting for {what}:\n{self.run('kubectl', 'get', 'pods')}")
            if kind == "DELETED":
                pods.pop(pod["metadata"]["uid"], None)
            elif kind != "BOOKMARK":
                pods[pod["metadata"]["uid"]] = pod
        return list(pods.values())

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """What is created within is gone afterwards, containers included."""
        try:
            yield
        except Exception:
            self._clear()
            raise
        self._clear()

    def _clear(self) -> None:
        while self._made:
            obj = self._made.pop()
            self.api.delete(resource_of(obj), NAMESPACE, obj["metadata"]["name"])
        self.until(lambda pods: not pods, "the last run's pods to go")
        # What this run left to write would slow the next.
        os.sync()


@contextlib.contextmanager
def running(dns_cache: int, kind: str) -> Iterator[Lab]:
    """kind: of the nodes, which can mount an image volume if it is new."""
    script, images = REPO / "scripts/cluster", ("mpibootstrap", "openmpi4", "wrapper", "replay")
    name = f"bench-{os.getpid()}"
    settings = {"MPIBOOTSTRAP_CLUSTER": name, "MPIBOOTSTRAP_DNS_CACHE": str(dns_cache)}
    settings["MPIBOOTSTRAP_NODE_KINDS"] = kind
    say(f"starting a cluster with the {kind} containerd that caches DNS for {dns_cache} s")
    try:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            run(REPO / "scripts/build-images", "--out", folder, *images, timeout=3600)
            run(script, "up", "2", **settings)
            run(script, "import", *(f"{folder}/{name}.tar" for name in images), timeout=900, **settings)
        lab = Lab(name, run(script, "kubeconfig", **settings).strip(), dns_cache, kind)
        lab.run(CLI, "install", "--image", "localhost/mpibootstrap:dev")
        yield lab
    finally:
        run(script, "down", **settings)
