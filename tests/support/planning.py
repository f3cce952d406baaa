"""Short ways to state what the planner sees."""

from dataclasses import replace

from mpibootstrap.controller.plan import transitions
from mpibootstrap.controller.plan.planner import plan
from mpibootstrap.controller.plan.pod_state import Exit, PodState
from mpibootstrap.controller.plan.types import Plan, View
from mpibootstrap.model import times
from mpibootstrap.model.spec import ControllerConfig, JobSpec, Role, RunPolicy
from mpibootstrap.model.status import JobStatus, Timeline
from mpibootstrap.protocol.report import Report

T0 = 1_800_000_000.0
UID = "0b1e5f1c-1111-2222-3333-444455556666"
CONFIG = ControllerConfig("agent:1")


def job(nodes=3, *, image="mpi:1", command=("mpirun", "app"), pod=None, fields=None, **policy) -> JobSpec:
    container = {"name": "main", "image": image, **({"command": list(command)} if command else {})}
    role = Role("node", {"spec": {"containers": [container], **(pod or {})}}, nodes, "j")
    identity = ("mpibootstrap.dev/v1alpha1", "ParallelJob", "j", "ns", UID)
    return JobSpec(*identity, (role,), run_policy=RunPolicy(**policy), **(fields or {}))


def pending(member, **changes) -> PodState:
    return replace(PodState(f"j-{member}", f"uid-{member}", UID, 0, member, grace=10), **changes)


def live(member, **changes) -> PodState:
    placed = pending(member, node=f"n{member}", address=f"10.0.0.{member}", phase="Running", has_logs=True)
    return replace(
        placed, **{"running": True, "started": True, "addresses": "told", "recorded": "0 0", **changes}
    )


def ended(
    pod: PodState, code, report: Report | None = None, at=T0, reason="", text="", **changes
) -> PodState:
    end = Exit("main", code, reason, at, report, text)
    phase = "Failed" if code else "Succeeded"
    return replace(pod, **{"running": False, "started": False, "exit": end, "phase": phase, **changes})


def status_of(spec: JobSpec, phase="Running", **changes) -> JobStatus:
    """Of an attempt that reached this phase at T0."""
    at = times.exact_stamp(T0)
    later = {} if phase == "Pending" else {"scheduled": at, "addressed": at}
    begun = transitions.begin(spec, JobStatus(), T0)
    return replace(
        begun,
        phase=phase,
        timeline=Timeline(began=at, launcher=at, created=at, **later),
        observed_generation=1,
        **changes,
    )


def decide(spec: JobSpec, status: JobStatus, pods=(), after=0.0, config=CONFIG, generation=1, **view) -> Plan:
    return plan(spec, View(status, generation, list(pods), **view), T0 + after, config)


def writes(todo: Plan, status: JobStatus) -> list[str]:
    kinds = (
        "deletions",
        "create",
        "addresses",
        "recorded",
        "release_pod_group",
        "remove_finalizers",
        "delete_job",
    )
    return [kind for kind in kinds if getattr(todo, kind)] + ["status"] * (todo.status != status)


def names(pods) -> list[str]:
    return [pod.name for pod in pods]
