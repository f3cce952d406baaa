"""Before the first attempt, and between two: the next begins once the last pod of the one before is gone."""

import math

from mpibootstrap.controller.plan import (
    attempt,
    cleanup,
    pod_reuse,
    restart_budget,
    start_after,
    startup,
    transitions,
)
from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.outcomes import MARGIN, Outcome, completion
from mpibootstrap.controller.plan.pod_state import Note, PodState
from mpibootstrap.controller.plan.queueing import admission, turns
from mpibootstrap.controller.plan.types import WriteError
from mpibootstrap.model import times
from mpibootstrap.model.status import Failure
from mpibootstrap.protocol import reasons


def between_attempts(draft: Draft) -> None:
    job, status = draft.job, draft.status
    # Pods beside a status that has begun no attempt mean that the status is stale.
    owned = draft.owned if status.timeline.ended else []
    done = completion(job, draft.pods.get(0)) if status.timeline.ended else None
    if done and not done.failure and draft.pods[0].exit and draft.pods[0].exit.report:
        # The command finished while its attempt was being ended. It must not run again.
        draft.status = restart_budget.refunded(status)
        return draft.conclude(done)
    if pod_reuse.restart(draft):
        return None
    restart = restart_budget.restart_time(status) if status.timeline.ended else 0
    draft.deletions.remove(pod for pod in owned if not (pod.over or pod.exit))
    if exited := [pod for pod in owned if pod.exit and not pod.over]:
        # A pod's phase follows its container's exit by a moment, unless a sidecar runs on.
        draft.deletions.remove(exited, min(restart, times.seconds(status.timeline.ended) + MARGIN))
    # These hold nothing, so their logs may stay through the pause.
    draft.deletions.remove((pod for pod in owned if pod.over), restart)
    if status.phase in ("Restarting", "Pending"):
        draft.deletions.force_ended(owned)
    draft.release()
    start_after.observe(draft)
    draft.update(ready=startup.ready(job, {pod.member: pod for pod in owned}))
    left = f"waiting for {attempt.count(len(owned))} to end" if owned else ""
    if (deactivated := admission.deactivation(draft)) or job.run_policy.suspend:
        draft.status = transitions.suspend(draft.status, draft.now)
        # Kueue keeps a job of Kubeflow's suspended until it admits it.
        queued = admission.words(draft.view.workload) if job.is_kubeflow_object else None
        why = deactivated or (queued.message if queued else "Suspended")
        return draft.update(message=f"{why}; {left}" if left else why)
    if status.phase == "Suspended":
        draft.status = transitions.resume(draft.status, draft.now)
    if start_after.holds(draft):
        return None
    if draft.now >= draft.timers.set(startup.deadline(job, draft.status)):
        return draft.conclude(startup.overdue(job, status.attempt, {}, status.queued_time and status.message))
    if owned:
        if status.phase == "Suspended":
            draft.update(message="Resuming once the last attempt's pods have ended")
        return _give_up_on(draft, owned, restart)
    if draft.status.store == "Uploading" or draft.now < draft.timers.set(restart):
        return draft.update(message=draft.files.hold or draft.status.message)
    if waiting := admission.wait(draft) or turns.wait(draft):
        return _wait(draft, waiting)
    if draft.files.hold:
        return draft.update(message=draft.files.hold, queued_time="")
    workload = draft.view.workload if admission.request(draft) else None
    draft.status = transitions.begin(job, draft.status, draft.now, workload.uid if workload else "")
    draft.pods = {}
    draft.update(ready=startup.ready(job, {}))
    return attempt.create(draft)


def _wait(draft: Draft, why: Note) -> None:
    status, now = draft.status, times.stamp(draft.now)
    draft.obstacle = why.reason
    draft.update(phase="Pending", message=why.message)
    draft.update(queued_time=status.queued_time or now, start_time=status.start_time or now)
    allowed = draft.job.run_policy.scheduling_policy.schedule_timeout_seconds
    # A job that has run does not fail for having been preempted.
    never_ran = not (status.attempt or status.timeline.scheduled)
    limit = times.seconds(draft.status.start_time) + (allowed or math.inf)
    if never_ran and not draft.job.kubeflow and draft.now >= draft.timers.set(limit):
        message = f"The job was not scheduled within {allowed} s. {why.message}"
        draft.conclude(Outcome(Failure(reasons.UNSCHEDULABLE, message, status.attempt), final=True))


def _give_up_on(draft: Draft, pods: list[PodState], since: float) -> None:
    """Someone else's finalizer, or a webhook that forbids deletion, must not hang the job."""
    refusal = draft.view.delete_error
    if held := next((pod.name for pod in pods if pod.forced), None):
        message = f"A finalizer keeps {held} of the last attempt. See kubectl get pod {held} -o yaml."
        refusal = WriteError(reasons.PODS_STUCK, message, pod=held)
    if not refusal:
        return
    since = max(since, times.seconds(draft.status.start_time) if draft.status.start_time else draft.now)
    allowed = max(map(cleanup.force_delete_delay, pods)) + draft.job.run_policy.startup_timeout_seconds
    if draft.now >= draft.timers.set(since + allowed):
        failure = Failure(refusal.reason, refusal.message, draft.status.attempt, refusal.pod)
        draft.conclude(Outcome(failure, final=True))
