"""For a client inside a job: the new job gets that job's storage, $HOME and $SCRATCH, and needs no upload."""

from mpibootstrap.client.backends.base import Placed
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.workspace import in_place
from mpibootstrap.client.workspace.claims import HOSTNAME
from mpibootstrap.errors import InvalidJob
from mpibootstrap.model import requests
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import store
from mpibootstrap.protocol.workspace import below

NO_COPIES = (
    "Nothing was submitted: a job with copies of its folder cannot submit jobs, since they would not see its "
    "files. Make a workspace with `mpibootstrap workspace create`."
)
_VARIABLES = ("HOME", "SCRATCH", store.PROOF_VARIABLE)


def place(manifest: Json, folder: str, parent: Json) -> Placed:
    files, theirs = parent["spec"].get("files"), next(mounts.pods(parent))
    if files and not files.get("workspace"):
        raise InvalidJob(NO_COPIES)
    claims = {each["name"]: each.get("persistentVolumeClaim") for each in theirs.get("volumes", ())}
    shared = [(claim["claimName"], each) for each in mounts.of(theirs) if (claim := claims.get(each["name"]))]
    if not any(below(folder, each["mountPath"]) for _, each in shared):
        raise InvalidJob(f"Nothing was submitted: only this pod has {folder}. Submit from a shared folder.")
    pod, taken = next(mounts.pods(manifest)), mounts.volume_paths(manifest)
    for claim_name, each in shared:
        if each["mountPath"] not in taken:
            mounts.mount(pod, claim_name, {key: value for key, value in each.items() if key != "name"})
    main = pod["containers"][0]
    main["workingDir"] = folder
    kept = {
        each["name"]: each for each in theirs["containers"][0].get("env", ()) if each["name"] in _VARIABLES
    }
    main["env"] = [*kept.values(), *(each for each in main.get("env") or () if each["name"] not in kept)]
    pod["securityContext"] = theirs.get("securityContext", {}) | (pod.get("securityContext") or {})
    if node := theirs.get("nodeSelector", {}).get(HOSTNAME):
        pod["nodeSelector"] = {HOSTNAME: node, **(pod.get("nodeSelector") or {})}
    if files:
        manifest["spec"]["files"] = files
        mounts.annotate(manifest, requests.UPLOADED, requests.NO_UPLOAD)
    if own_folder := in_place.folder_of(parent):
        mounts.annotate(manifest, in_place.ANNOTATION, own_folder)
    return Placed(folder, True, mounts.volume_paths(manifest), on_workspace=bool(files))
