"""Puts what flags or arguments say into a ParallelJob, in place of what it says itself."""

import copy
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from mpibootstrap.batch import arrays
from mpibootstrap.batch.site import DEFAULT_GPU, Partition
from mpibootstrap.client.manifest import mounts, private_variables
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.openapi import show
from mpibootstrap.kinds.trainer.patches import merged
from mpibootstrap.model import kueue, resources
from mpibootstrap.model.names import OBJECT_NAME
from mpibootstrap.model.spec import Json
from mpibootstrap.model.text import escaped_for_kubelet
from mpibootstrap.protocol import indexes
from mpibootstrap.protocol.settings import ON_EVERY_NODE
from mpibootstrap.protocol.variable_names import looks_secret

# A pod template must name an image, and the local back end never looks at it.
NO_IMAGE = "localhost/no-image"

_LABEL_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


def apply(
    manifest: Json,
    command: Sequence[str | os.PathLike[str]] = (),
    *,
    image: str | None = None,
    env: Mapping[str, str] | None = None,
    cpu: float | str | None = None,
    memory: int | str | None = None,
    gpu: int | str | None = None,
    secrets: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    node_selector: Mapping[str, str] | None = None,
    setup: str | None = None,
    max_restarts: int | None = None,
    restart_mode: str | None = None,
    time_limit: int | None = None,
    stall_timeout: int | None = None,
    queue: str | None = None,
    priority_class: str | None = None,
    array: str | Iterable[int] | None = None,
) -> None:
    """Sizes are for the pods that run ranks, the command for those that run it, and the rest for all."""
    if isinstance(command, str | bytes):
        raise InvalidJob('The command must be a list, such as ["mpirun", "prog"] or ["sh", "-c", LINE].')
    if isinstance(secrets, str):
        raise InvalidJob("secrets is a list, with an item for each Secret.")
    if not all(isinstance(each or {}, Mapping) for each in (env, labels, node_selector)):
        raise InvalidJob('env, labels and node_selector are dicts, such as {"team": "vision"}.')
    spec, pods = manifest["spec"], list(mounts.pods(manifest))
    launcher = spec["launcher"]["template"]["spec"] if spec.get("launcher") else None
    amounts = {"cpu": cpu, "memory": memory, **_accelerators(gpu)}
    for pod in pods:
        container = pod["containers"][0]
        container["image"] = image or container["image"]
        if command and (pod is pods[-1] or spec.get("launch") in ON_EVERY_NODE):
            container["command"] = [_literal(word, f"command[{at}]") for at, word in enumerate(command)]
            container.pop("args", None)
        if env:
            # In place, since later variables may refer to it.
            given = {key: _variable(key, value) for key, value in env.items()}
            container["env"] = [given.pop(each["name"], each) for each in container.get("env") or ()]
            container["env"] += given.values()
        if pod is not launcher:
            _set_sizes(container, {name: str(each) for name, each in amounts.items() if each is not None})
        _add_secrets(pod, secrets)
        _update(pod, "nodeSelector", _labels(node_selector, "A node selector"))
    private_variables.mark(
        manifest, (key for key, value in (env or {}).items() if looks_secret(key, str(value)))
    )
    _update(manifest["metadata"], "labels", _labels(labels, "A label"))
    limits = {"timeLimitSeconds": time_limit, "stallTimeoutSeconds": stall_timeout}
    _update(spec, "runPolicy", {"backoffLimit": max_restarts, "restartMode": restart_mode, **limits})
    for name in (name for name, seconds in limits.items() if seconds == 0):
        del spec["runPolicy"][name]
    if setup is not None:
        spec["setup"] = setup
    if array is not None:
        try:
            spec["array"] = arrays.read(array if isinstance(array, str) else indexes.text(array)).spec()
        except (TypeError, ValueError) as error:
            raise InvalidJob(f"array cannot be {show(str(array))}: {error}.") from None
    set_queue(manifest, queue, priority_class)


def use_partition(manifest: Json, partition: Partition) -> None:
    """Its template lies beneath the job's own, which wins wherever both say something."""
    for holder in mounts.template_holders(manifest):
        own, base = holder["template"], copy.deepcopy(partition.template)
        (mine, *others), (theirs, *sidecars) = own["spec"].pop("containers"), base["spec"].pop("containers")
        _fit_sizes(mine, theirs.get("resources", {}), partition)
        if mine["image"] == NO_IMAGE:
            mine["image"] = partition.image or NO_IMAGE
        container = merged(
            {key: each for key, each in theirs.items() if key not in ("command", "args")}, mine
        )
        if sources := [*theirs.get("envFrom", ()), *mine.get("envFrom", ())]:
            container["envFrom"] = sources
        lists = {
            key: [*base["spec"].pop(key, ()), *own["spec"].pop(key, ())]
            for key in ("initContainers", "tolerations")
        }
        holder["template"] = merged(base, own)
        holder["template"]["spec"] |= {"containers": [container, *others, *sidecars]}
        holder["template"]["spec"] |= {key: each for key, each in lists.items() if each}
    if partition.labels:
        manifest["metadata"]["labels"] = {**partition.labels, **(manifest["metadata"].get("labels") or {})}


