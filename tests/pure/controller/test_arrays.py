"""Arrays: what is submitted, and two chained arrays under stale views, crashes, cancels and deletions."""

import itertools
import random
from dataclasses import replace

import pytest

from mpibootstrap import InvalidJob, parallel_job
from mpibootstrap.controller.plan.array import MAX_UNSTARTED
from mpibootstrap.controller.plan.types import WriteError
from mpibootstrap.kinds import paralleljob
from mpibootstrap.model import arrays
from mpibootstrap.model import status as statuses
from mpibootstrap.model.dependencies import ObservedJob
from mpibootstrap.model.requests import Requests
from mpibootstrap.model.spec import Array, Dependency, StartAfter
from mpibootstrap.model.status import Failure, JobStatus
from mpibootstrap.protocol import indexes
from tests.support.planning import decide, job


def array(name, text, parallelism=None, after=None):
    fields = {"array": Array(indexes.parse(text), parallelism), "start_after": after or StartAfter()}
    return replace(job(1, fields=fields), name=name, uid=name)


class Cluster:
    """Array b waits for array a. Every job is a (uid, status, task), and one watch shows all in order."""

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.wanted = pick.choice(
            [
                Dependency("a", "Corresponding", "a"),
                Dependency("a", "Finished", "a"),
                Dependency("a", "Succeeded", "a", 2),
            ]
        )
        self.specs = {
            "a": array("a", "0-4", pick.choice([None, 1, 2])),
            "b": array("b", "0-2,4,7", pick.choice([None, 1, 2]), StartAfter((self.wanted,))),
        }
        self.jobs = {name: (name, JobStatus(), None) for name in self.specs}
        self.requests = dict.fromkeys(self.specs, Requests())
        self.history, self.seen, self.serial = [dict(self.jobs)], 0, itertools.count()
        self.began, self.succeeded = [], set()

    def put(self, name, value):
        self.jobs = {key: each for key, each in (self.jobs | {name: value}).items() if each}
        self.history.append(self.jobs)

    def reconcile(self, name, faults):
        self.seen = self.random.randint(self.seen if faults else len(self.history) - 1, len(self.history) - 1)
        cached = self.history[self.seen]
        if name not in cached:
            return
        others = {key: ObservedJob.of(uid, status, task=task) for key, (uid, status, task) in cached.items()}
        stored = cached[name][1]
        todo = decide(self.specs[name], stored, others=others, requests=self.requests[name])
        assert statuses.from_json(statuses.to_json(todo.status)) == todo.status
        if todo.status != stored:
            if self.jobs.get(name) != cached[name]:
                return
            self.put(name, (name, todo.status, None))
        for write in [*todo.change_tasks, *todo.create_tasks]:
            if faults and self.random.random() < 0.15:
                # The next leader's cache may be older than this one's.
                self.seen = max(0, self.seen - self.random.choice([0, 3, 30]))
                return
            self.create(name, write) if isinstance(write, int) else self.change(write)

    def create(self, name, index):
        if (key := arrays.task_name(name, index)) not in self.jobs:
            self.put(
                key, (f"u{next(self.serial)}", JobStatus(), arrays.Task(name, suspended=True, held=True))
            )

    def change(self, change):
        uid, status, task = self.jobs.get(change.name, ("", None, None))
        if uid == change.uid and not status.finished:
            suspend = change.action == "suspend"
            fields = (
                {"cancelling": True} if change.action == "cancel" else {"suspended": suspend, "held": suspend}
            )
            self.put(change.name, (uid, status, task._replace(**fields)))

    def advance(self, key):
        uid, status, task = self.jobs[key]
        if not task or status.finished:
            return
        if task.cancelling:
            self.put(key, (uid, JobStatus("Failed"), task._replace(failure=Failure("Cancelled"))))
        elif status.phase == "Pending" and not task.suspended:
            self.begin(key, task.array)
            self.put(key, (uid, JobStatus("Running"), task))
        elif status.phase == "Running" and self.random.random() < 0.1:
            self.put(
                key, (uid, JobStatus("Failed"), task._replace(exit_code=7, failure=Failure("CommandFailed")))
            )
        elif status.phase == "Running":
            self.succeeded.add(key)
            self.put(key, (uid, JobStatus("Succeeded"), task))

    def begin(self, key, name):
        assert key not in self.began, "a task ran twice"
        self.began.append(key)
        running = [
            each
            for each, (_, status, _) in self.jobs.items()
            if each[:2] == key[:2] and status.phase == "Running"
        ]
        assert len(running) < (self.specs[name].array.parallelism or 99), "beyond the throttle"
        if name == "b" and self.wanted.state == "Finished":
            assert "a" not in self.jobs or self.jobs["a"][1].finished, "early"
        elif name == "b":
            index = self.wanted.task or int(key[2:])
            assert {f"a-{each}" for each in ([index] if index < 5 else range(5))} <= self.succeeded, "early"

    def fault(self):
        name, kind = self.random.choice("ab"), self.random.choice(["delete", "cancel", "suspend", "suspend"])
        spec, chosen = self.specs[name], self.random.choice([*self.jobs])
        if kind == "delete" and self.jobs[chosen][2]:
            self.put(chosen, None)
        elif kind == "delete" and chosen == "a" and self.random.random() < 0.5:
            for key in sorted(key for key in self.jobs if key[0] == "a"):
                self.put(key, None)
        elif kind == "cancel":
            self.requests[name] = Requests(
                cancel_tasks=self.requests[name].cancel_tasks | {self.random.randrange(8)}
            )
        elif kind == "suspend":
            self.specs[name] = replace(
                spec, run_policy=replace(spec.run_policy, suspend=not spec.run_policy.suspend)
            )


