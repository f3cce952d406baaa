"""A job's output as the user asks for it: of one pod or rank, with tags, or only its end."""

import contextlib
import io
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from mpibootstrap.client.backends.base import Backend, CaughtUp, Event, Job, Labels, Notice, Output, Reading
from mpibootstrap.client.logs.line_merger import LineMerger
from mpibootstrap.client.logs.line_ranks import LineRanks
from mpibootstrap.errors import Error, InvalidJob, NotFound
from mpibootstrap.model.spec import MAX_FOLLOWED
from mpibootstrap.model.status import ArrayStatus
from mpibootstrap.protocol import indexes
from mpibootstrap.protocol.settings import ON_EVERY_NODE


class Selection(NamedTuple):
    pod: str | None = None
    rank: int | None = None
    # Every pod's log, with the pod's name before each line.
    all_pods: bool = False
    tag_output: bool = False
    tail: int | None = None
    # mpirun brings all pods' lines to the launcher's log.
    one_log: bool = True


def output(
    backend: Backend, job: Job, wanted: Selection, follow: bool, whole: bool = False
) -> Generator[bytes | Notice | Job, None, None]:
    """Raises at once for a wrong selection. With follow, the job's changes come too."""
    if job.is_array and wanted.pod is None:
        return _of_tasks(backend, job, wanted, follow)
    pods = [each.name for each in job.spec.members] if wanted.all_pods else job.log_pods(wanted.pod, follow)
    one_log = job.raw_spec.get("launch") not in ON_EVERY_NODE
    gathered = one_log and wanted.pod is not None and pods[0] != job.launcher
    wanted = wanted._replace(pod=pods[0] if gathered else None, one_log=one_log)
    pods += [job.launcher] * gathered
    # A worker's own log is from before the command.
    pods.sort(key=lambda pod: wanted.one_log and pod == job.launcher)
    if follow and len(pods) > MAX_FOLLOWED:
        raise InvalidJob(f"--all can follow at most {MAX_FOLLOWED} pods. Leave out --follow, or use --pod.")
    labels = gathered or wanted.all_pods or wanted.tag_output or wanted.rank is not None
    reading = Reading(labels, wanted.tail is not None, whole)
    events = backend.follow(job, pods, reading) if follow else _read(backend, job, pods, labels)
    return _shaped(events, pods, wanted, labels)


def _of_tasks(
    backend: Backend, array: Job, wanted: Selection, follow: bool
) -> Generator[bytes | Notice | Job, None, None]:
    """One task's output after another, in the order of their indexes."""
    assert array.spec.array
    for index in sorted(array.spec.array.indexes):
        tasks = array.status.array or ArrayStatus()
        if not follow and index in indexes.parse(tasks.waiting):
            continue
        task = backend.task(array, index)
        if task.uid or index not in indexes.parse(tasks.cancelled):
            yield Notice(f"task {index}:")
            try:
                events = output(backend, task, wanted, follow and not task.status.finished)
                yield from (event for event in events if not isinstance(event, Job))
            except NotFound as error:
                # This raises if the whole array is gone.
                array = backend.get(array.name)
                yield Notice(str(error))
            array = backend.get(array.name) if follow else array
    yield from backend.watch(array) if follow else ()


def _read(backend: Backend, job: Job, pods: Sequence[str], labels: bool) -> Generator[Event, None, None]:
    unread = 0
    for pod in pods:
        try:
            yield from backend.read_log(job, pod, labels and pod in job.log_pods())
        except Error as error:
            unread += 1
            if unread == len(pods):
                raise
            yield Notice(str(error))


def _shaped(
    events: Generator[Event, None, None], pods: Sequence[str], wanted: Selection, labels: bool
) -> Generator[bytes | Notice | Job, None, None]:
    with contextlib.closing(events):
        merged = _merged(events, LineMerger(len(pods), labels))
        found = by_rank(merged, wanted) if labels else merged
        for event in found if wanted.tail is None else last(found, wanted.tail, pods):
            if isinstance(event, Output):
                yield event.data
            elif isinstance(event, Notice | Job):
                yield event


def _merged(events: Iterable[Event], lines: LineMerger) -> Iterator[Event]:
    try:
        for event in events:
            yield Output(event.pod, lines.feed(event)) if isinstance(event, Output) else event
    except Error:
        yield from lines.rest()
        raise
    yield from lines.rest()


def by_rank(events: Iterable[Event], wanted: Selection) -> Iterator[Event]:
    """The output must come in whole lines."""
    ranks, seen = LineRanks(), set[int | None]()
    unsure = False
    for event in events:
        if isinstance(event, Labels):
            ranks.add(event)
            unsure |= wanted.one_log and bool(event.incomplete)
            cut = [rank for rank in event.incomplete if wanted.rank in (None, rank)]
            if cut and wanted.pod in (None, event.pod):
                yield Notice(
                    f"{event.pod} has ended, so only the last lines of rank {indexes.text(cut)} can be "
                    "told from the others. `run --tag-output` tags them all"
                )
        elif isinstance(event, Output):
            lines = [each for text in io.BytesIO(event.data) for each in ranks.place(event.pod, text)]
            seen.update(each.rank for each in lines)
            yield Output(
                event.pod,
                b"".join(
                    (
                        b"[%s] " % ("?" if unsure and rank is None else pod).encode()
                        if wanted.all_pods
                        else b""
                    )
                    + (b"[%d] " % rank if wanted.tag_output and rank is not None else b"")
                    + text
                    for pod, rank, text in lines
                    if wanted.pod in (None, pod) and wanted.rank in (None, rank)
                ),
            )
        else:
            yield event
    if wanted.rank is not None and wanted.rank not in seen:
        others = indexes.text(each for each in seen if each is not None)
        none = "no rank has written a line, or mpirun or a filter has changed them all"
        why = f"it has lines of rank {others}" if others else none
        yield Notice(f"the log has no line of rank {wanted.rank}: {why}")
    elif wanted.rank is not None and (missed := ranks.missed(wanted.rank)):
        yield Notice(
            f"{missed} of rank {wanted.rank}'s lines are left out: mpirun mixed them with another rank's, "
            "or the script sent them to a file or a filter"
        )


def last(events: Iterable[Event], count: int, pods: Sequence[str]) -> Iterator[Event]:
    """The last lines of what is there already, and then all that is new."""
    kept, behind = deque[bytes](maxlen=count), set(pods)
    for event in events:
        if behind and isinstance(event, Output):
            begun = kept.pop() if kept and not kept[-1].endswith(b"\n") else b""
            kept.extend(io.BytesIO(begun + event.data))
        elif behind and isinstance(event, CaughtUp):
            behind.discard(event.pod)
            yield from () if behind else [Output("", b"".join(kept))]
        else:
            yield event
    if behind:
        yield Output("", b"".join(kept))
