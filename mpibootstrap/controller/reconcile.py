"""One pass over one job: observe, plan, write the status at most once, then do what is due."""

import functools
import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mpibootstrap.controller.actions import apply, create, tasks, workloads
from mpibootstrap.controller.expectations import PodExpectations
from mpibootstrap.controller.image_volumes import ImageVolumes
from mpibootstrap.controller.plan import conditions, pod_state, startup, tallies
from mpibootstrap.controller.plan.planner import plan
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.controller.plan.queueing.capacity import Capacity
from mpibootstrap.controller.plan.queueing.workload_state import WorkloadState
from mpibootstrap.controller.plan.types import Place, Plan, View, WriteError
from mpibootstrap.controller.telemetry.events import Recorder
from mpibootstrap.controller.telemetry.metrics import Metrics, Wait
from mpibootstrap.errors import ClusterError, InvalidJob
from mpibootstrap.kinds.kind import Kind
from mpibootstrap.kinds.registry import PARALLELJOB
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import EVENTS, PODS, Resource
from mpibootstrap.model import arrays, names, requests, times
from mpibootstrap.model.dependencies import ObservedJob
from mpibootstrap.model.spec import ControllerConfig, JobSpec, Json, RunPolicy
from mpibootstrap.model.transfer_pod import LABEL_SUFFIX
from mpibootstrap.protocol import indexes, reasons

log = logging.getLogger(__name__)


def resource(kind: Kind) -> Resource:
    return Resource(kind.api_version, kind.plural)


JOBS = resource(PARALLELJOB)


class StoredJob(NamedTuple):
    """As text, which takes a fraction of the memory of its dicts."""

    text: str
    version: str
    phase: str
    kind: Kind = PARALLELJOB
    wait: Wait | None = None
    # As a job that waits for this one sees it: now, and if it were deleted.
    observed: tuple[ObservedJob, ...] = ()
    # The jobs that it still waits for, as Dependents.follow takes them.
    awaited: Mapping[str, str] = {}

    @classmethod
    def of(cls, obj: Json, kind: Kind = PARALLELJOB) -> "StoredJob | None":
        """None for another controller's job."""
        if not kind.takes(obj):
            return None
        meta = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
        meta.get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
        text = json.dumps({**obj, "metadata": meta}, separators=(",", ":"))
        status = kind.status(obj)
        task = arrays.Task.of(obj, status) if kind is PARALLELJOB else None
        observed = tuple(ObservedJob.of(meta["uid"], status, deleted, task) for deleted in (False, True))
        awaited: dict[str, str] = {}
        if kind is PARALLELJOB and not (status.timeline.began or status.finished):
            awaited = {each["name"]: "" for each in obj["spec"].get("startAfter", {}).get("jobs", ())}
        if status.array:
            live = indexes.parse(status.array.creating) | indexes.parse(status.array.active)
            awaited |= {arrays.task_name(meta["name"], index): meta["uid"] for index in live}
        return cls(
            text, meta["resourceVersion"], status.phase, kind, Wait.of(meta, status), observed, awaited
        )


@dataclass
class JobCache:
    """What this process has seen of one job. It sharpens decisions, and losing it is safe."""

    departed: dict[int, PodState] = field(default_factory=dict)
    create_error: WriteError | None = None
    delete_error: WriteError | None = None
    files_error: WriteError | None = None
    queue_error: WriteError | None = None
    uid: str = ""
    # The version that our last write replaced. A cache that still shows it has news on the way.
    superseded: str = ""
    expectations: PodExpectations | None = None
    pod_events: startup.PodEvents | None = None


class RelatedState(NamedTuple):
    """What bears on a job besides its own object."""

    pods: Sequence[PodState]
    workloads: Sequence[WorkloadState | None] = ()
    has_default_queue: bool = False
    line: Sequence[Place] = ()
    capacity: Capacity | None = None
    others: Mapping[str, ObservedJob] = {}


class Reconciliation(NamedTuple):
    kind: Kind
    obj: Json
    job: JobSpec
    view: View
    plan: Plan
    # Where the plan goes on with an earlier one.
    expectations: PodExpectations | None = None

    @property
    def version(self) -> str:
        return str(self.obj["metadata"]["resourceVersion"])


