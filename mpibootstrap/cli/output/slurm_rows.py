"""Jobs in the words of squeue and sacct. Pure."""

import contextlib
import math
from collections.abc import Iterator, Sequence

from mpibootstrap.batch import start_after
from mpibootstrap.batch.job import id_in
from mpibootstrap.client.backends import tasks
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.remote_exec import batch_settings
from mpibootstrap.errors import InvalidJob
from mpibootstrap.model import arrays, dependencies, requests, resources, times
from mpibootstrap.model.status import ArrayStatus
from mpibootstrap.protocol import indexes, reasons, slurm_syntax, slurm_tables
from mpibootstrap.protocol.batch import Batch
from mpibootstrap.protocol.slurm_tables import Fields

_PHASES = {"Starting": "CONFIGURING", "Running": "RUNNING", "Succeeded": "COMPLETED"}
_ENDS = {
    **dict.fromkeys(reasons.DISRUPTIONS, "NODE_FAIL"),
    **dict.fromkeys((reasons.CANCELLED, reasons.DEPENDENCY_NEVER_SATISFIED), "CANCELLED"),
    **dict.fromkeys((reasons.TIME_LIMIT, reasons.DEADLINE_EXCEEDED), "TIMEOUT"),
    reasons.OUT_OF_MEMORY: "OUT_OF_MEMORY",
    reasons.PREEMPTED: "PREEMPTED",
}
_OWN_REASONS = (reasons.DEPENDENCY, reasons.DEPENDENCY_NEVER_SATISFIED, reasons.BEGIN_TIME)


def of(jobs: Sequence[Job], now: float, one_by_one: bool = False) -> Iterator[tuple[Job, Fields]]:
    """jobs: with the tasks that have one. An array's waiting tasks share a row, unless one_by_one."""
    present = {job.task for job in jobs}
    submitted = {job.name: _submitted(job) for job in jobs if job.is_array}
    for job in jobs:
        if not (job.is_array and job.spec.array):
            # A task's own job is made only when its turn comes.
            yield job, fields(job, now) | (submitted.get(job.task[0], {}) if job.task else {})
            continue
        known = job.status.array or ArrayStatus(waiting=indexes.text(job.spec.array.indexes))
        absent = {index for index in job.spec.array.indexes if (job.name, index) not in present}
        waiting = absent & set().union(*map(indexes.parse, (known.waiting, known.creating, known.active)))
        why = _reason(job)
        held = bool(job.spec.array.parallelism and why == "Resources" and known.active)
        why = "JobArrayTaskLimit" if held else why
        for index in sorted(absent if one_by_one else absent - waiting):
            yield (task := tasks.without_job(job, index)), fields(task, now, why)
        if waiting and not one_by_one:
            row = fields(tasks.without_job(job, min(waiting)), now, why)
            listed = indexes.text(waiting) + f"%{job.spec.array.parallelism}" * bool(
                job.spec.array.parallelism
            )
            number = row["ArrayJobId"]
            row |= _dependency(job)
            yield job, row | {"JobID": f"{number}_[{listed}]", "JobIDRaw": number, "ArrayTaskId": listed}


def fields(job: Job, now: float, why: str = "") -> Fields:
    """why: it waits, where its own status does not tell."""
    status, meta, batch = job.status, job.manifest["metadata"], batch_settings(job)
    notes, failure = meta.get("annotations", {}), status.final_failure
    state = _ENDS.get(failure.reason, "FAILED") if failure else _PHASES.get(status.phase, "PENDING")
    began = status.timeline.scheduled if state != "PENDING" else ""
    hosts, cpus, limit, dependency = [], 0, batch and batch.time_limit, slurm_tables.NO_DEPENDENCY
    # Kubeflow's CRDs let an invalid job in.
    with contextlib.suppress(InvalidJob):
        members = [each for each in job.spec.members if each.role.runs_ranks]
        hosts = [each.name for each in members]
        cpus = sum(math.ceil(resources.cpus(each.role) or 1) for each in members)
        limit = limit or job.spec.run_policy.time_limit_seconds
        dependency = _dependency(job)
    # As Slurm has it, a job that was stopped has no code of its own.
    code = status.exit_code or 1 if state == "FAILED" else 0
    start, end = (times.seconds(each) if each else 0 for each in (began, status.completion_time))
    clock = slurm_tables.of_times(start, end, now, limit or 0)
    return {
        **slurm_tables.of_batch(batch.of_task(job.task[1]) if batch and job.task else batch or Batch()),
        **({} if batch else _names(job)),
        **slurm_tables.of_state(
            state, why or _reason(job) if state == "PENDING" else "None", hosts, cpus, code
        ),
        **({} if began else {"Hosts": "", "NodeList": "None assigned"}),
        **clock,
        "User": notes.get(requests.USER, batch.user if batch else ""),
        "CPUTime": slurm_syntax.clock(cpus * int(clock["ElapsedRaw"])),
        "NTasks": str((batch and batch.ntasks) or len(hosts)),
        "Restarts": str(status.attempt),
        "TotalCPU": slurm_syntax.clock(status.cpu_seconds or 0),
        "MaxRSS": f"{status.peak_memory_bytes >> 10}K" if status.peak_memory_bytes else "",
        **dependency,
        **_submitted(job),
    }


def _submitted(job: Job) -> Fields:
    return {"Submit": slurm_tables.local_time(times.seconds(job.manifest["metadata"]["creationTimestamp"]))}


def _dependency(job: Job) -> Fields:
    """The dependencies that are not met, as Slurm writes them."""
    after, kinds = job.spec.start_after, {state: kind for kind, state in start_after.STATES.items()}
    states = job.status.dependencies or [dependencies.ABSENT] * len(after.jobs)
    awaited = ("?" if after.any_of else ",").join(
        f"{kinds[each.state]}:{id_in(each.job)}{'' if each.task is None else f'_{each.task}'}"
        f"({'failed' if state in dependencies.ENDS else 'unfulfilled'})"
        for each, state in dependencies.open_ones(after, states)
    )
    return {"Dependency": awaited} if awaited else slurm_tables.NO_DEPENDENCY


def _names(job: Job) -> Fields:
    """A job that is no batch job has its name for an ID."""
    array, index = job.task or (job.title, "N/A")
    return {
        "JobID": f"{array}_{index}" if job.task else array,
        "JobIDRaw": job.title,
        "ArrayJobId": array,
        "ArrayTaskId": str(index),
        "JobName": job.task[0] if job.task else job.name,
    }


def _reason(job: Job) -> str:
    obstacle = job.status.condition("Created")
    if job.status.phase == "Suspended" and arrays.HELD not in job.manifest["metadata"].get("annotations", {}):
        return "JobHeldUser"
    return obstacle.reason if obstacle and obstacle.reason in _OWN_REASONS else "Resources"
