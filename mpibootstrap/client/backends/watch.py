"""Watches one job, through API outages, and notices when no controller acts on it."""

import contextlib
import math
import time
from collections.abc import Iterator

from mpibootstrap.client.backends import api_errors, controller_presence
from mpibootstrap.client.backends.base import Job, Notice
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import ClusterError, NotFound
from mpibootstrap.kinds import paralleljob
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import PODS, Resource, resource_of
from mpibootstrap.model import arrays, names
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import indexes

JOBS = Resource(paralleljob.API_VERSION, paralleljob.PLURAL)

OUTAGE_SECONDS = 300
# How long a controller may leave work undone: where it is seen to be down, where it cannot be seen (a
# standby takes over within this time), and where it is seen to be up.
DOWN_SECONDS = 3
UNSEEN_SECONDS = 20
BUSY_SECONDS = 120
_CHECK_SECONDS = 30


def changes(api: Api, job: Job, deadline: Deadline | None = None) -> Iterator[Job | Notice]:
    """The job as given, then each change until the deadline. Raises NotFound once it is deleted."""
    deadline = deadline or Deadline()
    timeout, resource = _ControllerTimeout(api, job), resource_of(job.manifest)
    outage: Deadline | None = None
    yield job
    while left := deadline.left:
        try:
            # A fresh read makes up for whatever a broken or expired watch has missed.
            listing = api.list(resource, job.namespace, fields=f"metadata.name={job.name}")
            if outage:
                outage = None
                yield Notice("the cluster answers again")
            job = _same_job(job, listing.items[0] if listing.items else None)
            yield job
            seconds = math.ceil(min(left, timeout.check(job)))
            events = api.watch(
                resource, job.namespace, listing.resource_version, "", f"metadata.name={job.name}", seconds
            )
            for kind, obj in events:
                if kind != "BOOKMARK":
                    job = _same_job(job, obj)
                    yield job
                if kind == "DELETED":
                    _same_job(job, None)
            # In case something on the way ends every watch at once.
            time.sleep(0.1)
        except controller_presence.NoController:
            raise
        except ClusterError as error:
            status = error.status if isinstance(error, ApiError) else 0
            if isinstance(error, ApiError) and status in (401, 403, 404) and not outage:
                raise api_errors.explain(error, job.namespace) from error
            if not outage and status != 410:
                outage = Deadline(OUTAGE_SECONDS)
                yield Notice(f"lost the cluster; trying again for {OUTAGE_SECONDS} s. {error}")
            if outage and outage.passed:
                raise ClusterError(
                    f"No answer for {OUTAGE_SECONDS} s: {error} The job may still be running. "
                    f"Pick it up with: mpibootstrap logs --follow {job.name}"
                ) from error
            timeout.reset()
            time.sleep(0.5)


def owned_pods(api: Api, job: Job) -> list[Json]:
    """An array's are those of its unfinished tasks."""
    if job.status.array:
        names_of_tasks = {arrays.task_name(job.name, each) for each in indexes.parse(job.status.array.active)}
        pods = api.list(PODS, job.namespace, names.MEMBER_LABEL).items if names_of_tasks else []
        return [pod for pod in pods if pod["metadata"]["labels"].get(names.JOB_LABEL) in names_of_tasks]
    pods = api.list(PODS, job.namespace, f"{names.JOB_LABEL}={job.name}").items
    return [pod for pod in pods if owns(job, pod)]


def owns(job: Job, obj: Json) -> bool:
    return any(owner["uid"] == job.uid for owner in obj["metadata"].get("ownerReferences", ()))


def run_out(phase: str, pods: list[Json]) -> bool:
    """Nothing will happen without a controller. pods: what is left of those that the job ends with."""
    if phase in ("Restarting", "Suspended"):
        return False
    ended = [pod["status"].get("phase") in ("Succeeded", "Failed") for pod in pods]
    return all(ended) if pods else phase == "Running"


def _same_job(job: Job, obj: Json | None) -> Job:
    if obj is None or obj["metadata"]["uid"] != job.uid:
        raise NotFound(f"Job {job.name} was deleted.")
    return job.renewed(obj)


class _ControllerTimeout:
    """Times how long a job that needs the controller has gone without a change."""

    def __init__(self, api: Api, job: Job) -> None:
        self._api = api
        # What the caller has just made or changed. Someone else's later edit is no reason to give up.
        self._generation = job.manifest["metadata"]["generation"]
        self._version = ""
        self._since = Deadline()

    def reset(self) -> None:
        self._version = ""

    def check(self, job: Job) -> float:
        """Raises NoController, or returns the seconds until the next check."""
        meta = job.manifest["metadata"]
        if "deletionTimestamp" in meta or job.status.finished:
            return _CHECK_SECONDS
        unseen = (job.status.observed_generation or 0) < self._generation
        if not unseen and (job.is_array or not self._has_run_out(job)):
            self.reset()
            return _CHECK_SECONDS
        if meta["resourceVersion"] != self._version:
            self._version, self._since = meta["resourceVersion"], Deadline()
        # A job under way is worth waiting out an upgrade for, and its pods may still be stopping.
        waited = self._since.waited - (0 if unseen else BUSY_SECONDS + job.grace_period)
        if waited >= DOWN_SECONDS:
            limit, advice = self._limit(job.namespace)
            if waited >= limit:
                raise controller_presence.NoController(
                    f"No controller has acted on job {job.name} for {self._since.waited:.0f} s. {advice}"
                )
        return DOWN_SECONDS

    def _limit(self, namespace: str) -> tuple[int, str]:
        try:
            fault = controller_presence.fault(controller_presence.controllers(self._api), namespace)
        except ApiError:
            return UNSEEN_SECONDS, f"{controller_presence.UNSEEN}."
        return (DOWN_SECONDS, fault) if fault else (BUSY_SECONDS, "It is running, so its log should say why.")

    def _has_run_out(self, job: Job) -> bool:
        with contextlib.suppress(ApiError):
            if "kubeflow" in job.raw_spec and job.spec.independent:
                return run_out(job.status.phase, owned_pods(self._api, job))
            launcher = self._api.find(PODS, job.namespace, job.launcher)
            return run_out(job.status.phase, [launcher] if launcher else [])
        return False
