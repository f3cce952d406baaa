"""From a new job to Running."""

import math
from dataclasses import replace

import pytest

from mpibootstrap.controller.plan import conditions, startup
from mpibootstrap.controller.plan.pod_state import Blocked, Note
from mpibootstrap.controller.plan.types import WriteError
from mpibootstrap.model import times
from mpibootstrap.model.spec import SchedulingPolicy
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, decide, ended, job, live, names, pending, status_of, writes

FULL = Note("Unschedulable", "0/2 nodes are available: 2 Insufficient cpu.")


def waiting(member, **changes):
    return live(member, started=False, **changes)


def pulling(member, reason="ImagePullBackOff", container="main"):
    return pending(member, node="n", address="10.0.0.9", blocked=Blocked(container, "img:1", reason, "no"))


def test_a_new_job_gets_all_its_pods_at_once():
    todo = decide(job(), JobStatus())
    assert names(todo.create) == ["j-0", "j-1", "j-2"]
    assert todo.first and not todo.confirm and todo.status.attempt == 0
    assert decide(job(), todo.status).confirm


def test_an_interrupted_creation_goes_on_with_the_same_keys():
    todo = decide(job(), decide(job(), JobStatus()).status, [pending(1)])
    assert names(todo.create) == ["j-0", "j-2"] and not todo.first


def test_a_gap_is_not_filled_once_a_pod_has_run():
    begun = decide(job(), JobStatus()).status
    todo = decide(job(), begun, [live(1), ended(live(2), 1, Report("LauncherLost"))])
    assert not todo.create and todo.status.failure.reason == "PodDeleted"


def test_pods_of_another_owner_are_neither_counted_nor_touched():
    todo = decide(job(suspend=True), status_of(job()), [live(n, owner="other") for n in range(3)])
    assert not decide(job(suspend=True), todo.status, [live(0, owner="other")]).deletions
    assert todo.status.ready == "0/3"


def test_addresses_go_to_the_launcher_in_member_order_once_all_are_known():
    pods = [waiting(2), waiting(0, addresses=""), waiting(1)]
    status = status_of(job(), "Pending")
    assert decide(job(), status, pods).addresses == (pods[1], "10.0.0.0,10.0.0.1,10.0.0.2")
    assert decide(job(), status, [*pods[:2], pending(1, node="n")]).addresses is None
    told = [waiting(member, addresses="10.0.0.0,10.0.0.1,10.0.0.2") for member in range(3)]
    assert decide(job(), status, told).addresses is None


def test_a_running_job_causes_no_write_and_sets_no_timer():
    pods = [live(n) for n in range(3)]
    status = decide(job(), status_of(job(), "Starting"), pods).status
    assert status.phase == "Running" and status.condition("Running").status == "True"
    todo = decide(job(), status, pods, after=10**6)
    assert writes(todo, status) == [] and todo.timers.wake == math.inf


def test_time_in_a_queue_does_not_count():
    spec, pods = job(startup_timeout_seconds=10), [waiting(0), waiting(1), pending(2, unscheduled=FULL)]
    before = status_of(spec, "Pending")
    status = decide(spec, before, pods, after=10**5).status
    assert status.message == f"2/3 pods ready; j-2: Unschedulable: {FULL.message}"
    assert [each.reason for each in conditions.events(before, status)] == ["Unschedulable"]
    todo = decide(spec, status, [*pods[:2], pending(2, node="n")], after=10**5)
    assert todo.status.phase == "Starting" and todo.timers.wake == T0 + 10**5 + 10


@pytest.mark.parametrize(
    "policy",
    [{"active_deadline_seconds": 5}, {"scheduling_policy": SchedulingPolicy(schedule_timeout_seconds=5)}],
)
def test_a_limit_ends_the_wait_with_the_schedulers_words(policy):
    spec, pods = job(1, backoff_limit=3, **policy), [pending(0, unscheduled=FULL)]
    status = decide(spec, status_of(spec, "Pending"), pods, after=4).status
    status = decide(spec, status, pods, after=5).status
    assert (status.phase, status.failure.reason) == ("Failed", "Unschedulable")
    assert FULL.message in status.failure.message


@pytest.mark.parametrize(
    ("container", "words"), [("main", "the image"), ("mpibootstrap", "the agent's image")]
)
def test_a_pull_error_shows_at_once_and_fails_at_the_timeout(container, words):
    pods = [waiting(0), waiting(1), pulling(2, container=container)]
    status = decide(job(), status_of(job(), "Starting"), pods, after=899).status
    assert status.message == "2/3 pods ready; j-2: ImagePullBackOff: no"
    failure = decide(job(), status, pods, after=900).status.failure
    assert (failure.reason, failure.pod) == ("ImagePullFailed", "j-2") and words in failure.message


def event(reason, after, kind="Normal", message="m"):
    return {"type": kind, "reason": reason, "message": message, "lastTimestamp": times.stamp(T0 + after)}


