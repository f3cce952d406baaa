"""Puts an uploaded folder and shared volumes into a manifest."""

import os
import posixpath
import re
from collections.abc import Iterator

from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.openapi import show
from mpibootstrap.model.spec import Json

# For a folder whose own path would hide part of the image, or lie below one that is closed.
SPARE_PATH = "/workdir"
_SYSTEM = (
    r"/(bin|boot|dev|etc|lib\w*|opt|proc|root|run|sbin|sys|usr|var/(run|lib|lock))(/.*)?|/[^/]*|/var/tmp"
)
_VOLUME = "shared-claim-"
_CLAIM = r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?"


def declare(
    manifest: Json,
    folder: str | os.PathLike[str],
    local: bool,
    claim: str | None = None,
    keep: int | None = None,
) -> str:
    """Returns the folder's path as the job sees it."""
    path = os.path.abspath(folder)
    if not os.path.isdir(path):
        raise InvalidJob(f"Cannot upload {os.fspath(folder)}: it is not a folder.")
    if not local:
        return add_folder(manifest, path, claim, keep)
    # Local hosts all see the folder itself.
    manifest["spec"].pop("files", None)
    for pod in _pods(manifest):
        pod["containers"][0]["workingDir"] = pod["containers"][0].get("workingDir") or path
    return path


def add_folder(manifest: Json, folder: str, claim: str | None = None, keep: int | None = None) -> str:
    """Returns the folder's path in the pods: its own where it can be, so that absolute paths still hold."""
    files = _part(_part(manifest, "spec"), "files")
    taken = {posixpath.normpath(mount["mountPath"]) for pod in _pods(manifest) for mount in _mounts(pod)}
    # Below a shared volume, the mount point would be left behind on it.
    hidden = any(f"{folder}/".startswith(f"{path}/") for path in taken)
    usable = re.fullmatch(r"/[^:]*", folder) and folder.isprintable() and not re.fullmatch(_SYSTEM, folder)
    path = str(files.setdefault("path", folder if usable and not hidden else SPARE_PATH))
    if path in taken:
        raise InvalidJob(f"The uploaded folder goes to {path}, so mount the volume somewhere else.")
    if claim is not None:
        files["claimName"] = _claim(claim)
    if keep is not None:
        files["keepSeconds"] = keep
    return path


def add_volume(manifest: Json, given: str) -> None:
    """given: CLAIM:PATH, or CLAIM:PATH:ro."""
    found = re.fullmatch(r"([^:]+):(/[^:]*)(:ro|:rw)?", given)
    if not found or not found[2].strip("/") or not given.isprintable():
        raise InvalidJob(
            f"--volume {show(given)}: give a PersistentVolumeClaim and an absolute path, as in data:/data."
        )
    claim, path = _claim(found[1]), posixpath.normpath(f"/{found[2].lstrip('/')}")
    for pod in _pods(manifest):
        if any(posixpath.normpath(each["mountPath"]) == path for each in _mounts(pod)):
            raise InvalidJob(f"--volume {given}: another volume is mounted at {path}.")
        volumes = pod["volumes"] = pod.get("volumes") or []
        # The kubelet never starts a pod that lists one claim twice.
        same = (
            each for each in volumes if (each.get("persistentVolumeClaim") or {}).get("claimName") == claim
        )
        volume = next(same, None)
        if volume is None:
            volume = {"name": f"{_VOLUME}{len(volumes)}"}
            volumes.append(volume | {"persistentVolumeClaim": {"claimName": claim}})
        mount = {
            "name": volume["name"],
            "mountPath": path,
            **({"readOnly": True} if found[3] == ":ro" else {}),
        }
        pod["containers"][0]["volumeMounts"] = [*_mounts(pod), mount]


def involves_files(manifest: Json) -> bool:
    return bool(manifest["spec"].get("files") or claims(manifest))


def claims(manifest: Json) -> set[str]:
    """Those that were given here. A manifest's own may be made after it."""
    volumes = (each for pod in _pods(manifest) for each in pod.get("volumes") or ())
    ours = (each for each in volumes if str(each.get("name")).startswith(_VOLUME))
    sources = [manifest["spec"].get("files"), *(each.get("persistentVolumeClaim") for each in ours)]
    return {each["claimName"] for each in sources if each and each.get("claimName")}


def _claim(name: str) -> str:
    if not re.fullmatch(_CLAIM, name):
        raise InvalidJob(f"{show(name)} cannot be the name of a PersistentVolumeClaim. See: kubectl get pvc")
    return name


def _part(parent: Json, key: str) -> Json:
    part: Json = parent.get(key) or {}
    parent[key] = part
    return part


def _pods(manifest: Json) -> Iterator[Json]:
    spec = manifest["spec"]
    holders = (spec, spec.get("launcher"), (spec.get("kubeflow") or {}).get("master"))
    return (each["template"]["spec"] for each in holders if each and each.get("template"))


def _mounts(pod: Json) -> list[Json]:
    return [each for each in pod["containers"][0].get("volumeMounts") or () if each.get("mountPath")]
