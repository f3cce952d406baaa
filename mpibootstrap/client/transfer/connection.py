"""Reaches a job's store or workspace through the API server, and tries again when the connection breaks."""

import contextlib
import io
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mpibootstrap.client.backends.api_errors import explain, explained
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import ClusterError, NotFound, Timeout
from mpibootstrap.kube import execute
from mpibootstrap.kube.errors import ApiError, Unreachable
from mpibootstrap.kube.resources import PODS
from mpibootstrap.model import files, podstatus, requests, transfer_pod
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import file_transfer
from mpibootstrap.protocol.file_transfer import ProtocolError, StoreError, Stream

# A store may be writing a large upload through to its claim.
_SILENCE_SECONDS = 600
_RENEW_SECONDS = 20
# Within the time for which the controller keeps a silent client's pod.
_OUTAGE_SECONDS = requests.TRANSFER_SECONDS - 2 * _RENEW_SECONDS
_MAX_BREAKS = 20
GONE = {
    "Released": "were fetched when it ended, and its store was removed",
    "Expired": "have expired. --keep-days keeps them for longer",
    "Lost": "were lost with its store, or its upload never ended",
}

_Result = TypeVar("_Result")


class PodRefused(ClusterError):
    """The cluster will not run the pod that moves a job's files."""


class _NoConnection(ProtocolError):
    pass


@contextlib.contextmanager
def keeping_pod(cluster: Cluster, job: Job, name: str = "") -> Iterator[None]:
    """Meanwhile the controller keeps a pod through which the job's files can be reached."""
    key, done = requests.TRANSFER_PREFIX + (name or os.urandom(4).hex()), threading.Event()

    def renew() -> None:
        while not done.wait(_RENEW_SECONDS):
            with contextlib.suppress(ClusterError, NotFound):
                cluster.annotate(job, {key: str(time.time())})

    # One with a name was made with the job.
    if not name:
        cluster.annotate(job, {key: "0"})
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with contextlib.suppress(ClusterError, NotFound):
            cluster.annotate(job, {key: None})


def await_pod(
    cluster: Cluster,
    job: Job,
    observer: Observer,
    ready: Callable[[Json], object] = bool,
    early: Callable[[Json], object] | None = None,
) -> Json:
    """Returns the pod once its container runs and it is ready. Until then early sees it, and may raise."""
    name, allowed = transfer_pod.name(job.spec), job.spec.run_policy.startup_timeout_seconds + 30
    # Less often as it lasts, since a hundred clients may be waiting.
    for waited in Deadline(allowed).polls(0.1, 3):
        with explained(job.namespace):
            pod = cluster.api.find(PODS, job.namespace, name) or {}
        running = "running" in podstatus.container(pod, transfer_pod.CONTAINER).get("state", {})
        if running and not pod["metadata"].get("deletionTimestamp") and ready(pod):
            return pod
        if early:
            early(pod)
        now = cluster.get(job.name)
        status = now.status
        if now.uid != job.uid:
            raise NotFound(f"Job {job.name} was deleted.")
        if status.store == "Lost" and status.failure and status.failure.pod == name:
            raise PodRefused(f"Job {job.name} failed: {status.failure.reason}: {status.failure.message}")
        if status.store_message.startswith(files.HOPELESS):
            raise PodRefused(f"The files of job {job.name} cannot be reached. {status.store_message}")
        if status.store in GONE:
            raise NotFound(f"The outputs of job {job.name} {GONE[status.store]}.")
        if status.finished and not status.store:
            raise ClusterError(f"Job {job.name} has no store: {status.message}")
        why = f": {status.store_message}" if status.store_message and waited > 5 else ""
        if waited > 3:
            observer.wait(f"Waiting for the pod that moves the files{why}")
    raise Timeout(
        f"The pod that moves the files of job {job.name} did not start within {allowed} s. "
        f"See: kubectl describe pod --namespace {job.namespace} {name}"
    )


@contextlib.contextmanager
def stream_to(
    cluster: Cluster, pod: str, container: str, words: Sequence[str], peer: str
) -> Iterator[Stream]:
    """To the agent's --files mode, which messages call peer. After ProtocolError, a retry may work."""
    command = [*transfer_pod.COMMAND, *words]
    try:
        opened = execute.Execution(
            cluster.api, cluster.namespace, pod, container, command, True, _SILENCE_SECONDS
        )
    except ApiError as error:
        if error.status in (401, 403):
            raise explain(error, cluster.namespace) from error
        raise _NoConnection(str(error)) from error
    pipe = _Pipe(opened)
    with opened:
        try:
            yield Stream(io.BufferedReader(pipe, 1 << 16), io.BufferedWriter(pipe, 2 * file_transfer.PIECE))
        except StoreError as refusal:
            raise ClusterError(f"{peer} says that {refusal}.") from None
        except ProtocolError as error:
            said = f". It said: {pipe.complaints.decode(errors='replace').strip()}" if pipe.complaints else ""
            raise (ProtocolError if pipe.heard else _NoConnection)(f"{error}{said}") from None
        finally:
            # So that the buffers send nothing more.
            pipe.close()


def resuming(transfer: Callable[[], _Result], what: str, observer: Observer) -> _Result:
    """Each try moves only what is still missing."""
    breaks, deadline = 0, None
    while True:
        try:
            return transfer()
        except (ProtocolError, Unreachable) as error:
            connected = not isinstance(error, _NoConnection | Unreachable)
            breaks += connected
            if connected or deadline is None:
                deadline = Deadline(_OUTAGE_SECONDS)
            why = str(error).rstrip(".")
            if breaks > _MAX_BREAKS or deadline.passed:
                raise ClusterError(
                    f"The {what} failed: {why}. Try it again: it goes on from there."
                ) from None
            # Each break gets a line, and the tries during an outage share one.
            (observer.note if connected else observer.wait)(f"The {what} broke off ({why}); trying again")
            time.sleep(0.5)


class _Pipe(io.RawIOBase):
    def __init__(self, execution: execute.Execution) -> None:
        self._execution, self._messages = execution, iter(execution)
        self._rest = memoryview(b"")
        self.complaints, self.heard = b"", False

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            with _as_break():
                channel, data = next(self._messages, (0, b""))
            if not channel:
                return 0
            if channel == execute.STDOUT:
                self._rest, self.heard = memoryview(data), True
            else:
                self.complaints = (self.complaints + data)[-600:]
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def write(self, data: Any) -> int:
        with _as_break():
            self._execution.write(bytes(data))
        return len(data)


@contextlib.contextmanager
def _as_break() -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        raise ProtocolError(str(error)) from error
