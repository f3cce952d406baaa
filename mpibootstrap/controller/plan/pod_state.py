"""What the planner knows of a pod: a small digest, made once for each change."""

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

from mpibootstrap.kinds.registry import kind_of
from mpibootstrap.model import kueue, names, pods, podstatus, resources, store, times, transfer_pod
from mpibootstrap.model.spec import DEFAULT_GRACE_SECONDS, Json
from mpibootstrap.protocol import layout, report, summary

# When the controller stopped a pod that it keeps for its logs.
STOPPED_ANNOTATION = "mpibootstrap.dev/stopped-at"


class Note(NamedTuple):
    """Kubernetes' own words for a state."""

    reason: str
    message: str = ""


class Exit(NamedTuple):
    container: str
    code: int
    reason: str
    time: float
    report: report.Report | None
    # The termination message where it is no report: most often the last lines of the log.
    text: str
    used: summary.Summary | None = None


class Blocked(NamedTuple):
    """A container that cannot start."""

    container: str
    image: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class PodState:
    name: str
    uid: str
    # The UID of its controller.
    owner: str
    attempt: int
    member: int
    returns: int = 0
    grace: int = 30
    priority: int = 0
    requests: tuple[tuple[str, float], ...] = ()
    node: str = ""
    address: str = ""
    phase: str = "Pending"
    unscheduled: Note | None = None
    blocked: Blocked | None = None
    # From its Events, so the planner adds it.
    obstacle: Note | None = None
    # The init container that runs now, and the one that failed.
    initializing: str = ""
    init_exit: Exit | None = None
    # Whether any of the user's containers ever ran, and so may have logs.
    has_logs: bool = False
    # These four are about the job's container.
    running: bool = False
    running_since: float = 0
    started: bool = False
    exit: Exit | None = None
    # Where the kubelet restarts containers: how often in all. How the job's own ended, and how often.
    restarts: int = 0
    last_exit: Exit | None = None
    own_restarts: int = 0
    # Its probes pass.
    ready: bool = False
    # Why the kubelet failed the whole pod.
    rejection: Note | None = None
    disruption: Note | None = None
    # The node controller took back the readiness that the kubelet had reported.
    node_silent: bool = False
    # Its node went down between making a container and starting it, so the kubelet leaves it Pending.
    never_starts: bool = False
    # What the launcher has been told.
    addresses: str = ""
    recorded: str = ""
    mounts_agent: bool = False
    stopped_at: float | None = None
    deleted_at: float | None = None
    # Deleted with no grace period left, so that only a finalizer keeps it.
    forced: bool = False
    # Kueue made a Workload for the pod itself, and keeps it with a finalizer.
    held_by_kueue: bool = False
    gates_to_lift: tuple[str, ...] = ()
    # Of a store.
    on_claim: bool = False

    @property
    def over(self) -> bool:
        """No container of it runs or will."""
        return self.phase in ("Succeeded", "Failed")


def job_key(pod: Json) -> tuple[str, str]:
    """Jobs of different kinds may share a name."""
    name = pod["metadata"].get("labels", {}).get(names.JOB_LABEL, "").removesuffix(transfer_pod.LABEL_SUFFIX)
    return pod["metadata"]["namespace"], kind_of(controller_of(pod).get("kind", "")).title(name)


def controller_of(obj: Json) -> Json:
    return next((each for each in obj["metadata"].get("ownerReferences", ()) if each.get("controller")), {})


