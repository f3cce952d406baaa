"""restartMode: InPlace. The next attempt runs in the pods of the last, and only lost ones are replaced.

The launcher's container exits as always, which ends its processes and leaves its report. The kubelet starts
it again, and it waits until the controller names the next attempt. A worker's agent stays, and takes a new
launcher only once it has killed all that the last one started there.
"""

from dataclasses import replace

from mpibootstrap.controller.plan import cleanup, pod_failures, startup, transitions
from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.outcomes import Outcome, Pods
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.controller.plan.types import View
from mpibootstrap.model import times
from mpibootstrap.model.spec import JobSpec
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol import reasons

# The kubelet's longest pause before it starts a container again.
_BACK_OFF_SECONDS = 300


def as_this_attempts(job: JobSpec, view: View) -> View:
    """The rest of the planner then sees pods that were made for this attempt, and that run only once."""
    status = view.status
    if not job.reuses_pods and status.pods_attempt is None:
        return view
    since = 0 if status.pods_attempt is None else times.seconds(status.timeline.began)
    departed = [pod for pod in view.departed if (pod.deleted_at or 0) >= since]
    pods, departed = ([_relabelled(status, pod) for pod in each] for each in (view.pods, departed))
    return replace(view, pods=pods, departed=departed)


def _relabelled(status: JobStatus, pod: PodState) -> PodState:
    if pod.attempt != status.attempt_of_pods:
        return pod
    pod, own = replace(pod, attempt=status.attempt), status.launcher_restarts or 0
    if pod.member == 0 and pod.own_restarts < own:
        # The cache is behind.
        return replace(pod, exit=None, running=False, started=False, blocked=None)
    if pod.phase == "Succeeded":
        return pod
    if pod.member == 0 and pod.last_exit and (pod.own_restarts > own or not (pod.running or pod.exit)):
        return replace(pod, exit=pod.last_exit, started=False, blocked=None)
    return pod


def lost_launcher(job: JobSpec, pods: Pods) -> Outcome | None:
    """The workers wait for the next one, and so do not report it."""
    silent = job.reuses_pods and 0 in pods and pods[0].node_silent
    return Outcome(pod_failures.node_lost(pods[0])) if silent else None


def restart(draft: Draft) -> bool:
    """Between two attempts. False where the next one needs new pods."""
    job, status, failure = draft.job, draft.status, draft.status.failure
    unchanged = status.spec_hash == transitions.spec_hash(job) and not job.run_policy.suspend
    if not (job.reuses_pods and unchanged and status.phase == "Restarting" and failure):
        return False
    pods, disrupted = list(filter(draft.is_current, draft.owned)), failure.reason in reasons.DISRUPTIONS
    taken = failure.pod if disrupted else None
    lost = [pod for pod in pods if _is_lost(pod, status) or (pod.member and pod.name == taken)]
    launcher = next((pod for pod in pods if pod.member == 0 and pod not in lost), None)
    longest = _BACK_OFF_SECONDS + max(map(cleanup.force_delete_delay, pods), default=0)
    if (
        (failure.node and failure.node == status.failed_node and not disrupted)
        # One that is still looking for its workers would never exit.
        or (launcher and not (launcher.exit or launcher.started))
        or len(lost) == len(pods)
        or draft.now >= draft.timers.set(times.seconds(status.timeline.ended) + longest)
        or draft.now >= draft.timers.set(startup.deadline(job, status))
    ):
        return False
    draft.deletions.remove(lost)
    draft.deletions.force_ended(lost)
    draft.update(ready=startup.ready(job, {pod.member: pod for pod in pods}))
    restarts = _next_container(launcher, status) if launcher else 0
    if not lost and restarts is not None:
        draft.status = transitions.begin(job, status, draft.now, status.workload)
        draft.update(
            pods_attempt=status.attempt_of_pods, launcher_restarts=restarts, message="Restarting in place"
        )
        draft.update(failed_node=status.failed_node if disrupted else failure.node)
    return True


def _next_container(launcher: PodState, status: JobStatus) -> int | None:
    """The restart count of the container that is to run the next attempt. None until that is known."""
    if launcher.running:
        return launcher.own_restarts if launcher.own_restarts > (status.launcher_restarts or 0) else None
    # The first restart has no back-off, so the attempt can begin a second before the kubelet reports it.
    return 1 if launcher.exit and not launcher.own_restarts else None


def _is_lost(pod: PodState, status: JobStatus) -> bool:
    if pod.over or pod.deleted_at is not None or pod.node_silent:
        return True
    if pod.member > 0:
        # One that is not reported as running may only have a late kubelet.
        return bool(pod.exit or pod.init_exit or pod.blocked or pod.never_starts)
    # The agent counts the pod's containers to know which one it is, and only a report proves that it
    # counted one. A launcher that is one short would take the last attempt for its own.
    unseen = pod.own_restarts > (status.launcher_restarts or 0) + 1
    return unseen or bool(pod.exit and not pod.exit.report)
