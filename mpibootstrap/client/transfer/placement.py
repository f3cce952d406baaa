"""Decides where a job's folder lives: on a workspace, where it is already, or as a copy in each pod."""

import os

from mpibootstrap.client.backends.base import Choice, Placed
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.client.workspace import claims, in_place, layout
from mpibootstrap.errors import ClusterError, InvalidJob
from mpibootstrap.model.spec import Json

SHARED, COPIES = "shared", "copies"

_NO_WORKSPACE = (
    "Nothing was submitted: namespace {} has no workspace, so the job's nodes cannot share its folder. "
    "Make one with `mpibootstrap workspace create`, or give `--files copies` (in Python, "
    "files='copies') if no node reads another's files."
)


def place(cluster: Cluster, manifest: Json, folder: str, choice: Choice, observer: Observer) -> Placed:
    """Edits the manifest of a job for a cluster. A dry run goes on as with copies if no cluster answers."""
    given, known = manifest["spec"].get("files") or {}, choice.site
    if choice.files not in (None, SHARED, COPIES):
        raise InvalidJob(f"files must be {SHARED} or {COPIES}, not {choice.files!r}.")
    if choice.files == COPIES and choice.workspace:
        raise InvalidJob(
            "A job has either copies or a workspace, so give only one of --files copies and --workspace."
        )
    named = choice.workspace or given.get("workspace")
    wanted = choice.files or (SHARED if named else known and known.files)
    if wanted != COPIES:
        name = named or (known and known.workspace) or ""
        try:
            claim = claims.find(cluster, name)
            if placed := _share(manifest, folder, cluster, claim, choice, observer):
                return placed
            if wanted == SHARED or mounts.several_pods(manifest):
                raise InvalidJob(_NO_WORKSPACE.format(cluster.namespace))
        except ClusterError:
            if not choice.dry_run:
                raise
            # An array cannot have copies.
            if "array" in manifest["spec"]:
                observer.note("no cluster answers, so the workspace and your folder on it are examples")
                claim, volumes = claims.Claim(name or claims.DEFAULT_NAME), mounts.volume_paths(manifest)
                path, kept = layout.add(manifest, folder, claim, "user", os.environ)
                return Placed(path, kept, volumes, on_workspace=True)
    given.pop("workspace", None)
    path = mounts.add_folder(manifest, folder, choice.store_claim, choice.keep_seconds)
    return Placed(path, path == folder, mounts.volume_paths(manifest))


def _share(
    manifest: Json,
    folder: str,
    cluster: Cluster,
    claim: claims.Claim | None,
    choice: Choice,
    observer: Observer,
) -> Placed | None:
    layout.remove(manifest)
    storage = None if choice.dry_run else in_place.find(cluster, manifest, folder, claim, observer)
    if not (storage or claim):
        return None
    if choice.store_claim or choice.keep_seconds:
        observer.note(
            "--store-claim and --keep-days have no effect: the folder is shared, and stays until you free it"
        )
    path = in_place.add(manifest, folder, storage) if storage else ""
    volumes = mounts.volume_paths(manifest)
    if claim:
        path, kept = layout.add(manifest, folder, claim, claims.user(cluster), os.environ, path)
        return Placed(path, kept, volumes, on_workspace=True)
    manifest["spec"].pop("files", None)
    return Placed(path, path == folder, volumes)
