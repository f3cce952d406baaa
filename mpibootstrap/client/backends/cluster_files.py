"""Jobs on a cluster with their folders: upload, edits to a running job, and fetching the outputs."""

import contextlib
import hashlib
import os

from mpibootstrap.client.backends import permissions
from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.client.backends.base import Choice, Folder, Job, Placed
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.transfer import connection, copies, file_list, placement, pod_ends, upload_history
from mpibootstrap.client.transfer.download import Fetched
from mpibootstrap.client.transfer.file_list import FileList
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.client.workspace import fetch as workspace_fetch
from mpibootstrap.client.workspace import in_place, inherited, local_files
from mpibootstrap.client.workspace import upload as workspace_upload
from mpibootstrap.errors import ClusterError, Error, InvalidJob, describe
from mpibootstrap.model import requests, store
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import batch
from mpibootstrap.protocol.file_transfer import ProtocolError

_UPLOAD = "upload"


class ClusterBackend(Cluster):
    def place(self, manifest: Json, folder: str, choice: Choice, observer: Observer) -> Placed:
        if parent := os.environ.get(batch.PARENT_VARIABLE):
            return inherited.place(manifest, folder, self.get(parent).manifest)
        return placement.place(self, manifest, folder, choice, observer)

    def submit(self, manifest: Json, folder: Folder | None, observer: Observer) -> Job:
        """A job whose upload fails is removed, since it could never start."""
        files = manifest["spec"].get("files")
        if folder is None and files:
            raise InvalidJob("The job has spec.files, so it waits for a folder. Give one with --upload DIR.")
        permissions.require_claims(self, mounts.claims(manifest))
        if folder is None or not files or batch.PARENT_VARIABLE in os.environ:
            return self.create(manifest)
        path = os.path.abspath(folder)
        permissions.require(self, permissions.FOR_FILES)
        found = _survey(manifest, path)
        for note in found.notes:
            observer.note(note)
        manifest["metadata"].get("annotations", {}).pop(requests.UPLOADED, None)
        files["uploadBytes"] = sum(entry.size for entry in found.entries)
        mounts.annotate(manifest, requests.TRANSFER_PREFIX + _UPLOAD, "0")
        job = self.create(manifest)
        try:
            with connection.keeping_pod(self, job, _UPLOAD):
                job = self.await_pickup(job)
                if not job.status.store and not job.status.finished:
                    raise ClusterError(
                        "This controller takes no files. Upgrade it with: mpibootstrap install"
                    )
                _send(self, job, path, found, observer)
                self.annotate(job, {requests.UPLOADED: job.uid})
        except BaseException:
            with contextlib.suppress(Error):
                self.delete(job)
            raise
        upload_history.remember(job.uid, path, _digest(path, found))
        return job

    def require_submitter(self, account: str, manifest: Json) -> None:
        if "files" in manifest["spec"] and not manifest["spec"]["files"].get("workspace"):
            raise InvalidJob(inherited.NO_COPIES)
        permissions.require_submitter(self, account)

    def will_follow(self, manifest: Json) -> bool:
        if "array" in manifest["spec"]:
            # Its tasks are read one after another, and must not wait for that.
            return False
        with explained(self.namespace):
            allowed = not permissions.missing(self, permissions.FOR_EXEC)
        if allowed:
            mounts.annotate(manifest, requests.FOLLOWED, "true")
        return allowed

    def push(self, job: Job, observer: Observer) -> int:
        """Brings edits to a running job, from the folder that it came from, and returns their number.

        With copies, the launcher has them on return, and each other node from the next ssh to it.
        """
        path, pushed = upload_history.recall(job.uid)
        if not job.spec.files or path is None:
            return 0
        found = _survey(job.manifest, path)
        state = _digest(path, found)
        # Asking the cluster would take as long as all the rest of an exec.
        if state == pushed:
            return 0
        for note in found.notes:
            observer.note(note)
        # Until the launcher has them, so that a push which is cut short is finished by the next.
        upload_history.remember(job.uid, path)
        count = _send(self, job, path, found, observer)
        if store.wanted(job.spec) and (count or not pushed):
            copies.pull_edits(self, job)
        upload_history.remember(job.uid, path, state)
        return count

    def fetch(self, job: Job, folder: Folder | None, observer: Observer, release: bool = False) -> Fetched:
        """From a running job, what it has written so far."""
        if job.task:
            # An array's tasks have one folder.
            job = self.get(job.task[0])
        path = os.path.abspath(folder if folder is not None else upload_history.recall(job.uid)[0] or ".")
        if place := in_place.folder_of(job.manifest):
            missing = pod_ends.wait(self, job, observer)
            return Fetched(
                place, notes=["the job works in that folder itself, so nothing is copied"], missing=missing
            )
        if not job.spec.files:
            raise InvalidJob(
                f"Job {job.name} has no folder, so nothing to fetch. Submit it with --upload DIR."
            )
        try:
            fetched = (copies.fetch if store.wanted(job.spec) else workspace_fetch.fetch)(
                self, job, path, observer
            )
        except OSError as error:
            raise Error(
                f"Cannot write the outputs in {path}: {describe(error)}. "
                f"They are still there for: mpibootstrap fetch {job.name} --to DIR"
            ) from None
        if release and not fetched.missing and job.status.finished and store.wanted(job.spec):
            # If that fails, the store expires as usual.
            with contextlib.suppress(Error, ProtocolError):
                copies.release(self, job, observer)
                upload_history.forget(job.uid)
        return fetched

    def before_delete(self, job: Job, timeout: float | None, observer: Observer, discard_flag: str) -> None:
        if not job.status.store or not store.wanted(job.spec):
            return
        try:
            unfetched = discard_flag and copies.has_unfetched(self, job, observer)
            why = "has outputs that were not fetched" if unfetched else ""
        except Error as error:
            why = f"may have outputs that were not fetched ({str(error).rstrip('.')})"
        if why:
            stop = (
                "" if job.status.finished else f"`mpibootstrap cancel {job.name}` stops it and keeps them. "
            )
            raise InvalidJob(
                f"Job {job.name} was not deleted: it {why}. {stop}"
                f"Get them with `mpibootstrap fetch {job.name}`, or give {discard_flag}."
            )
        # Pods that outlived their store would wait for a new one.
        if job.status.phase == "Running" and timeout != 0:
            with contextlib.suppress(Error):
                self.cancel(job, timeout)


def _survey(manifest: Json, folder: str) -> FileList:
    files, volumes = manifest["spec"]["files"], mounts.volume_paths(manifest)
    if in_place.folder_of(manifest):
        return FileList([], {}, {}, [])
    if files.get("workspace"):
        return local_files.survey(manifest, folder)
    return copies.with_working_links(folder, files["path"], file_list.survey(folder, volumes))


def _send(cluster: Cluster, job: Job, folder: str, found: FileList, observer: Observer) -> int:
    try:
        if store.wanted(job.spec):
            return copies.send(cluster, job, folder, found, observer)
        return workspace_upload.send(cluster, job, found, observer)
    except OSError as error:
        raise Error(f"Cannot upload {folder}: {describe(error)}.") from None


def _digest(folder: str, found: FileList) -> str:
    return hashlib.sha256(ascii((folder, found.entries, found.stamps)).encode()).hexdigest()