def test_no_task_runs_twice_early_or_beyond_its_throttle():
    outcomes = set()
    for seed in range(500):
        cluster = Cluster(seed)
        rate = cluster.random.choice([0, 0.3, 1.5])
        for step in cluster.random.choices("rtf", [5, 8, rate], k=150):
            if step == "r":
                cluster.reconcile(cluster.random.choice("ab"), faults=True)
            elif step == "t":
                cluster.advance(cluster.random.choice([*cluster.jobs]))
            else:
                cluster.fault()
        cluster.specs = {
            name: replace(spec, run_policy=job().run_policy) for name, spec in cluster.specs.items()
        }
        for _ in range(50):
            for name in "ab":
                cluster.reconcile(name, faults=False)
            for key in [*cluster.jobs]:
                cluster.advance(key)
        status = cluster.jobs["b"][1]
        done, failed, cancelled = (
            indexes.parse(getattr(status.array, each)) for each in ("succeeded", "failed", "cancelled")
        )
        assert status.finished and sorted([*done, *failed, *cancelled]) == [0, 1, 2, 4, 7], seed
        assert {f"b-{index}" for index in done} <= cluster.succeeded, seed
        assert (status.phase == "Succeeded") == (len(done) == 5), seed
        outcomes.add(status.failure and status.failure.reason)
    assert outcomes == {None, "TaskFailed", "Cancelled", "DependencyNeverSatisfied"}


def test_waiting_tasks_are_only_indexes_and_a_final_refusal_ends_them():
    spec = array("a", "1-10000")
    first = decide(spec, JobStatus())
    assert (len(first.create_tasks), first.status.array.waiting, first.create) == (
        MAX_UNSTARTED,
        "33-10000",
        [],
    )
    refused = decide(spec, first.status, create_error=WriteError("AdmissionRefused", "no", True)).status
    assert (refused.phase, refused.failure.message, refused.array.failed) == ("Failed", "no", "1-10000")


def test_another_job_with_a_tasks_name_is_never_taken_for_it():
    spec = array("a", "1")
    todo = decide(spec, decide(spec, JobStatus()).status, others={"a-1": ObservedJob("other", "Succeeded")})
    assert (todo.create_tasks, todo.change_tasks, todo.status.array.creating) == ([], [], "1")
    assert "Another job is named a-1" in todo.status.message


def test_a_task_is_a_job_of_its_own_with_its_index_in_front():
    manifest = parallel_job(["x"], image="i", name="a", array=range(0, 9, 4), env={"A": "b"})
    assert manifest["spec"]["array"] == {"indexes": "0,4,8"}
    task = paralleljob.to_spec(arrays.task(manifest, 4))
    assert (task.name, task.array, task.roles[0].container["env"][0]["value"]) == ("a-4", None, "4")
    with pytest.raises(InvalidJob, match="too long"):
        parallel_job(["x"], image="i", name="a" * 45, array="1-10")
    with pytest.raises(InvalidJob, match="cannot have copies"):
        paralleljob.to_spec(manifest | {"spec": manifest["spec"] | {"files": {"path": "/w"}}})
