"""Makes a job wait for the jobs that the user names, or for a time."""

from mpibootstrap.batch.job import NAME_ANNOTATION
from mpibootstrap.batch.start_after import Wanted
from mpibootstrap.client import users
from mpibootstrap.client.backends.base import Backend, Choice, Job
from mpibootstrap.client.transfer.placement import COPIES
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.registry import PARALLELJOB
from mpibootstrap.model import requests
from mpibootstrap.model.dependencies import FAILED, SUCCEEDED, ObservedJob
from mpibootstrap.model.spec import Json


def add(
    backend: Backend,
    manifest: Json,
    choice: Choice,
    wanted: Wanted | None,
    time: str | None,
    fail: bool = True,
) -> None:
    """Call it once the folder is placed. fail: if the job can never start, where it would stay pending."""
    if not (wanted or time):
        return
    if not backend.outlives_client:
        raise InvalidJob(
            "A local job starts at once. Run the jobs one after another, with no dependency or begin time."
        )
    jobs = [_entry(backend, backend.get(name), state) for name, state in wanted.jobs] if wanted else []
    if wanted and wanted.singleton:
        jobs += [
            _entry(backend, job, "Finished") for job in backend.jobs() if _is_earlier_twin(job, manifest)
        ]
    files = manifest["spec"].get("files")
    if (
        wanted
        and files
        and not files.get("workspace")
        and COPIES not in (choice.files, choice.site and choice.site.files)
    ):
        raise InvalidJob(
            "Nothing was submitted: with no workspace, the job would not see what the earlier jobs wrote. "
            "Make one with `mpibootstrap workspace create`, or give `--files copies` if it needs none of it."
        )
    after = manifest["spec"]["startAfter"] = manifest["spec"].get("startAfter") or {}
    after |= {"time": time} if time else {}
    after |= {"jobs": jobs, "anyOf": wanted.any_of, "ifNever": "Fail" if fail else "Wait"} if wanted else {}


def _entry(backend: Backend, job: Job, state: str) -> Json:
    if job.kind is not PARALLELJOB:
        raise InvalidJob(
            f"A job can wait only for a ParallelJob, and not for {job.title}. Submit that with run -f."
        )
    if job.task:
        array = backend.get(job.task[0])
        return {
            "name": array.name,
            "uid": array.uid,
            "state": state.replace("Corresponding", "Succeeded"),
            "task": job.task[1],
        }
    return {"name": job.name, "uid": job.uid, "state": state}


def _is_earlier_twin(job: Job, manifest: Json) -> bool:
    """Of the same user and --job-name."""
    theirs = job.manifest["metadata"].get("annotations", {})
    ours = (manifest["metadata"].get("annotations") or {}).get(NAME_ANNOTATION)
    if ours is None:
        raise InvalidJob("singleton is for batch jobs, since only they can share a name. Use afterany:NAME.")
    live = ObservedJob.of(job.uid, job.status).state not in (SUCCEEDED, FAILED)
    return live and (theirs.get(NAME_ANNOTATION), theirs.get(requests.USER)) == (ours, users.login_name())
