"""How an attempt ended, and why."""

import pytest

from mpibootstrap.controller.plan.pod_state import Blocked, Exit, Note
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, decide, ended, job, live, pending, status_of

DONE = ended(live(0), 0, Report("Completed"))
LOST_2 = ended(live(0), 1, Report("PeerLost", member=2, output="last line"))


def outcome(*pods, spec=None, after=0.0, status=None):
    """Members that are not given are running."""
    spec = spec or job()
    everyone = {n: live(n) for n in range(3)} | {pod.member: pod for pod in pods}
    return decide(spec, status or status_of(spec), everyone.values(), after).status


@pytest.mark.parametrize(
    "other",
    [live(1), live(1, deleted_at=T0 - 5), ended(live(1), 0, Report("Released"), reason="OOMKilled")],
)
def test_a_completed_command_is_a_success_whatever_the_other_pods_do(other):
    status = outcome(DONE, other)
    assert (status.phase, status.exit_code, status.conditions[-1].type) == ("Succeeded", 0, "Succeeded")


def test_a_sidecar_that_never_exits_does_not_matter():
    assert outcome(ended(live(0), 0, Report("Completed"), phase="Running")).phase == "Succeeded"


def test_the_launchers_report_names_pod_node_and_rank():
    status = outcome(ended(live(0), 7, Report("RankFailed", "m", member=2, rank=5, exit_code=7, output="o")))
    failure = status.failure
    assert (status.phase, status.exit_code) == ("Failed", 7)
    assert (failure.pod, failure.node, failure.rank, failure.output) == ("j-2", "n2", 5, "o")


def test_exit_0_after_sigterm_is_no_success():
    launcher = ended(live(0), 0, Report("Terminated", member=0))
    status = outcome(launcher, after=60, status=outcome(launcher))
    assert (status.phase, status.exit_code, status.failure.reason) == ("Failed", 1, "Terminated")


def test_a_forged_report_cannot_turn_a_failure_into_a_success():
    assert outcome(ended(live(0), 3, Report("Completed"))).failure.reason == "CommandFailed"


def test_a_hidden_command_with_no_report_warns_or_fails():
    silent = ended(live(0), 0)
    status = outcome(silent, spec=job(command=None))
    assert status.phase == "Succeeded" and "Set command" in status.condition("NotDistributed").message
    strict = job(command=None, fields={"strict_placement": True})
    assert outcome(silent, spec=strict).failure.reason == "NotDistributed"
    assert outcome(ended(live(0), 0, deleted_at=T0 - 1), spec=job(command=None)).phase == "Restarting"


@pytest.mark.parametrize(
    ("pod", "reason"),
    [
        (ended(live(2), 137, reason="OOMKilled"), "OutOfMemory"),
        (ended(live(2), 1, Report("LauncherLost"), reason="OOMKilled"), "OutOfMemory"),
        (ended(live(2), 1, Report("LauncherLost")), "PeerLost"),
        (ended(live(2), 1, Report("AgentError", "no port")), "AgentError"),
        (ended(live(2), 139), "PodFailed"),
        (ended(live(2), 137), "PodFailed"),
        (ended(live(2), 128, reason="StartError", text="executable file not found"), "ProgramNotFound"),
        (ended(live(2), 137, rejection=Note("Evicted", "exceeds the limit of 1Gi")), "PodFailed"),
        (
            pending(2, node="n2", phase="Failed", init_exit=Exit("fetch", 1, "", T0, None, "")),
            "InitContainerFailed",
        ),
    ],
)
def test_the_jobs_own_faults_use_up_the_backoff_limit(pod, reason):
    status = outcome(LOST_2, pod)
    assert (status.phase, status.failure.reason, status.failure.pod) == ("Failed", reason, "j-2")
    assert status.failure.output in ("last line", pod.exit and pod.exit.text)


