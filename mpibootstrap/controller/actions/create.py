"""Creates an attempt's objects: first what the pods need, then the pods, concurrently."""

import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mpibootstrap.controller.actions import api_errors, workloads
from mpibootstrap.controller.image_volumes import ImageVolumes
from mpibootstrap.controller.plan import pod_state, startup
from mpibootstrap.controller.plan.file_store import located
from mpibootstrap.controller.plan.types import FilesStep, Plan, WriteError
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError, Unreachable
from mpibootstrap.kube.resources import NETWORK_POLICIES, resource_of
from mpibootstrap.model import keys, names, objects, pods, store, transfer_pod
from mpibootstrap.model.spec import ControllerConfig, JobSpec, Json, Member
from mpibootstrap.protocol import reasons

T = TypeVar("T")

_IDENTITY = (names.JOB_LABEL, names.ATTEMPT_LABEL, names.RETURNS_LABEL)
_CONCURRENCY = 16
# After this long a large job gives up its turn, so that other jobs and its own deadlines get theirs.
_TURN_SECONDS = 10


def concurrently(write: Callable[[T], WriteError | None], items: Iterable[T]) -> WriteError | None:
    """Starts nothing more after a refusal, an error or a whole turn, and returns once all have answered."""
    deadline, failed = Deadline(_TURN_SECONDS), threading.Event()

    def work(number: int, item: T) -> WriteError | None:
        if number >= _CONCURRENCY and (failed.is_set() or deadline.passed):
            return None
        try:
            if refused := write(item):
                failed.set()
            return refused
        except Exception:
            failed.set()
            raise

    with ThreadPoolExecutor(_CONCURRENCY) as pool:
        refusals = list(filter(None, pool.map(work, itertools.count(), items)))
    # The same pod's each time, or every try would change the status.
    return min(
        refusals, key=lambda each: (not each.final, len(each.pod), each.pod, each.message), default=None
    )


def create(
    api: Api, job: JobSpec, plan: Plan, config: ControllerConfig, made: set[int], volumes: ImageVolumes
) -> WriteError | None:
    """Adds each member whose pod now exists to `made`."""
    job, attempt = located(job, plan.files), plan.status.attempt_of_pods
    if job.run_policy.active_deadline_seconds and plan.status.start_time:
        job = dataclasses.replace(job, deadline=startup.deadline(job, plan.status))
    ensure, mounting = functools.partial(_ensure, api, job), dataclasses.replace(job, mount_agent=True)

    def ensure_pod(admit: Callable[[Json], None] | None, mount: bool, member: Member) -> WriteError | None:
        pod = objects.member_pod(mounting if mount else job, member, attempt, config)
        if plan.status.returns:
            pod["metadata"]["labels"][names.RETURNS_LABEL] = str(plan.status.returns)
        if admit:
            admit(pod)
        refused = ensure(pod)
        if refused and refused.final and pods.mounts_agent(pod["spec"]):
            if not (again := ensure_pod(admit, False, member)):
                volumes.refused(job.namespace, refused.message)
            return again
        if not refused:
            made.add(member.index)
        return refused

    def write() -> WriteError | None:
        admit = workloads.admission(api, job, plan.status.workload) if plan.status.workload else None
        if plan.status.workload and not admit:
            return None
        if plan.first:
            # Without our own, of which there is one for each job.
            others = f"!{names.JOB_LABEL}"
            policies = api.list(NETWORK_POLICIES, job.namespace, others).items if job.isolated(config) else []
            if refused := concurrently(
                ensure, objects.before_pods(job, attempt, config, keys.generate(), policies)
            ):
                return refused
        mount = plan.may_mount and job.inject_agent and volumes.usable_for(job)
        return concurrently(functools.partial(ensure_pod, admit, mount), plan.create)

    return as_refusal(write)


def files_pod(api: Api, job: JobSpec, step: FilesStep, config: ControllerConfig) -> WriteError | None:
    """A store, or a workspace's transfer pod, in the first form that the namespace admits."""

    def write() -> WriteError | None:
        if store.wanted(job):
            # One by one: a pod whose Secret is late waits for the kubelet's next try.
            for obj in store.objects(job, config, store.new_key()):
                if not (step.finished and obj["kind"] == "Service") and (refused := _ensure(api, job, obj)):
                    return refused
            trial = step.try_claim and _get_claim(api, job)
            flags = ["--on-trial"] * trial + ["--refill"] * step.refill
            forms = store.pods(job, config, transfer_pod.name(job) if trial else step.claim, flags)
        else:
            forms = transfer_pod.for_workspace(job, config)
        refusals = []
        for form in forms:
            if not (refused := _ensure(api, job, form)):
                return None
            refusals.append(refused)
            if not refused.final and refused.reason != reasons.QUOTA_EXCEEDED:
                break
        return next((each for each in refusals if not each.final), refusals[-1])

    return as_refusal(write)


def _get_claim(api: Api, job: JobSpec) -> bool:
    """False where the namespace has no default storage class, or no quota for one more claim."""
    try:
        claim = store.claim(job)
        return bool(api.create(claim, dry_run=True)["spec"].get("storageClassName") and api.create(claim))
    except ApiError as error:
        if error.status >= 500 or error.status == 429:
            raise
        return error.reason == "AlreadyExists"


def as_refusal(write: Callable[[], WriteError | None]) -> WriteError | None:
    try:
        return write()
    except (ApiError, Unreachable) as error:
        # As a refusal it has a deadline, which a webhook that always outlasts our requests needs.
        return WriteError(reasons.CREATE_FAILED, f"Cannot create the job's objects: {error}"[:900])
    except InvalidJob as error:
        return WriteError(reasons.INVALID_SPEC, str(error), final=True)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # The CRD checks only part of a pod template, so a stored one can have any shape.
        message = f"No pod can be built from the template ({error!r}). Check it with mpibootstrap render."
        return WriteError(reasons.INVALID_SPEC, message, final=True)


def _ensure(api: Api, job: JobSpec, obj: Json) -> WriteError | None:
    try:
        api.create(obj)
        return None
    except ApiError as error:
        # A full quota answers before the server looks for the name, also when the object is what filled it.
        if error.reason != "AlreadyExists" and not _made_earlier(api, job, obj, error):
            return api_errors.classify(obj, error)
    # The other names hold the job's UID.
    if obj["kind"] in ("Pod", "Service") and not _is_ours(api, job, obj):
        return api_errors.name_taken(obj)
    return None


def _made_earlier(api: Api, job: JobSpec, obj: Json, error: ApiError) -> bool:
    return obj["kind"] == "Service" and error.status == 403 and _is_ours(api, job, obj)


def _is_ours(api: Api, job: JobSpec, obj: Json) -> bool:
    found = api.find(resource_of(obj), job.namespace, obj["metadata"]["name"])
    if (
        not found
        or pod_state.controller_of(found).get("uid") != job.uid
        or found["metadata"].get("deletionTimestamp")
    ):
        return False
    ours, theirs = obj["metadata"]["labels"], found["metadata"].get("labels", {})
    return all(ours.get(label) == theirs.get(label) for label in _IDENTITY)
