"""What one pod of a job has written so far."""

import contextlib
import functools
import itertools
import re
import tempfile
import time
from collections.abc import Iterator
from typing import IO

from mpibootstrap.client.agent_connection import can_inspect
from mpibootstrap.client.backends import api_errors
from mpibootstrap.client.backends.base import Event, Job, Labels, Notice, Output, Reading
from mpibootstrap.client.backends.watch import owned_pods, owns
from mpibootstrap.client.logs.agent_log import AgentLog, gap
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import ClusterError, NotFound
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import PODS
from mpibootstrap.kube.transport import Stream
from mpibootstrap.model import names, podstatus, times
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import labels, summary

# A stream from a lost node just falls silent. Opening it again costs little and repeats nothing.
IDLE_SECONDS = 30
# Workers end a moment after their launcher, or about 10 s later if they waited for a restart in place.
_WORKERS_SECONDS, _REUSED_WORKERS_SECONDS = 10, 20
_QUIET_SECONDS = 5


def read(api: Api, job: Job, name: str, with_labels: bool) -> Iterator[Event]:
    with api_errors.explained(job.namespace):
        pod = api.find(PODS, job.namespace, name)
        pod = pod and podstatus.runs(pod)[-1]
        if not pod or not owns(job, pod) or not podstatus.state(pod):
            state = "has not started" if pod and owns(job, pod) else "does not exist"
            raise NotFound(
                f"Pod {name} {state}, so it has no log. The job is {job.status.phase}; "
                f"see: mpibootstrap status {job.name}"
            )
        try:
            yield from _read(api, job, pod, with_labels)
        except ApiError as error:
            if error.status == 403:
                raise
            raise ClusterError(f"Cannot read the log of {name}: {error}") from error


def _read(api: Api, job: Job, pod: Json, with_labels: bool) -> Iterator[Event]:
    name, agent, lines = pod["metadata"]["name"], AgentLog(api, job, pod, Reading(with_labels)), 0
    if podstatus.state(pod) == "terminated":
        yield from last_labels(api, job, pod) if with_labels else ()
        lines = lines_in_all(pod) or 0
    elif can_inspect(pod):
        try:
            with contextlib.closing(agent.read(follow=False)) as events:
                # The kubelet holds an unfinished line back, but may reach further into the past.
                if not isinstance(first := next(events), Notice) or with_labels:
                    yield from itertools.chain([first], events)
                    return
            lines = agent.lines_written
        except ClusterError as error:
            if agent.offset:
                raise
            yield from [no_labels(name, error)] * with_labels
    with kept_by_kubelet(api, pod) as (file, count):
        # A busy pod's lines may still be on their way to the kubelet.
        if lines > count * (1 if podstatus.state(pod) == "terminated" else 1.05):
            yield gap(job, name, lines - count)
        yield from (Output(name, data) for data in iter(functools.partial(file.read, 1 << 20), b""))


def no_labels(pod: str, error: ClusterError) -> Notice:
    return Notice(f"the ranks of {pod} cannot be told apart while it runs, since exec fails: {error}")


def stream(api: Api, pod: Json, seconds: float = IDLE_SECONDS, **query: str | None) -> Stream:
    path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "log")
    name = podstatus.main_container(pod)
    previous = "true" if podstatus.container(pod, name).get("previous") else None
    return api.stream(path, {"container": name, "previous": previous, **query}, seconds)


@contextlib.contextmanager
def kept_by_kubelet(api: Api, pod: Json) -> Iterator[tuple[IO[bytes], int]]:
    """The log and its number of lines, which tells in advance whether its start is gone."""
    with tempfile.SpooledTemporaryFile(1 << 26) as file:
        count = 0
        for data in stream(api, pod):
            count += data.count(b"\n")
            file.write(data)
        file.seek(0)
        yield file, count


def lines_in_all(pod: Json) -> int | None:
    """Of a pod that has ended, unless its agent was killed."""
    told = summary.decode(podstatus.termination_message(pod), with_ranks=False)
    return told.log_lines if told else None


def last_labels(api: Api, job: Job, pod: Json) -> Iterator[Labels]:
    """For a pod that has ended: those that fitted into the termination messages."""
    pods, attempt = [pod], pod["metadata"]["labels"].get(names.ATTEMPT_LABEL)
    alone = job.spec.on_every_node or (job.spec.reuses_pods and not job.status.finished)
    seconds = _REUSED_WORKERS_SECONDS if job.spec.reuses_pods else _WORKERS_SECONDS
    for _ in () if alone else Deadline(seconds).polls(0.3):
        pods = [
            podstatus.runs(each)[-1]
            for each in owned_pods(api, job)
            if each["metadata"]["labels"][names.ATTEMPT_LABEL] == attempt
        ]
        if all(podstatus.state(each) != "running" for each in pods):
            break
    for each in pods:
        if told := summary.decode(podstatus.termination_message(each)):
            packed = b"".join(labels.pack(rank, lines.checksums[::-1]) for rank, lines in told.ranks.items())
            cut = [rank for rank, lines in told.ranks.items() if lines.written > len(lines.checksums)]
            yield Labels(each["metadata"]["name"], packed, cut)


def silence(api: Api, job: Job, pod: Json) -> float | None:
    """The seconds since a running pod last wrote, or else started. None where its node does not say."""
    started, seconds = (
        podstatus.container(pod, podstatus.main_container(pod))["state"]["running"]["startedAt"],
        None,
    )
    with contextlib.suppress(ClusterError, ValueError):
        line = b"".join(stream(api, pod, 3, timestamps="true", tailLines="1", limitBytes="64"))
        seconds = time.time() - times.seconds(
            re.sub(r"\.\d+", "", line.partition(b" ")[0].decode()) or started
        )
        # A progress bar ends no line.
        if seconds > _QUIET_SECONDS and can_inspect(pod):
            seconds = AgentLog(api, job, pod, Reading()).silence()
    return seconds
