"""The steps from one status to the next."""

import hashlib
import json
from dataclasses import asdict, astuple, replace

from mpibootstrap.controller.plan import restart_budget
from mpibootstrap.controller.plan.outcomes import Outcome
from mpibootstrap.model import times
from mpibootstrap.model.spec import JobSpec
from mpibootstrap.model.status import Failure, JobStatus, Timeline
from mpibootstrap.protocol import reasons


def spec_hash(job: JobSpec) -> str:
    """Of what pods are built from. Jobs carry it through upgrades: add a field only when it is set."""
    roles = [
        (role.name, 0 if job.elastic or job.kubeflow else role.count, role.template) for role in job.roles
    ]
    rest: list[object] = [
        job.num_proc_per_node,
        job.ssh_port,
        job.pinned_host_key,
        job.inject_agent,
        job.strict_placement,
    ]
    rest += [job.launch, job.backend, job.master_port]
    if any(limits := (job.setup, job.run_policy.time_limit_seconds, job.run_policy.stall_timeout_seconds)):
        rest.append(limits)
    rest += ["InPlace"] * job.reuses_pods
    if job.kubeflow:
        rest.append({name: value for name, value in asdict(job.kubeflow).items() if value})
    else:
        rest.append(str(job.elastic and astuple(job.elastic)))
    return hashlib.sha256(json.dumps([roles, rest, job.isolate], sort_keys=True).encode()).hexdigest()[:16]


def begin(job: JobSpec, status: JobStatus, now: float, workload: str = "") -> JobStatus:
    # A program that resumes when it sees a restart must not see one for pods that never ran it.
    again = bool(status.timeline.returned) and status.spec_hash == spec_hash(job)
    return replace(
        status,
        phase="Pending",
        attempt=status.attempt + bool(status.timeline.began and not again),
        returns=status.returns + again,
        workload=workload,
        queued_time="",
        exit_code=None,
        warning="",
        replacing=(),
        pods_attempt=None,
        launcher_restarts=None,
        failed_node="",
        start_time=status.start_time or times.stamp(now),
        spec_hash=spec_hash(job),
        timeline=Timeline(began=times.exact_stamp(now)),
    )


def mark(status: JobStatus, step: str, now: float) -> JobStatus:
    """Notes the time of a step, unless it has one."""
    if getattr(status.timeline, step):
        return status
    return replace(status, timeline=replace(status.timeline, **{step: times.exact_stamp(now)}))


def suspend(status: JobStatus, now: float) -> JobStatus:
    # As with a batch Job, activeDeadlineSeconds counts afresh from the resume.
    status = replace(
        status, phase="Suspended", message="Suspended", start_time="", queued_time="", exit_code=None
    )
    return mark(status, "ended", now) if status.timeline.began else status


def give_back(status: JobStatus, why: str, now: float) -> JobStatus:
    """Ends an attempt whose command has not begun."""
    return replace(mark(mark(status, "ended", now), "returned", now), phase="Pending", message=why)


def requeue(status: JobStatus, failure: Failure, now: float) -> JobStatus:
    return replace(mark(status, "ended", now), phase="Pending", message=failure.message, failure=failure)


def resume(status: JobStatus, now: float) -> JobStatus:
    return replace(status, phase="Pending", start_time=times.stamp(now))


def conclude(job: JobSpec, status: JobStatus, outcome: Outcome, code: int | None, now: float) -> JobStatus:
    """Ends the attempt, and the job too unless the policy allows a restart. code is the launcher's."""
    status = replace(mark(status, "ended", now), warning=outcome.warning)
    finished = replace(status, completion_time=times.stamp(now), queued_time="")
    if (failure := outcome.failure) is None:
        return replace(finished, phase="Succeeded", exit_code=0, message="Completed")
    if failure.reason == reasons.REQUEUED and not outcome.final:
        return replace(requeue(status, failure, now), exit_code=None)
    if failure.reason == reasons.SETUP_FAILED:
        code = failure.exit_code
    disrupted, headline = failure.reason in reasons.DISRUPTIONS, " ".join(failure.message.split())
    budget = restart_budget.of(job, status, disrupted)
    listed = not disrupted and {code, failure.exit_code} & set(job.run_policy.fail_on_exit_codes)
    if outcome.final or listed or budget.used >= budget.allowed:
        why = "listed in failOnExitCodes" if listed else budget.reached
        message = headline if outcome.final or not (budget.allowed or disrupted) else f"{headline} ({why})"
        # A failed job never shows 0, which scripts would take for success.
        code = None if code is None else code or 1
        return replace(finished, phase="Failed", message=message, failure=failure, exit_code=code)
    message = f"{headline} (restart {budget.used + 1} of {budget.allowed} under {budget.name})"
    return replace(
        restart_budget.charged(status, failure), phase="Restarting", message=message, exit_code=None
    )
