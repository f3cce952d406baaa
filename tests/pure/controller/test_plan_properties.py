"""The planner against random event orders, stale views, lost writes and controller crashes."""

import itertools
from dataclasses import replace

import pytest

from mpibootstrap.controller.plan import tallies
from mpibootstrap.controller.plan.pod_state import Blocked
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.model import transfer_pod
from mpibootstrap.model.files import Files
from mpibootstrap.model.requests import Requests
from mpibootstrap.model.spec import MAX_NODES, Elastic, Kubeflow
from tests.support import kubeflow
from tests.support.planning import UID, job, pending
from tests.support.simulated_job import World


class ElasticWorld(World):
    faults = (*World.faults, "resize", "resize")

    def job(self, nodes, **settings):
        return job(
            nodes,
            fields={"launch": "Torchrun", "pod_policy": "Elastic", "elastic": Elastic(1, 4)},
            **settings,
        )

    def may_delete(self, pod) -> bool:
        # A stale view may still have a smaller size.
        smallest = min(len(spec.members) for spec, *_ in self.job_history)
        return pod.member > 0 and (pod.member >= smallest or not pod.running or pod.uid in self.lost)

    def needed(self, launcher):
        return []


class ResizableWorld(ElasticWorld):
    def job(self, nodes, **settings):
        fields = {
            "kubeflow": Kubeflow("MPIJob"),
            "pod_policy": "Resizable",
            "elastic": Elastic(nodes, MAX_NODES),
        }
        return job(nodes, fields=fields, **settings)

    def needed(self, launcher):
        return [member for member, address in enumerate(launcher.addresses.split(",")) if address]

    def work(self, pod, peers) -> None:
        launcher = peers.get(0)
        if launcher and launcher.started and pod.member >= len(launcher.addresses.split(",")):
            if pod.member >= len(self.spec.members):
                self.end(pod, 0, "Released")
        else:
            super().work(pod, peers)


class PerPodWorld(World):
    faults = ElasticWorld.faults

    def job(self, nodes, **settings):
        spec = job(
            nodes,
            fields={"launch": "EveryNode", "pod_policy": "PerPod", "kubeflow": Kubeflow("PyTorchJob")},
            **settings,
        )
        return replace(spec, roles=(replace(spec.roles[0], name="master", restart_policy="ExitCode"),))

    def may_delete(self, pod) -> bool:
        return pod.over or pod.member >= min(len(spec.members) for spec, *_ in self.job_history)

    def within_limits(self, status) -> bool:
        """Pods that are lost together all count."""
        spent = status.restarts - status.disruptions >= max(self.policy["backoff_limit"], 1)
        return status.finished or not (spent or status.disruptions > self.policy["disruption_limit"])

    def end(self, pod, code, reason, member=None, **details) -> None:
        super().end(pod, code, "", **details)

    def work(self, pod, peers) -> None:
        if self.random.random() < 0.1:
            self.completed |= pod.member == 0
            self.end(pod, 0, "")


class ReusedPodsWorld(World):
    """restartMode: InPlace. The kubelet starts the launcher's container again, and workers stay."""

    def __init__(self, seed) -> None:
        # By UID, the attempt whose ranks run in each pod.
        self.ranks = {}
        super().__init__(seed)

    def job(self, nodes, **settings):
        return job(nodes, restart_mode="InPlace", **settings)

    def end(self, pod, code, reason, member=None, **details) -> None:
        super().end(pod, code, reason, member, **details)
        self.ranks.pop(pod.uid, None)
        if pod.member == 0 and code and pod.deleted_at is None and pod.stopped_at is None:
            self.change(pod, phase="Running")

    def advance(self, pod) -> None:
        stays = pod.deleted_at is None and pod.stopped_at is None and pod.uid not in self.lost
        if stays and pod.exit and not pod.over:
            self.change(
                pod, exit=None, last_exit=pod.exit, blocked=Blocked("main", "", "CrashLoopBackOff", "")
            )
        elif stays and pod.blocked:
            self.change(pod, blocked=None, running=True, own_restarts=pod.own_restarts + 1)
        else:
            super().advance(pod)

    def work(self, pod, peers) -> None:
        absent, launcher = self.absent(self.needed(pod), peers), peers.get(0)
        attempt, _, restarts = pod.recorded.partition(" ")
        if pod.member > 0:
            if launcher and launcher.phase == "Succeeded" and pod.uid in self.ranks:
                self.end(pod, 0, "Released")
            elif (
                not launcher
                or launcher.uid in self.lost
                or self.ranks.get(launcher.uid) != self.ranks.get(pod.uid)
            ):
                self.ranks.pop(pod.uid, None)
        elif not pod.started:
            free = not absent and all(each.uid not in self.ranks for each in peers.values())
            if restarts and int(restarts) >= pod.own_restarts and free:
                assert self.forgot or not self.completed, "the command ran again after it had completed"
                assert int(attempt) <= self.status.attempt
                self.commands.append(int(attempt))
                self.ranks |= {each.uid: int(attempt) for each in peers.values()}
                self.change(pod, started=True)
        elif gone := [n for n in self.needed(pod) if n in absent or peers[n].uid not in self.ranks]:
            self.end(pod, 1, "PeerLost", gone[0])
        elif self.random.random() < 0.2:
            self.completed = True
            self.end(pod, 0, "Completed")


