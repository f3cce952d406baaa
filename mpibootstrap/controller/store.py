"""The planner's part for a job's store: when to make it, wait for it and remove it. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mpibootstrap.controller import causes, reasons, startup, times
from mpibootstrap.controller.cleanup import Sweep
from mpibootstrap.controller.observe import Pod
from mpibootstrap.controller.refusal import Refusal
from mpibootstrap.model import store
from mpibootstrap.model.files import Phase
from mpibootstrap.model.spec import JobSpec
from mpibootstrap.model.status import Failure, JobStatus

UPLOAD_TIMEOUT = "UploadTimeout"
STORE_LOST = "StoreLost"
# In a Refusal, in place of an attempt.
ATTEMPT = -2


class Step(NamedTuple):
    create: bool = False
    address: str = ""
    # Why no attempt may begin yet.
    hold: str = ""
    failure: Failure | None = None
    # It rests on a pod's absence, which a cache can get wrong.
    confirm: bool = False


def tend(
    job: JobSpec, status: JobStatus, pods: Sequence[Pod], refusal: Refusal | None, sweep: Sweep
) -> tuple[JobStatus, Step]:
    if not job.files:
        return status, Step()
    keeper = _Keeper(job, status, pods, refusal, sweep)
    step = keeper.decide()
    lost = keeper.status.store != status.store and keeper.status.store in ("Recovering", "Lost")
    return keeper.status, step._replace(confirm=step.create or lost)


def leaving(job: JobSpec, pods: Sequence[Pod]) -> list[Pod]:
    """Of a job that is being deleted."""
    return [pod for pod in pods if pod.name == store.name(job) and pod.deleted_at is not None]


def located(job: JobSpec, step: Step) -> JobSpec:
    """The job as pods are built from it."""
    return replace(job, files=replace(job.files, address=step.address)) if job.files else job


class _Keeper:
    def __init__(
        self, job: JobSpec, status: JobStatus, pods: Sequence[Pod], refusal: Refusal | None, sweep: Sweep
    ) -> None:
        assert job.files
        self.job, self.files, self.status, self.sweep = job, job.files, status, sweep
        self.name = store.name(job)
        self.pod = next((pod for pod in pods if pod.name == self.name and pod.owner == job.uid), None)
        self.refusal = refusal if refusal and refusal.attempt == ATTEMPT else None

    def enter(self, phase: Phase) -> None:
        if phase != self.status.store:
            self.status = replace(self.status, store=phase, store_time=times.exact_stamp(self.sweep.now))

    def passed(self, seconds: float) -> bool:
        return self.sweep.due(times.seconds(self.status.store_time) + seconds)

    def fail(self, reason: str, message: str) -> Step:
        self.enter("Lost")
        node = self.pod.node if self.pod else ""
        return Step(failure=Failure(reason, message, self.status.attempt, self.name, node))

    def decide(self) -> Step:
        pod, status = self.pod, self.status
        self.enter(status.store or "Uploading")
        if status.finished and status.store in ("Ready", "Recovering"):
            if pod and pod.phase == "Succeeded":
                self.enter("Released")
            elif self.sweep.due(times.seconds(status.completion_time) + self.files.keep_seconds):
                self.enter("Expired")
        elif status.finished and self.status.store == "Uploading":
            self.enter("Lost")
        if self.status.store in ("Released", "Expired", "Lost"):
            self.sweep.remove([pod] if pod else [])
            return Step()
        alive = pod if pod and not pod.over and pod.deleted_at is None else None
        if alive and alive.started and alive.address:
            self.enter("Ready")
            return Step(address=alive.address)
        if self.status.store == "Ready":
            if not alive and not self.files.claim_name:
                return self.fail(STORE_LOST, self.loss())
            self.enter("Recovering")
        elif self.status.store == "Recovering" and not alive and not self.files.claim_name:
            return self.fail(STORE_LOST, self.loss())
        return self.wait_for(alive) if alive else self.make()

    def loss(self) -> str:
        taken = causes.disruption(self.pod) if self.pod else None
        why = taken.message if taken else f"{self.name} is gone"
        return (
            f"The job's files were lost with their store: {why}. "
            "Submit it again. With --store-claim, or files.claimName, the files outlast that pod."
        )

    def make(self) -> Step:
        refusal = self.refusal
        if self.pod:
            self.sweep.remove([self.pod])
            return self.starting("its last pod is ending")
        if refusal and refusal.final and not self.status.finished:
            return self.fail(refusal.reason, refusal.message)
        step = self.starting(refusal.message if refusal else "creating its pod")
        return step._replace(create=not step.failure and (not refusal or self.sweep.due(refusal.retry_at)))

    def wait_for(self, pod: Pod) -> Step:
        hopeless = pod.blocked and pod.blocked.reason in causes.HOPELESS_PULLS
        if hopeless and (failure := causes.blockage(pod)):
            return self.fail(failure.reason, failure.message)
        if not pod.running or self.status.store != "Uploading":
            return self.starting(startup.state(pod))._replace(address=pod.address)
        allowed = self.files.upload_timeout_seconds
        if self.passed(allowed):
            message = (
                f"The folder was not uploaded within {allowed} s. Submit the job with mpibootstrap, "
                "and keep that running until the upload ends. files.uploadTimeoutSeconds sets the limit."
            )
            return self.fail(UPLOAD_TIMEOUT, message)
        return Step(hold="Waiting for the upload")

    def starting(self, state: str) -> Step:
        allowed = self.job.run_policy.startup_timeout_seconds
        # A finished job has nothing to fail, and its outputs are worth waiting for until they expire.
        if not self.status.finished and self.passed(allowed):
            reason = reasons.STARTUP_TIMEOUT if self.status.store == "Uploading" else STORE_LOST
            return self.fail(
                self.refusal.reason if self.refusal and not self.pod else reason,
                f"The store of the job's files did not start within {allowed} s: {state}. "
                f"See kubectl describe pod {self.name}.",
            )
        return Step(hold=f"Waiting for the store: {state}")
