"""The planner on Kubeflow's kinds, and the status that their tools read."""

import json
from dataclasses import replace

import pytest

from mpibootstrap.controller.plan import tallies, transitions
from mpibootstrap.controller.plan.pod_state import Note
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from tests.support.kubeflow import mpijob, pytorchjob, role
from tests.support.planning import T0, UID, decide, ended, live, names, status_of

NOW = "2027-01-15T08:00:00Z"
MPIJOB = KUBEFLOW["MPIJob"]
LAUNCHER = live(0, addresses="10.0.0.0,10.0.0.1,10.0.0.2")


def spec_of(manifest):
    return KUBEFLOW[manifest["kind"]].to_spec({**manifest, "metadata": {"name": "j", "uid": UID}})


def mpi(workers=2, **spec):
    return spec_of(mpijob("j", role("i", command=["mpirun", "app"]), role("i", workers), **spec))


def torch(restart="OnFailure", master=True, **spec):
    return spec_of(pytorchjob("j", "i", 3 - master, master, spec, restart=restart, command=["train"]))


def test_stored_jobs_keep_their_hash():
    assert [transitions.spec_hash(each) for each in (mpi(2), mpi(9), torch())] == [
        "8ec9eabe3fef50dd",
        "8ec9eabe3fef50dd",
        "06d6db78856a6d96",
    ]


def test_a_new_worker_joins_but_a_lost_one_ends_the_attempt():
    grown = decide(mpi(3), status_of(mpi()), [LAUNCHER, live(1), live(2)], generation=7)
    assert (names(grown.create), grown.status.phase) == (["j-worker-2"], "Running")
    lost = decide(mpi(3), status_of(mpi()), [LAUNCHER, live(1)], generation=7)
    assert (lost.status.phase, lost.status.failure.pod, lost.create) == ("Restarting", "j-worker-1", [])


def test_a_surplus_worker_is_deleted_once_the_launcher_has_let_it_go_or_had_time_to():
    first = decide(mpi(1), status_of(mpi()), [LAUNCHER, live(1), live(2)], generation=2)
    assert (first.addresses[1], first.deletions.delete) == ("10.0.0.0,10.0.0.1", [])
    told, released = replace(LAUNCHER, addresses=first.addresses[1]), ended(live(2), 0, Report("Released"))
    for job, surplus, after in ((mpi(1), live(2), 16), (mpi(1), released, 1), (mpi(2), released, 1)):
        todo = decide(job, first.status, [told, live(1), surplus], after, generation=2)
        assert (names(todo.deletions.delete), todo.status.phase) == (["j-2"], "Running")


@pytest.mark.parametrize("extra", [[], ["--host-discovery-script"]])
def test_workers_whose_end_is_seen_before_the_launchers_are_left_alone(extra):
    job = spec_of(mpijob("j", role("i", command=["run", *extra]), role("i", 2)))
    todo = decide(job, status_of(job), [LAUNCHER, ended(live(1), 0, Report("Released")), live(2)])
    assert (todo.addresses, todo.deletions.delete, todo.create, todo.status.phase) == (
        None,
        [],
        [],
        "Running",
    )


def test_waiting_for_ready_workers_holds_their_addresses_back():
    job = mpi(launcherCreationPolicy="WaitForWorkersReady")
    pods = [live(0, started=False, addresses=""), live(1, ready=True), live(2)]
    assert decide(job, status_of(job, "Starting"), pods).addresses[1] == "10.0.0.0,10.0.0.1,"


@pytest.mark.parametrize(
    ("restart", "worker", "outcome"),
    [
        ("OnFailure", ended(live(1), 1, phase="Running"), "Running"),
        ("OnFailure", ended(live(1), 137, rejection=Note("Evicted", "low on memory")), "replaced"),
        ("Never", live(1, deleted_at=T0), "replaced"),
        ("Never", ended(live(1), 1, phase="Running"), "Failed"),
        ("Never", ended(live(1), 0), "Running"),
        ("ExitCode", ended(live(1), 137), "replaced"),
        ("ExitCode", ended(live(1), 1), "Failed"),
    ],
)
def test_an_independent_pod_follows_its_restart_policy(restart, worker, outcome):
    job, pods = torch(restart), [live(0), worker, live(2)]
    status = decide(job, decide(job, status_of(job), pods).status, pods).status
    assert ("replaced" if status.replacing else status.phase) == outcome
    if outcome == "replaced":
        after = decide(job, status, [live(0), live(2)])
        assert (names(after.create), after.deletions.delete) == (["j-worker-0"], [])
        assert (after.status.restarts, after.status.attempt, after.status.replacing) == (1, 0, ())


