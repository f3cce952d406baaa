"""Watches fill the caches, a queue merges their keys, and workers take one job at a time."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from mpibootstrap.controller.dependents import Dependents
from mpibootstrap.controller.plan import pod_state
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.controller.plan.queueing import workload_state
from mpibootstrap.controller.reconcile import (
    JobCache,
    Reconciler,
    Reconciliation,
    RelatedState,
    StoredJob,
    resource,
)
from mpibootstrap.controller.telemetry.metrics import Metrics, Wait
from mpibootstrap.controller.waiting_jobs import WaitingJobs
from mpibootstrap.errors import ClusterError
from mpibootstrap.kinds.kind import Kind
from mpibootstrap.kinds.registry import PARALLELJOB
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.cache import Cache, Key
from mpibootstrap.kube.queue import WorkQueue
from mpibootstrap.kube.resources import LOCAL_QUEUES, PODS, WORKLOADS
from mpibootstrap.model import kueue, names
from mpibootstrap.model.dependencies import ObservedJob
from mpibootstrap.model.spec import Json

log = logging.getLogger(__name__)

# More pod writes than this in one pass go to the slow lane.
_FEW = 16
# A new leader looks at this many finished jobs a second, so that the others never queue behind them.
_FINISHED_RATE = 500


class Dispatcher:
    def __init__(
        self,
        api: Api,
        namespace: str,
        reconciler: Reconciler,
        metrics: Metrics,
        workers: int,
        leading: Callable[[], bool],
        other_kinds: Sequence[Kind] = (),
    ) -> None:
        self._reconciler, self._metrics, self._leading = reconciler, metrics, leading
        self._caches: dict[Key, JobCache] = {}
        # Creation can be slow, through size or a webhook. It must not hold up the jobs that run.
        self._slow_lane = ThreadPoolExecutor(workers, "create")
        self.queue = WorkQueue()
        self._dependents = Dependents(self._observed, self.queue.add)
        self.jobs = [self._job_cache(api, namespace, kind) for kind in (PARALLELJOB, *other_kinds)]
        self.pods = Cache(
            api,
            PODS,
            namespace,
            pod_state.digest,
            self.queue.add,
            self._departed,
            names.JOB_LABEL,
            pod_state.job_key,
        )
        self.workloads = Cache(
            api,
            WORKLOADS,
            namespace,
            workload_state.digest,
            self.queue.add,
            labels=kueue.JOB_UID_LABEL,
            key=workload_state.job_key,
            optional=True,
        )
        self.local_queues = Cache(api, LOCAL_QUEUES, namespace, bool, lambda key: None, optional=True)
        self.waiting = WaitingJobs(api, namespace, self.queue.add)

    def _job_cache(self, api: Api, namespace: str, kind: Kind) -> Cache[StoredJob | None]:
        def key(obj: Json) -> Key:
            return obj["metadata"]["namespace"], kind.title(obj["metadata"]["name"])

        def changed(key: Key) -> None:
            self.queue.add(key)
            self._dependents.changed(key)

        def deleted(key: Key, last: StoredJob | None) -> None:
            self._dependents.changed(key, last.observed[1] if last else None)

        return Cache(
            api, resource(kind), namespace, lambda obj: StoredJob.of(obj, kind), changed, deleted, key=key
        )

    def _observed(self, key: Key) -> ObservedJob | None:
        return next((job.observed[0] for job in self.jobs[0].get(key) if job), None)

    @property
    def synced(self) -> bool:
        """Of ParallelJobs. Someone may remove another kind's CRD, and that must not stop them."""
        return self.jobs[0].synced.is_set() and self.pods.synced.is_set()

    def states(self) -> Iterator[tuple[str, Wait | None]]:
        return ((job.phase, job.wait) for cache in self.jobs for job in cache.all() if job)

    def revisit_all(self) -> None:
        finished = 0
        for cache in self.jobs:
            for key in cache.groups():
                over = all(job and job.phase in ("Succeeded", "Failed") for job in cache.get(key))
                finished += over
                self.queue.add(key, finished / _FINISHED_RATE if over else 0)

    def work(self) -> None:
        self.jobs[0].synced.wait()
        self.pods.synced.wait()
        # Or a job would miss its default queue. A broken Kueue must not stop the jobs of other namespaces.
        self.local_queues.synced.wait(10)
        while key := self.queue.take():
            self._guarded(key, self._begin)

    def close(self) -> None:
        self.queue.close()
        self._slow_lane.shutdown(wait=False, cancel_futures=True)

    def _departed(self, key: Key, pod: PodState) -> None:
        cache = self._caches.get(key)
        if cache and pod.owner == cache.uid:
            cache.expectations = None
            cache.departed[pod.member] = replace(pod, deleted_at=pod.deleted_at or time.time())

    def _guarded(self, key: Key, step: Callable[[Key], float | None]) -> None:
        """step returns how long the job may rest, or None where it has handed the key on."""
        rest: float | None = 0
        try:
            with self._metrics.pass_seconds.time():
                rest = step(key)
            if rest is not None:
                self.queue.forget(key)
        except Exception as error:  # One bad job must not take a worker with it.
            facts = {"facts": {"job": "/".join(key)}}
            log.warning(
                "will try again: %s", error, exc_info=not isinstance(error, ClusterError), extra=facts
            )
            self._metrics.errors.inc()
            self.queue.retry(key)
            if cache := self._caches.get(key):
                cache.expectations = None
        if rest is not None:
            self.queue.done(key, rest)

    def _begin(self, key: Key, slow: bool = False) -> float | None:
        stored = next((job for jobs in self.jobs for job in jobs.get(key)), None)
        if stored is None or not self._leading():
            self._caches.pop(key, None)
            self.waiting.put(key, None)
            self._dependents.follow(key, {})
            self._metrics.usage.set(key, ())
            return 0
        cache = self._caches.setdefault(key, JobCache())
        if stored.version == cache.superseded:
            return 0
        default_queue = bool(self.local_queues.get((key[0], kueue.DEFAULT_QUEUE)))
        pods, waiting = self.pods.get(key), self.waiting
        others = self._dependents.follow(key, stored.awaited)
        around = RelatedState(
            pods, self.workloads.get(key), default_queue, waiting.places(), waiting.capacity, others
        )
        current = self._reconciler.look(stored, around, cache)
        self._metrics.usage.set(key, pods)
        todo = current.plan
        if not slow and (todo.create or todo.create_tasks or todo.files.create or len(todo.deletions) > _FEW):
            # It is planned again there, since the wait can be long.
            self._slow_lane.submit(self._guarded, key, lambda key: self._begin(key, slow=True))
            return None
        return self._finish(key, current, cache)

    def _finish(self, key: Key, cached: Reconciliation, cache: JobCache) -> float:
        current = self._reconciler.confirmed(cached, cache)
        if current is None:
            return 0
        self.waiting.put(key, current.plan.place)
        again = self._reconciler.act(current, cache)
        wake = min(current.plan.timers.wake, 0 if again else math.inf)
        if wake < math.inf:
            self.queue.add(key, max(0, wake - time.time()))
        if current.plan.status.finished:
            cache.departed.clear()
        if again and not cache.create_error and cache.expectations and cache.expectations.unfinished:
            return 0
        # A pass costs time in proportion to the pods, and so does the burst of changes that it can merge.
        return min(1, 0.02 + (len(current.view.pods) + len(current.view.others)) / 500)
