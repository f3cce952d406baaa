"""What the command line and the Python API need from a place where jobs run."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from mpibootstrap.batch.site import Site
from mpibootstrap.client.transfer.download import Fetched
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import InvalidJob, NotFound
from mpibootstrap.kinds.kind import Kind
from mpibootstrap.kinds.openapi import show
from mpibootstrap.kinds.registry import kind_of
from mpibootstrap.model import arrays, status
from mpibootstrap.model.spec import DEFAULT_GRACE_SECONDS, MAX_FOLLOWED, JobSpec, Json
from mpibootstrap.protocol.settings import ON_EVERY_NODE

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Job:
    """A submitted job at one moment."""

    manifest: Json

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def kind(self) -> Kind:
        return kind_of(self.manifest.get("kind", ""))

    @property
    def title(self) -> str:
        return self.kind.title(self.name)

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"].get("namespace", ""))

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"].get("uid", ""))

    @cached_property
    def status(self) -> status.JobStatus:
        return self.kind.status(self.manifest)

    @cached_property
    def spec(self) -> JobSpec:
        """Raises InvalidJob for the few faults that the CRD lets through."""
        # With a UID it is read as a stored job, which a task that has none is in all else.
        stand_in = (
            {"metadata": self.manifest["metadata"] | {"uid": "-"}} if self.task and not self.uid else {}
        )
        return self.kind.to_spec(self.manifest | stand_in)

    @cached_property
    def raw_spec(self) -> Json:
        return self.kind.raw_spec(self.manifest)

    @property
    def is_array(self) -> bool:
        return "array" in (self.manifest.get("spec") or {})

    @property
    def task(self) -> tuple[str, int] | None:
        """Its array's name, and its index. A task that is still waiting has no UID."""
        labels = self.manifest["metadata"].get("labels") or {}
        index = labels.get(arrays.INDEX_LABEL, "")
        return (labels[arrays.LABEL], int(index)) if arrays.LABEL in labels and index.isdecimal() else None

    def renewed(self, manifest: Json) -> "Job":
        """Raises NotFound once another controller has acted on it."""
        if self.kind.is_anothers(manifest):
            raise NotFound(f"Another controller runs {self.title}. See: kubectl describe {self.title}")
        return Job(manifest)

    @property
    def launcher(self) -> str:
        if self.is_array and self.spec.array:
            first = arrays.task_name(self.name, min(self.spec.array.indexes))
            raise InvalidJob(
                f"Job {self.name} is an array, and has no pods itself. Name a task, such as {first}."
            )
        if "kubeflow" in self.raw_spec:
            return self.spec.members[0].name
        return f"{self.name}-launcher" if self.raw_spec.get("launcher") else f"{self.name}-0"

    def log_pods(self, given: str | None = None, future: bool = True) -> list[str]:
        """The pod given, or those whose logs are the job's output, which only mpirun gathers in one."""
        spec = self.raw_spec
        if given is not None or spec.get("launch") not in ON_EVERY_NODE:
            return [self.pod(given)]
        if "kubeflow" in spec:
            return [member.name for member in self.spec.members[:MAX_FOLLOWED]]
        count = (future and (spec.get("elastic") or {}).get("maxNodes")) or spec["numNodes"]
        return [f"{self.name}-{index}" for index in range(min(count, MAX_FOLLOWED))]

    @property
    def grace_period(self) -> int:
        try:
            spec = self.raw_spec
        except InvalidJob:
            # Kubeflow's CRDs let an invalid job in, and it must be possible to delete that.
            return DEFAULT_GRACE_SECONDS
        pods = [each["template"]["spec"] for each in (spec, spec.get("launcher")) if each]
        return max(int(pod.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS)) for pod in pods)

    def pod(self, given: str | None) -> str:
        """A pod's full name from that or from its suffix, such as 2. With none, the launcher's."""
        if given is None or self.is_array:
            return self.launcher
        pods = [member.name for member in self.spec.members]
        for name in (given, f"{self.name}-{given}"):
            if name in pods:
                return name
        hosts = ",".join(role.hosts for role in self.spec.roles)
        raise NotFound(f"Job {self.name} has no pod {show(given)}. Its pods are {hosts}.")


class Output(NamedTuple):
    pod: str
    data: bytes


class Notice(NamedTuple):
    """Something about the connection or the output that the user should know."""

    text: str


