"""Falling back on the init container, where a node cannot mount the agent's image."""

from mpibootstrap.controller.plan import pod_failures, transitions
from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.model.pods import BUNDLE_VOLUME
from mpibootstrap.protocol import layout


def allowed(draft: Draft) -> bool:
    """Only for pods without which the command cannot begin, so that making all again is no restart."""
    job, status = draft.job, draft.status
    first_pods = not status.timeline.created and status.pods_attempt is None
    return first_pods and not status.agent_copied and job.least_members == len(job.members)


def fall_back(draft: Draft) -> bool:
    """Gives the pods back if one of them could not get the agent. The next ones have the same attempt."""
    pod = next((pod for pod in draft.pods.values() if pod.mounts_agent and _lacks_agent(draft, pod)), None)
    if not pod or draft.status.phase == "Running":
        return False
    why = f"{pod.node} could not mount the agent's image, so new pods get a copy of the agent"
    draft.status = transitions.give_back(draft.status, why, draft.now)
    draft.update(agent_copied=True)
    draft.cannot_mount = pod.node
    return True


def _lacks_agent(draft: Draft, pod: PodState) -> bool:
    """Runtimes have many words for it. A fault of the job's own shows again in the new pods."""
    end, pod_events = pod.exit or pod.last_exit, draft.view.pod_events
    if end:
        return end.reason in pod_failures.NEVER_RAN and (layout.BUNDLE_DIR in end.text or "mount" in end.text)
    cause = pod.blocked or (pod_events.cause if pod_events and pod_events.uid == pod.uid else None)
    if not cause or cause.reason == "Pulling":
        return False
    named = BUNDLE_VOLUME in cause.message or draft.config.agent_image in cause.message
    return named or cause.reason in ("CreateContainerError", "ImageVolumeMountFailed")
