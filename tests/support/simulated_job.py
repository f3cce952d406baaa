"""A job, its pods and a controller with stale caches, lost writes and crashes, for random walks."""

import itertools
import random
from dataclasses import replace

from mpibootstrap.controller.plan.planner import plan
from mpibootstrap.controller.plan.pod_state import Note
from mpibootstrap.controller.plan.types import View
from mpibootstrap.model import status as statuses
from mpibootstrap.model.requests import Requests
from mpibootstrap.model.spec import ControllerConfig
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, ended, job, pending, writes


class World:
    """One gang, its pods and their agents. Every step checks what must always hold."""

    faults = ("delete", "evict", "lose", "crash", "oom", "suspend", "suspend", "outage")

    def __init__(self, seed: int) -> None:
        self.random = pick = random.Random(seed)
        self.policy = {
            "backoff_limit": pick.choice([0, 1, 3]),
            "disruption_limit": pick.choice([0, 2, 10]),
            "clean_pod_policy": pick.choice(["None", "Running", "All"]),
            "startup_timeout_seconds": pick.choice([60, 900]),
        }
        self.config = ControllerConfig("agent:1", gang_scheduler=pick.choice(["", "volcano"]))
        self.spec, self.generation = self.job(pick.randint(1, 4), **self.policy), 1
        self.status, self.pods, self.now = statuses.JobStatus(), {}, T0
        self.serial, self.requests = itertools.count(), Requests()
        # What the caches may show: any earlier state, each on its own.
        self.job_history, self.pod_history, self.departed = [self.stored()], [[]], []
        self.secrets, self.built_from, self.lost = {}, {}, set()
        self.commands, self.completed, self.forgot = [], False, False

    def job(self, nodes, **settings):
        return job(nodes, **settings)

    def may_delete(self, pod) -> bool:
        """While its attempt goes on."""
        return False

    def stored(self):
        return self.spec, self.generation, self.status, self.requests

    def record(self) -> None:
        if self.stored() != self.job_history[-1]:
            self.job_history.append(self.stored())
        self.pod_history.append(list(self.pods.values()))
        members = [pod for pod in self.pods.values() if pod.member >= 0]
        assert len({pod.attempt for pod in members if not pod.over}) <= 1, "two live attempts"
        for attempt in {pod.attempt for pod in members}:
            sources = {self.built_from[pod.uid] for pod in self.pods.values() if pod.attempt == attempt}
            assert len(sources) == 1, "the keys or the spec changed within an attempt"
        assert len(set(self.commands)) == len(self.commands), "the command ran twice in one attempt"

    def look(self, stored, pods):
        spec, generation, status, requests = stored
        return plan(
            spec,
            View(status, generation, pods, list(self.departed), requests=requests),
            self.now,
            self.config,
        )

    def reconcile(self, faults: bool):
        def cached(history):
            return self.random.choice(history[-self.random.choice([1, 1, 3, 1000]) if faults else -1 :])

        stored = cached(self.job_history)
        todo = self.look(stored, cached(self.pod_history))
        if todo.confirm:
            stored = self.stored()
            todo = self.look(stored, list(self.pods.values()))
        for write in self.writes_of(stored, todo):
            if faults and self.random.random() < 0.05:
                if self.random.random() < 0.2:
                    self.departed, self.forgot = [], True
                return None
            if faults and self.random.random() < 0.2:
                self.random.choice([self.progress, self.progress, self.fault])()
            if write() is False:
                break
            self.record()
        return writes(todo, stored[2])

    def writes_of(self, stored, todo):
        if todo.status != stored[2]:
            yield lambda: self.write_status(stored, todo.status)
        if todo.addresses:
            yield lambda: self.change(todo.addresses[0], addresses=todo.addresses[1])
        if todo.recorded:
            yield lambda: self.change(todo.recorded[0], recorded=todo.recorded[1])
        for pod in todo.deletions.delete:
            yield lambda pod=pod: self.delete_by_controller(pod)
        for pod in todo.deletions.stop:
            yield lambda pod=pod: self.change(pod, stopped_at=self.now)
        for pod in todo.deletions.force:
            yield lambda pod=pod: self.remove(pod)
        if todo.create and todo.first:
            yield lambda: self.secrets.setdefault(todo.status.attempt_of_pods, object())
        for member in todo.create:
            yield lambda member=member: self.create(member, todo.status.attempt_of_pods, stored[0])

    def write_status(self, stored, new) -> bool:
        if stored != self.stored():
            return False
        old = self.status
        assert statuses.from_json(statuses.to_json(new)) == new
        assert new.attempt >= old.attempt
        if old.finished:
            outcome = ("phase", "exit_code", "failure", "attempt", "completion_time")
            assert all(getattr(old, name) == getattr(new, name) for name in outcome), "a finished job changed"
        assert self.completed or new.phase != "Succeeded", "a success was made up"
        assert self.within_limits(new), "it restarted too often"
        self.status = new
        return True

    def within_limits(self, status) -> bool:
        failures = status.restarts - status.disruptions
        return (
            failures <= self.policy["backoff_limit"] and status.disruptions <= self.policy["disruption_limit"]
        )

    def create(self, member, attempt, spec) -> None:
        assert not self.status.finished and attempt == self.status.attempt_of_pods
        if member.name not in self.pods:
            pod = pending(member.index, name=member.name, uid=f"u{next(self.serial)}", attempt=attempt)
            self.pods[pod.name] = pod
            self.built_from[pod.uid] = (self.secrets[attempt], repr(spec.roles[0].template))

    def current(self, pod):
        found = self.pods.get(pod.name)
        return found if found and found.uid == pod.uid else None

    def change(self, pod, **changes) -> None:
        if pod := self.current(pod):
            self.pods[pod.name] = replace(pod, **changes)

    def delete_by_controller(self, pod) -> None:
        working = (
            self.current(pod) or pod
        ).attempt == self.status.attempt_of_pods and not self.status.timeline.ended
        assert not (working and self.current(pod)) or self.may_delete(self.current(pod)), (
            "deleted a working pod"
        )
        self.delete(pod)

    def delete(self, pod, **changes) -> None:
        if (pod := self.current(pod)) and pod.deleted_at is None:
            self.change(pod, deleted_at=self.now, **changes)
            if pod.over or not pod.node:
                self.remove(pod)

    def remove(self, pod) -> None:
        if pod := self.current(pod):
            self.departed.append(self.pods.pop(pod.name))

    def end(self, pod, code, reason, member=None, **details) -> None:
        report = Report(reason, member=member) if reason else None
        self.pods[pod.name] = ended(pod, code, report, self.now, **details)

    def progress(self) -> None:
        if self.pods:
            self.advance(self.random.choice(list(self.pods.values())))
        self.record()

    def advance(self, pod) -> None:
        """What the scheduler, the kubelet or the agent does next with this pod."""
        if pod.uid in self.lost:
            self.change(pod, node_silent=pod.running)
        elif pod.over:
            if pod.deleted_at is not None:
                self.remove(pod)
        elif pod.deleted_at is not None or pod.stopped_at is not None:
            self.end(pod, 143, "Terminated", pod.member)
        elif not pod.node:
            self.change(pod, node="node")
        elif not pod.running:
            self.change(
                pod, running=True, has_logs=True, phase="Running", address="a", running_since=self.now
            )
        else:
            self.work(pod, {each.member: each for each in self.pods.values() if each.attempt == pod.attempt})

    def absent(self, members, peers):
        return [n for n in members if n not in peers or not peers[n].running or peers[n].uid in self.lost]

    def needed(self, launcher):
        """The members without which the launcher cannot go on."""
        return range(len(self.spec.members))

    def work(self, pod, peers) -> None:
        absent = self.absent(self.needed(pod) if pod.member == 0 else [0], peers)
        if pod.member > 0:
            if pod.attempt in self.commands and absent:
                told = 0 in peers and peers[0].exit and peers[0].exit.report
                self.end(pod, *((0, "Released") if told else (1, "LauncherLost")))
        elif not pod.started:
            # DNS gives the addresses too, but only the annotation gives an elastic job's size.
            if pod.recorded and (pod.addresses or not self.spec.elastic) and not absent:
                # A crash can lose the result of a launcher that was deleted just as it finished.
                assert self.forgot or not self.completed, "the command ran again after it had completed"
                self.commands.append(pod.attempt)
                self.change(pod, started=True)
        elif absent:
            self.end(pod, 1, "PeerLost", absent[0])
        elif self.random.random() < 0.2:
            self.completed = True
            self.end(pod, 0, "Completed")

    def fault(self) -> None:
        pod = self.random.choice([*self.pods.values(), None])
        kind = self.random.choice(self.faults)
        if kind == "suspend" and not self.status.finished:
            # A resume may come with an edit.
            image = self.spec.roles[0].container["image"]
            nodes, suspend = len(self.spec.members), not self.spec.run_policy.suspend
            if not suspend and self.random.random() < 0.5:
                image, nodes = f"mpi:{next(self.serial)}", self.random.randint(1, 4)
            self.spec = self.job(nodes, image=image, suspend=suspend, **self.policy)
            self.generation += 1
        elif kind == "outage":
            self.outage()
        elif kind == "resize" and not self.status.finished:
            kept = {"image": self.spec.roles[0].container["image"], "suspend": self.spec.run_policy.suspend}
            self.spec = self.job(self.random.randint(1, 4), **kept, **self.policy)
            self.generation += 1
        elif pod and kind in ("delete", "evict"):
            self.delete(pod, disruption=Note("EvictionByEvictionAPI") if kind == "evict" else None)
        elif pod and kind == "lose" and pod.node:
            self.lost.add(pod.uid)
        elif pod and pod.running and pod.uid not in self.lost and kind in ("crash", "oom"):
            self.end(pod, 137, "" if kind == "oom" else "RankFailed")
        self.record()

    def outage(self) -> None:
        """With no controller, the pods run on and are then all deleted."""
        for _ in range(12):
            self.progress()
        for pod in [pod for pod in self.pods.values() if pod.member >= 0]:
            self.remove(pod)
        self.departed, self.forgot = [], True

    def storm(self) -> None:
        rate = self.random.choice([0.2, 1, 3])
        for _ in range(150):
            self.now += self.random.choice([0, 0, 0.25, 1, 4])
            step = self.random.choices(
                [lambda: self.reconcile(True), self.progress, self.fault], [8, 10, rate]
            )
            step[0]()

    def calm(self) -> None:
        if self.spec.run_policy.suspend and not self.status.finished:
            self.spec = replace(self.spec, run_policy=replace(self.spec.run_policy, suspend=False))
            self.generation += 1
        for _ in range(400):
            self.now += 5
            for pod in list(self.pods.values()):
                # Kubernetes evicts from a lost node in the end.
                if pod.uid in self.lost and self.random.random() < 0.1:
                    self.delete(pod, disruption=Note("DeletionByTaintManager"))
                if pod := self.current(pod):
                    self.advance(pod)
            self.record()
            self.reconcile(False)
            if self.status.finished and all(p.over and p.deleted_at is None for p in self.pods.values()):
                return
