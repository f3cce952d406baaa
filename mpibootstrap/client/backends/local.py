"""Jobs on the local back end. They live only as long as this process."""

import os
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Generator, Iterator, Sequence

from mpibootstrap.client.backends.base import (
    CaughtUp,
    Choice,
    Event,
    Folder,
    Job,
    Labels,
    Notice,
    Output,
    Placed,
    Reading,
)
from mpibootstrap.client.manifest import manifests, mounts, other_objects
from mpibootstrap.client.transfer.download import Fetched
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import InvalidJob, NotFound
from mpibootstrap.local import inspection
from mpibootstrap.local.job import LocalJob
from mpibootstrap.model import status, times
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol.labels import LABEL_BYTES

_POLL_SECONDS = 0.03


class LocalBackend:
    outlives_client = runs_images = False

    def __init__(self, namespace: str | None) -> None:
        self._given_namespace = namespace
        self._jobs: dict[str, tuple[Json, LocalJob]] = {}

    def published_site(self) -> None:
        return None

    def notes_on(self, others: list[Json]) -> list[str]:
        return [other_objects.left_out(others)]

    def place(self, manifest: Json, folder: str, choice: Choice, observer: Observer) -> Placed:
        """Its hosts all see the folder itself."""
        manifest["spec"].pop("files", None)
        for pod in mounts.pods(manifest):
            pod["containers"][0]["workingDir"] = pod["containers"][0].get("workingDir") or folder
        return Placed(folder, True, mounts.volume_paths(manifest))

    def submit(self, manifest: Json, folder: Folder | None, observer: Observer) -> Job:
        return self.create(manifest)

    def fetch(self, job: Job, folder: Folder | None, observer: Observer, release: bool = False) -> Fetched:
        return Fetched(os.path.abspath(folder or "."))

    def before_delete(self, job: Job, timeout: float | None, observer: Observer, discard_flag: str) -> None:
        """Its outputs are in the folder already."""

    def require_submitter(self, account: str, manifest: Json) -> None:
        raise InvalidJob("A local job cannot submit jobs.")

    def will_follow(self, manifest: Json) -> bool:
        """Its logs are whole files anyway."""
        return False

    def create(self, manifest: Json) -> Job:
        manifest, spec = manifests.prepare(manifest, self._given_namespace)
        if spec.array:
            raise InvalidJob(
                "A local client runs no arrays. Submit a job for each index, or use run --local."
            )
        if spec.name in self._jobs:
            raise InvalidJob(f"A job named {spec.name} exists already. Delete it, or choose another name.")
        manifest["metadata"] |= {"uid": str(uuid.uuid4()), "creationTimestamp": times.stamp(time.time())}
        self._jobs[spec.name] = (manifest, LocalJob(spec))
        return self.get(spec.name)

    def await_pickup(self, job: Job) -> Job:
        return job

    def get(self, name: str) -> Job:
        return _snapshot(*self._find(name))

    def task(self, array: Job, index: int) -> Job:
        raise InvalidJob(f"Job {array.name} is no array.")

    def jobs(self, all_namespaces: bool = False) -> list[Job]:
        return [self.get(name) for name in sorted(self._jobs)]

    def watch(self, job: Job, deadline: Deadline | None = None) -> Iterator[Job | Notice]:
        return (
            event for event in self._events(job, (), Reading(), deadline) if isinstance(event, Job | Notice)
        )

    def read_log(self, job: Job, pod: str, labels: bool = False) -> Iterator[Event]:
        return _new_output(self._find(job.name)[1], job, [pod], labels, Counter())

    def follow(self, job: Job, pods: Sequence[str], reading: Reading) -> Generator[Event, None, None]:
        return self._events(job, pods, reading, None)

    def inspect(self, name: str, topic: str, threads: bool = False) -> dict[str, Json | None]:
        folder = self._jobs[name][1].folder if name in self._jobs else inspection.find(name)
        answers = inspection.ask(folder, {"topic": topic, "threads": threads})
        return {host: each and {**each, "node": socket.gethostname()} for host, each in answers.items()}

    def set_suspended(self, job: Job, suspended: bool, timeout: float | None) -> None:
        raise InvalidJob("A local job cannot be suspended or resumed. Delete it and submit it again.")

    def cancel(self, job: Job, timeout: float | None) -> Job:
        self._find(job.name)[1].stop()
        return self.get(job.name)

    def delete(self, job: Job) -> None:
        threading.Thread(target=self._find(job.name)[1].stop, daemon=True).start()

    def await_gone(self, job: Job, timeout: float | None) -> None:
        if entry := self._jobs.pop(job.name, None):
            entry[1].stop()
            entry[1].close()

    def _find(self, name: str) -> tuple[Json, LocalJob]:
        if name not in self._jobs:
            raise NotFound(f"This client has no local job named {name}.")
        return self._jobs[name]

    def _events(
        self, job: Job, pods: Sequence[str], reading: Reading, deadline: Deadline | None
    ) -> Generator[Event, None, None]:
        manifest, running = self._find(job.name)
        offsets: Counter[tuple[str, str]] = Counter()
        notes, last = 0, None
        while True:
            # Read before the logs, so that a finished job's output is complete.
            now = _snapshot(manifest, running)
            for note in running.notes[notes:]:
                notes += 1
                yield Notice(note)
            yield from _new_output(running, job, pods, reading.labels, offsets)
            yield from map(CaughtUp, pods if reading.caught_up and not last else ())
            if now.status != last:
                last = now.status
                yield now
            if now.status.finished or (deadline and deadline.passed):
                return
            running.wait(_POLL_SECONDS)


def _new_output(
    running: LocalJob, job: Job, pods: Sequence[str], labels: bool, offsets: Counter[tuple[str, str]]
) -> Iterator[Event]:
    def read(pod: str, name: str) -> bytes:
        data = running.read(pod, name, offsets[pod, name])
        data = data[: len(data) - len(data) % LABEL_BYTES] if name == "labels" else data
        offsets[pod, name] += len(data)
        return data

    # A local elastic job never grows.
    hosts = [member.name for member in job.spec.members]
    for pod in filter(hosts.__contains__, pods):
        while data := read(pod, "log"):
            # After the log, since they are written before it.
            yield from (Labels(host, read(host, "labels")) for host in hosts if labels)
            yield Output(pod, data)


def _snapshot(manifest: Json, running: LocalJob) -> Job:
    return Job({**manifest, "status": status.to_json(running.status())})
