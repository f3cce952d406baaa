"""A job's status, as stored in the cluster. It is all the memory that the controller has."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mpibootstrap.model import files
from mpibootstrap.model.spec import JobSpec, Json
from mpibootstrap.protocol import reasons
from mpibootstrap.protocol.report import Report
from mpibootstrap.protocol.summary import Summary

Phase = Literal["Pending", "Starting", "Running", "Restarting", "Suspended", "Succeeded", "Failed"]

# The condition of a job whose attempt goes on as it began, although its spec has changed.
SPEC_NOT_APPLIED = "SpecNotApplied"


@dataclass(frozen=True)
class Condition:
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""
    observed_generation: int | None = None


@dataclass(frozen=True)
class Failure:
    """The first cause of an attempt's end."""

    reason: str
    message: str = ""
    attempt: int = 0
    pod: str = ""
    node: str = ""
    rank: int | None = None
    exit_code: int | None = None
    signal: int | None = None
    output: str = ""


@dataclass(frozen=True)
class Timeline:
    """When the controller saw the present attempt reach each step. Its deadlines count from these."""

    began: str = ""
    # The launcher's pod was seen. It begins the command only once this is stored, and is never made again.
    launcher: str = ""
    # From here on a missing pod is a disruption, and is never made again.
    created: str = ""
    scheduled: str = ""
    addressed: str = ""
    # The launcher was told to let workers go that are still there.
    shrunk: str = ""
    # The first sign of a failure whose cause is not known yet.
    troubled: str = ""
    ended: str = ""
    # It ended before its command could begin, so the next attempt has the same number.
    returned: str = ""
    # Its PodGroup was deleted.
    released: str = ""
    # The job is over and no pod of it can still save files, so its store's Service was deleted.
    saved: str = ""


@dataclass(frozen=True)
class ArrayStatus:
    """The indexes of the tasks in each state, such as 0-9,12."""

    # They have no job yet.
    waiting: str = ""
    # Their jobs are being made, suspended. One that is missing is made again.
    creating: str = ""
    # Their jobs may run, and are never made again. Those of them whose command has begun are also in started.
    active: str = ""
    started: str = ""
    succeeded: str = ""
    failed: str = ""
    cancelled: str = ""
    # For each Corresponding job of startAfter: its tasks that succeeded, a semicolon, and those that failed.
    corresponding: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobStatus:
    phase: Phase = "Pending"
    # One line: what the job waits for, or how it ended.
    message: str = ""
    # Pods whose job container runs, such as "3/4".
    ready: str = ""
    # For kubectl scale: how many nodes of an elastic job run.
    nodes: int | None = None
    exit_code: int | None = None
    # Counts from 0. Each restart and each resume begins a new attempt.
    attempt: int = 0
    restarts: int = 0
    # The restarts that did not use up backoffLimit.
    disruptions: int = 0
    # How often the job gave its pods back before its command began, for another job's sake.
    returns: int = 0
    # Its pods get the agent from an init container, since a node could not mount the agent's image.
    agent_copied: bool | None = None
    # After a restart in place: the attempt whose number the pods, their Secret and the like still have, how
    # often the launcher's container had restarted when this one began, and the node of the last failure.
    pods_attempt: int | None = None
    launcher_restarts: int | None = None
    failed_node: str = ""
    # Since when it has waited, with no pods, in Kueue's queue or for its turn.
    queued_time: str = ""
    # The last known state of each job of startAfter, which may be deleted meanwhile.
    dependencies: tuple[str, ...] = ()
    array: ArrayStatus | None = None
    # The UID of the Workload under which this attempt was admitted.
    workload: str = ""
    # Of the latest attempt that failed. It stays through a restart.
    failure: Failure | None = None
    # The UIDs of the lost pods that restarts has counted and that are not gone yet.
    replacing: tuple[str, ...] = ()
    # Set when pods ran nothing, or a process was killed for memory.
    warning: str = ""
    # Of a finished job's last attempt: all its processes' CPU time, and the largest one's peak memory.
    cpu_seconds: int | None = None
    peak_memory_bytes: int | None = None
    start_time: str = ""
    completion_time: str = ""
    # Of the spec that this attempt's pods were built from.
    spec_hash: str = ""
    timeline: Timeline = Timeline()
    # For a job with files: the state of their store or workspace, and since when.
    store: files.Phase | None = None
    store_time: str = ""
    # What the pod that moves them waits for, and since when it has been waited for.
    store_message: str = ""
    store_wait_time: str = ""
    # Whether the store has a claim that the controller made. None until that is known.
    store_claim: bool | None = None
    # When a finished job's store is removed, with any outputs that were not fetched.
    expiry_time: str = ""
    # The last change that was seen in what clients ask to transfer.
    transfers: str = ""
    transfers_time: str = ""
    # The release of the controller that first acted on the job.
    controller_version: str = ""
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()

    @property
    def final_failure(self) -> Failure | None:
        """failure is the latest attempt's to fail, so a job that succeeded may have one too."""
        return self.failure if self.phase == "Failed" else None

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def attempt_of_pods(self) -> int:
        return self.attempt if self.pods_attempt is None else self.pods_attempt

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)