def digest(obj: Json) -> PodState:
    """Anyone may label a pod, so this takes any labels and annotations without raising."""
    meta, spec, status = obj["metadata"], obj["spec"], obj.get("status", {})
    labels, annotations = meta.get("labels", {}), meta.get("annotations", {})
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    inits, containers = status.get("initContainerStatuses", []), status.get("containerStatuses", [])
    main = podstatus.container(obj, podstatus.main_container(obj))
    sidecars = {each["name"] for each in spec.get("initContainers", ()) if each.get("restartPolicy")}
    steps = [each for each in inits if each["name"] not in sidecars]
    return PodState(
        meta["name"],
        meta["uid"],
        controller_of(obj).get("uid", ""),
        _number(labels.get(names.ATTEMPT_LABEL, "")),
        _number(labels.get(names.MEMBER_LABEL, "")),
        returns=_number(labels.get(names.RETURNS_LABEL, "0")),
        priority=spec.get("priority", 0),
        requests=_shared(tuple((name, float(each)) for name, each in resources.pod_requests(spec).items())),
        gates_to_lift=kueue.gates_to_lift(obj),
        grace=spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS),
        node=spec.get("nodeName", ""),
        address=status.get("podIP", ""),
        phase=status.get("phase", "Pending"),
        unscheduled=None if spec.get("nodeName") else _unscheduled(obj, conditions.get("PodScheduled", {})),
        blocked=next(filter(None, map(_blocked, (*inits, main, *containers))), None),
        initializing=next((each["name"] for each in steps if "running" in each.get("state", {})), ""),
        init_exit=next((end for end in map(_exit, steps) if end and end.code), None),
        has_logs=any(
            each.get("containerID") for each in (*inits, *containers) if each["name"] != names.INIT_CONTAINER
        ),
        running="running" in main.get("state", {}),
        running_since=_time(main.get("state", {}).get("running", {}).get("startedAt")),
        started=bool(main.get("started")),
        exit=_exit(main),
        restarts=sum(each.get("restartCount", 0) for each in (*inits, *containers)),
        own_restarts=main.get("restartCount", 0),
        last_exit=_exit(main, "lastState"),
        ready=conditions.get("Ready", {}).get("status") == "True",
        rejection=note(status) if status.get("phase") == "Failed" and status.get("reason") else None,
        disruption=_disruption(conditions),
        node_silent=_node_silent(spec, conditions),
        never_starts=_never_starts(spec, conditions, [*inits, *containers]),
        addresses=annotations.get(layout.ADDRESSES_ANNOTATION, ""),
        recorded=annotations.get(layout.RECORDED_ANNOTATION, ""),
        mounts_agent=pods.mounts_agent(spec),
        stopped_at=_stopped_at(annotations),
        deleted_at=_deleted_at(meta),
        forced=meta.get("deletionGracePeriodSeconds") == 0,
        held_by_kueue=kueue.FINALIZER in meta.get("finalizers", ()),
        on_claim=any(
            each["name"] == store.DATA_VOLUME and "persistentVolumeClaim" in each
            for each in spec.get("volumes", ())
        ),
    )


@functools.lru_cache(256)
def _shared(requests: tuple[tuple[str, float], ...]) -> tuple[tuple[str, float], ...]:
    """One copy for all the pods of a job."""
    return requests


def _number(label: str) -> int:
    return int(label) if label.isdecimal() else -1


def _time(stamp: str | None) -> float:
    return times.seconds(stamp) if stamp else 0


def _line(text: str) -> str:
    return " ".join(report.printable(text).split())[:600]


def note(source: Json) -> Note:
    return Note(source.get("reason", ""), _line(source.get("message", "")))


def _unscheduled(pod: Json, condition: Json) -> Note | None:
    if gates := [gate["name"] for gate in pod["spec"].get("schedulingGates", ())]:
        theirs = [gate for gate in gates if gate not in kueue.gates_to_lift(pod)]
        return Note("SchedulingGated", _line("held by " + ", ".join(theirs))) if theirs else None
    return note(condition) if condition.get("reason") else None


def _blocked(container: Json) -> Blocked | None:
    waiting = container.get("state", {}).get("waiting", {})
    if waiting.get("reason", podstatus.ORDINARY_WAITS[0]) in podstatus.ORDINARY_WAITS:
        return None
    return Blocked(container["name"], container.get("image", ""), *note(waiting))


def _exit(container: Json, state: str = "state") -> Exit | None:
    end = container.get(state, {}).get("terminated")
    if end is None:
        return None
    message = end.get("message", "")
    decoded = report.decode(message)
    text = "" if decoded else report.printable(message)[-report.MAX_BYTES :]
    time = _time(end.get("finishedAt"))
    used = summary.decode(message, with_ranks=False)
    return Exit(container["name"], end.get("exitCode", 0), end.get("reason", ""), time, decoded, text, used)


def _disruption(conditions: Json) -> Note | None:
    # The second is Kueue's, and the first to say why when Kueue preempts.
    found = (conditions.get(kind, {}) for kind in ("DisruptionTarget", "TerminationTarget"))
    return next((note(each) for each in found if each.get("status") == "True"), None)


def _node_silent(spec: Json, conditions: Json) -> bool:
    ready, containers = (conditions.get(kind, {}).get("status") for kind in ("Ready", "ContainersReady"))
    gates = (conditions.get(gate["conditionType"], {}) for gate in spec.get("readinessGates", ()))
    return (ready, containers) == ("False", "True") and all(gate.get("status") == "True" for gate in gates)


def _never_starts(spec: Json, conditions: Json, containers: list[Json]) -> bool:
    no_sandbox = conditions.get("PodReadyToStartContainers", {}).get("status") == "False"
    created = any(each.get("containerID") and each.get("state") == {"waiting": {}} for each in containers)
    return spec.get("restartPolicy") == "Never" and no_sandbox and created


def _stopped_at(annotations: Json) -> float | None:
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return times.seconds(annotations[STOPPED_ANNOTATION])
    return None


def _deleted_at(meta: Json) -> float | None:
    """When deletion was asked for. The timestamp itself is the end of the grace period."""
    if not meta.get("deletionTimestamp"):
        return None
    return times.seconds(meta["deletionTimestamp"]) - int(meta.get("deletionGracePeriodSeconds", 0))