def _fit_sizes(container: Json, partitions: Json, partition: Partition) -> None:
    for side, amounts in (container.get("resources") or {}).items():
        if side in ("requests", "limits") and DEFAULT_GPU in amounts:
            amounts[partition.gpu_resource] = amounts.pop(DEFAULT_GPU)
    requests = (container.get("resources") or {}).get("requests") or {}
    if "cpu" not in requests:
        return
    cpus = resources.quantity(requests["cpu"])
    if partition.memory_per_cpu_mb and "memory" not in requests | (
        container["resources"].get("limits") or {}
    ):
        _set_sizes(container, {"memory": f"{int(cpus * partition.memory_per_cpu_mb)}Mi"})
    # This is how a site lets more jobs share a node than it has CPUs for.
    if resources.quantity(lower := partitions.get("requests", {}).get("cpu", requests["cpu"])) < cpus:
        container["resources"]["requests"]["cpu"] = lower


def _set_sizes(container: Json, amounts: Json) -> None:
    for side in ("requests", "limits") if amounts else ():
        sizes = (container.get("resources") or {}).get(side) or {}
        kept = {name: each for name, each in (sizes | amounts).items() if "/" not in name or each != "0"}
        _update(container, "resources", {side: kept if kept or sizes else None})


def _add_secrets(pod: Json, secrets: Iterable[str]) -> None:
    container = pod["containers"][0]
    for given in secrets:
        if not (found := re.fullmatch(rf"(?P<name>{OBJECT_NAME})(:(?P<path>/[^:]+))?", given)):
            raise InvalidJob(
                "A secret is given as NAME, or as NAME:/PATH to get files. A Secret's name has only "
                "lower-case letters, digits, hyphens and dots. See: kubectl get secrets"
            )
        if found["path"]:
            name = f"secret-{len(pod.get('volumes') or ())}"
            pod["volumes"] = [
                *(pod.get("volumes") or ()),
                {"name": name, "secret": {"secretName": found["name"]}},
            ]
            mount = {"name": name, "mountPath": found["path"], "readOnly": True}
            container["volumeMounts"] = [*mounts.of(pod), mount]
        else:
            container["envFrom"] = [*(container.get("envFrom") or ()), {"secretRef": {"name": found["name"]}}]


def _labels(given: Mapping[str, str] | None, what: str) -> Json:
    for key, value in (given or {}).items():
        if not re.fullmatch(rf"({OBJECT_NAME}/)?{_LABEL_WORD}=({_LABEL_WORD})?", f"{key}={value}", re.A):
            raise InvalidJob(
                f"{what} cannot be {show(f'{key}={value}')}. Each side takes up to 63 letters, digits, "
                "and - _ . between them."
            )
    return {key: str(value) for key, value in (given or {}).items()}


def _update(holder: Json, key: str, changes: Json) -> None:
    if stated := {name: value for name, value in changes.items() if value is not None}:
        holder[key] = (holder.get(key) or {}) | stated


def set_queue(manifest: Json, queue: str | None, priority_class: str | None) -> None:
    """For Kueue or Volcano, whichever the cluster has. It replaces the manifest's or the site file's."""
    labels = manifest["metadata"].get("labels") or {}
    for label, field, value in (
        (kueue.QUEUE_LABEL, "queue", queue),
        (kueue.PRIORITY_LABEL, "priorityClass", priority_class),
    ):
        if value is None:
            continue
        if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", value):
            raise InvalidJob(
                f"{show(value)} cannot be a {field}. Use lower-case letters, digits and hyphens."
            )
        if kueue.QUEUE_LABEL in labels or label in labels:
            labels[label] = value
        else:
            manifest["spec"].setdefault("runPolicy", {}).setdefault("schedulingPolicy", {})[field] = value


def _literal(value: object, place: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise InvalidJob(f"{place} must be text, not {type(value).__name__}.")
    if re.search("[\0\ud800-\udfff]", text):
        raise InvalidJob(f"{place} must be UTF-8 text with no NUL, which is all that a pod can be given.")
    return escaped_for_kubelet(text)


def _variable(name: str, value: str) -> Json:
    if not isinstance(name, str) or not re.fullmatch(r"[!-<>-~]+", name):
        raise InvalidJob(f"{show(name)} cannot be the name of a variable.")
    return {"name": name, "value": _literal(value, f"The value of {name}")}


def _accelerators(gpu: int | str | None) -> Json:
    if gpu is None:
        return {}
    match = re.fullmatch(r"(?:([^=/]+/[^=/]+)=)?([0-9]{1,6})", str(gpu))
    if not match:
        raise InvalidJob(f"gpu must be a count, or RESOURCE=COUNT such as amd.com/gpu=2, not {show(gpu)}.")
    return {match[1] or DEFAULT_GPU: str(int(match[2]))}
