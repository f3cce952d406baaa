"""Makes, resumes, suspends and cancels the jobs of an array's tasks."""

from collections.abc import Iterable

from mpibootstrap.controller.actions import api_errors
from mpibootstrap.controller.actions.create import as_refusal, concurrently
from mpibootstrap.controller.plan.types import TaskChange, WriteError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import Resource
from mpibootstrap.model import arrays, requests
from mpibootstrap.model.spec import Json


def create(api: Api, array: Json, indexes: Iterable[int]) -> WriteError | None:
    def write(index: int) -> WriteError | None:
        task = arrays.held_task(array, index)
        try:
            api.create(task)
        except ApiError as error:
            # The watch will show whose it is.
            return None if error.reason == "AlreadyExists" else api_errors.classify(task, error)
        return None

    return as_refusal(lambda: concurrently(write, indexes))


def change(api: Api, jobs: Resource, namespace: str, changes: Iterable[TaskChange]) -> None:
    def write(task: TaskChange) -> None:
        suspend = task.action == "suspend"
        body: Json = {"metadata": {"uid": task.uid, "annotations": {requests.CANCEL: task.uid}}}
        if task.action != "cancel":
            body["metadata"]["annotations"] = {arrays.HELD: "true" if suspend else None}
            body["spec"] = {"runPolicy": {"suspend": suspend}}
        try:
            api.patch(jobs, namespace, task.name, body)
        except ApiError as error:
            # It is gone, replaced or finished.
            if error.status not in (404, 409, 422):
                raise

    concurrently(write, changes)
