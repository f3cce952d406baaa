"""A job under Kueue. The Workload's states are those that tests/kueue sees Kueue 0.19 write."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.plan import transitions
from mpibootstrap.controller.plan.queueing import workload_state
from mpibootstrap.controller.plan.types import WorkloadStep, WriteError
from mpibootstrap.model import kueue, objects, times
from mpibootstrap.model.spec import ControllerConfig, SchedulingPolicy
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from tests.support.planning import CONFIG, T0, decide, ended, job, live, pending, status_of

TEAM = {"labels": {kueue.QUEUE_LABEL: "team"}}
JOB = job(2, fields=TEAM)
PODS = [live(0), live(1)]
RUNNING = status_of(JOB, workload="w")
ADMITTED = {"QuotaReserved": (True, "QuotaReserved", ""), "Admitted": (True, "Admitted", "")}
PREEMPTED = {**ADMITTED, "Evicted": (True, "Preempted", "Preempted to accommodate a workload")}
DEACTIVATED = {**ADMITTED, "Evicted": (True, "Deactivated", "The workload is deactivated")}


def workload(conditions=None, spec=JOB, **changes):
    obj = kueue.workload(spec, kueue.request(spec, CONFIG), transitions.spec_hash(spec), None)
    obj["metadata"] |= {"uid": "w", "resourceVersion": "1"}
    empty = workload_state.digest(obj)
    obj["status"] = empty.with_conditions(T0, **(conditions or {}))
    if "Admitted" in (conditions or ()):
        obj["status"]["admission"] = {}
    return replace(workload_state.digest(obj), **changes)


def conditions(step):
    return {each["type"]: (each["status"], each["reason"]) for each in step.status["conditions"]}


def test_a_job_has_no_pods_until_it_is_admitted():
    first = decide(JOB, JobStatus())
    assert first.workload.submit == ("team", "", "") and not first.create
    waiting = workload({"QuotaReserved": (False, "Misconfigured", "LocalQueue team doesn't exist")})
    second = decide(JOB, first.status, workload=waiting)
    assert second.workload == WorkloadStep() and not second.create
    assert second.status.message == "Kueue: LocalQueue team doesn't exist"
    assert second.status.condition("Created").reason == "Misconfigured"
    third = decide(JOB, second.status, workload=workload(ADMITTED))
    assert (len(third.create), third.status.workload, third.status.queued_time, third.confirm) == (
        2,
        "w",
        "",
        True,
    )


@pytest.mark.parametrize(
    ("labels", "policy", "scheduler", "default", "expected"),
    [
        ({}, {}, "", False, None),
        ({}, {}, "", True, ("default", "", "")),
        ({kueue.PRIORITY_LABEL: "high", kueue.TIME_LABEL: "9"}, {}, "", True, ("default", "high", "9")),
        ({}, {"queue": "q", "priority_class": "p"}, "", True, ("q", "p", "")),
        ({}, {"queue": "q", "priority_class": "p"}, "volcano", False, None),
        ({kueue.QUEUE_LABEL: "team"}, {"queue": "q"}, "", False, ("team", "", "")),
    ],
)
def test_which_queue(labels, policy, scheduler, default, expected):
    spec = job(fields={"labels": labels}, scheduling_policy=SchedulingPolicy(**policy))
    assert kueue.request(spec, ControllerConfig("a", gang_scheduler=scheduler), default) == expected


def test_with_no_kueue_the_job_runs_and_says_so():
    todo = decide(JOB, JobStatus(), queue_error=WriteError("KueueNotInstalled", "no Kueue"))
    assert len(todo.create) == 2 and todo.status.condition("SpecNotApplied").message == "no Kueue"


def test_kueue_hears_when_the_pods_are_ready_and_when_they_are_not():
    ready = decide(JOB, RUNNING, PODS, workload=workload(ADMITTED)).workload
    assert conditions(ready)["PodsReady"] == ("True", "Started")
    told = workload({**ADMITTED, "PodsReady": (True, "Started", "")})
    assert decide(JOB, RUNNING, PODS, workload=told).workload == WorkloadStep()
    restarting = transitions.mark(replace(RUNNING, phase="Restarting"), "ended", T0)
    assert conditions(decide(JOB, restarting, PODS, workload=told).workload)["PodsReady"] == (
        "False",
        "WaitForRecovery",
    )


def test_a_preemption_costs_no_restart_and_frees_the_quota_only_once_the_pods_are_gone():
    exhausted, evicted = replace(RUNNING, restarts=10, disruptions=10), workload(PREEMPTED)
    status = decide(JOB, exhausted, PODS, workload=evicted).status
    assert (status.phase, status.restarts, status.failure.reason) == ("Pending", 10, "Preempted")
    stopping = decide(JOB, status, PODS, workload=evicted)
    assert stopping.deletions.delete == PODS and stopping.workload == WorkloadStep()
    freeing = decide(JOB, status, [], after=30, workload=evicted)
    assert freeing.confirm and not freeing.create
    assert freeing.workload.status["admission"] is None
    assert freeing.workload.status["accumulatedPastExecutionTimeSeconds"] == 30
    found = conditions(freeing.workload)
    assert (found["Requeued"], found["QuotaReserved"][0], found["Admitted"][0]) == (
        ("True", "Preempted"),
        "False",
        "False",
    )
    assert decide(JOB, freeing.status, workload=workload(ADMITTED)).status.attempt == 1


def test_a_job_that_must_not_run_twice_fails_unless_it_had_not_begun():
    once = job(2, fields=TEAM, disruption_limit=0)
    assert decide(once, RUNNING, PODS, workload=workload(PREEMPTED)).status.phase == "Failed"
    unplaced = status_of(once, "Pending", workload="w")
    returned = decide(once, unplaced, [pending(0), pending(1)], workload=workload(PREEMPTED)).status
    again = decide(once, returned, workload=workload(ADMITTED)).status
    assert (again.phase, again.attempt, again.returns, again.failure) == ("Pending", 0, 1, None)


def test_a_command_that_finished_as_it_was_preempted_is_a_success():
    done = [ended(PODS[0], 0, Report("Completed")), PODS[1]]
    assert decide(JOB, RUNNING, done, workload=workload(PREEMPTED)).status.phase == "Succeeded"


def test_a_deactivated_job_stays_stopped():
    inactive = workload(DEACTIVATED, active=False)
    status = decide(JOB, RUNNING, PODS, workload=inactive).status
    freeing = decide(JOB, status, workload=inactive)
    assert conditions(freeing.workload)["Requeued"] == ("False", "Deactivated")
    for spec in (JOB, job(2, fields=TEAM, suspend=True), JOB):
        todo = decide(spec, freeing.status, after=9999, workload=replace(inactive, reserved=False))
        assert (todo.status.phase, todo.create, todo.workload) == ("Suspended", [], WorkloadStep())


def test_kueues_time_limit_ends_the_job():
    passed = {**ADMITTED, "Evicted": (True, "DeactivatedDueToMaximumExecutionTimeExceeded", "too long")}
    spec = job(2, fields=TEAM, backoff_limit=5)
    status = decide(spec, RUNNING, PODS, workload=workload(passed, active=False)).status
    assert (status.phase, status.failure.reason) == ("Failed", "DeadlineExceeded")


@pytest.mark.parametrize(
    ("code", "reason", "phase"), [(0, "Completed", "Succeeded"), (1, "CommandFailed", "Failed")]
)
def test_the_workload_ends_as_the_job_did_once_no_pod_runs(code, reason, phase):
    launcher, admitted = ended(PODS[0], code, Report(reason)), workload(ADMITTED)
    status = decide(JOB, RUNNING, [launcher, PODS[1]], workload=admitted).status
    assert not decide(JOB, status, [launcher, PODS[1]], workload=admitted).workload.status
    step = decide(JOB, status, [launcher, ended(PODS[1], 0)], workload=admitted).workload
    assert conditions(step)["Finished"] == ("True", phase)


def test_a_suspended_job_gives_its_quota_back_and_resumes_with_its_new_size():
    suspended = job(2, fields=TEAM, suspend=True)
    status = decide(suspended, RUNNING, PODS, workload=workload(ADMITTED)).status
    assert decide(suspended, status, workload=workload(ADMITTED)).workload.paused is True
    paused, larger = workload(active=False, paused=True), job(3, fields=TEAM)
    assert decide(larger, status, workload=paused).workload.submit
    assert (
        decide(larger, status, workload=workload(spec=larger, active=False, paused=True)).workload.paused
        is False
    )


def test_a_deleted_workload_stops_the_pods_but_a_job_from_before_an_upgrade_goes_on():
    assert decide(JOB, RUNNING, PODS).status.timeline.ended
    grouped = [replace(pod, held_by_kueue=True) for pod in PODS]
    todo = decide(JOB, status_of(JOB), grouped)
    assert (todo.status.phase, todo.workload, todo.remove_finalizers) == ("Running", WorkloadStep(), [])


def test_a_pod_group_from_before_an_upgrade_that_lacks_a_pod_is_queued_again():
    creating = transitions.begin(JOB, JobStatus(), T0)
    todo = decide(JOB, creating, [pending(0, held_by_kueue=True)])
    assert todo.status.timeline.returned and not todo.create


def test_an_invalid_edit_does_not_keep_an_evicted_job_running():
    invalid = replace(JOB, roles=())
    assert (
        decide(invalid, RUNNING, PODS, invalid="bad", workload=workload(ADMITTED)).status.phase == "Running"
    )
    assert (
        decide(invalid, RUNNING, PODS, invalid="bad", workload=workload(PREEMPTED)).status.phase == "Failed"
    )


def test_time_in_the_queue_counts_against_the_schedule_timeout_until_the_job_has_run():
    spec = job(2, fields=TEAM, scheduling_policy=SchedulingPolicy(schedule_timeout_seconds=60))
    queued = JobStatus(start_time=times.stamp(T0))
    assert decide(spec, queued, after=61, workload=workload()).status.failure.reason == "Unschedulable"
    preempted = decide(spec, RUNNING, PODS, workload=workload(PREEMPTED)).status
    assert decide(spec, preempted, after=9999, workload=workload()).status.phase == "Pending"


def test_a_pod_gets_its_flavor_and_only_gates_that_are_ours_are_lifted():
    assignment = {"name": "node", "flavors": {"cpu": "spot"}}
    update = {"name": "node", "annotations": {"capacity": "booked"}}
    status = {
        "admission": {"podSetAssignments": [assignment]},
        "admissionChecks": [{"podSetUpdates": [update]}],
    }
    admitted = {"metadata": {"name": "w"}, "spec": {"queueName": "team"}, "status": status}
    flavor = {
        "metadata": {"name": "spot"},
        "spec": {"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot"}]},
    }
    gates = [{"name": name} for name in ("kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology", "theirs")]

    def gated(admit):
        pod = objects.member_pod(JOB, JOB.members[0], 0, CONFIG)
        if admit:
            kueue.admit(pod, admitted, [flavor])
        pod["spec"]["schedulingGates"] = gates
        return pod

    pod = gated(admit=True)
    assert (pod["spec"]["nodeSelector"], pod["spec"]["tolerations"]) == ({"pool": "spot"}, [{"key": "spot"}])
    assert pod["metadata"]["annotations"]["capacity"] == "booked"
    assert kueue.gates_to_lift(pod) == ("kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology")
    assert kueue.gates_to_lift(gated(admit=False)) == ()
    assignment["topologyAssignment"] = {}
    assert kueue.gates_to_lift(gated(admit=True)) == ("kueue.x-k8s.io/admission",)
