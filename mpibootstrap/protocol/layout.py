"""Paths, names and times that a pod spec and the agent inside it must both know.

Running jobs outlive a controller upgrade, so a value here may gain a sibling but never changes.
"""

BUNDLE_DIR = "/opt/mpibootstrap"
BUNDLE_PROGRAM = f"{BUNDLE_DIR}/bin/mpibootstrap"
ENTRY_HOOK = f"{BUNDLE_DIR}/lib/libmpibootstrap-entry.so"

KEYS_DIR = "/etc/mpibootstrap/keys"
CLIENT_KEY = "client_key"
CLIENT_PUBLIC_KEY = "client_key.pub"
HOST_KEY = "host_key"
HOST_PUBLIC_KEY = "host_key.pub"

# Comma-separated pod addresses, in member order. The controller sets it on the launcher, once all are known.
# For an elastic job it keeps it current, with an empty entry for a member that has no pod.
ADDRESSES_ANNOTATION = "mpibootstrap.dev/addresses"
ADDRESSES_FILE = f"{KEYS_DIR}/addresses"
# The controller sets it on the launcher once the job's status records that pod. The command waits for it.
# It holds the attempt, a space, and the restart count of the container that may run that attempt.
RECORDED_ANNOTATION = "mpibootstrap.dev/recorded"
RECORDED_FILE = "recorded"
# Gains a byte for each container of a launcher that restarts in place. It is on the node's disk, since a
# reboot empties the run folder.
STARTS_FILE = "/etc/mpibootstrap/starts/count"

RUN_DIR = "/run/mpibootstrap"
# In the run folder from the moment the user's command starts. The launcher's startup probe looks for it.
STARTED_MARKER = "started"
PROBE_SECONDS = 60
HOSTFILE = "/etc/mpi/hostfile"
REPORT_FILE = "/dev/termination-log"
# In a job's folder.
LOGS_DIR = ".mpibootstrap-logs"

SETTINGS_VARIABLE = "MPIBOOTSTRAP_SETTINGS"
ATTEMPT_VARIABLE = "MPIBOOTSTRAP_ATTEMPT"
ADDRESS_VARIABLE = "MPIBOOTSTRAP_ADDRESS"
CPU_REQUEST_VARIABLE = "MPIBOOTSTRAP_CPU_REQUEST_MILLIS"
SHARED_PIDS_VARIABLE = "MPIBOOTSTRAP_SHARED_PIDS"

# An agent that hears nothing from the other end for this long ends its ranks.
SILENCE_SECONDS = 20
