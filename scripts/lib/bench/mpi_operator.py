"""A real mpi-operator program, run beside the cluster with its default settings."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import replay
from bench.lab import NAMESPACE, REPO, SSHD, Lab
from mpibootstrap.kube.resources import Json

# With no schema: the operator fills in its defaults and checks each job itself.
_VERSION = {
    "name": "v2beta1",
    "served": True,
    "storage": True,
    "subresources": {"status": {}},
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}
_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "mpijobs.kubeflow.org"},
    "spec": {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "MPIJob", "plural": "mpijobs"},
        "versions": [_VERSION],
    },
}


@contextlib.contextmanager
def running(lab: Lab, program: Path) -> Iterator[None]:
    lab.api.create(_DEFINITION)
    lab.run("kubectl", "wait", "--for=condition=Established", "crd/mpijobs.kubeflow.org")
    # On the cluster's own network, since it listens on every address.
    inside = ["env", f"MPIBOOTSTRAP_CLUSTER={lab.cluster}", str(REPO / "scripts/cluster"), "exec"]
    command = [*inside, str(program), f"--lock-namespace={NAMESPACE}"]
    process = subprocess.Popen(command, stdout=sys.stderr, stderr=subprocess.DEVNULL)
    try:
        lab.run("kubectl", "wait", "--for=create", "lease/mpi-operator")
        yield
    finally:
        process.kill()
        process.wait()


def job(name: str, count: int, command: list[str], wait: bool) -> Json:
    def replicas(number: int, command: list[str]) -> Json:
        container = {"name": "main", "image": SSHD, "command": command}
        return {"replicas": number, "template": {"spec": {"containers": [container]}}}

    spec = {
        "launcherCreationPolicy": "WaitForWorkersReady" if wait else "AtStartup",
        "mpiReplicaSpecs": {"Launcher": replicas(1, command), "Worker": replicas(count, replay.SSHD_COMMAND)},
    }
    return {"apiVersion": "kubeflow.org/v2beta1", "kind": "MPIJob", "metadata": {"name": name}, "spec": spec}
