"""What goes into the planner, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mpibootstrap.controller.plan.cleanup import PodDeletions, Timers
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.controller.plan.queueing.capacity import Capacity
from mpibootstrap.controller.plan.queueing.workload_state import WorkloadState
from mpibootstrap.controller.plan.startup import PodEvents
from mpibootstrap.model import kueue
from mpibootstrap.model.dependencies import ObservedJob
from mpibootstrap.model.requests import Requests
from mpibootstrap.model.spec import Json, Member
from mpibootstrap.model.status import Failure, JobStatus


class WriteError(NamedTuple):
    """A create or a delete that the API server refused."""

    reason: str
    message: str
    # Trying again cannot help.
    final: bool = False
    pod: str = ""
    # For a create: the attempt that it was for, how many tries failed, and when the next may come.
    attempt: int = 0
    tries: int = 0
    retry_at: float = 0


@dataclass(frozen=True)
class Place:
    """A job's place in the line of those that cannot be placed whole. See queueing/turns.py."""

    # Its UID.
    job: str
    namespace: str
    name: str
    # None: the default.
    priority: float | None
    created: float
    # When another of our jobs last had what it lacks, and when it was last seen to wait.
    rivalled: float
    seen: float = 0
    # The resources that it waits for: in its namespace's quota, or on these nodes. None is any node.
    lacks: frozenset[str] = frozenset()
    in_quota: bool = False
    nodes: frozenset[str] | None = None
    # Whether it would fit if our other jobs ended, and whether that was read from its present pods.
    can_fit: bool = True
    measured: bool = True
    # Why it can never fit.
    unfit: str = ""
    # When it lost its turn, if it has.
    lost_at: float = 0
    # The UID of the job that it lets go first. It has no pods meanwhile.
    behind: str = ""

    @property
    def has_turn(self) -> bool:
        return self.can_fit and not self.lost_at


@dataclass(frozen=True)
class View:
    status: JobStatus
    generation: int
    # All that carry the job's label, whoever owns them.
    pods: Sequence[PodState] = ()
    # The last state of pods that are gone, as far as this process saw it.
    departed: Sequence[PodState] = ()
    # Of the last try at creating the job's own pods, at deleting them, and at creating the one for files.
    create_error: WriteError | None = None
    delete_error: WriteError | None = None
    files_error: WriteError | None = None
    requests: Requests = field(default_factory=Requests)
    deleting: bool = False
    # Why the stored spec cannot be read. The JobSpec then has no roles.
    invalid: str = ""
    pod_events: PodEvents | None = None
    # When the job was made.
    created: float = 0
    workload: WorkloadState | None = None
    has_default_queue: bool = False
    # Of the last try at writing the Workload.
    queue_error: WriteError | None = None
    # Every job that waits for room, and the last reading of the cluster. None: it has not been read yet.
    line: Sequence[Place] = ()
    capacity: Capacity | None = field(default_factory=Capacity)
    # The jobs that it waits for, and an array's unfinished tasks, by name.
    others: Mapping[str, ObservedJob] = field(default_factory=dict)


class WorkloadStep(NamedTuple):
    # Create the Workload, or rewrite its spec.
    submit: kueue.Request | None = None
    # Deactivate it for the job's own sake, or undo that.
    paused: bool | None = None
    status: Json | None = None


class FilesStep(NamedTuple):
    """For the store or the transfer pod."""

    create: bool = False
    # How to create it: on this claim, on a new one if there is one to be had, or empty for the nodes to fill.
    claim: str = ""
    try_claim: bool = False
    refill: bool = False
    finished: bool = False
    # The resources whose object of the store's name is to be deleted.
    delete: tuple[str, ...] = ()
    address: str = ""
    # Why no pod of the job may be made yet.
    hold: str = ""
    failure: Failure | None = None
    # It rests on a pod's absence, which a cache can get wrong.
    confirm: bool = False


class TaskChange(NamedTuple):
    name: str
    uid: str
    action: Literal["resume", "suspend", "cancel"]


@dataclass
class Plan:
    status: JobStatus
    timers: Timers
    deletions: PodDeletions
    confirm: bool = False
    create: list[Member] = field(default_factory=list)
    # The attempt has no pod yet, so its Secret and the like come first.
    first: bool = False
    # The pods may mount the agent's image. The node where that has failed.
    may_mount: bool = False
    cannot_mount: str = ""
    # The launcher, and every member's address.
    addresses: tuple[PodState, str] | None = None
    # The launcher, and what tells it that the status records it.
    recorded: tuple[PodState, str] | None = None
    # The pod whose Events are to be read.
    inquire: PodState | None = None
    release_pod_group: bool = False
    workload: WorkloadStep = field(default_factory=WorkloadStep)
    # Pods that Kueue keeps from starting, or from going, although it does not decide for them.
    lift_gates: list[PodState] = field(default_factory=list)
    remove_finalizers: list[PodState] = field(default_factory=list)
    place: Place | None = None
    delete_job: bool = False
    files: FilesStep = field(default_factory=FilesStep)
    # For an array.
    create_tasks: list[int] = field(default_factory=list)
    change_tasks: list[TaskChange] = field(default_factory=list)
