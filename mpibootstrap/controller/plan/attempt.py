"""An attempt that is under way: creating its pods, starting, running, and its end."""

from collections.abc import Sequence
from dataclasses import replace

from mpibootstrap.controller.plan import agent_volume, pod_reuse, startup, transitions
from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.outcomes import Outcome, completion
from mpibootstrap.controller.plan.pod_state import Note, PodState
from mpibootstrap.controller.plan.policies.gang import Membership
from mpibootstrap.controller.plan.queueing import admission, turns
from mpibootstrap.model import times
from mpibootstrap.model.status import SPEC_NOT_APPLIED, Failure
from mpibootstrap.protocol import reasons

# For the launcher to hear that the job has shrunk, and let the workers go.
_RELEASE_SECONDS = 15


def supervise(draft: Draft) -> None:
    job, pods, attempt = draft.job, draft.pods, draft.status.attempt
    # A create that timed out may land after its attempt is over.
    draft.deletions.remove(pod for pod in draft.owned if not draft.is_current(pod))
    if agent_volume.fall_back(draft):
        return
    edited = _edit_ends_attempt(draft)
    # Once any pod has run its course, filling a gap could run the command again.
    spent = any(pod.exit for pod in pods.values()) or (0 in pods and pods[0].started)
    spent |= bool(draft.status.timeline.launcher) and 0 not in pods
    if 0 in pods and not job.independent and not pods[0].started:
        draft.mark("launcher")
    if not edited and (len(pods) == len(job.members) or spent):
        draft.mark("created")
    created = bool(draft.status.timeline.created)
    found = None
    present = list(filter(draft.is_current, draft.owned))
    departed = list(filter(draft.is_current, draft.view.departed))
    if edited:
        outcome = completion(job, pods.get(0))
    elif created:
        found = draft.policy.membership(pods, present, departed)
        pods = draft.pods = found.pods
        draft.status = draft.policy.count_losses(draft.status, found)
        outcome = draft.policy.outcome(draft.status, found, departed) or pod_reuse.lost_launcher(job, pods)
    else:
        outcome = draft.policy.outcome_while_creating(draft.status, pods)
    draft.update(ready=startup.ready(job, pods))
    if outcome and outcome.wait_for_cause:
        draft.mark("troubled")
    troubled = draft.status.timeline.troubled
    if outcome and (
        not outcome.wait_for_cause
        or draft.now >= draft.timers.set(times.seconds(troubled) + outcome.wait_for_cause)
    ):
        draft.conclude(outcome)
    # The pods of one attempt must not come from different specs.
    elif job.run_policy.suspend or edited or (draft.unapplied and found and found.vacant):
        draft.status = transitions.suspend(draft.status, draft.now)
    elif admission.end_if_evicted(draft):
        pass
    elif draft.now >= draft.timers.set(startup.deadline(job, draft.status)):
        waiting = "" if draft.status.phase == "Running" else draft.status.message
        draft.conclude(startup.overdue(job, attempt, pods, waiting))
    elif outcome:
        draft.update(message=outcome.interim_message)
    elif not created:
        create(draft)
    elif draft.status.phase == "Running" or draft.policy.has_started(pods):
        _running(draft)
    elif 0 in pods:
        _start(draft)
    if found and not outcome and not draft.status.timeline.ended:
        _follow_membership(draft, found)
    _let_launcher_begin(draft)


def _let_launcher_begin(draft: Draft) -> None:
    launcher, status = draft.pods.get(0), draft.status
    if (
        not launcher
        or not status.timeline.launcher
        or status.timeline.ended
        or launcher.started
        or launcher.exit
    ):
        return
    # In place, it still has the addresses of the last attempt.
    addressed = status.timeline.created and all(pod.address for pod in draft.pods.values())
    text = f"{status.attempt} {status.launcher_restarts or 0}"
    if launcher.recorded != text and (addressed or status.pods_attempt is None):
        draft.recorded = launcher, text


def _follow_membership(draft: Draft, found: Membership) -> None:
    refusal = draft.view.create_error
    refusal = refusal if refusal and found.vacant and refusal.attempt == draft.status.attempt else None
    _remove_leavers(draft, found.leaving)
    if not refusal or draft.now >= draft.timers.set(refusal.retry_at):
        draft.create = list(found.vacant)
    if (addresses := draft.policy.addresses(draft.pods)) is not None:
        draft.addresses = draft.pods[0], addresses
    if draft.status.phase == "Running" and (progress := draft.policy.progress(draft.status, draft.pods)):
        draft.update(message=progress + (f"; {refusal.message}" if refusal else ""))