@pytest.mark.parametrize(
    ("pod", "reason"),
    [
        (live(2, deleted_at=T0), "PodDeleted"),
        (ended(live(2), 137, at=T0 + 9, deleted_at=T0), "PodDeleted"),
        (live(2, deleted_at=T0, disruption=Note("EvictionByEvictionAPI")), "Evicted"),
        (live(2, deleted_at=T0, disruption=Note("PreemptionByScheduler")), "Preempted"),
        (live(2, deleted_at=T0, disruption=Note("WorkloadEvictedDueToPreempted")), "Preempted"),
        (live(2, deleted_at=T0, disruption=Note("DeletionByTaintManager")), "NodeLost"),
        (ended(live(2), 137, rejection=Note("Evicted", "The node was low on memory")), "Evicted"),
        (pending(2, node="n2", phase="Failed", rejection=Note("OutOfcpu")), "PodRejected"),
        (ended(live(2), 255, reason="Unknown"), "NodeLost"),
        (live(2, node_silent=True), "NodeLost"),
        (ended(live(2), 137, at=0, reason="ContainerStatusUnknown", deleted_at=T0), "PodDeleted"),
        (pending(2, node="n2", phase="Failed", deleted_at=T0), "PodDeleted"),
        (pending(2, node="n2", init_exit=Exit("mpibootstrap", 255, "Unknown", T0, None, "")), "NodeLost"),
    ],
)
def test_disruptions_restart_with_no_backoff_limit(pod, reason):
    status = outcome(LOST_2, pod)
    assert (status.phase, status.failure.reason, status.failure.node) == ("Restarting", reason, "n2")
    assert (status.restarts, status.disruptions) == (1, 1)
    assert outcome(LOST_2, pod, spec=job(disruption_limit=0)).phase == "Failed"


def test_the_earlier_of_a_failure_and_a_deletion_is_the_cause():
    failed = ended(live(0), 1, Report("CommandFailed"))
    assert outcome(failed, live(1, deleted_at=T0 - 3)).failure.reason == "PodDeleted"
    assert outcome(failed, live(1, deleted_at=T0 + 3)).failure.reason == "CommandFailed"


def test_a_lost_connection_shows_at_once_and_waits_a_bounded_time_for_its_cause():
    status = outcome(LOST_2, after=100)
    assert status.phase == "Running" and "j-0 lost its connection to j-2" in status.message
    assert outcome(LOST_2, status=status, after=134).phase == "Running"
    assert outcome(LOST_2, status=status, after=135).failure.reason == "NodeLost"


@pytest.mark.parametrize(
    ("launcher", "seconds"),
    [(live(0), 25), (live(0, started=False), 10), (pending(0, node="n0", initializing="mpibootstrap"), 10)],
    ids=["seen to begin", "probe not yet reported", "container not yet reported"],
)
def test_a_workers_crash_waits_a_bounded_time_for_the_launchers_code(launcher, seconds):
    killed = ended(live(2), 137, reason="OOMKilled")
    status = outcome(killed, launcher, status=status_of(job(), "Starting"))
    assert not status.finished and "out of memory" in status.message
    assert not outcome(killed, launcher, status=status, after=seconds - 1).finished
    told = outcome(killed, LOST_2, status=status, after=seconds - 1)
    assert (told.exit_code, told.failure.reason, told.failure.output) == (1, "OutOfMemory", "last line")
    silent = outcome(killed, launcher, status=status, after=seconds)
    assert (silent.exit_code, silent.failure.reason) == (None, "OutOfMemory")


@pytest.mark.parametrize(
    "pods",
    [
        (ended(live(2), 137), pending(0)),
        (ended(live(2), 137), pending(0, node="n0", blocked=Blocked("main", "mpi:1", "ErrImagePull", ""))),
        (ended(live(2), 128, reason="StartError"), live(0, started=False)),
        (pending(2, node="n2", init_exit=Exit("fetch", 1, "", T0, None, "")), live(0, started=False)),
    ],
)
def test_a_crash_before_the_command_can_have_begun_waits_for_nothing(pods):
    status = outcome(*pods, status=status_of(job(), "Starting"))
    assert (status.phase, status.failure.pod) == ("Failed", "j-2")


def test_a_silent_kubelet_alone_does_not_end_a_job_that_works():
    status = outcome(live(2, node_silent=True), after=10**4)
    assert status.phase == "Running" and "n2 is not responding" in status.message
