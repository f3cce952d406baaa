"""Follows the output of one of a job's pods through every attempt."""

import threading
from collections.abc import Iterator

from mpibootstrap.client.agent_connection import can_inspect
from mpibootstrap.client.backends.base import CaughtUp, Event, Job, Notice, Output, Reading
from mpibootstrap.client.backends.watch import owns
from mpibootstrap.client.logs import pod_log
from mpibootstrap.client.logs.agent_log import AgentLog
from mpibootstrap.client.logs.cursor import Cursor
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import ClusterError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import PODS
from mpibootstrap.kube.transport import Stream
from mpibootstrap.model import names, podstatus
from mpibootstrap.model.spec import Json

_LAST_TRIES = 5
_AGENT_TRIES = 3
_KUBELET_ERRORS = ("unable to retrieve container logs", "failed to ")


class Tail:
    """Iterating gives the output of each pod that has this name, until finish() or abandon().

    It comes from the agent where that answers, since the kubelet loses lines when it rotates a log.
    """

    def __init__(self, api: Api, job: Job, name: str, reading: Reading) -> None:
        self._api, self._job, self._name, self._reading = api, job, name, reading
        self._nudged = threading.Event()
        self._finishing = self._abandoned = False
        self._stream: Stream | None = None
        # Of the pod that is being read, or was last.
        self._uid, self._complete, self._cursor = ("", 0), True, Cursor()
        self._in_place = (job.manifest["spec"].get("runPolicy") or {}).get("restartMode") == "InPlace"
        self._agent: AgentLog | None = None
        self._unanswered = 0
        self._next_attempt, self._returns = job.status.attempt, job.status.returns

    def nudge(self, job: Job) -> None:
        """The job has changed, so the pod may have too."""
        self._job = job
        self._nudged.set()

    def finish(self) -> None:
        """No more pods will come."""
        self._finishing = True
        self._nudged.set()

    def abandon(self) -> None:
        self._abandoned = True
        self._nudged.set()
        for source in (self._stream, self._agent):
            if source:
                source.close()

    def __iter__(self) -> Iterator[Event]:
        pause, failures, warned = 0.1, 0, False
        while not self._abandoned:
            self._nudged.clear()
            finishing, read = self._finishing, Deadline()
            try:
                yield from self._step()
                yield CaughtUp(self._name)
                failures = 0
                if finishing and self._complete:
                    return
            except ClusterError as error:
                failures = 1 if read.waited > pod_log.IDLE_SECONDS else failures + 1
                if finishing and failures >= _LAST_TRIES:
                    yield Notice(f"output from {self._name} may be missing: {error}")
                    return
                if isinstance(error, ApiError) and failures >= _LAST_TRIES and not warned:
                    warned = True
                    yield Notice(f"cannot read the output of {self._name}; still trying: {error}")
            # Soon after a long read, and ever more rarely while the job sits in a queue.
            pause = 0.1 if read.waited > 1 or finishing else min(pause * 1.3, 3)
            if self._nudged.wait(pause):
                pause = 0.1

    def _step(self) -> Iterator[Event]:
        pod = self._find()
        for run in podstatus.runs(pod) if pod else [None]:
            uid, count = self._identity(run)
            if uid != self._uid[0] or count >= self._uid[1]:
                yield from self._read_run(run)

    def _identity(self, pod: Json | None) -> tuple[str, int]:
        if not pod:
            return "", 0
        status = podstatus.container(pod, podstatus.main_container(pod))
        return pod["metadata"]["uid"], status.get("restartCount", 0) * self._in_place

    def _read_run(self, pod: Json | None) -> Iterator[Event]:
        uid = self._identity(pod)
        if uid != self._uid and not self._complete:
            self._complete = True
            # A pod that was given back never ran the command.
            if not (self._job.status.timeline.returned or self._job.status.returns > self._returns):
                yield Notice(f"the last output of {self._name} may be missing: the pod was deleted")
        if not pod or not podstatus.state(pod) or (uid == self._uid and self._complete):
            return
        if uid != self._uid:
            self._uid, self._complete, self._cursor = uid, False, Cursor()
            self._agent = AgentLog(self._api, self._job, pod, self._reading) if can_inspect(pod) else None
            self._unanswered = 0
            attempt = int(pod["metadata"]["labels"].get(names.ATTEMPT_LABEL, 0))
            self._returns = int(pod["metadata"]["labels"].get(names.RETURNS_LABEL, 0))
            if attempt > self._next_attempt and not self._in_place:
                yield Notice(f"any output of attempt {attempt - 1} is missing: its pods were gone too soon")
            self._next_attempt = attempt + 1
        if podstatus.state(pod) == "running":
            yield from self._from_agent(self._agent) if self._agent else self._from_kubelet(pod)
            return
        yield from pod_log.last_labels(self._api, self._job, pod) if self._reading.labels else ()
        if self._agent and (self._agent.offset or pod_log.lines_in_all(pod)):
            yield from self._rest(pod, self._agent)
        else:
            yield from self._read(pod, follow=False)
            if self._cursor.complaint.startswith(_KUBELET_ERRORS):
                yield Notice(f"output from {self._name} may be missing: {self._cursor.complaint}")
            elif self._was_rotated(pod):
                yield Notice(
                    f"the node rotated the log of {self._name}, and may have dropped lines as it did"
                )
        self._complete = True

    def _from_agent(self, agent: AgentLog) -> Iterator[Event]:
        try:
            yield from agent.read(follow=True)
            self._complete = True
        except ClusterError as error:
            self._unanswered += 1
            refused = isinstance(error, ApiError) and error.status == 403
            if agent.answered or not (refused or self._unanswered >= _AGENT_TRIES):
                raise
            self._agent = None
            # Unless it has only just ended.
            if self._reading.labels and (pod := self._find()) and podstatus.state(pod) == "running":
                yield pod_log.no_labels(self._name, error)

    def _from_kubelet(self, pod: Json) -> Iterator[Event]:
        if self._reading.caught_up:
            yield from self._read(pod, follow=False)
            yield CaughtUp(self._name)
        yield from self._read(pod, follow=True)
        # A stream also ends cleanly when a proxy or the kubelet gives up on it.
        again = self._find()
        self._complete = not again or again["metadata"]["uid"] != self._uid[0]

    def _rest(self, pod: Json, agent: AgentLog) -> Iterator[Event]:
        with pod_log.kept_by_kubelet(self._api, pod) as (file, count):
            start = file.read(4096)
            file.seek(0)
            if (total := pod_log.lines_in_all(pod)) is not None:
                dropped: int | None = max(0, total - count)
            else:
                dropped = 0 if agent.begins_with(start) else None
            if start.decode(errors="replace").startswith(_KUBELET_ERRORS[0]):
                dropped = None
            yield from agent.rest(file, dropped)

    def _find(self) -> Json | None:
        pod = self._api.find(PODS, self._job.namespace, self._name)
        return pod if pod and owns(self._job, pod) else None

    def _was_rotated(self, pod: Json) -> bool:
        """The kubelet moves a follower to the new file without reading the old one to its end."""
        if not (first := self._cursor.first_stamp):
            return False
        return (
            b"".join(pod_log.stream(self._api, pod, timestamps="true", limitBytes=str(len(first)))) != first
        )

    def _read(self, pod: Json, follow: bool) -> Iterator[Event]:
        self._stream = pod_log.stream(
            self._api, pod, timestamps="true", follow=str(follow).lower(), sinceTime=self._cursor.reconnect()
        )
        for chunk in self._stream:
            data = self._cursor.feed(chunk)
            if self._cursor.take_gap():
                yield Notice(f"output from {self._name} may be missing here: the node has rotated its log")
            if data:
                yield Output(self._name, data)
