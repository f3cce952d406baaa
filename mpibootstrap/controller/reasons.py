"""The reasons of failures that the controller finds. Those that agents report are in protocol/report.py."""

INVALID_SPEC = "InvalidSpec"
ADMISSION_REFUSED = "AdmissionRefused"
QUOTA_EXCEEDED = "QuotaExceeded"
NAME_TAKEN = "NameTaken"
CREATE_FAILED = "CreateFailed"
UNSCHEDULABLE = "Unschedulable"
IMAGE_PULL_FAILED = "ImagePullFailed"
INIT_CONTAINER_FAILED = "InitContainerFailed"
START_FAILED = "StartFailed"
STARTUP_TIMEOUT = "StartupTimeout"
DEADLINE_EXCEEDED = "DeadlineExceeded"
POD_FAILED = "PodFailed"
PODS_STUCK = "PodsStuck"

EVICTED = "Evicted"
PREEMPTED = "Preempted"
POD_DELETED = "PodDeleted"
POD_REJECTED = "PodRejected"
NODE_LOST = "NodeLost"
# Not the job's fault, so they count against disruptionLimit.
DISRUPTIONS = frozenset({EVICTED, PREEMPTED, POD_DELETED, POD_REJECTED, NODE_LOST})