class Labels(NamedTuple):
    """Which rank of that pod wrote which line. They come before those lines. See protocol/labels.py."""

    pod: str
    packed: bytes
    # Ranks whose earlier lines have no labels any more.
    incomplete: Sequence[int] = ()


class CaughtUp(NamedTuple):
    """The pod's output from here on is new."""

    pod: str


class Reading(NamedTuple):
    """What a reader wants besides the output."""

    labels: bool = False
    caught_up: bool = False
    # It asked for all of it when it made the job, and the job waits for it as for a pipe's reader.
    whole: bool = False


Event = Job | Output | Notice | Labels | CaughtUp


class Choice(NamedTuple):
    """How the user wants a folder brought to a job."""

    site: Site | None = None
    workspace: str | None = None
    files: str | None = None
    store_claim: str | None = None
    keep_seconds: int | None = None
    # Each as CLAIM:PATH.
    volumes: Sequence[str] = ()
    dry_run: bool = False


class Placed(NamedTuple):
    # The folder's path in the pods, and whether its path on this machine leads there too.
    path: str
    keeps_path: bool
    # Where the pods have files that need no upload.
    volumes: list[str]
    on_workspace: bool = False


class Backend(Protocol):
    # Whether a job goes on after this process, and whether its programs are those of its image.
    outlives_client: bool
    runs_images: bool

    def published_site(self) -> Site | None: ...

    def notes_on(self, others: list[Json]) -> list[str]:
        """About the objects beside a job in its file, which are not submitted."""

    def place(self, manifest: Json, folder: str, choice: Choice, observer: Observer) -> Placed:
        """Edits the manifest, so that the job starts in the folder."""

    def submit(self, manifest: Json, folder: Folder | None, observer: Observer) -> Job:
        """As create, and returns once the job has its files."""

    def fetch(self, job: Job, folder: Folder | None, observer: Observer, release: bool = False) -> Fetched:
        """release: a finished job's store is removed, if nothing is missing."""

    def before_delete(self, job: Job, timeout: float | None, observer: Observer, discard_flag: str) -> None:
        """Raises InvalidJob, naming the flag, if unfetched outputs would go too. With no flag they may."""

    def require_submitter(self, account: str, manifest: Json) -> None:
        """Raises InvalidJob if a job with that service account could not submit its next part."""

    def will_follow(self, manifest: Json) -> bool:
        """Edits the manifest, so that its output is kept for us. False if it cannot be."""

    def create(self, manifest: Json) -> Job: ...

    def await_pickup(self, job: Job) -> Job:
        """Returns once something is running the job. If nothing will, removes the job and raises."""

    def get(self, name: str) -> Job: ...

    def task(self, array: Job, index: int) -> Job: ...

    def jobs(self, all_namespaces: bool = False) -> list[Job]: ...

    def watch(self, job: Job, deadline: Deadline | None = None) -> Iterator[Job | Notice]:
        """Ends with the finished job, or at the deadline. Raises NotFound if the job is deleted."""

    def read_log(self, job: Job, pod: str, labels: bool = False) -> Iterator[Event]:
        """What the pod has written so far."""

    def follow(self, job: Job, pods: Sequence[str], reading: Reading) -> Generator[Event, None, None]:
        """As watch, with those pods' output from every attempt, all of it before the end."""

    def inspect(self, name: str, topic: str, threads: bool = False) -> dict[str, Json | None]:
        """Each pod's usage or stacks, as agent/inspection/snapshot.py takes them, with its node."""

    def set_suspended(self, job: Job, suspended: bool, timeout: float | None) -> None:
        """Returns once the change has taken effect. A timeout of None follows the grace period."""

    def cancel(self, job: Job, timeout: float | None) -> Job:
        """Ends the job, and keeps its record, log and files. Returns once its ranks have stopped."""

    def delete(self, job: Job) -> None:
        """Begins to delete the job."""

    def await_gone(self, job: Job, timeout: float | None) -> None: ...


def fetch_and_warn(backend: Backend, job: Job, folder: Folder | None) -> Fetched:
    """For the Python API."""
    fetched = backend.fetch(job, folder, Observer())
    renamed = [f"{path}: {why}" for path, why in fetched.renamed.items()]
    for line in (*renamed, *fetched.notes, *fetched.missing):
        logging.getLogger("mpibootstrap").warning("%s: %s", job.name, line)
    return fetched


def only_output(events: Iterable[Event]) -> bytes:
    return b"".join(each.data for each in events if isinstance(each, Output))