def _remove_leavers(draft: Draft, leaving: Sequence[PodState]) -> None:
    waiting = list(filter(draft.policy.needs_release, leaving))
    draft.deletions.remove(pod for pod in leaving if not draft.policy.needs_release(pod))
    if waiting:
        draft.mark("shrunk")
        draft.deletions.remove(waiting, times.seconds(draft.status.timeline.shrunk) + _RELEASE_SECONDS)
    else:
        draft.update(timeline=replace(draft.status.timeline, shrunk=""))


def create(draft: Draft) -> None:
    job, refusal, attempt = draft.job, draft.view.create_error, draft.status.attempt
    refusal = refusal if refusal and refusal.attempt == attempt else None
    draft.update(message=refusal.message if refusal else f"Creating {count(len(job.members))}")
    if refusal:
        draft.obstacle = refusal.reason
        if refusal.reason == reasons.QUOTA_EXCEEDED:
            turns.over_quota(draft, refusal)
        if draft.status.timeline.ended:
            return None
        limit = times.seconds(draft.status.timeline.began) + job.run_policy.startup_timeout_seconds
        # An old refusal, from before an outage, gets one more try.
        overdue = draft.now >= draft.timers.set(limit) and refusal.retry_at >= limit
        if refusal.final or (overdue and not turns.waits_for_our_jobs(draft)):
            failure = Failure(refusal.reason, draft.status.message, attempt, refusal.pod)
            return draft.conclude(Outcome(failure, final=refusal.final))
    elif (told := draft.view.status.condition("Created")) and told.message:
        # After a change of leader. The next try will tell whether it still holds.
        draft.obstacle = told.reason
        draft.update(message=told.message)
    if draft.files.hold:
        return None if refusal else draft.update(message=draft.files.hold)
    if not refusal or draft.now >= draft.timers.set(refusal.retry_at):
        draft.create = [member for member in job.members if member.index not in draft.pods]
        draft.may_mount = agent_volume.allowed(draft)
        draft.first = not draft.pods and not (refusal and refusal.pod)
    return None


def _start(draft: Draft) -> None:
    job, pods = draft.job, draft.pods
    if draft.policy.is_placed(pods):
        draft.mark("scheduled")
    elif waiting := next((pod.unscheduled for pod in pods.values() if pod.unscheduled), None):
        draft.obstacle = waiting.reason
    if sum(bool(pod.address) for pod in pods.values()) >= job.least_members:
        draft.mark("addressed")
    _explain_slow_start(draft)
    phase = "Starting" if draft.status.timeline.scheduled else "Pending"
    draft.update(phase=phase, message=startup.waiting_for(job, pods))
    limit = startup.limit(job, draft.status.attempt, draft.status.timeline, pods)
    if draft.now >= draft.timers.set(limit.time):
        draft.conclude(draft.policy.start_timeout(limit.outcome))
    elif not draft.status.timeline.scheduled:
        turns.unscheduled(draft)


def _explain_slow_start(draft: Draft) -> None:
    slow, pod_events = startup.slowest(draft.pods), draft.view.pod_events
    scheduled = draft.status.timeline.scheduled
    if not (scheduled and slow and slow.node and not (slow.blocked or slow.initializing)):
        return
    if pod_events and pod_events.uid == slow.uid:
        draft.pods[slow.member] = replace(slow, obstacle=pod_events.cause)
    if draft.now >= draft.timers.set(startup.next_read(times.seconds(scheduled), pod_events)):
        draft.inquire = slow


def _running(draft: Draft) -> None:
    draft.mark("scheduled")
    # The pods may well be working, so only a peer's report or an eviction ends the attempt.
    silent = next((pod for pod in draft.pods.values() if pod.node_silent), None)
    note = f"; {silent.name}: node {silent.node} is not responding" if silent else ""
    draft.update(phase="Running", message=f"Running on {count(len(draft.job.members))}{note}")


def _edit_ends_attempt(draft: Draft) -> bool:
    job, status = draft.job, draft.status
    if status.spec_hash == transitions.spec_hash(job):
        return False
    edits = draft.view.generation - (status.observed_generation or 0)
    noted = status.condition(SPEC_NOT_APPLIED)
    # Kubeflow's CRDs allow any edit at any time.
    if job.is_kubeflow_object and (edits or (noted and noted.status == "True")):
        message = "The attempt goes on as it began. The edit takes effect when a pod must be made."
        draft.unapplied = Note("SpecEdited", message) if status.timeline.created else None
        return not draft.unapplied
    # Ours allows one only around a suspend, which takes two generations and may have gone unseen.
    if edits < 2:
        draft.update(spec_hash=transitions.spec_hash(job))
    return edits >= 2 or job.run_policy.suspend


def count(pods: int) -> str:
    return "1 pod" if pods == 1 else f"{pods} pods"