class Reconciler:
    def __init__(self, api: Api, config: ControllerConfig, events: Recorder, metrics: Metrics) -> None:
        self._api, self._config, self._events, self._metrics = api, config, events, metrics
        self._volumes = ImageVolumes(api)

    def look(self, stored: StoredJob, around: RelatedState, cache: JobCache) -> Reconciliation:
        obj, kind = json.loads(stored.text), stored.kind
        meta = obj["metadata"]
        if cache.uid != meta["uid"]:
            cache.uid = meta["uid"]
            cache.create_error = cache.delete_error = cache.files_error = cache.queue_error = None
        try:
            job, invalid = kind.to_spec(obj), ""
        except InvalidJob as error:
            identity = (meta["name"], meta["namespace"], meta["uid"])
            policy = RunPolicy(
                suspend=((obj.get("spec") or {}).get("runPolicy") or {}).get("suspend") is True
            )
            job = JobSpec(kind.api_version, kind.name, *identity, roles=(), run_policy=policy)
            invalid = str(error)
        status = kind.status(obj)
        if status.timeline.returned:
            # The next attempt has the same number, and must find out for itself.
            cache.create_error = None
        view = View(
            status,
            meta["generation"],
            around.pods,
            list(cache.departed.values()),
            cache.create_error,
            cache.delete_error,
            cache.files_error,
            requests.of(meta),
            deleting="deletionTimestamp" in meta,
            invalid=invalid,
            pod_events=cache.pod_events,
            created=times.seconds(meta["creationTimestamp"]),
            workload=next((each for each in around.workloads if each and each.owner == job.uid), None),
            has_default_queue=around.has_default_queue,
            queue_error=cache.queue_error,
            line=around.line,
            capacity=around.capacity,
            others=around.others,
        )
        return Reconciliation(kind, obj, job, view, plan(job, view, time.time(), self._config))

    def confirmed(self, cached: Reconciliation, cache: JobCache) -> Reconciliation | None:
        """A pass that is safe to act on, with no more live reads than that takes. None: the job is gone."""
        if not cached.plan.confirm:
            if not cache.create_error:
                cache.expectations = None
            return cached
        expectations = cache.expectations
        rest = expectations.rest_of(cached.plan, cached.version) if expectations else None
        if rest and not rest.create:
            return cached._replace(plan=rest)
        # The job first: pods read after it are at least as new as its status.
        namespace, name = cached.job.namespace, cached.job.name
        obj = self._api.find(resource(cached.kind), namespace, name)
        stored = StoredJob.of(obj, cached.kind) if obj else None
        if stored is None:
            return None
        if rest and stored.version == cached.version:
            return cached._replace(plan=rest, expectations=expectations)
        cache.expectations = None
        pages = self._api.pages(PODS, namespace, f"{names.JOB_LABEL} in ({name},{name}{LABEL_SUFFIX})")
        pods, view = [pod_state.digest(pod) for page in pages for pod in page.items], cached.view
        queued = not cached.job.is_kubeflow_object and (
            view.workload or view.status.workload or cached.plan.workload.submit
        )
        workload = workloads.find(self._api, cached.job) if queued else view.workload
        return self.look(
            stored,
            RelatedState(pods, [workload], view.has_default_queue, view.line, view.capacity, view.others),
            cache,
        )

    def act(self, current: Reconciliation, cache: JobCache) -> bool:
        """Returns whether the job should have another pass without waiting for an event."""
        api, job, todo = self._api, current.job, current.plan
        expectations = current.expectations or PodExpectations.of(todo, current.version)
        if todo.create and not current.expectations:
            cache.expectations = expectations
        # Before the status, which records it as done.
        apply.release(api, job, current.view.status.attempt_of_pods, todo, self._config)
        if not current.view.deleting and not self._write_status(current, cache):
            return False
        if todo.lift_gates or todo.remove_finalizers:
            apply.free_from_kueue(api, job.namespace, todo)
        if todo.cannot_mount:
            self._volumes.failed(todo.cannot_mount)
        apply.tell_launcher(api, job.namespace, todo)
        if todo.deletions:
            cache.delete_error = apply.end_pods(api, job.namespace, todo.deletions)
            if cache.delete_error:
                raise ClusterError(cache.delete_error.message)
        if todo.delete_job:
            api.delete(resource(current.kind), job.namespace, job.name, job.uid)
        if todo.files.create:
            refused = create.files_pod(api, job, todo.files, self._config)
            cache.files_error = _with_retry(refused, cache.files_error, todo.status.attempt)
        if todo.create:
            refused = create.create(api, job, todo, self._config, expectations.made, self._volumes)
            cache.create_error = _with_retry(refused, cache.create_error, todo.status.attempt)
            # After any other answer, or none, a pod may exist all the same.
            if cache.create_error and cache.create_error.reason != reasons.QUOTA_EXCEEDED:
                cache.expectations = None
        if todo.change_tasks:
            tasks.change(api, JOBS, job.namespace, todo.change_tasks)
        if todo.create_tasks:
            refused = tasks.create(api, current.obj, todo.create_tasks)
            cache.create_error = _with_retry(refused, cache.create_error, 0)
        if todo.inquire:
            cache.pod_events = self._inquire(job.namespace, todo.inquire)
        # Last, so that an outage of Kueue's webhook holds up nothing else.
        workload = current.view.workload
        if wanted := todo.workload.submit:
            refused = create.as_refusal(lambda: workloads.submit(api, job, wanted, workload))
            cache.queue_error = _with_retry(refused, cache.queue_error, todo.status.attempt, longest=60)
        elif workload:
            workloads.update(api, job, todo.workload, workload)
        refused_any = (wanted and cache.queue_error) or (todo.create_tasks and cache.create_error)
        return bool(todo.create or todo.files.create or todo.inquire or refused_any)

    def _inquire(self, namespace: str, pod: PodState) -> startup.PodEvents:
        try:
            events = self._api.list(EVENTS, namespace, fields=f"involvedObject.uid={pod.uid}").items
        except ClusterError as error:
            log.warning("cannot tell why %s/%s does not start: %s", namespace, pod.name, error)
            events = []
        return startup.PodEvents(pod.uid, time.time(), startup.obstacle_in(events))

    def _write_status(self, current: Reconciliation, cache: JobCache) -> bool:
        old, new, meta = current.view.status, current.plan.status, current.obj["metadata"]
        kind, job = current.kind, current.job
        count = functools.partial(tallies.by_role, job, current.view.pods)
        value = kind.new_status(current.obj, job, new, count, times.stamp(time.time()))
        if value is None:
            return True
        # A patch, so that a large spec is not sent back. The version makes it a compare-and-swap.
        body = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": meta["resourceVersion"]},
            {"op": "add", "path": "/status", "value": value},
        ]
        try:
            stored = self._api.patch(resource(kind), meta["namespace"], meta["name"], body, "status", "json")
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        if stored["metadata"]["resourceVersion"] == meta["resourceVersion"]:
            # An older CRD dropped all that was new.
            return True
        cache.superseded = meta["resourceVersion"]
        if (expectations := cache.expectations) and expectations.version == cache.superseded:
            expectations.version = stored["metadata"]["resourceVersion"]
        self._metrics.transition(old, new, time.time())
        for event in conditions.events(old, new):
            facts = {
                "job": f"{meta['namespace']}/{meta['name']}",
                "attempt": new.attempt,
                "reason": event.reason,
            }
            log.info("%s", event.message, extra={"facts": facts})
            self._events.record(job, event._replace(reason=kind.event_reason(event.reason)))
        return True


def _with_retry(
    refused: WriteError | None, last: WriteError | None, attempt: int, longest: float = 5
) -> WriteError | None:
    if refused is None:
        return None
    tries = last.tries + 1 if last and last.attempt == attempt else 1
    pause = min(longest, 0.1 * 2 ** min(tries, 10))
    return refused._replace(attempt=attempt, tries=tries, retry_at=time.time() + pause)
