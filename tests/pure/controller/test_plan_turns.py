"""Jobs with no queue: none deadlocks, none starves, and none waits for one that its waiting cannot help."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.plan import pod_state
from mpibootstrap.controller.plan.pod_state import Note
from mpibootstrap.controller.plan.queueing import capacity, workload_state
from mpibootstrap.controller.plan.queueing.workload_state import WorkloadState
from mpibootstrap.controller.plan.types import Place
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.model.spec import ControllerConfig, Elastic
from tests.support import kubeflow
from tests.support.planning import T0, UID, decide, ended, job, live, pending, status_of
from tests.support.simulated_cluster import GPU, Cluster


def ran_once(job):
    return (job.status.phase, job.status.attempt, job.status.restarts, len(job.runs)) == (
        "Succeeded",
        0,
        0,
        1,
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("limits", [{}, {"nodes": (8, 8), "quota": 4}], ids=["nodes", "quota"])
def test_every_job_of_any_mix_runs_once(seed, limits):
    cluster = Cluster(seed, **limits)
    for _ in range(8):
        cluster.submit(*cluster.random.choice([(4, 1), (4, 1), (3, 1), (2, 2), (1, 2), (1, 1)]), seconds=5)
        cluster.run(cluster.random.choice([0, 0, 3]))
    cluster.run(300)
    assert all(map(ran_once, cluster.jobs)) and not cluster.line


def test_without_turns_the_same_jobs_deadlock():
    cluster = Cluster(config=ControllerConfig("a", take_turns=False))
    jobs = [cluster.submit(4) for _ in range(3)]
    cluster.run(300)
    assert not any(job.runs for job in jobs)


def test_twenty_jobs_run_in_order_and_each_gives_its_pods_back_at_most_twice():
    cluster = Cluster()
    jobs = [cluster.submit(4, seconds=3) for _ in range(20)]
    cluster.run(400)
    assert all(map(ran_once, jobs)) and sorted(jobs, key=lambda job: job.runs) == jobs
    assert max(job.status.returns for job in jobs) <= 2


@pytest.mark.parametrize("limits", [{}, {"nodes": (8, 8), "quota": 4}], ids=["nodes", "quota"])
def test_a_stream_of_small_jobs_does_not_starve_a_large_one(limits):
    cluster = Cluster(**limits)
    for number in range(40):
        cluster.submit(1, seconds=15)
        if number == 5:
            large = cluster.submit(2, gpus=2)
        cluster.run(5)
    assert ran_once(large) and large.runs[0] - large.created < 45


def test_a_job_waits_past_its_startup_timeout_for_quota_that_another_job_holds():
    cluster = Cluster(nodes=(8, 8), quota=4)
    cluster.submit(3, seconds=200)
    cluster.run(10)
    patient = cluster.submit(3, startup_timeout_seconds=30)
    cluster.run(280)
    assert ran_once(patient)


def test_without_turns_a_quota_fails_a_job_at_its_startup_timeout():
    cluster = Cluster(nodes=(8, 8), quota=4, config=ControllerConfig("a", take_turns=False))
    cluster.submit(3, seconds=200)
    cluster.run(10)
    hasty = cluster.submit(3, startup_timeout_seconds=30)
    cluster.run(40)
    assert hasty.status.failure.reason == "QuotaExceeded"


@pytest.mark.parametrize("obstacle", ["size", "quota", "other pods"])
def test_a_job_that_our_jobs_cannot_make_room_for_holds_nobody_up(obstacle):
    cluster = Cluster(nodes=(8, 8), quota=4) if obstacle == "quota" else Cluster()
    if obstacle == "other pods":
        cluster.occupy("n0", 1)
    stuck = cluster.submit(4 if obstacle == "other pods" else 5)
    cluster.run(20)
    assert stuck.status.phase == "Pending"
    assert stuck.status.message.startswith("The job cannot fit") == (obstacle != "other pods")
    jobs = [cluster.submit(3, seconds=5) for _ in range(2)]
    cluster.run(70)
    assert all(map(ran_once, jobs))
    if obstacle == "other pods":
        cluster.others.clear()
        cluster.run(60)
        assert ran_once(stuck)


def test_a_job_loses_its_turn_where_the_scheduler_sees_an_obstacle_that_we_do_not():
    cluster = Cluster()
    cluster.avoided.add("n1")
    cluster.submit(4)
    cluster.run(10)
    jobs = [cluster.submit(2, seconds=5) for _ in range(3)]
    cluster.run(10)
    assert jobs[0].status.message == "Waiting for its turn, behind job j000"
    cluster.run(150)
    assert all(map(ran_once, jobs))


@pytest.mark.parametrize("seed", range(4))
def test_jobs_that_have_lost_their_turns_finish_once_the_obstacle_goes(seed):
    cluster = Cluster(seed)
    cluster.avoided = {"n0", "n1"}
    jobs = [cluster.submit(4, seconds=5) for _ in range(2)]
    cluster.run(200)
    cluster.avoided.clear()
    cluster.run(60)
    assert all(map(ran_once, jobs))


def test_a_lost_turn_comes_back():
    cluster = Cluster()
    cluster.avoided.add("n1")
    large = cluster.submit(4)
    cluster.run(100)
    for _ in range(64):
        cluster.submit(1, seconds=25)
        cluster.run(10)
        cluster.avoided.clear()
    assert ran_once(large)


@pytest.mark.parametrize("seed", range(4))
def test_jobs_take_turns_where_the_nodes_may_not_be_read(seed):
    cluster = Cluster(seed)
    cluster.reads_nodes = False
    jobs = [cluster.submit(4, seconds=5) for _ in range(3)]
    cluster.run(120)
    assert all(map(ran_once, jobs))


UNPLACED = {"unscheduled": Note("Unschedulable", "2 Insufficient cpu.")}
OLDER = Place("older", "ns", "older", 0, created=-1, rivalled=T0, seen=T0, lacks=frozenset({"cpu"}))


def test_an_elastic_job_whose_launcher_has_no_node_gives_its_workers_back():
    spec = job(4, fields={"pod_policy": "Elastic", "elastic": Elastic(2, 4)})
    pods = [pending(0, **UNPLACED), live(1), live(2), pending(3, **UNPLACED)]
    assert decide(spec, status_of(spec, "Pending"), pods, line=[OLDER]).status.timeline.returned


def test_a_pytorchjob_whose_master_restarts_while_it_waits_for_a_worker_has_not_started():
    spec = KUBEFLOW["PyTorchJob"].to_spec(kubeflow.pytorchjob("j", "image", restart="OnFailure"))
    spec = replace(spec, uid=UID)
    pods = [live(0, restarts=1, last_exit=ended(live(0), 1).exit), pending(1, **UNPLACED)]
    todo = decide(spec, status_of(spec, "Pending"), pods)
    assert todo.status.phase == "Pending" and todo.place


def test_a_job_that_kueue_has_admitted_keeps_its_pods_and_comes_first():
    spec, theirs = job(2), WorkloadState("w", "w", UID)
    todo = decide(
        spec,
        status_of(spec, "Pending"),
        [live(0, started=False), pending(1, **UNPLACED)],
        line=[OLDER],
        workload=theirs,
    )
    assert not todo.status.timeline.ended and todo.place.has_turn and todo.place.priority > OLDER.priority


def test_a_pod_or_a_workload_of_any_shape_can_be_read():
    spec = {"containers": [{"name": "c", "resources": {"requests": {"memory": "1e102"}}}]}
    meta = {"name": "a", "uid": "a", "resourceVersion": "1"}
    assert pod_state.digest({"metadata": meta, "spec": spec}).requests == (("memory", 1e99),)
    owners = [{"kind": "ParallelJob", "uid": "j", "controller": True}]
    assert workload_state.digest({"metadata": {**meta, "ownerReferences": owners}}).counts == ()


def test_a_job_that_needs_nothing_scarce_does_not_wait_and_a_higher_priority_goes_first():
    cluster = Cluster()
    cluster.submit(3, seconds=60)
    cluster.run(10)
    older = cluster.submit(4)
    cluster.run(10)
    no_gpus, urgent = cluster.submit(2, gpus=0, seconds=1), cluster.submit(4, priority=9)
    cluster.run(20)
    assert ran_once(no_gpus)
    cluster.run(140)
    assert ran_once(older) and ran_once(urgent) and urgent.runs < older.runs


def affinity(kind, terms):
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def wanting(*rules):
    return affinity("nodeAffinity", {"nodeSelectorTerms": [{"matchExpressions": [rule]} for rule in rules]})


@pytest.mark.parametrize(
    ("spec", "when_empty", "now"),
    [
        ({}, 4, 2),
        ({"tolerations": [{"key": "reserved", "operator": "Exists"}]}, 6, 4),
        ({"tolerations": [{"key": "reserved", "value": "others"}]}, 4, 2),
        ({"nodeSelector": {"size": "1"}}, 2, 2),
        (wanting({"key": "size", "operator": "Gt", "values": ["1"]}), 2, 0),
        (
            wanting({"key": "a", "operator": "Exists"}, {"key": "size", "operator": "In", "values": ["1"]}),
            2,
            2,
        ),
        (affinity("podAntiAffinity", [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}]), 2, 1),
        ({"initContainers": [{"resources": {"requests": {"cpu": "3"}}}]}, 0, 0),
    ],
)
def test_how_many_pods_the_nodes_would_hold(spec, when_empty, now):
    taints = ([GPU], ["node.kubernetes.io/unschedulable"], ["reserved"])
    nodes = [
        capacity.Node(
            str(n),
            {"size": str(n)},
            [{"key": key, "effect": "NoSchedule"} for key in keys],
            {"pods": 9, GPU: 9, "cpu": 0.6},
        )
        for n, keys in enumerate(taints, 1)
    ]
    container = {"resources": {"requests": {"cpu": "300m", GPU: 1}}}
    meta = {
        "namespace": "a",
        "labels": {"mpibootstrap.dev/member": "0"},
        "ownerReferences": [{"uid": "j", "controller": True}],
    }
    pods = [
        {"metadata": {**meta, "uid": str(n)}, "spec": {"containers": [container], **spec}} for n in range(9)
    ]
    fit = capacity.read(nodes, pods).fits["j"]
    assert (fit.when_empty, fit.without_our_jobs) == (when_empty, now)
