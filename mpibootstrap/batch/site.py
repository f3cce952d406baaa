"""What a site file says about a partition."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mpibootstrap.batch.request import IGNORED, REFUSED, Request
from mpibootstrap.model.spec import Json

DEFAULT_GPU = "nvidia.com/gpu"
# Where no site file names any. Programs that ask Slurm expect at least one.
DEFAULT_PARTITION = "default"


class Node(NamedTuple):
    """What one pod can have of a node. 0: not stated."""

    cpus: int = 0
    memory_mb: int = 0
    gpus: int = 0


class GpuType(NamedTuple):
    resource: str
    node_selector: Mapping[str, str]


@dataclass(frozen=True)
class Partition:
    name: str = ""
    image: str = ""
    memory_per_cpu_mb: int = 0
    node: Node = field(default_factory=Node)
    gpu_resource: str = DEFAULT_GPU
    gpu_types: Mapping[str, GpuType] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    # With at least one container, which is the job's.
    template: Json = field(default_factory=lambda: {"spec": {"containers": [{"name": "main"}]}})

    @property
    def account(self) -> str:
        """The service account, with which a job can reach other jobs."""
        return str(self.template["spec"].get("serviceAccountName", ""))


class Site(NamedTuple):
    partitions: Mapping[str, Partition]
    default: str
    # The claim, and "shared" or "copies". Both hold for every job with a folder.
    workspace: str = ""
    files: str = ""
    # The path or the ConfigMap that it came from.
    origin: str = ""
    # All of it, for a job that submits jobs.
    text: str = ""


def choose(request: Request, site: Site | None) -> Partition:
    """Of several, the first that the site has."""
    wanted = [name for name in request.get("partition", "").split(",") if name]
    if site is None or not site.partitions:
        request.judge("partition", IGNORED, "no site file says what it stands for")
        return Partition(name=wanted[0] if wanted else DEFAULT_PARTITION)
    known = [name for name in wanted if name in site.partitions]
    if wanted and not known:
        why = f"the site file has only {', '.join(site.partitions)}. Choose one with --partition"
        request.judge("partition", REFUSED, why)
    return site.partitions[known[0] if known else site.default]
