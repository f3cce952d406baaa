"""An array: which of its tasks get a job now, and how the whole has ended.

A task's job is made suspended, and resumed only once the stored status has it as active. From then on it is
never made again, so no crash can run a task twice.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from mpibootstrap.controller.plan import start_after
from mpibootstrap.controller.plan.draft import Draft
from mpibootstrap.controller.plan.pod_state import Note
from mpibootstrap.controller.plan.types import TaskChange
from mpibootstrap.model import arrays, dependencies, times
from mpibootstrap.model.dependencies import ENDS, STARTED, SUCCEEDED, ObservedJob
from mpibootstrap.model.status import ArrayStatus, Failure
from mpibootstrap.protocol import indexes, reasons

# Tasks that have a job and have not started. The rest wait as an index in the status, and cost nothing.
MAX_UNSTARTED = 32
_STATES = ("waiting", "creating", "active", "started", "succeeded", "failed", "cancelled")
# How long the reconciler pauses after several refusals.
_RETRY_SECONDS = 5


def decide(draft: Draft) -> None:
    start_after.observe(draft)
    array = _Array(draft)
    array.observe_tasks()
    array.end_unwanted()
    obstacle = array.admit()
    array.store()
    if array.waiting or array.creating or array.active:
        array.go_on(obstacle)
    else:
        array.finish()


class _Array:
    def __init__(self, draft: Draft) -> None:
        assert draft.job.array
        self.draft, self.spec = draft, draft.job.array
        stored = draft.status.array or ArrayStatus(waiting=indexes.text(self.spec.indexes))
        (
            self.waiting,
            self.creating,
            self.active,
            self.started,
            self.succeeded,
            self.failed,
            self.cancelled,
        ) = (set(indexes.parse(getattr(stored, state))) for state in _STATES)
        self.corresponding = _corresponding(draft, stored.corresponding)
        requests = draft.view.requests
        self.unwanted = self.spec.indexes if requests.cancel else requests.cancel_tasks
        self.name_taken = ""

    def observe_tasks(self) -> None:
        draft = self.draft
        for index in sorted(self.creating | self.active):
            name = arrays.task_name(draft.job.name, index)
            seen = draft.view.others.get(name)
            if seen and not (seen.task and seen.task.array == draft.job.uid):
                self.name_taken, seen = name, None
            if seen and seen.state not in ENDS:
                self.creating.discard(index)
                self.active.add(index)
                self.started.update([index] * (seen.state == STARTED))
                self._steer(index, name, seen)
            elif seen or index in self.active:
                self._note_end(index, seen)

    def _steer(self, index: int, name: str, seen: ObservedJob) -> None:
        task, suspend = seen.task, self.draft.job.run_policy.suspend
        assert task
        if index in self.unwanted:
            self.draft.change_tasks += [TaskChange(name, seen.uid, "cancel")] * (not task.cancelling)
        elif suspend and not task.suspended:
            self.draft.change_tasks.append(TaskChange(name, seen.uid, "suspend"))
        elif task.held and not suspend:
            self.draft.change_tasks.append(TaskChange(name, seen.uid, "resume"))

    def _note_end(self, index: int, seen: ObservedJob | None) -> None:
        """A task whose job was deleted before its end counts as cancelled."""
        task = seen.task if seen else None
        if seen and seen.state == SUCCEEDED:
            return self._end([index], self.succeeded)
        if not (task and task.failure) or task.failure.reason == reasons.CANCELLED:
            return self._end([index], self.cancelled)
        # As Slurm's sbatch --wait has it, the highest code counts.
        self.draft.update(exit_code=max(self.draft.status.exit_code or 0, task.exit_code or 1))
        message = f"task {index}: {task.failure.message}"
        return self._end(
            [index], self.failed, replace(task.failure, reason=reasons.TASK_FAILED, message=message)
        )

    def _end(self, tasks: Iterable[int], state: set[int], cause: Failure | None = None) -> None:
        ended = set(tasks)
        for live in (self.waiting, self.creating, self.active, self.started):
            live -= ended
        state |= ended
        if ended and not self.draft.status.failure:
            self.draft.update(failure=cause)

    def end_unwanted(self) -> None:
        """Tasks whose job may be on its way get it first, and are then cancelled like the others."""
        draft, refusal = self.draft, self.draft.view.create_error
        self._end((self.waiting | (self.creating if refusal else set())) & self.unwanted, self.cancelled)
        if draft.files.failure:
            self._end(self.waiting, self.failed, draft.files.failure)
        allowed = draft.job.run_policy.startup_timeout_seconds
        if refusal and (refusal.final or (refusal.tries * _RETRY_SECONDS > allowed and not self.active)):
            self._end(self.waiting | self.creating, self.failed, Failure(refusal.reason, refusal.message))

    def admit(self) -> Note | None:
        """Returns why tasks wait, unless that is only for their turn."""
        draft, after = self.draft, self.draft.job.start_after
        unmet, ready, hopeless, obstacle = self._unmet(), [], [], None
        for index in sorted(self.waiting):
            why, never = unmet(index)
            if never and after.fail_if_never and draft.status.store != "Uploading":
                hopeless.append(index)
            elif not why:
                ready.append(index)
            elif not obstacle or obstacle.reason != reasons.DEPENDENCY:
                obstacle = Note(reasons.DEPENDENCY_NEVER_SATISFIED if never else reasons.DEPENDENCY, why)
        if hopeless:
            self._end(
                hopeless, self.cancelled, Failure(reasons.DEPENDENCY_NEVER_SATISFIED, unmet(hopeless[0])[0])
            )
        if ready and after.time and draft.now < draft.timers.set(times.seconds(after.time)):
            return Note(reasons.BEGIN_TIME, f"Waiting until {after.time}")
        if draft.job.files and draft.status.store != "Ready":
            return Note("", draft.files.hold)
        live = len(self.creating) + len(self.active)
        room = min(MAX_UNSTARTED + len(self.started), self.spec.parallelism or indexes.MAX_TASKS) - live
        admitted = set() if draft.job.run_policy.suspend else set(ready[: max(0, room)])
        self.waiting -= admitted
        self.creating |= admitted
        return obstacle if len(admitted) == len(ready) else None

    def _unmet(self) -> Callable[[int], tuple[str, bool]]:
        after, whole = self.draft.job.start_after, self.draft.status.dependencies
        ends = [
            ArrayStatus(succeeded=text.partition(";")[0], failed=text.partition(";")[2]) if text else None
            for text in self.corresponding
        ]
        verdict = functools.cache(functools.partial(dependencies.unmet, after))
        if not any(ends):
            return lambda _: verdict(whole)
        return lambda index: verdict(
            tuple(
                dependencies.task_state(tasks, index, state) if tasks else state
                for tasks, state in zip(ends, whole, strict=True)
            )
        )

    def store(self) -> None:
        states = {state: indexes.text(getattr(self, state)) for state in _STATES}
        kept = self.corresponding if any(self.corresponding) else ()
        self.draft.update(array=ArrayStatus(**states, corresponding=kept))

    def go_on(self, obstacle: Note | None) -> None:
        draft, refusal = self.draft, self.draft.view.create_error
        if self.creating and not refusal and self.name_taken:
            obstacle = Note(reasons.NAME_TAKEN, f"Another job is named {self.name_taken}. Delete it")
        if refusal and self.creating:
            obstacle = Note(refusal.reason, refusal.message)
        if not refusal or draft.now >= draft.timers.set(refusal.retry_at):
            names = {index: arrays.task_name(draft.job.name, index) for index in sorted(self.creating)}
            draft.create_tasks = [index for index, name in names.items() if name not in draft.view.others]
        if self.creating or self.active:
            draft.update(start_time=draft.status.start_time or times.stamp(draft.now))
        draft.obstacle = obstacle.reason if obstacle else ""
        running = self.started or (self.active | self.creating and (self.succeeded or self.failed))
        draft.update(
            phase="Suspended" if draft.job.run_policy.suspend else "Running" if running else "Pending",
            message=". ".join(filter(None, (self._counts(), obstacle and obstacle.message))),
        )

    def _counts(self) -> str:
        counts = {
            "waiting": len(self.waiting),
            "not started": len(self.creating | self.active) - len(self.started),
            "running": len(self.started),
            **{state: len(getattr(self, state)) for state in ("succeeded", "failed", "cancelled")},
        }
        return "Tasks: " + ", ".join(f"{count} {state}" for state, count in counts.items() if count)

    def finish(self) -> None:
        draft, status = self.draft, self.draft.status
        draft.update(completion_time=times.stamp(draft.now), message=self._counts())
        if not (self.failed or self.cancelled):
            return draft.update(phase="Succeeded", exit_code=0)
        cause = status.failure or Failure(
            reasons.CANCELLED, f"{len(self.cancelled)} of its tasks were cancelled"
        )
        return draft.update(phase="Failed", failure=cause)


def _corresponding(draft: Draft, stored: tuple[str, ...]) -> tuple[str, ...]:
    """Kept in our own status, since those arrays may be deleted."""
    jobs, found = draft.job.start_after.jobs, []
    for each, known in zip(jobs, stored if len(stored) == len(jobs) else [""] * len(jobs), strict=True):
        seen = draft.view.others.get(each.job)
        if each.state == "Corresponding" and seen and seen.tasks and each.uid in ("", seen.uid):
            failed = indexes.parse(seen.tasks.failed) | indexes.parse(seen.tasks.cancelled)
            known = f"{seen.tasks.succeeded};{indexes.text(failed)}"
        found.append(known)
    return tuple(found)
