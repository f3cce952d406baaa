"""Finds and reads the site file, which says what partitions stand for and which claim is the workspace."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpibootstrap.batch.site import DEFAULT_GPU, DEFAULT_PARTITION, GpuType, Node, Partition, Site
from mpibootstrap.client.backends.api_errors import explain
from mpibootstrap.client.backends.base import Backend
from mpibootstrap.client.install import deployment
from mpibootstrap.client.manifest import manifests
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.errors import ClusterError, InvalidJob
from mpibootstrap.kinds import template, yaml_loader
from mpibootstrap.kinds.openapi import OPEN, conform, field, integer, join, record, show
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import Resource
from mpibootstrap.model import resources
from mpibootstrap.model.spec import Json

VERSION = 1
CONFIG_MAP = "mpibootstrap-site"
KEY = "site.yaml"

_TEXT = field("string", minLength=1)
_TEXT_MAP = field("object", additionalProperties=field("string"))
_GPU_TYPE = record("", {"resource": _TEXT, "nodeSelector": _TEXT_MAP})
_PARTITION = record(
    "",
    {
        "image": _TEXT,
        "memoryPerCpu": {OPEN: True},
        "node": record("", {"cpus": integer("", 1), "memory": {OPEN: True}, "gpus": integer("", 0)}),
        "gpuResource": _TEXT,
        "gpuTypes": field("object", additionalProperties=_GPU_TYPE),
        "labels": _TEXT_MAP,
        "template": field("object", **{OPEN: True}),
    },
)
_SITE = record(
    "",
    {
        "version": integer("", VERSION, VERSION),
        "defaultPartition": _TEXT,
        "partitions": field("object", additionalProperties=_PARTITION),
        "workspace": _TEXT,
        "files": field("string", enum=["shared", "copies"]),
    },
    required=["version"],
)


def find(given: str | None, backend: Backend, dry_run: Observer | None = None) -> Site | None:
    """given: a path, or none. By default the user's usual file, or else the cluster's."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    path = Path(config, "mpibootstrap", KEY) if given is None else Path(given)
    if given == "none":
        return None
    if given is not None or os.path.lexists(path):
        with manifests.blame(path):
            return parse(manifests.read_file(path, yaml_loader.MAX_BYTES, "this site file"), str(path))
    try:
        return backend.published_site()
    except ClusterError:
        if not dry_run:
            raise
        dry_run.note("No cluster answers, so a site file that it publishes is left out.")
        return None


def partitions(site: Site | None) -> tuple[Mapping[str, Partition], str]:
    """With the default one's name."""
    if site and site.partitions:
        return site.partitions, site.default
    return {DEFAULT_PARTITION: Partition()}, DEFAULT_PARTITION


def published(api: Api, namespace: str) -> Site | None:
    """The namespace's own, or else the cluster's. One that the user may not read is not meant for them."""
    for place in dict.fromkeys((namespace, deployment.NAMESPACE)):
        try:
            found = api.get(Resource("v1", "configmaps"), place, CONFIG_MAP)
        except ApiError as error:
            if error.status in (403, 404):
                continue
            raise explain(error, place) from error
        title = f"ConfigMap {place}/{CONFIG_MAP}"
        with manifests.blame(title):
            if KEY not in found.get("data", {}):
                raise InvalidJob(f"it has no UTF-8 text under the key {KEY}. Mend it, or give --site none.")
            return parse(found["data"][KEY].encode(), title)
    return None


def parse(data: bytes, origin: str = "") -> Site:
    """Raises InvalidJob, naming the field."""
    found = yaml_loader.parse(data)
    if len(found) != 1 or not isinstance(found[0], dict):
        raise InvalidJob("a site file is one YAML mapping, with version and partitions.")
    given, text = found[0], json.dumps(found[0], default=str)
    if isinstance(given.get("version"), int) and given["version"] != VERSION:
        raise InvalidJob(f"version is {show(given['version'])}, and this mpibootstrap reads only {VERSION}.")
    # `debug:` with nothing after it is a partition, or a type of GPU, with every default.
    for each in _fill(given.get("partitions")):
        _fill(each.get("gpuTypes"))
    given = conform(given, _SITE, "")
    partitions = {name: _partition(name, each) for name, each in given.get("partitions", {}).items()}
    if not (partitions or given.keys() & {"workspace", "files"}):
        raise InvalidJob("partitions must name at least one.")
    default = given.get("defaultPartition", next(iter(partitions), ""))
    if default and default not in partitions:
        raise InvalidJob(f"defaultPartition must be one of {', '.join(partitions)}, not {show(default)}.")
    return Site(partitions, default, given.get("workspace", ""), given.get("files", ""), origin, text)


def _fill(named: Any) -> list[Json]:
    if not isinstance(named, dict):
        return []
    named |= {name: {} for name, each in named.items() if each is None}
    return [each for each in named.values() if isinstance(each, dict)]


def _partition(name: str, given: Json) -> Partition:
    path, node = join("partitions", name), given.get("node", {})
    resource = given.get("gpuResource", DEFAULT_GPU)
    pod, image = _template(given.get("template", {}), f"{path}.template")
    return Partition(
        name=name,
        image=given.get("image", image),
        memory_per_cpu_mb=_mebibytes(given.get("memoryPerCpu"), f"{path}.memoryPerCpu"),
        node=Node(
            node.get("cpus", 0), _mebibytes(node.get("memory"), f"{path}.node.memory"), node.get("gpus", 0)
        ),
        gpu_resource=resource,
        gpu_types={
            kind: GpuType(each.get("resource", resource), each.get("nodeSelector", {}))
            for kind, each in given.get("gpuTypes", {}).items()
        },
        labels=given.get("labels", {}),
        template=pod,
    )


def _template(given: Json, path: str) -> tuple[Json, str]:
    """With its own image, if any. The job's container may be left out, or lack a name and an image."""
    image = ""
    spec = given.setdefault("spec", {})
    if isinstance(spec, dict):
        containers = spec.setdefault("containers", [{}])
        if isinstance(containers, list) and containers and isinstance(containers[0], dict):
            image = containers[0].get("image", "")
            containers[0] = {"name": "main", "image": "unset", **containers[0]}
    checked: Json = conform(given, template.schema(""), path)
    template.check(checked, path)
    return checked, image


def _mebibytes(amount: Any, path: str) -> int:
    if amount is None:
        return 0
    try:
        size = resources.quantity(amount)
    except ValueError:
        size = None
    if size is None or size < 1 << 20:
        raise InvalidJob(f"{path} must be a size such as 512Mi or 4Gi, not {show(amount)}.")
    return math.floor(size / (1 << 20))