def to_json(value: JobStatus | ArrayStatus | Failure | Timeline | Condition) -> Json:
    data: Json = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if isinstance(item, ArrayStatus | Failure | Timeline):
            item = to_json(item)
        elif isinstance(item, tuple):
            item = [each if isinstance(each, str) else to_json(each) for each in item]
        if item not in (None, "", [], {}):
            data[camel_case(field.name)] = item
    return data


def from_json(data: Json) -> JobStatus:
    """Ignores fields that a later release added."""
    fields = _known(JobStatus, data)
    if "failure" in fields:
        fields["failure"] = Failure(**_known(Failure, fields["failure"]))
    if "array" in fields:
        tasks = _known(ArrayStatus, fields["array"])
        tasks["corresponding"] = tuple(tasks.get("corresponding", ()))
        fields["array"] = ArrayStatus(**tasks)
    fields["timeline"] = Timeline(**_known(Timeline, fields.get("timeline", {})))
    fields["conditions"] = tuple(
        Condition(**_known(Condition, each)) for each in fields.get("conditions", ())
    )
    fields |= {name: tuple(fields.get(name, ())) for name in ("replacing", "dependencies")}
    return JobStatus(**fields)


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _known(
    shape: type[JobStatus | ArrayStatus | Failure | Timeline | Condition], data: Json
) -> dict[str, Any]:
    names = {camel_case(field.name): field.name for field in dataclasses.fields(shape)}
    return {names[key]: value for key, value in data.items() if key in names and value is not None}


def failure_from_report(job: JobSpec, reporter: int, report: Report, attempt: int) -> Failure:
    """The pod is the one where it happened if the report knows, else the one that reports."""
    index = reporter if report.member is None or report.member >= len(job.members) else report.member
    return Failure(
        report.reason,
        report.message,
        attempt,
        pod=job.members[index].name,
        rank=report.rank,
        exit_code=report.exit_code,
        signal=report.signal,
        output=report.output,
    )


def with_usage(status: JobStatus, pods: Sequence[Summary]) -> JobStatus:
    """The figures never fall, since pods may be deleted."""
    if not pods:
        return status
    cpu = round(sum(each.cpu_milliseconds for each in pods) / 1000)
    return dataclasses.replace(
        status,
        cpu_seconds=max(cpu, status.cpu_seconds or 0),
        peak_memory_bytes=max(status.peak_memory_bytes or 0, *(each.peak_bytes for each in pods)),
    )


def warning_reason(status: JobStatus) -> tuple[str, str]:
    """The type and the reason of the condition for status.warning."""
    if status.warning.startswith(reasons.MEMORY_WARNING):
        return reasons.OUT_OF_MEMORY, "ProcessKilled"
    return reasons.NOT_DISTRIBUTED, "PodsRanNothing"
