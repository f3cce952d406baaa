"""The tasks of an array, also those that have no job yet or no more."""

from collections.abc import Iterator
from dataclasses import replace

from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.client.backends.base import Job, Notice
from mpibootstrap.client.backends.watch import JOBS, changes, owns
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import NotFound, Timeout
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.model import arrays, requests, status
from mpibootstrap.model.status import ArrayStatus, Failure, JobStatus
from mpibootstrap.protocol import indexes, reasons


def find(api: Api, array: Job, index: int) -> Job:
    if not array.spec.array or index not in array.spec.array.indexes:
        has = f"Its tasks are {array.raw_spec['array']['indexes']}" if array.is_array else "It is no array"
        raise NotFound(f"Job {array.name} has no task {index}. {has}.")
    with explained(array.namespace):
        found = api.find(JOBS, array.namespace, arrays.task_name(array.name, index))
    return Job(found) if found and owns(array, found) else without_job(array, index)


def without_job(array: Job, index: int) -> Job:
    """As its array's status tells of it."""
    tasks, state = (
        array.status.array or ArrayStatus(),
        JobStatus(message=f"It waits in its array. {array.status.message}"),
    )
    if index in indexes.parse(tasks.succeeded):
        state = JobStatus("Succeeded", "Its job was deleted", exit_code=0)
    for ended, reason, message in (
        (
            tasks.failed,
            reasons.TASK_FAILED,
            f"It failed, and has no job. See: mpibootstrap status {array.name}",
        ),
        (tasks.cancelled, reasons.CANCELLED, "The task was cancelled"),
    ):
        if index in indexes.parse(ended):
            state = JobStatus("Failed", message, failure=Failure(reason, message))
    if tasks.failed == str(index):
        state = replace(state, exit_code=array.status.exit_code)
    manifest = arrays.task(array.manifest, index)
    manifest["metadata"]["creationTimestamp"] = array.manifest["metadata"]["creationTimestamp"]
    return Job(manifest | {"status": status.to_json(state)})


def await_job(api: Api, task: Job, deadline: Deadline | None = None) -> Iterator[Job | Notice]:
    """Of a task that has no job. The last is the task with its job, or ended, unless the deadline comes."""
    array, index = _array_of(api, task)
    for event in changes(api, array, deadline):
        if isinstance(event, Notice):
            yield event
        elif (tasks := event.status.array) and index not in indexes.parse(tasks.waiting) | indexes.parse(
            tasks.creating
        ):
            yield (task := find(api, event, index))
            if task.uid or task.status.finished:
                return


def cancel(api: Api, array: Job, chosen: frozenset[int]) -> None:
    """Other clients may be adding to the same annotation."""
    for _ in Deadline(60).polls(0.05):
        meta = array.manifest["metadata"]
        note = f"{array.uid} {indexes.text(chosen | requests.of(meta).cancel_tasks)}"
        patch = {"resourceVersion": meta["resourceVersion"], "annotations": {requests.CANCEL_TASKS: note}}
        with explained(array.namespace):
            try:
                api.patch(JOBS, array.namespace, array.name, {"metadata": {"uid": array.uid, **patch}})
                return
            except ApiError as error:
                if error.status != 409:
                    raise
            array = Job(api.get(JOBS, array.namespace, array.name))
    raise Timeout(f"Array {array.name} changes too often for its tasks to be cancelled. Try again.")


def cancel_one(api: Api, task: Job) -> None:
    array, index = _array_of(api, task)
    cancel(api, array, frozenset([index]))


def _array_of(api: Api, task: Job) -> tuple[Job, int]:
    assert task.task
    with explained(task.namespace):
        return Job(api.get(JOBS, task.namespace, task.task[0])), task.task[1]
