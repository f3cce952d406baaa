"""What a Flyte back end calls to create, watch and delete a task's job. It keeps no state of its own."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from flyteidl.core.execution_pb2 import TaskExecution
from flytekit import FlyteContextManager
from flytekit.core.utils import write_proto_to_file
from flytekit.extend.backend.base_connector import (
    AsyncConnectorBase,
    ConnectorRegistry,
    Resource,
    ResourceMeta,
)
from flytekit.extend.backend.utils import render_task_template
from flytekit.models.literals import LiteralMap

from mpibootstrap.client.api import Client
from mpibootstrap.errors import InvalidJob, NotFound
from mpibootstrap.flyte import jobs
from mpibootstrap.model.status import JobStatus

_PHASES = {
    "Pending": TaskExecution.QUEUED,
    "Suspended": TaskExecution.QUEUED,
    "Starting": TaskExecution.INITIALIZING,
    "Running": TaskExecution.RUNNING,
    "Restarting": TaskExecution.RUNNING,
    "Succeeded": TaskExecution.SUCCEEDED,
    "Failed": TaskExecution.FAILED,
}


@dataclass
class JobName(ResourceMeta):
    # Empty for the connector's own.
    namespace: str
    name: str


class Connector(AsyncConnectorBase):
    """The methods block, so flytekit calls them in threads."""

    name = "mpibootstrap"

    def __init__(self) -> None:
        super().__init__(task_type_name=jobs.TASK_TYPE, metadata_type=JobName)

    def create(
        self,
        task_template: Any,
        output_prefix: str,
        inputs: Any = None,
        task_execution_metadata: Any = None,
        **_: Any,
    ) -> JobName:
        if "{{.input}}" in task_template.container.args:
            _store(inputs or LiteralMap({}), f"{output_prefix}/inputs.pb")
            task_template = render_task_template(task_template, output_prefix)
        manifest = jobs.manifest(task_template, output_prefix, task_execution_metadata)
        namespace = task_execution_metadata.namespace if task_execution_metadata else ""
        job = JobName(namespace, manifest["metadata"]["name"])
        try:
            _client(namespace).submit(manifest)
        except InvalidJob as refusal:
            # The name is taken where Flyte repeats a call whose answer it lost.
            try:
                _client(namespace).status(job.name)
            except NotFound:
                raise refusal from None
        return job

    def get(self, resource_meta: JobName, **_: Any) -> Resource:
        try:
            status = _client(resource_meta.namespace).status(resource_meta.name)
        except NotFound:
            return Resource(TaskExecution.FAILED, f"ParallelJob {resource_meta.name} was deleted.")
        # No outputs: rank 0 has written them under the output prefix.
        return Resource(_PHASES[status.phase], describe(resource_meta.name, status))

    def delete(self, resource_meta: JobName, **_: Any) -> None:
        with contextlib.suppress(NotFound):
            _client(resource_meta.namespace).delete(resource_meta.name, timeout=0)


def describe(name: str, status: JobStatus) -> str:
    output = status.final_failure.output if status.final_failure else ""
    return f"ParallelJob {name}: {status.message or status.phase}\n{output}".strip()


@functools.cache
def _client(namespace: str) -> Client:
    return Client(namespace=namespace or None)


def _store(inputs: Any, uri: str) -> None:
    files = FlyteContextManager.current_context().file_access
    write_proto_to_file(inputs.to_flyte_idl(), path := files.get_random_local_path())
    files.put_data(path, uri)


ConnectorRegistry.register(Connector())
