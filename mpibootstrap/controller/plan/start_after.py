"""A job that waits for other jobs, or for a time, before its first attempt."""

from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.outcomes import Outcome
from mpibootstrap.model import dependencies, times
from mpibootstrap.model.status import Failure
from mpibootstrap.protocol import reasons


def observe(draft: Draft) -> None:
    """Also while the job is suspended or uploading, since the others may be deleted meanwhile."""
    jobs, status = draft.job.start_after.jobs, draft.status
    if jobs and not status.timeline.began:
        known = (
            status.dependencies
            if len(status.dependencies) == len(jobs)
            else [dependencies.ABSENT] * len(jobs)
        )
        states = (
            dependencies.advanced(each, state, draft.view.others.get(each.job))
            for each, state in zip(jobs, known, strict=True)
        )
        draft.update(dependencies=tuple(states))


def holds(draft: Draft) -> bool:
    after, status = draft.job.start_after, draft.status
    if status.timeline.began:
        return False
    why, never = dependencies.unmet(after, status.dependencies)
    reason = reasons.DEPENDENCY_NEVER_SATISFIED if never else reasons.DEPENDENCY
    # Not under its client's upload, which would look like a loss of files.
    if never and after.fail_if_never and status.store != "Uploading":
        draft.conclude(Outcome(Failure(reason, why), final=True))
        return True
    if not why and after.time and draft.now < draft.timers.set(times.seconds(after.time)):
        why, reason = f"Waiting until {after.time}", reasons.BEGIN_TIME
    if why:
        draft.obstacle = reason
        # activeDeadlineSeconds does not count yet.
        draft.update(phase="Pending", message=f"{why}. Cancel it" if never else why, start_time="")
    return bool(why)
