"""The planner: from what is observed to the next status and the writes that are due. No I/O.

It is safe on any stale view, because of three rules that reconcile.py keeps:
- The status is written first, and only if the job has not changed since it was read.
- Pods are removed only for an end that the stored status already records, and by UID.
- A plan marked `confirm` is made again from a live read before anything is written.
"""

from dataclasses import replace

from mpibootstrap._version import VERSION
from mpibootstrap.controller.plan import (
    array,
    attempt,
    cleanup,
    conditions,
    file_store,
    pod_reuse,
    restart,
    startup,
)
from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.outcomes import Outcome, completion, finished_by_itself
from mpibootstrap.controller.plan.pod_state import Note, PodState
from mpibootstrap.controller.plan.queueing import admission, turns
from mpibootstrap.controller.plan.types import Plan, View
from mpibootstrap.model import times
from mpibootstrap.model.spec import ControllerConfig, JobSpec
from mpibootstrap.model.status import Failure, with_usage
from mpibootstrap.protocol import reasons


def plan(job: JobSpec, view: View, now: float, config: ControllerConfig) -> Plan:
    view = pod_reuse.as_this_attempts(job, view)
    draft = Draft(job, view, now, config)
    if view.deleting:
        # The garbage collector deletes the pods, but would wait for a lost node for ever.
        leaving = [pod for pod in draft.owned if pod.deleted_at is not None]
        draft.deletions.remove([*file_store.leaving(job, view.pods), *leaving])
        draft.remove_finalizers, draft.place = _kept_by_kueue(draft), None
        return draft
    file_store.plan(draft)
    _decide(draft)
    if not job.array:
        admission.update_workload(draft)
        turns.settle(draft)
    draft.remove_finalizers = _kept_by_kueue(draft)
    draft.lift_gates = [
        pod
        for pod in view.pods
        if pod.gates_to_lift and pod.owner == job.uid and pod.deleted_at is None
        if pod.member < 0 or (draft.status.workload and not draft.status.timeline.ended)
    ]
    if view.status.observed_generation is None:
        draft.update(controller_version=VERSION)
    if draft.status.finished:
        ends = (pod.exit for pod in draft.pods.values())
        draft.status = with_usage(draft.status, [end.used for end in ends if end and end.used])
    if draft.policy.counts_nodes and not job.array:
        draft.update(
            nodes=sum(pod.running and job.members[pod.member].role.runs_ranks for pod in draft.pods.values())
        )
    draft.update(expiry_time=file_store.expiry_time(job, draft.status))
    unapplied = None if draft.status.timeline.ended else draft.unapplied or _not_queued(draft)
    draft.status = conditions.refreshed(draft.status, view.generation, now, draft.obstacle, unapplied)
    draft.confirm |= _needs_live_read(draft)
    return draft


def _kept_by_kueue(draft: Draft) -> list[PodState]:
    """Kueue keeps a pod of a group until one replaces it, which its name prevents."""
    return [
        pod for pod in draft.owned if pod.held_by_kueue and pod.deleted_at is not None and cleanup.dead(pod)
    ]


def _not_queued(draft: Draft) -> Note | None:
    refusal = draft.view.queue_error
    return Note(refusal.reason, refusal.message) if refusal and refusal.reason == reasons.NO_KUEUE else None


def _decide(draft: Draft) -> None:
    status = draft.status
    if status.finished:
        _clean_up(draft)
    elif draft.view.invalid:
        _with_invalid_spec(draft)
    elif draft.job.array:
        array.decide(draft)
    elif draft.view.requests.cancel:
        failure = Failure(reasons.CANCELLED, "The job was cancelled", status.attempt)
        # A command that has already succeeded stays a success.
        draft.conclude(completion(draft.job, draft.pods.get(0)) or Outcome(failure, final=True))
    elif draft.files.failure:
        draft.conclude(Outcome(draft.files.failure, final=True))
    elif stopped := admission.final_outcome(draft):
        draft.conclude(completion(draft.job, draft.pods.get(0)) or stopped)
    elif status.timeline.began and not status.timeline.ended:
        attempt.supervise(draft)
    else:
        restart.between_attempts(draft)


def _needs_live_read(draft: Draft) -> bool:
    old, new = draft.view.status, draft.status
    # A cache can lack what exists. Only a success, which rests on one pod's report, needs no second look.
    turned = new.phase != old.phase and new.phase in ("Restarting", "Failed")
    # No pod precedes the first attempt's status, and writing that fails if the job has changed.
    creating = bool(draft.create and (old.timeline.began or draft.job.files or new.workload))
    renewed = (new.attempt, new.returns) != (old.attempt, old.returns)
    # Reused pods look the same in each attempt, so a stale status would take the next one's for its own.
    reused = draft.job.reuses_pods and not old.finished and bool(draft.deletions or draft.recorded)
    return (
        reused
        or creating
        or turned
        or renewed
        or draft.delete_job
        or draft.files.confirm
        or bool(draft.workload.submit)
    )


def _with_invalid_spec(draft: Draft) -> None:
    """A bad edit, or a stricter check after an upgrade, does not end an attempt. No pod can be made."""
    status, pods = draft.status, list(filter(draft.is_current, draft.owned))
    first = next((pod for pod in pods if pod.member == 0), None)
    failure = Failure(reasons.INVALID_SPEC, draft.view.invalid, status.attempt)
    workload = draft.view.workload
    stopped = draft.job.run_policy.suspend or (status.workload and not (workload and workload.admitted))
    if draft.view.requests.cancel:
        failure = replace(failure, reason=reasons.CANCELLED, message="The job was cancelled")
    elif first and status.timeline.created and not (status.timeline.ended or stopped):
        told = first.exit.report if first.exit else None
        if finished_by_itself(first) and (not told or told.reason == reasons.COMPLETED):
            return draft.conclude(Outcome(None, told.warning if told else ""))
        if not any(pod.phase == "Failed" or pod.deleted_at for pod in pods) and not first.over:
            draft.unapplied = Note(reasons.INVALID_SPEC, f"The attempt goes on, but {draft.view.invalid}")
            return None
    return draft.conclude(Outcome(failure, final=True))


def _clean_up(draft: Draft) -> None:
    policy, status, owned = draft.job.run_policy, draft.status, draft.owned
    ended = times.seconds(status.completion_time) + 1
    draft.deletions.after_job(draft.job, status, owned, ended)
    draft.release()
    if draft.job.roles and not draft.job.array:
        draft.update(ready=startup.ready(draft.job, {pod.member: pod for pod in owned}))
    ttl = policy.ttl_seconds_after_finished
    # Not before the last pod has ended: once the job is gone, nobody would free a lost node's.
    if ttl is not None and all(map(cleanup.dead, owned)):
        draft.delete_job = draft.now >= draft.timers.set(ended + max(ttl, cleanup.LINGER))
