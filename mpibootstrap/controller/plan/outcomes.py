"""Whether an attempt is over, and its first cause, from the pods alone."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from mpibootstrap.controller.plan import pod_failures
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.model import podstatus
from mpibootstrap.model.spec import JobSpec, Member
from mpibootstrap.model.status import Failure
from mpibootstrap.protocol import layout, reasons

# For a kubelet to report what has already happened.
MARGIN = 5
# For a launcher that has lost a worker to stop its ranks, hear from the other workers and let them go.
_WIND_UP = 20
# Deletions are timed by the API server, and exits by each node.
_CLOCK_SKEW = 1

# By member.
Pods = dict[int, PodState]


@dataclass(frozen=True)
class Outcome:
    # None: success.
    failure: Failure | None
    warning: str = ""
    # A restart cannot help.
    final: bool = False
    # How long after the first sign of trouble a better explanation may still arrive.
    wait_for_cause: float = 0
    # What is known meanwhile.
    interim_message: str = ""


def finished_by_itself(pod: PodState) -> bool:
    """With no agent to tell them apart, a 0 after SIGTERM looks like a 0 after the work was done."""
    if not pod.exit or pod.exit.code or pod.rejection:
        return False
    return not (pod_failures.disruption(pod) and _disrupted_at(pod) <= pod.exit.time)


def completion(job: JobSpec, launcher: PodState | None) -> Outcome | None:
    """The command ran to a good end. Nothing that happens to any pod afterwards changes that."""
    if not launcher or not launcher.exit or launcher.exit.code or job.independent:
        return None
    if told := launcher.exit.report:
        return Outcome(None, told.warning) if told.reason == reasons.COMPLETED else None
    if not finished_by_itself(launcher):
        return None
    if not pod_failures.hides_command(job) or len(job.members) == 1:
        return Outcome(None)
    warning = f"Only {launcher.name} ran anything. {pod_failures.SET_COMMAND}"
    if job.strict_placement:
        return Outcome(pod_failures.about(launcher, reasons.NOT_DISTRIBUTED, warning), warning, final=True)
    return Outcome(None, warning)


def judge(job: JobSpec, attempt: int, pods: Pods, expected: Iterable[Member]) -> Outcome | None:
    """None while nothing is wrong. expected: the members whose pods have been created."""
    if done := completion(job, pods.get(0)):
        return done
    outcome = _first_cause(job, pods)
    missing = [member.name for member in expected if member.index not in pods]
    blamed = outcome.failure.pod if outcome and outcome.failure else None
    if missing and (blamed is None or blamed in missing):
        name = blamed or missing[0]
        outcome = Outcome(Failure(reasons.POD_DELETED, f"{name} was deleted", attempt, name))
    outcome = outcome or hopeless(pods) or _aftermath(job, pods)
    return outcome and dataclasses.replace(outcome, failure=_completed(outcome.failure, pods))


def _first_cause(job: JobSpec, pods: Pods) -> Outcome | None:
    found: list[tuple[float, int, int, Failure]] = []
    for pod in pods.values():
        # Times have whole seconds. Within one, what came from outside explains a crash, and a container
        # that died unannounced explains what an agent saw.
        if taken := pod_failures.disruption(pod):
            found.append((_disrupted_at(pod), 0, pod.member, taken))
        end = pod.init_exit or pod.exit
        # For a container that it never started, a kubelet makes up an exit with no time.
        if (not taken or (end and end.time)) and (crashed := pod_failures.crash(job, pod)):
            told = bool(end and end.report)
            found.append((end.time if end else 0, 1 + told, pod.member, crashed))
    if not found:
        return None
    failure = _behind(min(found, key=lambda each: each[:3])[3], pods)
    # These would only happen again.
    final = failure.reason in (
        reasons.TIME_LIMIT,
        reasons.CANCELLED,
        reasons.NOT_DISTRIBUTED if job.kubeflow else None,
    )
    if failure.reason == reasons.REQUEUED and not job.run_policy.disruption_limit:
        failure, final = (
            dataclasses.replace(failure, message=f"{failure.message}, which --no-requeue forbids"),
            True,
        )
    return Outcome(
        failure,
        final=final,
        wait_for_cause=_time_for_launcher(job, failure, pods),
        interim_message=failure.message,
    )


def _time_for_launcher(job: JobSpec, failure: Failure, pods: Pods) -> float:
    """Once the command has begun, a worker's crash ends the launcher, with the job's code and last lines."""
    launcher, culprit = pods.get(0), _named(failure, pods)
    if not launcher or launcher.exit or launcher.init_exit or launcher.over:
        return 0
    if failure.reason in reasons.DISRUPTIONS:
        return 0
    if launcher.started:
        # An elastic job's launcher outlives its workers.
        return MARGIN if job.pod_policy == "Elastic" else _WIND_UP + MARGIN
    # Each kubelet reports at its own pace, so the command may have begun unseen.
    joined = culprit and culprit.exit and culprit.exit.reason not in pod_failures.NEVER_RAN
    return 2 * MARGIN if joined and launcher.node and not launcher.blocked else 0


def _disrupted_at(pod: PodState) -> float:
    if pod.deleted_at is not None:
        return pod.deleted_at - _CLOCK_SKEW
    # A kubelet that ends a pod gives no time of its own.
    return pod.exit.time - _CLOCK_SKEW if pod.exit else 0


def _behind(failure: Failure, pods: Pods) -> Failure:
    """A peer's own visible trouble says more than that it was unreachable."""
    peer = _named(failure, pods) if failure.reason == reasons.PEER_UNREACHABLE else None
    if peer and peer.node_silent:
        return pod_failures.node_lost(peer)
    return (pod_failures.blockage(peer) if peer else None) or failure


