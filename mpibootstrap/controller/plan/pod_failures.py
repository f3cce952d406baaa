"""What went wrong with one pod, in words that say what to do next."""

import dataclasses
from typing import Any

from mpibootstrap.controller.plan.pod_state import Exit, PodState
from mpibootstrap.model import kubeflow_pods, names, podstatus
from mpibootstrap.model.spec import JobSpec
from mpibootstrap.model.status import Failure, failure_from_report
from mpibootstrap.protocol import reasons, report

NEVER_RAN = ("StartError", "ContainerCannotRun")
SET_COMMAND = (
    "The agent never ran in the launcher, most likely because the image's ENTRYPOINT is statically linked "
    "or does not start it. Set command in the template."
)

_DISRUPTED = {
    "PreemptionByScheduler": (reasons.PREEMPTED, "was preempted"),
    "EvictionByEvictionAPI": (reasons.EVICTED, "was evicted"),
    "TerminationByKubelet": (reasons.EVICTED, "was evicted by its node"),
    "DeletionByTaintManager": (reasons.NODE_LOST, "was removed from a node that is lost or tainted"),
    "DeletionByPodGC": (reasons.NODE_LOST, "lost its node"),
}


def about(pod: PodState, reason: str, message: str, **details: Any) -> Failure:
    return Failure(reason, message, pod.attempt, pod.name, pod.node, **details)


def disruption(pod: PodState) -> Failure | None:
    """Something outside the job took this pod away."""
    if pod.disruption and (pod.over or pod.deleted_at is not None):
        why = pod.disruption
        other = (reasons.PREEMPTED, "was preempted") if "Preempt" in why.reason else None
        reason, verb = _DISRUPTED.get(why.reason) or other or (reasons.EVICTED, "was evicted")
        return about(pod, reason, f"{pod.name} {verb}: {why.message or why.reason}")
    if pod.rejection and not _broke_own_limit(pod):
        reason = (
            reasons.EVICTED if pod.rejection.reason == "Evicted" or pod.has_logs else reasons.POD_REJECTED
        )
        return about(pod, reason, f"{pod.node} gave up {pod.name}: {': '.join(filter(None, pod.rejection))}")
    if pod.deleted_at is not None:
        return about(pod, reasons.POD_DELETED, f"{pod.name} was deleted")
    end = pod.init_exit or pod.exit
    unknown = end and end.reason in ("Unknown", "ContainerStatusUnknown")
    if (unknown or pod.never_starts) and not pod.rejection:
        return about(pod, reasons.NODE_LOST, f"{pod.node} lost the containers of {pod.name}, as in a reboot")
    return None


def _broke_own_limit(pod: PodState) -> bool:
    """Its own activeDeadlineSeconds or storage limit. Eviction for the node's sake sets DisruptionTarget."""
    reason, message = pod.rejection or ("", "")
    return reason == "DeadlineExceeded" or (reason == "Evicted" and "limit" in message.lower())


def crash(job: JobSpec, pod: PodState) -> Failure | None:
    """A failure that began in this pod, or that its agent traced to a first cause."""
    if pod.rejection and _broke_own_limit(pod):
        return about(pod, reasons.POD_FAILED, f"{pod.name} was stopped by its node: {pod.rejection.message}")
    if end := pod.init_exit:
        reason = (
            reasons.AGENT_ERROR if end.container == names.INIT_CONTAINER else reasons.INIT_CONTAINER_FAILED
        )
        how = "ran out of memory" if end.reason == "OOMKilled" else f"exited with code {end.code}"
        message = f"Init container {end.container} of {pod.name} {how}"
        return about(pod, reason, message, exit_code=end.code, output=end.text)
    if pod.exit:
        return _container_crash(job, pod, pod.exit)
    if pod.over:
        return about(pod, reasons.POD_FAILED, f"{pod.name} ended before the job's container ran")
    return None


def _container_crash(job: JobSpec, pod: PodState, end: Exit) -> Failure | None:
    told = end.report
    good = told is not None and told.reason in (reasons.COMPLETED, reasons.RELEASED)
    if told and not good and told.reason not in reasons.SECONDARY:
        return reported(job, pod, told)
    if good and not end.code:
        return None
    details: dict[str, Any] = {"exit_code": end.code, "output": told.output if told else end.text}
    if end.reason == "OOMKilled":
        message = f"{pod.name} ran out of memory and was killed. Raise its memory limit."
        return about(pod, reasons.OUT_OF_MEMORY, message, signal=9, **details)
    if told and not good:
        return None
    if end.reason in NEVER_RAN:
        missing = "not found" in end.text or "no such file" in end.text
        fix = (
            "" if job.inject_agent else " With agent.source: Image, mpibootstrap must be on the image's PATH."
        )
        message = f"The container of {pod.name} could not start: {' '.join(end.text.split())[-400:]}.{fix}"
        return about(pod, reasons.PROGRAM_NOT_FOUND if missing else reasons.START_FAILED, message, **details)
    if end.code == 137:
        message = (
            f"The container of {pod.name} was killed (exit code 137). See kubectl describe pod {pod.name}."
        )
        return about(pod, reasons.POD_FAILED, message, signal=9, **details)
    if pod.member == 0 or job.independent:
        reason = reasons.PROGRAM_NOT_FOUND if end.code == 127 else reasons.COMMAND_FAILED
        hint = f" {SET_COMMAND}" if hides_command(job) and not told else ""
        return about(pod, reason, f"The command in {pod.name} exited with code {end.code}.{hint}", **details)
    if job.kubeflow and kubeflow_pods.words(job.members[pod.member].role.container):
        message = f"The command in {pod.name} exited with code {end.code} before the agent ran"
        return about(pod, reasons.COMMAND_FAILED, message, **details)
    message = f"The agent in {pod.name} exited with code {end.code} and left no report"
    return about(pod, reasons.POD_FAILED, message, **details)


def reported(job: JobSpec, pod: PodState, told: report.Report) -> Failure:
    failure = failure_from_report(job, pod.member, told, pod.attempt)
    return dataclasses.replace(failure, message=failure.message or f"{failure.pod}: {failure.reason}")


def blockage(pod: PodState) -> Failure | None:
    """Why a container of this pod cannot start."""
    if not (blocked := pod.blocked):
        return None
    words = ": ".join(filter(None, (blocked.reason, blocked.message)))
    if blocked.reason not in podstatus.PULLS:
        message = f"Container {blocked.container} of {pod.name} cannot start: {words}"
        return about(pod, reasons.START_FAILED, message)
    if blocked.container == names.INIT_CONTAINER:
        what = f"the agent's image {blocked.image}"
        fix = "Ask whoever installed mpibootstrap to check the agent's image and pull secrets."
    else:
        what, fix = f"the image {blocked.image}", "Check its name and the template's imagePullSecrets."
    return about(pod, reasons.IMAGE_PULL_FAILED, f"{pod.name} cannot pull {what} ({words}). {fix}")


def node_lost(pod: PodState) -> Failure:
    return about(pod, reasons.NODE_LOST, f"{pod.name} went silent, and its node {pod.node} reports nothing")


def hides_command(job: JobSpec) -> bool:
    return not job.independent and not job.roles[0].container.get("command")
