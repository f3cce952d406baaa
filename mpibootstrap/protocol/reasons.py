"""Why an attempt ended, as an agent or the controller finds it. The table in the docs is made from this."""

BACKOFF_LIMIT, DISRUPTION_LIMIT, NEVER, ALWAYS = "backoffLimit", "disruptionLimit", "", "no limit"
# By reason: its cause, and the limit under which the job restarts.
FAILURES: dict[str, tuple[str, str]] = {}


def _failure(reason: str, cause: str, limit: str = BACKOFF_LIMIT) -> str:
    FAILURES[reason] = cause, limit
    return reason


# The good ends: the launcher's command exited 0, and a worker was told that the job is over.
COMPLETED, RELEASED = "Completed", "Released"

COMMAND_FAILED = _failure("CommandFailed", "The command ended badly")
RANK_FAILED = _failure("RankFailed", "A rank ended badly")
DAEMON_DIED = _failure("DaemonDied", "An MPI daemon ended badly")
OUT_OF_MEMORY = _failure("OutOfMemory", "A rank or a whole container was killed for memory")
STALLED = _failure("Stalled", "No progress for `stallTimeoutSeconds`")
SETUP_FAILED = _failure("SetupFailed", "The `setup` command ended badly in a pod")
PROGRAM_NOT_FOUND = _failure("ProgramNotFound", "The image lacks the program")
MPI_NOT_FOUND = _failure("MPINotFound", "The image lacks an MPI")
NOT_DISTRIBUTED = _failure(
    "NotDistributed", "Pods ran nothing, under `strictPlacement`. It is final in the cases below"
)
PEER_UNREACHABLE = _failure("PeerUnreachable", "Start-up failed at the name, connect, host key or login step")
PEER_LOST = _failure("PeerLost", "Two running pods lost their connection")
LAUNCHER_LOST = _failure("LauncherLost", "A worker lost its connection to the launcher")
TERMINATED = _failure("Terminated", "SIGTERM, from neither a deletion nor an eviction")
AGENT_ERROR = _failure("AgentError", "The agent could not start or go on")
TRANSFER_FAILED = _failure("TransferFailed", "A pod could not get or save the job's files")
INIT_CONTAINER_FAILED = _failure("InitContainerFailed", "An init container failed")
START_FAILED = _failure("StartFailed", "A container could not start")
POD_FAILED = _failure("PodFailed", "A container died with no report, or the pod passed a limit of its own")
IMAGE_PULL_FAILED = _failure("ImagePullFailed", "An image was not pulled by the start-up timeout")
STARTUP_TIMEOUT = _failure("StartupTimeout", "A pod did not start. The message quotes its kubelet")
QUOTA_EXCEEDED = _failure(
    "QuotaExceeded", "A quota that no other job would free refused an object for that long"
)
NAME_TAKEN = _failure("NameTaken", "Another object had a pod's or the Service's name for that long")
CREATE_FAILED = _failure("CreateFailed", "An object could not be created for that long")
EVICTED = _failure("Evicted", "A pod was evicted", DISRUPTION_LIMIT)
PREEMPTED = _failure("Preempted", "A pod was preempted", DISRUPTION_LIMIT)
POD_DELETED = _failure("PodDeleted", "Someone deleted a pod", DISRUPTION_LIMIT)
NODE_LOST = _failure("NodeLost", "A pod's node went away or was rebooted", DISRUPTION_LIMIT)
POD_REJECTED = _failure("PodRejected", "A kubelet refused a pod that was scheduled to it", DISRUPTION_LIMIT)
CANCELLED = _failure("Cancelled", "`mpibootstrap cancel`, which keeps the log and the files", NEVER)
INVALID_SPEC = _failure("InvalidSpec", "No pod can be made from the spec", NEVER)
ADMISSION_REFUSED = _failure("AdmissionRefused", "The API server refused an object, in its own words", NEVER)
UNSCHEDULABLE = _failure("Unschedulable", "`scheduleTimeoutSeconds` passed", NEVER)
DEADLINE_EXCEEDED = _failure(
    "DeadlineExceeded", "`activeDeadlineSeconds` or Kueue's time limit passed", NEVER
)
TIME_LIMIT = _failure("TimeLimit", "The job reached its `--time` or `timeLimitSeconds`", NEVER)
DEPENDENCY_NEVER_SATISFIED = _failure(
    "DependencyNeverSatisfied", "A job of `startAfter` ended in another way than it had to", NEVER
)
TASK_FAILED = _failure("TaskFailed", "A task of the array failed. The others ran on", NEVER)
REQUEUED = _failure("Requeued", "The job ran `scontrol requeue`", ALWAYS)
PODS_STUCK = _failure("PodsStuck", "A finalizer or a webhook kept an old pod for a start-up timeout", NEVER)
UPLOAD_TIMEOUT = _failure("UploadTimeout", "The folder's upload broke off or took too long", NEVER)
STORE_LOST = _failure("StoreLost", "With copies, the files were lost with their store", NEVER)

# Why a job waits, where Kubernetes and Kueue have no word of their own.
DEPENDENCY, BEGIN_TIME = "Dependency", "BeginTime"
WAITING_FOR_TURN, DOES_NOT_FIT, NO_KUEUE = "WaitingForTurn", "DoesNotFit", "KueueNotInstalled"

# Not the job's fault.
DISRUPTIONS = frozenset(reason for reason, (_, limit) in FAILURES.items() if limit == DISRUPTION_LIMIT)
# These follow from something else, so they are the cause only when nothing else is found.
SECONDARY = frozenset({PEER_LOST, LAUNCHER_LOST, TERMINATED})

# Starts the warning of a job that succeeded although the kernel killed one of its processes.
MEMORY_WARNING = "A process was killed for lack of memory"
