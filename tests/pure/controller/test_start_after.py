"""Dependencies, begin times and requeue: from the flags to the planner's decisions."""

import random
from dataclasses import replace
from datetime import datetime

import pytest

from mpibootstrap.batch import start_after as reading
from mpibootstrap.controller.dependents import Dependents
from mpibootstrap.model import times
from mpibootstrap.model.dependencies import ObservedJob
from mpibootstrap.model.spec import Dependency, StartAfter
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, decide, ended, job, live, status_of

MET_BY = {
    "Started": ("Running", "Succeeded", "Failed"),
    "Succeeded": ("Succeeded",),
    "Failed": ("Failed",),
    "Finished": ("Succeeded", "Failed"),
}


@pytest.mark.parametrize("seed", range(300))
def test_a_job_starts_as_soon_as_it_may_and_never_earlier(seed):
    """The others move on at random, and are deleted once the job has had a pass since their end."""
    chance = random.Random(seed)
    wanted = tuple(Dependency(name, chance.choice([*MET_BY]), name) for name in "abc"[: chance.randint(1, 3)])
    after = StartAfter(wanted, any_of=chance.random() < 0.5, fail_if_never=chance.random() < 0.5)
    spec, status = job(fields={"start_after": after}, active_deadline_seconds=1), JobStatus()
    phases, gone = {each.job: "Pending" for each in wanted}, set()
    for step in range(60):
        others = {
            name: ObservedJob.of(name, JobStatus(phase)) for name, phase in phases.items() if name not in gone
        }
        todo = decide(spec, status, after=step, others=others)
        met = (any if after.any_of else all)(phases[each.job] in MET_BY[each.state] for each in wanted)
        assert bool(todo.create) == met
        if met or (status := todo.status).finished:
            break
        name = chance.choice([*phases])
        gone |= {name} if phases[name] in MET_BY["Finished"] else set()
        later = {"Pending": ["Running", "Failed"], "Running": MET_BY["Finished"]}
        phases[name] = chance.choice(later.get(phases[name], [phases[name]]))
    if not met:
        assert "can never start" in status.message and status.finished == after.fail_if_never


def test_an_end_that_nobody_saw_is_not_taken_for_a_success_or_a_failure():
    for state, starts in (("Succeeded", False), ("Failed", False), ("Finished", True)):
        spec = job(fields={"start_after": StartAfter((Dependency("a", state, "old"),))})
        todo = decide(spec, JobStatus(), others={"a": ObservedJob("new", state)})
        assert bool(todo.create) == starts and (starts or "was deleted before" in todo.status.message)


def test_it_waits_for_a_job_to_be_made_for_its_ranks_to_stop_and_for_the_time():
    spec = job(fields={"start_after": StartAfter((Dependency("a", "Finished"),), time=times.stamp(T0 + 60))})
    assert "does not exist yet" in decide(spec, JobStatus()).status.message
    stopping, stopped = (
        {"a": ObservedJob.of("u", JobStatus("Failed", ready=ready))} for ready in ("1/2", "0/2")
    )
    assert decide(spec, JobStatus(), others=stopping).status.message == "Waiting for job a to end"
    early = decide(spec, JobStatus(), others=stopped)
    assert not early.create and early.timers.wake == T0 + 60
    assert decide(spec, early.status, after=60).create


def test_a_deleted_jobs_last_state_is_kept_for_those_that_wait():
    woken = []
    dependents = Dependents(lambda key: None, woken.append)
    assert dependents.follow(("ns", "b"), {"a": ""}) == {}
    dependents.changed(("ns", "a"), ObservedJob("u", "Succeeded"))
    assert dependents.follow(("ns", "b"), {"a": ""}) == {"a": ObservedJob("u", "Succeeded")} and woken == [
        ("ns", "b")
    ]
    dependents.follow(("ns", "b"), {})
    dependents.changed(("ns", "a"))
    assert woken == [("ns", "b")]


def test_a_requeue_uses_no_restart_and_no_requeue_forbids_it():
    spec, pods = job(1), [ended(live(0), 143, Report("Requeued", "asked"))]
    again = decide(spec, status_of(spec), pods).status
    assert (again.phase, again.restarts, again.exit_code) == ("Pending", 0, None)
    assert decide(spec, again, after=1).status.attempt == 1
    once = replace(spec, run_policy=replace(spec.run_policy, disruption_limit=0, backoff_limit=5))
    assert decide(once, status_of(once), pods).status.message == "asked, which --no-requeue forbids"


def test_dependencies_are_read_as_slurm_and_pbs_write_them():
    assert reading.dependency("afterok:1:2,singleton,3") == (
        [("1", "Succeeded"), ("2", "Succeeded"), ("3", "Finished")],
        False,
        True,
    )
    assert reading.dependency("after:a?afternotok:b") == ([("a", "Started"), ("b", "Failed")], True, False)
    assert reading.pbs_dependency("afterok:12.pbs01.example:13").jobs == [
        ("12", "Succeeded"),
        ("13", "Succeeded"),
    ]
    assert reading.dependency("aftercorr:1,afterok:2_3:4_*").jobs == [
        ("1", "Corresponding"),
        ("2_3", "Succeeded"),
        ("4", "Succeeded"),
    ]
    assert reading.pbs_dependency("afterokarray:12[].pbs,afterany:13[4].pbs").jobs == [
        ("12", "Succeeded"),
        ("13_4", "Finished"),
    ]
    for bad in ("afterok:", "afterok", "after:1+5", "afterok:1_x", "after:1,after:2?after:3"):
        with pytest.raises(ValueError):
            reading.dependency(bad)


@pytest.mark.parametrize(
    ("read", "text", "local"),
    [
        (reading.begin, "now+90", "01-05T15:31:30"),
        (reading.begin, "now+2hours", "01-05T17:30"),
        (reading.begin, "teatime", "01-05T16:00"),
        (reading.begin, "noon", "01-06T12:00"),
        (reading.begin, "4:15PM", "01-05T16:15"),
        (reading.begin, "tomorrow", "01-06T00:00"),
        (reading.begin, "2027-02-01T08:00", "02-01T08:00"),
        (reading.pbs_begin, "0800", "01-06T08:00"),
        (reading.pbs_begin, "202702010800.30", "02-01T08:00:30"),
    ],
)
def test_a_begin_time_is_local(read, text, local):
    expected = datetime.fromisoformat(f"2027-{local}").timestamp()
    assert times.seconds(read(text, datetime(2027, 1, 5, 15, 30))) == expected