class ServedDirectly:
    """A job from its Kubeflow manifest, whose status is stored in that kind's form."""

    def job(self, nodes, image="mpi:1", **policy):
        self.manifest = self.kubeflow_job(nodes, image) | {"metadata": {"name": "j", "uid": UID}}
        self.kind = KUBEFLOW[self.manifest["kind"]]
        return replace(self.kind.to_spec(self.manifest), run_policy=job(**policy).run_policy)

    def write_status(self, stored, new) -> bool:
        finished, old = self.status.finished, getattr(self, "theirs", {})
        if not super().write_status(stored, new):
            return False

        def write(status):
            obj = self.manifest | {"status": status}
            return self.kind.new_status(
                obj, self.spec, new, lambda: tallies.by_role(self.spec, self.pods.values()), "now"
            )

        self.theirs = write(old)
        obj = {"status": self.theirs}
        assert self.kind.status(obj) == new, "the controller would forget something"
        assert write(self.theirs) is None, "the same status would be written again"
        told = {kind for kind in ("Running", "Suspended", "Succeeded", "Failed") if kubeflow.holds(obj, kind)}
        assert told <= {new.phase} and (told or new.phase not in ("Suspended", "Succeeded", "Failed"))
        assert not finished or old["replicaStatuses"] == self.theirs["replicaStatuses"], (
            "final counts changed"
        )
        return True


class MPIJobWorld(ServedDirectly, ResizableWorld):
    def kubeflow_job(self, nodes, image):
        return kubeflow.mpijob("j", kubeflow.role(image, command=["mpirun"]), kubeflow.role(image, nodes))


class PyTorchJobWorld(ServedDirectly, PerPodWorld):
    def kubeflow_job(self, nodes, image):
        return kubeflow.pytorchjob("j", image, nodes - 1, restart="ExitCode", command=["train"])


class StoreWorld(World):
    """A gang with copies of its folder, a store that may be lost too, and a client that uploads."""

    files = Files("/w", keep_seconds=200, upload_timeout_seconds=300)
    faults = (*World.faults, "none", "none")

    def job(self, nodes, **settings):
        return job(nodes, fields={"files": self.files}, **settings)

    def writes_of(self, stored, todo):
        yield from super().writes_of(stored, todo)
        if todo.files.create:
            yield lambda: self.create_files_pod(todo.files)

    def create_files_pod(self, step) -> None:
        name = transfer_pod.name(self.spec)
        pod = pending(-1, name=name, uid=f"u{next(self.serial)}", attempt=-1, on_claim=bool(step.claim))
        self.pods.setdefault(name, pod)

    def create(self, member, attempt, spec) -> None:
        assert self.requests.uploaded, "a pod was made before its files were there"
        super().create(member, attempt, spec)

    def delete_by_controller(self, pod) -> None:
        healthy = pod.member < 0 and (now := self.current(pod)) and now.started and now.deleted_at is None
        only_copy = healthy and not (self.files.claim_name or self.files.workspace)
        assert not only_copy or self.status.store in ("Expired", "Lost"), "the only copy was deleted"
        super().delete_by_controller(pod)

    def end(self, pod, code, reason, member=None, **details) -> None:
        # The kubelet starts a store's container again.
        if pod.member >= 0 or pod.deleted_at is not None:
            super().end(pod, code, reason, member, **details)

    def work(self, pod, peers) -> None:
        if pod.member >= 0:
            super().work(pod, peers)
        elif self.status.store == "Uploading":
            self.requests = Requests(uploaded=True)
            self.change(pod, started=True)
        elif self.files.claim_name or any(each.running and each.member >= 0 for each in self.pods.values()):
            self.change(pod, started=True)


class ClaimWorld(StoreWorld):
    files = replace(StoreWorld.files, claim_name="c")


class WorkspaceWorld(StoreWorld):
    files = replace(StoreWorld.files, workspace="w")


@pytest.mark.parametrize(
    ("kind", "block"),
    [
        *((World, block) for block in range(6)),
        *itertools.product((ElasticWorld, ResizableWorld, PerPodWorld, ReusedPodsWorld), range(2)),
        *((kind, 0) for kind in (MPIJobWorld, PyTorchJobWorld, StoreWorld, ClaimWorld, WorkspaceWorld)),
    ],
)
def test_any_order_of_events_ends_once_and_settles(kind, block):
    outcomes = set()
    for seed in range(block * 100, block * 100 + 100):
        world = kind(seed)
        try:
            world.storm()
            world.calm()
            assert world.status.finished, "the job hangs"
            assert all(pod.over for pod in world.pods.values()), "a pod outlived the job"
            for _ in range(3):
                world.now += 100
                world.reconcile(False)
            world.now += 10**6
            assert world.reconcile(False) == [], "a settled job caused a write"
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}\n{world.status}\n{world.pods}") from error
        outcomes.add((world.status.phase, world.status.attempt > 0))
    # Or the walk would prove little.
    assert outcomes == set(itertools.product(("Succeeded", "Failed"), (False, True)))
