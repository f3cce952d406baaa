"""An elastic job's workers are replaced and resized alone."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.plan.pod_state import Note
from mpibootstrap.controller.plan.types import WriteError
from mpibootstrap.model.spec import Elastic
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, decide, ended, job, live, names, pending, status_of, writes


def elastic(nodes):
    return job(nodes, fields={"launch": "Torchrun", "pod_policy": "Elastic", "elastic": Elastic(2, 4)})


RUNNING = status_of(elastic(3))
LAUNCHER = live(0, addresses="10.0.0.0,10.0.0.1,10.0.0.2")


def test_growing_adds_pods_to_the_same_attempt():
    todo = decide(elastic(4), RUNNING, [LAUNCHER, live(1), live(2)], generation=9)
    assert (names(todo.create), todo.first, todo.confirm) == (["j-3"], False, True)
    assert (todo.status.phase, todo.status.attempt, todo.status.nodes) == ("Running", 0, 3)


def test_shrinking_deletes_the_last_pods():
    todo = decide(elastic(2), RUNNING, [LAUNCHER, live(1), live(2)], generation=2)
    assert (names(todo.deletions.delete), todo.addresses[1]) == (["j-2"], "10.0.0.0,10.0.0.1")


@pytest.mark.parametrize(
    "lost",
    [
        live(1, node_silent=True),
        ended(live(1), 1, Report("LauncherLost")),
        ended(live(1), 143, Report("Terminated"), disruption=Note("TerminationByKubelet")),
    ],
)
def test_a_lost_worker_is_replaced_alone_once_it_is_gone(lost):
    first = decide(elastic(3), RUNNING, [LAUNCHER, lost, live(2)])
    assert (names(first.deletions.delete), first.create, first.addresses[1]) == (
        ["j-1"],
        [],
        "10.0.0.0,,10.0.0.2",
    )
    second = decide(elastic(3), first.status, [LAUNCHER, live(2)], departed=[replace(lost, deleted_at=T0)])
    assert (names(second.create), second.status.phase, second.status.restarts) == (["j-1"], "Running", 0)


@pytest.mark.parametrize("launcher", [[], [replace(LAUNCHER, node_silent=True)]])
def test_a_lost_launcher_restarts_the_group(launcher):
    todo = decide(elastic(3), RUNNING, [*launcher, live(1)])
    assert (todo.status.phase, todo.status.disruptions, todo.create) == ("Restarting", 1, [])


def test_a_worker_out_of_memory_is_a_failure():
    todo = decide(elastic(3), RUNNING, [LAUNCHER, ended(live(1), 137, reason="OOMKilled"), live(2)])
    later = decide(elastic(3), todo.status, [LAUNCHER, ended(live(1), 137, reason="OOMKilled")], after=60)
    assert (later.status.phase, later.status.failure.reason) == ("Failed", "OutOfMemory")


def test_a_full_quota_only_keeps_the_job_smaller():
    refusal = WriteError("QuotaExceeded", "exceeded quota", attempt=0, retry_at=T0 + 9999)
    todo = decide(elastic(3), RUNNING, [LAUNCHER, live(1)], after=5000, create_error=refusal)
    assert (todo.status.message, todo.create) == ("Running on 2 of 3 pods; exceeded quota", [])


def test_it_starts_with_min_nodes():
    waiting = [live(0, started=False, addresses=""), live(1), pending(2)]
    todo = decide(elastic(3), status_of(elastic(3), "Pending"), waiting)
    assert (todo.status.phase, todo.addresses[1]) == ("Starting", "10.0.0.0,10.0.0.1,")


def test_a_settled_job_causes_no_write():
    pods = [LAUNCHER, live(1), live(2)]
    settled = decide(elastic(3), RUNNING, pods).status
    assert writes(decide(elastic(3), settled, pods, after=100), settled) == []
