"""Whether the jobs that another waits for have got far enough. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from mpibootstrap.model.arrays import Task
from mpibootstrap.model.spec import Dependency, StartAfter
from mpibootstrap.model.status import ArrayStatus, JobStatus
from mpibootstrap.protocol import indexes

# As status.dependencies stores them. UNKNOWN: it was deleted while no controller watched.
ABSENT, PENDING, STARTED, SUCCEEDED, FAILED, UNKNOWN = (
    "Absent",
    "Pending",
    "Started",
    "Succeeded",
    "Failed",
    "Unknown",
)
ENDS = (SUCCEEDED, FAILED, UNKNOWN)
# As in Slurm, a job that was cancelled before it began counts as started.
_MEETS = {"Started": (STARTED, *ENDS), "Succeeded": (SUCCEEDED,), "Failed": (FAILED,), "Finished": ENDS}
_VERBS = {"Started": "start", "Succeeded": "succeed", "Failed": "fail", "Finished": "end"}
# Only an array's tasks have corresponding ones. Any other job waits for the whole, as in Slurm.
_MEETS["Corresponding"], _VERBS["Corresponding"] = _MEETS["Succeeded"], _VERBS["Succeeded"]
_ENDED_AS = {SUCCEEDED: "succeeded", FAILED: "failed", UNKNOWN: "was deleted before its end was seen"}


class ObservedJob(NamedTuple):
    uid: str
    state: str
    # Where the job is an array, or an array's task.
    tasks: ArrayStatus | None = None
    task: Task | None = None

    @classmethod
    def of(
        cls, uid: str, status: JobStatus, deleted: bool = False, task: Task | None = None
    ) -> "ObservedJob":
        tasks = status.array
        started = status.phase == "Running"
        started &= not tasks or not (tasks.waiting or tasks.creating or tasks.active != tasks.started)
        # A cancelled job's ranks may still be writing their checkpoint.
        if status.finished and (deleted or status.ready[:2] in ("", "0/")):
            return cls(uid, status.phase, tasks, task)
        return cls(uid, FAILED if deleted else STARTED if started else PENDING, tasks, task)


def task_state(tasks: ArrayStatus | None, index: int, of_array: str) -> str:
    """As in Slurm, an index that the array lacks has the outcome of the whole."""
    known = (
        (
            (tasks.succeeded, SUCCEEDED),
            (tasks.failed, FAILED),
            (tasks.cancelled, FAILED),
            (tasks.started, STARTED),
        )
        if tasks
        else ()
    )
    state = next((state for text, state in known if index in indexes.parse(text)), PENDING)
    return of_array if of_array in (*ENDS, ABSENT) and state not in ENDS else state


def advanced(wanted: Dependency, known: str, seen: ObservedJob | None) -> str:
    """seen: of the job that now has that name."""
    if known in ENDS:
        return known
    if seen is None or wanted.uid not in ("", seen.uid):
        # Manifests that are applied together arrive in any order.
        return UNKNOWN if wanted.uid or known != ABSENT else ABSENT
    state = seen.state if wanted.task is None else task_state(seen.tasks, wanted.task, seen.state)
    return known if (known, state) == (STARTED, PENDING) else state


def open_ones(after: StartAfter, states: Sequence[str]) -> list[tuple[Dependency, str]]:
    """Those that hold the job back, each with its state. The status keeps the states of removed ones."""
    pairs = zip(after.jobs, states if after.jobs else (), strict=True)
    found = [(each, state) for each, state in pairs if state not in _MEETS[each.state]]
    return [] if after.any_of and len(found) < len(states) else found


def unmet(after: StartAfter, states: Sequence[str]) -> tuple[str, bool]:
    """Why the job may not start, or nothing. With whether that is for good."""
    if not (awaited := open_ones(after, states)):
        return "", False
    ended = [(each, state) for each, state in awaited if state in ENDS]
    if ended and (not after.any_of or ended == awaited):
        each, state = ended[0]
        wish = f"it waits for {_title(each)} to {_VERBS[each.state]}"
        return f"It can never start: {wish}, and that {_ENDED_AS[state]}", True
    (each, state), *others = (pair for pair in awaited if pair not in ended)
    absent = ", which does not exist yet," * (state == ABSENT)
    more = f", {'or' if after.any_of else 'and'} for {len(others)} more" if others else ""
    return f"Waiting for {_title(each)}{absent} to {_VERBS[each.state]}{more}", False


def _title(wanted: Dependency) -> str:
    if wanted.state == "Corresponding":
        return f"the corresponding task of job {wanted.job}"
    return f"job {wanted.job}" if wanted.task is None else f"task {wanted.task} of job {wanted.job}"
