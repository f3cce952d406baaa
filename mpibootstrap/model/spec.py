"""A job, whatever kind of manifest it came from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from mpibootstrap.model.files import Files
from mpibootstrap.protocol import hostlist
from mpibootstrap.protocol.settings import ON_EVERY_NODE

Json = dict[str, Any]
# What happens when a pod is lost or the size changes. Each has a file in controller/plan/policies.
PodPolicy = Literal["Gang", "Elastic", "Resizable", "PerPod"]

MAX_NODES = 10_000
# Pods whose output one client follows. Each is a connection through the API server.
MAX_FOLLOWED = 64
# Open MPI 4.1 aborts on host names above 56 characters, and the longest pod name is NAME-launcher.
MAX_NAME_LENGTH = 47
# What Kubernetes gives a pod that names no grace period.
DEFAULT_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Role:
    name: str
    template: Json
    count: int
    # Its pods are PREFIX-0, PREFIX-1 and so on, or just PREFIX where it is not numbered.
    prefix: str
    numbered: bool = True
    runs_ranks: bool = True
    # Kubeflow's, where the pods are independent.
    restart_policy: str = "Never"

    @property
    def hosts(self) -> str:
        return f"{self.prefix}-[0-{self.count - 1}]" if self.numbered else self.prefix

    @property
    def container(self) -> Json:
        """The job's own container. The others are sidecars."""
        first: Json = self.template["spec"]["containers"][0]
        return first

    @property
    def grace_period(self) -> int:
        return int(self.template["spec"].get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS))


@dataclass(frozen=True)
class Member:
    """One pod of the job. Member 0 is the launcher."""

    index: int
    name: str
    role: Role


@dataclass(frozen=True)
class SchedulingPolicy:
    min_available: int | None = None
    min_resources: Json | None = None
    queue: str = ""
    priority_class: str = ""
    schedule_timeout_seconds: int | None = None


@dataclass(frozen=True)
class RunPolicy:
    backoff_limit: int = 0
    # Restarts after eviction, preemption, pod deletion or node loss.
    disruption_limit: int = 10
    fail_on_exit_codes: tuple[int, ...] = ()
    active_deadline_seconds: int | None = None
    startup_timeout_seconds: int = 900
    ttl_seconds_after_finished: int | None = None
    clean_pod_policy: Literal["None", "Running", "All"] = "None"
    suspend: bool = False
    scheduling_policy: SchedulingPolicy = field(default_factory=SchedulingPolicy)
    # For each attempt, once its command has begun. 0: none.
    time_limit_seconds: int = 0
    stall_timeout_seconds: int = 0
    restart_mode: Literal["NewPods", "InPlace"] = "NewPods"


@dataclass(frozen=True)
class Dependency:
    job: str
    state: Literal["Started", "Succeeded", "Failed", "Finished", "Corresponding"] = "Succeeded"
    # Empty: whichever job has that name.
    uid: str = ""
    # Of an array, only this task.
    task: int | None = None


@dataclass(frozen=True)
class Array:
    indexes: frozenset[int]
    # The most tasks at a time.
    parallelism: int | None = None


@dataclass(frozen=True)
class StartAfter:
    jobs: tuple[Dependency, ...] = ()
    # One of them is enough.
    any_of: bool = False
    time: str = ""
    # Whether the job fails, or stays pending, once they can no longer be met.
    fail_if_never: bool = True


@dataclass(frozen=True)
class Elastic:
    min_nodes: int
    max_nodes: int
    max_restarts: int = 10


@dataclass(frozen=True)
class Kubeflow:
    """The conventions of an MPIJob or a PyTorchJob."""

    kind: str
    # MPIJob v1 and v1alpha2.
    legacy: bool = False
    keys_path: str = ""
    implementation: str = "OpenMPI"
    wait_for_ready: bool = False
    survives_loss: bool = False
    nproc_per_node: str = "auto"
    elastic_policy: Json | None = None


@dataclass(frozen=True)
class JobSpec:
    api_version: str
    kind: str
    name: str
    namespace: str
    # Empty until the API server has stored the job.
    uid: str
    # The first pod of the first role is the launcher.
    roles: tuple[Role, ...]
    num_proc_per_node: int | Literal["auto", "cpu", "gpu"] = 1
    launch: Literal["Command", "MPI", "Torchrun", "EveryNode"] = "Command"
    setup: str = ""
    backend: str = ""
    master_port: int = 29500
    pod_policy: PodPolicy = "Gang"
    elastic: Elastic | None = None
    files: Files | None = None
    ssh_port: int = 2222
    pinned_host_key: bool = True
    inject_agent: bool = True
    strict_placement: bool = False
    # None: as the controller is set up.
    isolate: bool | None = None
    # The job's own, of which Kueue's choose its queue.
    labels: dict[str, str] = field(default_factory=dict)
    run_policy: RunPolicy = field(default_factory=RunPolicy)
    start_after: StartAfter = field(default_factory=StartAfter)
    # An array has no pods. Each of its tasks is a job of its own.
    array: Array | None = None
    kubeflow: Kubeflow | None = None
    # What the manifest holds that has no effect.
    notes: tuple[str, ...] = ()
    # A client reads the output as it comes, and must get all of it.
    followed: bool = False
    # When activeDeadlineSeconds passes. The controller fills it in just before it builds pods.
    deadline: float = 0
    # The agent's image is mounted, and not copied by an init container. The controller fills this in too.
    mount_agent: bool = False

    @cached_property
    def members(self) -> tuple[Member, ...]:
        named = [(name, role) for role in self.roles for name in hostlist.expand(role.hosts)]
        return tuple(Member(index, name, role) for index, (name, role) in enumerate(named))

    @property
    def hosts(self) -> str:
        """For an elastic job, all that it may ever have."""
        *fixed, nodes = self.roles
        largest = replace(nodes, count=self.elastic.max_nodes) if self.elastic else nodes
        return ",".join(role.hosts for role in (*fixed, largest))

    @property
    def on_every_node(self) -> bool:
        return self.launch in ON_EVERY_NODE

    @property
    def independent(self) -> bool:
        """Each pod runs its own command, with no agent, and is restarted alone."""
        return self.pod_policy == "PerPod"

    @property
    def reuses_pods(self) -> bool:
        return self.run_policy.restart_mode == "InPlace"

    def isolated(self, config: "ControllerConfig") -> bool:
        return next(
            each for each in (self.isolate, config.isolate, not self.is_kubeflow_object) if each is not None
        )

    @property
    def is_kubeflow_object(self) -> bool:
        """It is one of Kubeflow's own objects, and not a ParallelJob that was converted from one."""
        return bool(self.kubeflow and self.kind == self.kubeflow.kind)

    @property
    def least_members(self) -> int:
        """The pods without which the job cannot start."""
        return len(self.members) - (self.roles[-1].count - self.elastic.min_nodes if self.elastic else 0)


@dataclass(frozen=True)
class ControllerConfig:
    """What the administrator chose at install time."""

    agent_image: str
    agent_pull_policy: str = "IfNotPresent"
    # Names of Secrets in each job's own namespace.
    agent_pull_secrets: tuple[str, ...] = ()
    # Empty where it is unknown. Pods then cannot look each other up by short name.
    cluster_domain: str = ""
    # The addresses that pods ask for DNS.
    cluster_dns: tuple[str, ...] = ()
    # For jobs that do not say. None: ParallelJobs are isolated, and Kubeflow's kinds are not.
    isolate: bool | None = None
    take_turns: bool = True
    # "volcano", or the name of a scheduler that runs scheduler-plugins' coscheduling.
    gang_scheduler: str = ""
