"""A test's handle on the real cluster of scripts/cluster."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from mpibootstrap.kube.api import Api
from mpibootstrap.kube.resources import PODS, Resource
from tests.support import archives, commands
from tests.support.commands import REPO, Result
from tests.support.locks import locked, once_per_run, run_folder
from tests.support.waiting import SECONDS, until

SCRIPT = REPO / "scripts/cluster"
CLI = Path(sys.executable).with_name("mpibootstrap")
NODES = ("node1", "node2")

Object = dict[str, Any]


def is_up() -> bool:
    return commands.run(SCRIPT, "status", check=False).returncode == 0


def start_unless_up() -> None:
    if not is_up():
        # Marked first, so that a start that fails halfway is cleaned up too.
        (run_folder() / "started-cluster").touch()
        commands.run(SCRIPT, "down")
        commands.run(SCRIPT, "up", str(len(NODES)), timeout=1200)


def stop_if_started_here() -> None:
    if (run_folder() / "started-cluster").exists():
        commands.run(SCRIPT, "down")


class Cluster:
    """In a test with the `namespace` fixture, `kubeconfig` and so every method default to that namespace."""

    nodes = NODES
    until = staticmethod(until)

    def __init__(self) -> None:
        self.kubeconfig = commands.run(SCRIPT, "kubeconfig").stdout.strip()
        self.state = Path(self.kubeconfig).parent
        self.domain = (self.state / "domain").read_text().strip()
        self._archives = self.state / "archives"
        self._archives.mkdir(exist_ok=True)
        self._images: dict[str, archives.Image] = {}
        self._processes: list[subprocess.Popen[str]] = []
        # Tests poll with these reads, and a kubectl for each would take much of the processor.
        self._api, self._namespace = Api(self.kubeconfig, timeout=60), "default"
        self._resources: dict[str, tuple[Resource, str, bool]] = {}

    def _inside(self, command: Sequence[str | Path], node: str | None = None) -> list[str | Path]:
        entry = ["node-exec", node] if node else ["exec"]
        return [SCRIPT, *entry, "env", f"KUBECONFIG={self.kubeconfig}", *command]

    def run(self, *command: str | Path, node: str | None = None, **options: Any) -> Result:
        """Run any program, such as helm, on the cluster's network or in a node's network namespace."""
        __tracebackhide__ = True
        return commands.run(*self._inside(command, node), **options)

    def kubectl(
        self, *args: str, input: str | None = None, check: bool = True, timeout: float = SECONDS
    ) -> Result:
        __tracebackhide__ = True
        return self.run("kubectl", *args, input=input, check=check, timeout=timeout)

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """The object, or None if there is none."""
        resource, _, namespaced = self._resource(kind)
        return self._api.find(resource, (namespace or self._namespace) * namespaced, name)

    def items(self, kinds: str, selector: str = "", namespace: str | None = None) -> list[Object]:
        return [
            {"apiVersion": resource.api_version, "kind": kind, **item}
            for resource, kind, namespaced in map(self._resource, kinds.split(","))
            for item in self._api.list(resource, (namespace or self._namespace) * namespaced, selector).items
        ]

    def _resource(self, word: str) -> tuple[Resource, str, bool]:
        """By any of kubectl's names for it. Also its kind, and whether it is in a namespace."""
        if word not in self._resources:
            for line in self.kubectl("api-resources", "--no-headers").stdout.splitlines():
                plural, *short, version, namespaced, kind = line.replace(",", " ").split()
                for name in (plural, *short, kind.lower()):
                    self._resources.setdefault(name, (Resource(version, plural), kind, namespaced == "true"))
        return self._resources[word]

    def apply(self, *objects: Object | str, namespace: str | None = None, check: bool = True) -> Result:
        """Apply objects, given as dicts or as YAML."""
        __tracebackhide__ = True
        text = "\n---\n".join(each if isinstance(each, str) else yaml.safe_dump(each) for each in objects)
        return self.kubectl("apply", "-f", "-", *_scope(namespace), input=text, check=check)

    def logs(self, pod: str, container: str | None = None, namespace: str | None = None) -> str:
        found = self._api.get(PODS, namespace := namespace or self._namespace, pod)
        query = {"container": container or found["spec"]["containers"][0]["name"]}
        return b"".join(self._api.stream(PODS.path(namespace, pod, "log"), query, SECONDS)).decode()

    def cli(
        self, *args: str, input: str | None = None, check: bool = False, timeout: float = SECONDS
    ) -> Result:
        """Run mpibootstrap. Its exit code is often what is tested, so it is not checked by default."""
        __tracebackhide__ = True
        return self.run(CLI, *args, input=input, check=check, timeout=timeout)

    def popen(self, *args: str, **options: Any) -> subprocess.Popen[str]:
        """Start mpibootstrap with its output piped. Signals reach it; it is killed after the test."""
        piped = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        self._processes.append(subprocess.Popen(self._inside([CLI, *args]), **(piped | options)))
        return self._processes[-1]

    def image(self, name: str) -> str:
        """The tag of an image of scripts/build-images, built from the current sources and on every node."""
        tag = f"localhost/{name}:dev"
        if tag not in self._images:
            once_per_run(f"image-{name}", lambda: self._build_and_import(name))
            self._images[tag] = archives.read(self._archives / f"{name}.tar")
        return tag

    def fingerprint(self, tag: str) -> str:
        return self._images[tag].fingerprint

    def _build_and_import(self, name: str) -> None:
        archive, imported = self._archives / f"{name}.tar", self._archives / f"{name}.imported"
        with locked(self._archives / f"{name}.lock"):
            commands.run(REPO / "scripts/build-images", "--out", self._archives, name, timeout=1500)
            fingerprint = archives.read(archive).fingerprint
            if not imported.exists() or imported.read_text() != fingerprint:
                self._import(archive)
                imported.write_text(fingerprint)

    def _import(self, archive: Path) -> None:
        for node in self.nodes:
            assert self.run("true", node=node, check=False).returncode == 0, (
                f"{node} is stopped and would miss {archive.stem}: ask for images before stopping a node"
            )
        commands.run(SCRIPT, "import", archive, timeout=600)

    def derive(
        self,
        base: str,
        *,
        entrypoint: Sequence[str] | None = None,
        cmd: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        workdir: str | None = None,
        files: Mapping[str, str | bytes] | None = None,
    ) -> str:
        """The tag of a variant of an image, given by name or tag. Files that start with #! are executable."""
        image, layer = archives.vary(
            self._images[base if base in self._images else self.image(base)],
            entrypoint=entrypoint,
            cmd=cmd,
            env=env or {},
            user=user,
            workdir=workdir,
            files=files or {},
        )
        tag = f"localhost/derived:{image.fingerprint}"
        archive = self._archives / f"derived-{image.fingerprint}.tar"
        with locked(archive.with_suffix(".lock")):
            if not archive.with_suffix(".imported").exists():
                archives.write_variant(archive, tag, image, layer)
                self._import(archive)
                archive.with_suffix(".imported").touch()
        self._images[tag] = image
        return tag

    def stop_node(self, node: str) -> None:
        """A power cut. Kubernetes notices after about 20 s."""
        commands.run(SCRIPT, "stop-node", node)

    def start_node(self, node: str) -> None:
        commands.run(SCRIPT, "start-node", node)

    def stop_api(self) -> None:
        commands.run(SCRIPT, "stop-api")

    def start_api(self) -> None:
        commands.run(SCRIPT, "start-api")

    def restart_api(self) -> None:
        commands.run(SCRIPT, "restart-api")

    def heal(self) -> None:
        self.start_api()
        for node in self.nodes:
            self.start_node(node)

    @contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """One test's use of the cluster. The outer lock keeps one that waits to be alone from starving."""
        with ExitStack() as stack:
            with locked(self.state / "waiting.lock"):
                stack.enter_context(locked(self.state / "tests.lock", shared=not alone))
            stack.callback(self._end_processes)
            yield

    def _end_processes(self) -> None:
        while self._processes:
            with self._processes.pop() as process:
                process.kill()

    @contextmanager
    def defaulting_to(self, namespace: str) -> Iterator[None]:
        original = self.kubeconfig
        config = yaml.safe_load(Path(original).read_text())
        config["contexts"][0]["context"]["namespace"] = namespace
        self.kubeconfig = os.environ["KUBECONFIG"] = str(run_folder() / f"{namespace}.kubeconfig")
        Path(self.kubeconfig).write_text(yaml.safe_dump(config))
        outer, self._namespace = self._namespace, namespace
        try:
            yield
        finally:
            self._namespace = outer
            self.kubeconfig = os.environ["KUBECONFIG"] = original


def _scope(namespace: str | None) -> list[str]:
    return ["--namespace", namespace] if namespace else []