def hopeless(pods: Pods) -> Outcome | None:
    for pod in pods.values():
        if pod.blocked and pod.blocked.reason in podstatus.HOPELESS_PULLS:
            return Outcome(pod_failures.blockage(pod), final=True)
    return None


def _aftermath(job: JobSpec, pods: Pods) -> Outcome | None:
    """Only secondary reports so far. They point to a pod, whose own state should soon give the cause."""
    told = [
        (pod, pod.exit.report)
        for pod in pods.values()
        if pod.exit and pod.exit.report and pod.exit.report.reason in reasons.SECONDARY
    ]
    if not told:
        return None
    # A signal explains a lost connection, and the launcher sees more than a worker.
    reporter, first = min(told, key=lambda each: (each[1].reason != reasons.TERMINATED, each[0].member))
    if first.reason == reasons.LAUNCHER_LOST:
        first = first._replace(member=0)
    failure = pod_failures.reported(job, reporter, first)
    suspect = _named(failure, pods) or reporter
    if first.reason == reasons.TERMINATED:
        # A kubelet says why it ended a pod only once all its containers have stopped.
        wait_for_cause = MARGIN + (0 if suspect.over else suspect.grace)
        return Outcome(
            failure,
            wait_for_cause=wait_for_cause,
            interim_message=f"{suspect.name} got SIGTERM; looking for the cause",
        )
    if suspect.exit:
        message = (
            f"{reporter.name} lost its connection to {suspect.name}, though both were running. "
            f"Check the network between nodes {reporter.node} and {suspect.node}."
        )
        return Outcome(dataclasses.replace(failure, message=message))
    lost = dataclasses.replace(pod_failures.node_lost(suspect), output=first.output)
    # An agent that is alive behind a broken network gives up and reports within this time.
    wait_for_cause = 0 if suspect.node_silent else layout.SILENCE_SECONDS + suspect.grace + MARGIN
    interim_message = f"{reporter.name} lost its connection to {suspect.name}; looking for the cause"
    return Outcome(lost, wait_for_cause=wait_for_cause, interim_message=interim_message)


def _named(failure: Failure, pods: Pods) -> PodState | None:
    return next((pod for pod in pods.values() if pod.name == failure.pod), None)


def _completed(failure: Failure | None, pods: Pods) -> Failure | None:
    """With the node, and with the command's last lines where the cause has none of its own."""
    if failure is None:
        return None
    where, end = _named(failure, pods), pods[0].exit if 0 in pods else None
    output = failure.output or (end.report.output if end and end.report else "")
    return dataclasses.replace(failure, node=where.node if where else "", output=output)
