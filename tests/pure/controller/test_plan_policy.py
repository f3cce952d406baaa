"""Restarts, suspend and clean-up."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.plan import transitions
from mpibootstrap.model.spec import ControllerConfig
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, decide, ended, job, live, names, pending, status_of, writes

FAILED = ended(live(0), 3, Report("CommandFailed"))
DONE = ended(live(0), 0, Report("Completed"))


def after_end(spec, *pods):
    return decide(spec, status_of(spec), pods).status


def test_a_restart_begins_after_the_last_pod_has_gone_and_a_pause():
    spec = job(2, backoff_limit=1)
    status = after_end(spec, FAILED, live(1))
    assert (status.phase, status.attempt, status.restarts) == ("Restarting", 0, 1)
    assert names(decide(spec, status, [FAILED, live(1)]).deletions.delete) == ["j-1"]
    assert not decide(spec, status, [live(1, deleted_at=T0)], after=30).create
    assert not decide(spec, status, after=1).create
    todo = decide(spec, status, after=2)
    assert (todo.status.attempt, len(todo.create), todo.status.failure) == (1, 2, status.failure)
    again = decide(spec, todo.status, [replace(FAILED, attempt=1), live(1, attempt=1)], after=3).status
    assert (again.phase, again.exit_code, again.failure.attempt) == ("Failed", 3, 1)


@pytest.mark.parametrize(("restarts", "seconds"), [(0, 2), (5, 5)])
def test_an_ended_launchers_log_stays_a_moment_though_its_pod_is_not_over(restarts, seconds):
    spec, pods = job(1, backoff_limit=9), [replace(FAILED, phase="Running")]
    status = decide(spec, status_of(spec, restarts=restarts), pods).status
    assert not decide(spec, status, pods, after=seconds - 1).deletions
    assert names(decide(spec, status, pods, after=seconds).deletions.delete) == ["j-0"]


def test_a_listed_exit_code_fails_at_once():
    assert after_end(job(1, backoff_limit=5, fail_on_exit_codes=(3,)), FAILED).phase == "Failed"
    assert after_end(job(1, backoff_limit=5, fail_on_exit_codes=(4,)), FAILED).phase == "Restarting"


def test_a_pod_on_a_lost_node_is_forced_only_after_its_agent_must_have_stopped():
    stuck = live(1, deleted_at=T0)
    status = after_end(job(2), live(0), stuck)
    assert not decide(job(2), status, [stuck], after=34).deletions
    assert names(decide(job(2), status, [stuck], after=35).deletions.force) == ["j-1"]
    held = decide(job(2), status, [replace(stuck, forced=True)], after=1000).status
    assert (held.phase, held.failure.reason) == ("Failed", "PodsStuck")


def test_a_command_that_finishes_as_its_attempt_is_ended_does_not_run_again():
    status = after_end(job(2), live(0), live(1, deleted_at=T0))
    todo = decide(job(2), status, departed=[replace(DONE, deleted_at=T0)])
    assert (todo.status.phase, todo.status.restarts, todo.create) == ("Succeeded", 0, [])


def test_suspend_frees_every_pod_and_resume_counts_no_restart():
    paused = job(2, suspend=True, active_deadline_seconds=50)
    status = after_end(paused, live(0), live(1))
    assert names(decide(paused, status, [live(0), live(1)]).deletions.delete) == ["j-0", "j-1"]
    status = decide(paused, status).status
    assert writes(decide(paused, status, after=999), status) == []
    todo = decide(job(4, active_deadline_seconds=50), status, after=999, generation=2)
    assert (todo.status.attempt, todo.status.restarts, len(todo.create)) == (1, 0, 4)


def test_a_job_made_suspended_starts_with_attempt_0():
    status = decide(job(suspend=True), JobStatus()).status
    assert status.phase == "Suspended" and decide(job(), status).status.attempt == 0


def test_a_suspend_and_edit_that_went_unseen_still_takes_effect():
    pods, edited = [live(n) for n in range(3)], job(image="mpi:2")
    assert decide(edited, status_of(job()), pods, generation=3).status.phase == "Suspended"
    assert decide(edited, status_of(job()), pods, generation=1).status.phase == "Running"


def test_the_spec_hash_of_running_jobs_survives_upgrades():
    assert transitions.spec_hash(job()) == "cd00f8e29b502ebf"


@pytest.mark.parametrize(
    ("policy", "stopped", "deleted"),
    [("None", ["j-1"], []), ("Running", [], ["j-1"]), ("All", [], ["j-0", "j-1"])],
)
def test_workers_get_a_moment_to_exit_and_then_the_policy_applies(policy, stopped, deleted):
    spec, pods = job(2, clean_pod_policy=policy), [DONE, live(1)]
    status = after_end(spec, *pods)
    assert not decide(spec, status, pods, after=9).deletions
    deletions = decide(spec, status, pods, after=11).deletions
    assert (names(deletions.stop), names(deletions.delete)) == (stopped, deleted)


def test_a_deadline_stops_what_runs_at_once_and_deletes_what_never_ran():
    spec, pods = job(2, active_deadline_seconds=5), [live(0, started=False), pending(1, node="n")]
    status = decide(spec, status_of(spec), pods, after=5).status
    deletions = decide(spec, status, pods, after=5).deletions
    assert (status.failure.reason, names(deletions.stop), names(deletions.delete)) == (
        "DeadlineExceeded",
        ["j-0"],
        ["j-1"],
    )
    assert names(decide(spec, status, [live(0, stopped_at=T0 + 5)], after=40).deletions.delete) == ["j-0"]


@pytest.mark.parametrize("launcher", [DONE, live(0)], ids=["success", "deadline"])
def test_a_worker_whose_kubelet_is_late_keeps_its_log(launcher):
    spec, pods = job(3, active_deadline_seconds=5), [launcher, pending(1, node="n"), pending(2)]
    status = decide(spec, status_of(spec), pods, after=5).status
    assert status.finished and names(decide(spec, status, pods, after=15).deletions.delete) == ["j-2"]
    assert names(decide(spec, status, pods, after=16).deletions.delete) == ["j-1", "j-2"]
    reported = [launcher, ended(live(1), 0, Report("Released"))]
    assert not decide(spec, status, reported, after=16).deletions.delete


def test_the_ttl_waits_for_log_readers_and_for_the_last_pod():
    spec = job(2, ttl_seconds_after_finished=0)
    status = after_end(spec, DONE, live(1))
    assert not decide(spec, status, [DONE], after=5).delete_job
    assert not decide(spec, status, [DONE, live(1)], after=11).delete_job
    assert decide(spec, status, [DONE], after=11).delete_job


def test_a_job_that_is_being_deleted_is_not_restarted():
    status = status_of(job(2))
    todo = decide(job(2), status, [live(1, deleted_at=T0)], after=35, deleting=True)
    assert writes(todo, status) == ["deletions"] and names(todo.deletions.force) == ["j-1"]


def test_a_pod_group_is_released_once_after_its_last_pod():
    config, status = ControllerConfig("agent:1", gang_scheduler="volcano"), after_end(job(2), DONE, live(1))
    assert not decide(job(2), status, [DONE, live(1)], config=config).release_pod_group
    todo = decide(job(2), status, [DONE], config=config)
    assert todo.release_pod_group and not decide(job(2), todo.status, [DONE], config=config).release_pod_group


def test_a_pod_of_a_kueue_group_loses_its_finalizer_only_once_it_is_deleted():
    held = replace(FAILED, held_by_kueue=True)
    spec = job(1, backoff_limit=1)
    deleted = replace(held, deleted_at=T0, forced=True)
    assert decide(spec, after_end(spec, held), [deleted]).remove_finalizers == [deleted]
    assert not decide(job(1), after_end(job(1), held), [held], after=99).remove_finalizers
