"""The kinds that a controller can serve. docs/development.md says how to add one."""

from mpibootstrap.kinds.kind import Kind
from mpibootstrap.kinds.kubeflow.mpijob import MPIJob
from mpibootstrap.kinds.kubeflow.pytorchjob import PyTorchJob

PARALLELJOB = Kind()
KUBEFLOW = {kind.name: kind for kind in (MPIJob(), PyTorchJob())}


def kind_of(name: str) -> Kind:
    return KUBEFLOW.get(name, PARALLELJOB)