MOUNT = event("FailedMount", 1, "Warning", 'configmap "data" not\nfound')


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([MOUNT, event("Scheduled", 1)], Note("FailedMount", 'configmap "data" not found')),
        ([event("Pulling", 2), MOUNT], Note("Pulling", "m")),
        ([event("Started", 2), MOUNT], None),
        ([event("FailedScheduling", 0, "Warning"), {"reason": "Scheduled", "lastTimestamp": None}], None),
        ([], None),
    ],
)
def test_the_latest_event_explains_a_stall_unless_it_is_progress(events, expected):
    assert startup.obstacle_in(events) == expected


def test_the_events_of_a_stalled_pod_are_read_now_and_then_and_quoted():
    spec, status = job(), status_of(job(), "Starting")
    pods = [waiting(0), waiting(1), pending(2, node="n")]
    early = decide(spec, status, pods, after=9)
    assert not early.inquire and early.timers.wake == T0 + 10
    assert decide(spec, status, pods, after=10).inquire == pods[2]
    assert not decide(spec, status, [*pods[:2], pulling(2)], after=10).inquire

    pod_events = startup.PodEvents("uid-2", T0 + 10, startup.obstacle_in([MOUNT]))
    words = 'starting on n: FailedMount: configmap "data" not found'
    told = decide(spec, status, pods, after=11, pod_events=pod_events)
    assert told.status.message == f"2/3 pods ready; j-2: {words}"
    assert not told.inquire and told.timers.wake == T0 + 40
    assert words in decide(spec, status, pods, after=900, pod_events=pod_events).status.failure.message
    earlier = decide(spec, status, pods, after=11, pod_events=pod_events._replace(uid="of another attempt"))
    assert earlier.status.message.endswith("starting on n")


def test_a_hopeless_pull_fails_at_once_with_no_restart():
    spec = job(1, backoff_limit=3)
    assert (
        decide(spec, status_of(spec, "Starting"), [pulling(0, "InvalidImageName")]).status.phase == "Failed"
    )


def test_the_launchers_timeout_goes_first_and_a_peers_visible_trouble_explains_it():
    status = status_of(job(), "Starting")
    assert decide(job(), status, map(waiting, range(3)), after=905).status.phase == "Starting"
    launcher = ended(live(0), 1, Report("PeerUnreachable", "connect", member=2))
    assert (
        decide(job(), status, [launcher, waiting(1), waiting(2)]).status.failure.reason == "PeerUnreachable"
    )
    assert (
        decide(job(), status, [launcher, waiting(1), pulling(2)]).status.failure.reason == "ImagePullFailed"
    )


def test_a_hidden_command_that_never_shows_gets_the_hint():
    spec = job(command=None)
    failure = decide(spec, status_of(spec, "Starting"), map(waiting, range(3)), after=1000).status.failure
    assert failure.reason == "StartupTimeout" and "Set command" in failure.message


def test_a_passing_refusal_is_retried_until_the_timeout_and_a_final_one_is_not():
    begun = decide(job(), JobStatus()).status
    refusal = WriteError("QuotaExceeded", "exceeded quota", pod="j-0", retry_at=T0 + 5)
    todo = decide(job(), begun, create_error=refusal)
    assert not todo.create and todo.timers.wake == T0 + 5
    assert todo.status.condition("Created").reason == "QuotaExceeded"
    assert writes(decide(job(), todo.status, after=5, create_error=refusal), todo.status) == ["create"]
    assert writes(decide(job(), todo.status, after=5), todo.status) == ["create"]
    assert decide(job(), begun, after=900, create_error=refusal).create
    fresh = refusal._replace(retry_at=T0 + 902)
    assert decide(job(), begun, after=900, create_error=fresh).status.failure.reason == "QuotaExceeded"
    assert decide(job(), begun, create_error=refusal._replace(final=True)).status.phase == "Failed"


def test_an_invalid_spec_fails_a_job_only_when_a_pod_would_have_to_be_made():
    stub, pods, wrong = replace(job(), roles=()), [live(0), live(1)], {"invalid": "spec.x is wrong"}
    todo = decide(stub, status_of(job()), pods, **wrong)
    assert (todo.status.phase, len(todo.deletions)) == ("Running", 0)
    assert todo.status.condition("SpecNotApplied").message.endswith("spec.x is wrong")
    done = [ended(live(0), 0, Report("Completed")), live(1)]
    assert decide(stub, todo.status, done, **wrong).status.phase == "Succeeded"
    for before, seen in ((JobStatus(), []), (todo.status, [live(0), ended(live(1), 1)])):
        status = decide(stub, before, seen, **wrong).status
        assert (status.phase, status.failure.reason, status.message) == (
            "Failed",
            "InvalidSpec",
            "spec.x is wrong",
        )
    assert names(decide(stub, status, [live(0)], after=1, **wrong).deletions.stop) == ["j-0"]
