"""An elastic job's workers come and go one by one. Only its launcher's loss ends the attempt."""

from collections.abc import Sequence
from typing import NamedTuple

from mpibootstrap.controller import causes, reasons, startup
from mpibootstrap.controller.observe import Pod
from mpibootstrap.controller.verdict import Pods, Verdict, judge
from mpibootstrap.model.spec import JobSpec, Member
from mpibootstrap.protocol import report


class Roster(NamedTuple):
    # These decide how the attempt goes.
    pods: Pods
    # Lost, or beyond numNodes.
    leaving: list[Pod]
    # Members whose name is free.
    vacant: list[Member]


def roster(job: JobSpec, launcher: Pod | None, existing: Sequence[Pod]) -> Roster:
    workers = sorted((pod for pod in existing if pod.member > 0), key=lambda pod: pod.member)
    leaving = [pod for pod in workers if pod.member >= len(job.members) or _lost(pod)]
    gone, taken = {pod.member for pod in leaving}, {pod.member for pod in workers}
    pods = ({0: launcher} if launcher else {}) | {
        pod.member: pod for pod in workers if pod.member not in gone
    }
    return Roster(pods, leaving, [member for member in job.members[1:] if member.index not in taken])


def _lost(pod: Pod) -> bool:
    """A worker that crashed, or that its node refused, would do so again. That is for the run policy."""
    if taken := causes.disruption(pod):
        return taken.reason != reasons.POD_REJECTED
    told = pod.exit.report if pod.exit and pod.exit.reason != "OOMKilled" else None
    return pod.node_silent or (told is not None and told.reason in report.SECONDARY)


def verdict(job: JobSpec, attempt: int, pods: Pods) -> Verdict | None:
    found = judge(job, attempt, pods, all_created=0 not in pods)
    # The workers that would have told of it are replaced as soon as they do.
    if not found and pods[0].node_silent:
        return Verdict(causes.node_lost(pods[0]))
    return found


def addresses(job: JobSpec, pods: Pods) -> str:
    live = {member: pod.address for member, pod in pods.items() if not pod.exit}
    return ",".join(live.get(member.index, "") for member in job.members)


def progress(job: JobSpec, pods: Pods) -> str:
    slow = startup.slowest(pods)
    note = f"; {slow.name}: {startup.state(slow)}" if slow else ""
    return f"Running on {sum(pod.running for pod in pods.values())} of {len(job.members)} pods{note}"
