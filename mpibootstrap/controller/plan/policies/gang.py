"""The default: an attempt's pods are made once, and it ends when any of them is lost."""

from collections.abc import Sequence
from typing import NamedTuple

from mpibootstrap.controller.plan.outcomes import Outcome, Pods, judge
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.model.spec import JobSpec, Member
from mpibootstrap.model.status import JobStatus


class Membership(NamedTuple):
    # These decide how the attempt goes.
    pods: Pods
    # Lost, or beyond numNodes.
    leaving: Sequence[PodState] = ()
    # Members whose name is free.
    vacant: Sequence[Member] = ()


class Gang:
    # Whether status.nodes is kept.
    counts_nodes = False

    def __init__(self, job: JobSpec) -> None:
        self.job = job

    def membership(
        self, latest: Pods, existing: Sequence[PodState], departed: Sequence[PodState]
    ) -> Membership:
        """Once all pods were created. latest: each member's last known pod, which may be gone."""
        return Membership(latest)

    def count_losses(self, status: JobStatus, found: Membership) -> JobStatus:
        """The status after pods that are replaced alone have used up restarts."""
        return status

    def outcome_while_creating(self, status: JobStatus, pods: Pods) -> Outcome | None:
        return judge(self.job, status.attempt, pods, ())

    def outcome(self, status: JobStatus, found: Membership, departed: Sequence[PodState]) -> Outcome | None:
        """None while the attempt goes on."""
        return judge(self.job, status.attempt, found.pods, self.job.members)

    def start_timeout(self, outcome: Outcome) -> Outcome:
        return outcome

    def exit_code(self, outcome: Outcome, launchers: int | None) -> int | None:
        return launchers

    def least_pods(self) -> int:
        """Without which the command cannot get under way."""
        return self.job.least_members

    def is_placed(self, pods: Pods) -> bool:
        placed = {member for member, pod in pods.items() if pod.node}
        return 0 in placed and len(placed) >= self.least_pods()

    def has_started(self, pods: Pods) -> bool:
        return pods[0].started

    def addresses(self, pods: Pods) -> str | None:
        """What the launcher must be told, if anything."""
        text = ",".join(pod.address for pod in pods.values())
        wanted = not pods[0].started and all(pod.address for pod in pods.values())
        return text if wanted and text != pods[0].addresses else None

    def needs_release(self, leaving: PodState) -> bool:
        """Whether the launcher must let this worker go before it is deleted."""
        return False

    def progress(self, status: JobStatus, pods: Pods) -> str:
        """The message of a running job, where the number of its pods can change."""
        return ""
