"""spec.startAfter of a ParallelJob."""

from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.openapi import array, choice, field, integer, record, show
from mpibootstrap.model import times
from mpibootstrap.model.spec import Dependency, Json, StartAfter
from mpibootstrap.protocol import indexes

MAX_JOBS = 1000

_JOB = record(
    "",
    {
        "name": field("string", "A ParallelJob of this namespace.", minLength=1, maxLength=63),
        "state": choice(
            "What it must reach. Corresponding: each task of this array waits for the success of that "
            "array's task with the same index.",
            "Succeeded",
            "Failed",
            "Finished",
            "Started",
            "Corresponding",
        ),
        "task": integer("Of an array, only the task with this index.", 0, indexes.MAX_INDEX),
        "uid": field("string", "Only this job of that name counts. The client sets it.", maxLength=63),
    },
    required=["name"],
)
START_AFTER = record(
    "Holds the first attempt back. The job has no pods and no place in a queue meanwhile.",
    {
        "jobs": array(_JOB, "The jobs to wait for.", maxItems=MAX_JOBS),
        "anyOf": field("boolean", "One of them is enough.", default=False),
        "ifNever": choice("When they can no longer be met, the job fails or stays Pending.", "Fail", "Wait"),
        "time": field("string", "The earliest start, in UTC, such as 2027-01-31T16:00:00Z.", maxLength=40),
    },
)
# The status has an entry for each job, by its place in the list.
FIXED: Json = {
    "rule": "!has(self.startAfter) || !has(self.startAfter.jobs) || (has(oldSelf.startAfter) && "
    "has(oldSelf.startAfter.jobs) && self.startAfter.jobs == oldSelf.startAfter.jobs)",
    "message": "can be removed, but its jobs cannot be added or changed",
    "fieldPath": ".startAfter",
}


def to_start_after(name: str, spec: Json) -> StartAfter:
    if (given := spec.get("startAfter")) is None:
        return StartAfter()
    try:
        time = given.get("time") and times.stamp(times.seconds(given["time"]))
    except (ValueError, OverflowError):
        raise InvalidJob(
            f"spec.startAfter.time must be like 2027-01-31T16:00:00Z, not {show(given['time'])}."
        ) from None
    jobs = tuple(
        Dependency(each["name"], each["state"], each.get("uid", ""), each.get("task"))
        for each in given.get("jobs", ())
    )
    if any(each.job == name and not each.uid for each in jobs):
        raise InvalidJob("spec.startAfter.jobs names the job itself, so it could never start.")
    return StartAfter(jobs, given["anyOf"], time or "", given["ifNever"] == "Fail")
