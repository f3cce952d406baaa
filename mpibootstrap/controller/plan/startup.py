"""An attempt on its way to Running: what it waits for, and when to give up."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from mpibootstrap.controller.plan import pod_failures
from mpibootstrap.controller.plan.outcomes import Outcome, Pods
from mpibootstrap.controller.plan.pod_state import Note, PodState, note
from mpibootstrap.model import times
from mpibootstrap.model.spec import JobSpec, Json
from mpibootstrap.model.status import Failure, JobStatus, Timeline
from mpibootstrap.protocol import reasons

# The launcher has a timeout of the same length and knows which step failed, so its report goes first.
_AGENTS_LEAD = 15
# Most pods have started by then, and a list of Events makes the API server read all of the namespace's.
_FIRST_READ_SECONDS, _NEXT_READ_SECONDS = 10, 30


class PodEvents(NamedTuple):
    """What one pod's Events said when they were read. Only they tell of volumes, sandboxes and slow pulls."""

    uid: str
    read_at: float
    cause: Note | None = None


class Limit(NamedTuple):
    time: float
    outcome: Outcome


def ready(job: JobSpec, pods: Pods) -> str:
    return f"{sum(pod.running for pod in pods.values())}/{len(job.members)}"


def waiting_for(job: JobSpec, pods: Pods) -> str:
    """Such as "3/4 pods ready; hello-2: ImagePullBackOff: Back-off pulling image"."""
    count = f"{ready(job, pods)} pods ready"
    if slow := slowest(pods):
        return f"{count}; {slow.name}: {state(slow)}"
    return f"{count}; {'checking the login to each' if len(pods) == len(job.members) else 'creating pods'}"


def slowest(pods: Pods) -> PodState | None:
    """The pod that holds the others up, preferring one that says why."""
    waiting = [pod for pod in pods.values() if not pod.running and not pod.exit]
    return min(
        waiting,
        key=lambda pod: (not pod.blocked, not pod.unscheduled, bool(pod.node), pod.member),
        default=None,
    )


def state(pod: PodState) -> str:
    if pod.blocked:
        return ": ".join(filter(None, (pod.blocked.reason, pod.blocked.message)))
    if not pod.node:
        return ": ".join(filter(None, pod.unscheduled or ("waiting for the scheduler",)))
    if pod.initializing:
        return f"running init container {pod.initializing}"
    return ": ".join(filter(None, (f"starting on {pod.node}", *(pod.obstacle or ()))))


def limit(job: JobSpec, attempt: int, timeline: Timeline, pods: Pods) -> Limit:
    """For an attempt whose pods all exist."""
    policy = job.run_policy
    if not timeline.scheduled:
        allowed = policy.scheduling_policy.schedule_timeout_seconds or math.inf
        if job.kubeflow:
            # There it only bounds each try of the gang scheduler's.
            allowed = math.inf
        pod = next((pod for pod in pods.values() if pod.unscheduled), None) or slowest(pods) or pods[0]
        message = f"{pod.name} was not scheduled within {allowed} s: {state(pod)}"
        failure = pod_failures.about(pod, reasons.UNSCHEDULABLE, message)
        return Limit(times.seconds(timeline.created) + allowed, Outcome(failure, final=True))
    allowed = policy.startup_timeout_seconds
    if slow := slowest(pods):
        message = (
            f"{slow.name} did not start within {allowed} s; it was still {state(slow)}. "
            f"See kubectl describe pod {slow.name}, or raise runPolicy.startupTimeoutSeconds."
        )
        failure = pod_failures.blockage(slow) or pod_failures.about(slow, reasons.STARTUP_TIMEOUT, message)
        return Limit(times.seconds(timeline.scheduled) + allowed, Outcome(failure))
    launcher = job.members[0].name
    hint = pod_failures.SET_COMMAND if pod_failures.hides_command(job) else f"See kubectl logs {launcher}."
    message = f"All pods ran, but the command was not seen to begin within {allowed} s. {hint}"
    failure = Failure(reasons.STARTUP_TIMEOUT, message, attempt, launcher, pods[0].node)
    since = max(times.seconds(timeline.addressed or timeline.scheduled), pods[0].running_since)
    return Limit(since + allowed + _AGENTS_LEAD, Outcome(failure))


def deadline(job: JobSpec, status: JobStatus) -> float:
    """When activeDeadlineSeconds passes."""
    allowed = job.run_policy.active_deadline_seconds
    return (
        times.seconds(status.start_time) + allowed if allowed is not None and status.start_time else math.inf
    )


def overdue(job: JobSpec, attempt: int, pods: Pods, waiting: str) -> Outcome:
    """activeDeadlineSeconds has passed. A job that never started names what held it up."""
    passed = f"The job passed its activeDeadlineSeconds of {job.run_policy.active_deadline_seconds}"
    message = f"{passed} before it ran: {waiting}" if waiting else passed
    slow = slowest(pods) if waiting else None
    if slow and not slow.node:
        return Outcome(pod_failures.about(slow, reasons.UNSCHEDULABLE, message), final=True)
    return Outcome(
        Failure(reasons.DEADLINE_EXCEEDED, message, attempt, slow.name if slow else ""), final=True
    )


def running_on(job: JobSpec, pods: Pods) -> str:
    slow = slowest(pods)
    more = f"; {slow.name}: {state(slow)}" if slow else ""
    return f"Running on {sum(pod.running for pod in pods.values())} of {len(job.members)} pods{more}"


def next_read(scheduled: float, last: PodEvents | None) -> float:
    return max(scheduled + _FIRST_READ_SECONDS, last.read_at + _NEXT_READ_SECONDS if last else 0)


def obstacle_in(events: Iterable[Json]) -> Note | None:
    """The latest Event, unless it is of progress."""
    stamped = [
        (times.seconds(stamp), event.get("type") == "Warning" or event.get("reason") == "Pulling", event)
        for event in events
        if (stamp := event.get("lastTimestamp")) and event.get("reason") != "FailedScheduling"
    ]
    _, explains, latest = max(stamped, key=lambda each: each[:2], default=(0, False, {}))
    return note(latest) if explains else None
