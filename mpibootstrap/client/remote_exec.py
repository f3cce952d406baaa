"""Commands that exec runs in a job's pods, and allocations, whose own command only holds the pods."""

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence

from mpibootstrap.client.agent_connection import AgentConnection, can_inspect, connector
from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.watch import owns
from mpibootstrap.errors import ClusterError, Error, InvalidJob, NotFound
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.execute import STDOUT, Execution
from mpibootstrap.kube.resources import PODS
from mpibootstrap.model import podstatus
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import batch, frames, layout


class PodLost(Error):
    """The command's own exit code then proves nothing: Open MPI 5 exits 0 when it loses a pod."""


def hold(manifest: Json, settings: batch.Batch) -> None:
    """Makes the manifest an allocation's."""
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    container["command"] = [batch.PROGRAM]
    container.setdefault("env", []).append({"name": batch.VARIABLE, "value": batch.encode(settings)})


def batch_settings(job: Job) -> batch.Batch | None:
    """None unless sbatch or alloc made the job."""
    text = next(
        (each.get("value") for each in _container(job).get("env", ()) if each["name"] == batch.VARIABLE), ""
    )
    try:
        return batch.decode(text or "")
    except ValueError:
        return None


def _container(job: Job) -> Json:
    template = job.manifest["spec"].get("template") or {}
    container: Json = (template.get("spec") or {}).get("containers", [{}])[0]
    return container


def is_allocation(job: Job) -> bool:
    settings = batch_settings(job)
    return bool(settings and not settings.script)


def require_live(job: Job) -> None:
    what = f"{'Allocation' if is_allocation(job) else 'Job'} {job.name}"
    if job.status.finished:
        why = (job.status.final_failure or job.status).message
        advice = "Delete it, and make another" if is_allocation(job) else f"See: mpibootstrap logs {job.name}"
        raise InvalidJob(f"{what} has ended: {why.rstrip('.')}. {advice}.")
    if job.status.phase == "Suspended":
        raise InvalidJob(f"{what} is suspended. Start it with: mpibootstrap resume {job.name}")


def running_pod(api: Api, job: Job, name: str) -> Json:
    require_live(job)
    pod = api.find(PODS, job.namespace, name)
    if not pod or not owns(job, pod) or podstatus.state(pod) != "running":
        raise NotFound(f"Pod {name} is not running. See: mpibootstrap status {job.name}")
    return pod


def start(
    api: Api,
    job: Job,
    name: str,
    argv: Sequence[str],
    variables: Mapping[str, str],
    size: Sequence[int] | None,
) -> "RemoteCommand | PlainCommand":
    """No argv: a shell. size: the rows and columns of a terminal to give it."""
    with explained(job.namespace):
        pod, order = (
            running_pod(api, job, name),
            {"argv": list(argv), "variables": dict(variables), "size": size},
        )
        if is_allocation(job) and name == job.launcher:
            program = f"{layout.RUN_DIR}/{frames.EXEC_PROGRAM}"
            return RemoteCommand(AgentConnection(api, pod, [program], order | {"check_pods": True}))
        if can_inspect(pod):
            return RemoteCommand(AgentConnection(api, pod, connector(job, "exec"), order))
        return PlainCommand(api, pod, ["env", *map("=".join, variables.items()), *(argv or ["sh"])], size)


def as_the_script(api: Api, job: Job, argv: Sequence[str]) -> int:
    """Runs one of Slurm's commands in a batch job, with the job's own ID last. Raises for what it says."""
    if not (settings := batch_settings(job)):
        raise InvalidJob(f"{argv[0]} can do that only for a batch job, and {job.title} is none.")
    number = (settings.of_task(job.task[1]) if job.task else settings).job_id
    with contextlib.closing(start(api, job, job.launcher, [*argv, str(number)], {}, None)) as command:
        said = b"".join(data for _, data in command).decode(errors="replace").strip()
    if said and command.exit_code:
        raise InvalidJob(f"{job.name}: {said}")
    return command.exit_code


class RemoteCommand:
    """One thread iterates over (frames.OUTPUT | frames.ERROR, data), and then exit_code is set.

    The pod ends the command, and all that it started, when this process dies or falls silent.
    """

    def __init__(self, agent: AgentConnection) -> None:
        self._agent, self.close = agent, agent.close
        self._room = threading.Condition()
        self._unread = 0
        self.exit_code = 1

    def write(self, data: bytes) -> None:
        """Empty data ends the input. Blocks while the command is far behind."""
        with self._room:
            self._room.wait_for(lambda: self._unread < frames.WINDOW)
            self._unread += len(data)
        self._agent.send(frames.INPUT, data)

    def signal(self, name: str) -> None:
        """By name, since the numbers differ between systems."""
        self._agent.tell(frames.SIGNAL, name)

    def resize(self, size: Sequence[int]) -> None:
        self._agent.tell(frames.RESIZE, size)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        for kind, data in self._agent:
            if kind in (frames.OUTPUT, frames.ERROR):
                yield kind, data
            elif kind == frames.TAKEN:
                with self._room:
                    self._unread -= json.loads(data)
                    self._room.notify()
            elif kind == frames.LOST:
                raise PodLost(f"{', '.join(json.loads(data))} was lost while the command ran.")
            elif kind == frames.EXIT:
                self.exit_code = json.loads(data)
                return


class PlainCommand:
    """The same in a pod with no agent, as kubectl exec does it. A signal only ends the connection."""

    def __init__(self, api: Api, pod: Json, argv: Sequence[str], size: Sequence[int] | None) -> None:
        meta, container = pod["metadata"], podstatus.main_container(pod)
        self._execution = Execution(
            api, meta["namespace"], meta["name"], container, argv, True, tty=bool(size)
        )
        self.close, self.exit_code = self._execution.close, 1
        if size:
            self.resize(size)

    def write(self, data: bytes) -> None:
        with contextlib.suppress(ClusterError):
            self._execution.write(data) if data else self._execution.end_input()

    def signal(self, name: str) -> None:
        self.close()

    def resize(self, size: Sequence[int]) -> None:
        with contextlib.suppress(ClusterError):
            self._execution.resize(*size)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        for channel, data in self._execution:
            yield frames.OUTPUT if channel == STDOUT else frames.ERROR, data
        self.exit_code = self._execution.exit_code or 0
