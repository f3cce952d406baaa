"""What the controller counts, for Prometheus. No label holds a job's name, so the series stay few."""

import collections
import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.model import times
from mpibootstrap.model.spec import Json
from mpibootstrap.model.status import JobStatus, Phase
from mpibootstrap.protocol import reasons

# Prometheus gives the label namespace to the controller's own.
_NAMESPACE = "job_namespace"
_START_BUCKETS = (0.5, 1, 2, 3, 5, 8, 13, 20, 30, 60, 120, 300, 900, 3600)


class Wait(NamedTuple):
    """Of a job that should run and does not."""

    namespace: str
    reason: str
    since: float

    @classmethod
    def of(cls, meta: Json, status: JobStatus) -> "Wait | None":
        if status.phase not in ("Pending", "Starting", "Restarting"):
            return None
        obstacles = (
            each for each in map(status.condition, ("Created", "Scheduled")) if each and each.message
        )
        reason = next((each.reason for each in obstacles), status.phase)
        since = (
            status.queued_time or status.timeline.ended or status.timeline.began or meta["creationTimestamp"]
        )
        return cls(meta["namespace"], reason, times.seconds(since))


class Usage(Collector):
    """What the pods that have a node request, summed over time. Only the leader counts."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._totals: collections.defaultdict[tuple[str, str], float] = collections.defaultdict(float)
        # By job: its requests, and since when they have not been counted.
        self._jobs: dict[tuple[str, str], tuple[dict[str, float], float]] = {}

    def set(self, job: tuple[str, str], pods: Iterable[PodState]) -> None:
        requests: collections.defaultdict[str, float] = collections.defaultdict(float)
        for name, amount in (each for pod in pods if pod.node and not pod.over for each in pod.requests):
            requests[name] += amount
        with self._lock:
            self._count(job, requests)

    def _count(self, job: tuple[str, str], requests: dict[str, float]) -> None:
        now = self._clock()
        before, since = self._jobs.pop(job, ({}, now))
        for name, amount in before.items():
            self._totals[job[0], name] += amount * (now - since)
        if requests:
            self._jobs[job] = requests, now

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(
            "mpibootstrap_resource_seconds",
            "Requests of jobs' pods, over time.",
            labels=[_NAMESPACE, "resource"],
        )
        with self._lock:
            for job, (requests, _) in list(self._jobs.items()):
                self._count(job, requests)
            for labels, total in self._totals.items():
                family.add_metric(labels, total)
        yield family


class _Jobs(Collector):
    def __init__(self, states: Callable[[], Iterable[tuple[str, Wait | None]]]) -> None:
        self._states = states

    def collect(self) -> Iterator[Metric]:
        states, labels = list(self._states()), [_NAMESPACE, "reason"]
        jobs = GaugeMetricFamily("mpibootstrap_jobs", "Jobs by phase.", labels=["phase"])
        waiting = GaugeMetricFamily("mpibootstrap_jobs_waiting", "Jobs that do not run yet.", labels=labels)
        longest = GaugeMetricFamily("mpibootstrap_longest_wait_seconds", "Of those jobs.", labels=labels)
        for phase in get_args(Phase):
            jobs.add_metric([phase], sum(each == phase for each, _ in states))
        for group, waits in itertools.groupby(
            sorted(wait for _, wait in states if wait), lambda wait: wait[:2]
        ):
            since = [wait.since for wait in waits]
            waiting.add_metric(group, len(since))
            longest.add_metric(group, time.time() - since[0])
        yield from (jobs, waiting, longest)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = functools.partial(Counter, namespace="mpibootstrap", registry=self.registry)
        gauge = functools.partial(Gauge, namespace="mpibootstrap", registry=self.registry)
        histogram = functools.partial(Histogram, namespace="mpibootstrap", registry=self.registry)
        self.leader = gauge("leader", "1 on the replica that holds the lease.")
        self.queue_depth = gauge("queue_depth", "Jobs that wait for a worker.")
        self.pass_seconds = histogram("reconcile_seconds", "The length of one pass over one job.")
        self.errors = counter("reconcile_errors", "Passes that failed and will be tried again.")
        self.usage = Usage()
        self.registry.register(self.usage)
        self._requests = counter("api_requests", "Answers of the API server; 0 is none.", ["method", "code"])
        self._finished = counter("jobs_finished", "Jobs that ended.", ["phase", "reason"])
        self._restarts = counter("restarts", "Restarts of a whole group.", ["reason"])
        self._start = histogram(
            "job_start_seconds", "From an attempt's beginning to its command's.", buckets=_START_BUCKETS
        )

    def count_jobs(self, states: Callable[[], Iterable[tuple[str, Wait | None]]]) -> None:
        self.registry.register(_Jobs(states))

    def answer(self, method: str, status: int) -> None:
        self._requests.labels(method, status).inc()

    def transition(self, old: JobStatus, new: JobStatus, now: float) -> None:
        # An array's tasks are counted one by one.
        if new.phase == old.phase or new.array:
            return
        failure, reason = new.failure, reasons.COMPLETED
        if failure and new.phase != "Succeeded":
            # A report is untrusted text, and each new label would be one more series.
            reason = failure.reason if failure.reason in reasons.FAILURES else "Other"
        if new.phase == "Running":
            self._start.observe(now - times.seconds(new.timeline.began))
        elif new.phase == "Restarting":
            self._restarts.labels(reason).inc()
        elif new.finished:
            self._finished.labels(new.phase, reason).inc()