def test_a_master_that_exits_0_on_deletion_has_not_succeeded():
    job = torch()
    todo = decide(job, status_of(job), [live(1), live(2)], departed=[ended(live(0), 0, deleted_at=T0)])
    assert (todo.status.phase, names(todo.create)) == ("Running", ["j-master-0"])


@pytest.mark.parametrize(
    ("job", "needed"), [(torch(), 1), (torch(master=False), 3), (torch(master=False, elasticPolicy={}), 1)]
)
def test_who_must_finish(job, needed):
    for count in (needed - 1, needed):
        pods = [ended(live(member), 0) if member < count else live(member) for member in range(3)]
        assert decide(job, status_of(job), pods).status.finished == (count == needed)


def test_the_first_cause_is_not_a_peers_echo():
    job = torch("Never")
    pods = [ended(live(0), 1, text="Connection reset by peer"), live(1), ended(live(2), 9, at=T0 + 1)]
    status = decide(job, status_of(job), pods).status
    assert (status.failure.pod, status.exit_code) == ("j-2", 9)


def stored(job, status, pods=(), before=None):
    new = MPIJOB.new_status(before or {}, job, status, lambda: tallies.by_role(job, pods), NOW)
    return new and {"status": json.loads(json.dumps(new))}


def test_the_status_carries_the_controllers_memory_and_is_written_only_on_a_change():
    job, pods = mpi(), [LAUNCHER, live(1), live(2)]
    status = decide(job, status_of(job), pods).status
    obj = stored(job, status, pods)
    assert MPIJOB.status(obj) == status and stored(job, status, pods, obj) is None
    assert obj["status"]["replicaStatuses"] == {"Launcher": {"active": 1}, "Worker": {"active": 2}}
    states = []
    for phase in ("Suspended", "Pending", "Running", "Restarting", "Running", "Succeeded"):
        obj = stored(job, replace(status, phase=phase), (), obj)
        states.append([each["type"] for each in obj["status"]["conditions"] if each["status"] == "True"][2:])
        assert phase == "Pending" or obj["status"]["conditions"][-1]["type"] == phase
    assert states == [["Suspended"], [], ["Running"], ["Restarting"], ["Running"], ["Succeeded"]]


def test_a_state_of_format_1_is_read():
    state = {"type": "MPIBootstrapState", "message": '{"version":1,"status":{"phase":"Running","attempt":2}}'}
    assert MPIJOB.status({"status": {"conditions": [state]}}) == JobStatus("Running", attempt=2)


@pytest.mark.parametrize(
    ("manager", "history", "taken"),
    [
        (None, None, [False, True]),
        ("mpibootstrap.dev/controller", None, [True, True]),
        ("kueue.x-k8s.io/multikueue", None, [False, False]),
        (None, {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}, [False, False]),
        (None, stored(mpi(), JobStatus()), [True, True]),
    ],
)
def test_whose_job_it_is(manager, history, taken):
    obj = {"spec": {"runPolicy": {"managedBy": manager}}, **(history or {})}
    assert [replace(MPIJOB, unmarked=unmarked).takes(obj) for unmarked in (False, True)] == taken


def test_the_pod_that_raised_is_blamed_and_not_one_that_nccl_told_of_it():
    told = ended(live(0), 1, text="NCCL error: remote process exited or there was a network error")
    raised = ended(live(1), 1, at=T0 + 1, text="ValueError: bad batch")
    status = decide(torch("Never"), status_of(torch("Never")), [told, raised, live(2)], after=1).status
    assert status.failure.pod == "j-1"


@pytest.mark.parametrize("generation", [2, 3])
def test_an_edited_image_waits_until_a_pod_must_be_made_and_then_replaces_all(generation):
    def edited(workers):
        return spec_of(mpijob("j", role("i", command=["mpirun", "app"]), role("new", workers)))

    pods, status = [LAUNCHER, live(1), live(2)], status_of(mpi())
    for _ in range(2):
        status = decide(edited(2), status, pods, generation=generation).status
        assert (status.phase, status.spec_hash) == ("Running", transitions.spec_hash(mpi()))
        assert status.condition("SpecNotApplied").reason == "SpecEdited"
    assert decide(mpi(), status, pods, generation=4).status.condition("SpecNotApplied").status == "False"
    grown = decide(edited(3), status, pods, generation=4)
    assert grown.status.timeline.ended and not grown.create
    assert len(decide(edited(3), grown.status, generation=4).create) == 4
