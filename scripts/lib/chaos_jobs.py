"""The jobs of scripts/chaos: a shape for each pod policy, and two with a folder. Each writes to a ledger."""

from pathlib import Path

from chaos_audit import Job

NAMESPACE = "default"
WORKSPACE = "chaos"
# With the number of jobs in ten that have it.
SHAPES = {"gang": 1, "inplace": 2, "elastic": 2, "mpijob": 2, "pytorchjob": 1, "workspace": 1, "copies": 1}

# A SIGTERM to the ranks may end date or hostname, and the line must still be whole.
_NOTE = (
    "note() { until now=$(date +%s.%N) && me=$(hostname); do :; done; "
    'echo "$now ${RUN:-$MPIBOOTSTRAP_ATTEMPT} $1 $me $2" >>"$LEDGER"; }; '
)
_TICKS = "echo $$$$ >/tmp/rank; for n in 1 2 3 4; do note tick ${OMPI_COMM_WORLD_RANK:-0}; sleep 1; done; "
_OUTPUT = '[ ! -e input ] || echo "$(cat input) $MPIBOOTSTRAP_ATTEMPT" >out.$OMPI_COMM_WORLD_RANK'
_END = "note finish $1; exit $1"
_COMMANDS = {
    # Like Horovod, it reads the hostfile again for each round, and outlives a worker.
    "elastic": 'note begin 0; for n in 1 2 3 4; do for host in $(cut -d" " -f1 /etc/mpi/hostfile); do '
    f"timeout 10 ssh $host '{_NOTE} note tick 0'; done; sleep 1; done; {_END}",
    # Each container's start is a run of its own, and only the Master's code counts.
    "pytorchjob": f'RUN=$(date +%s%3N); note begin 0; {_TICKS} [ "$RANK" = 0 ] || set -- 0; {_END}',
}
_MPIRUN = f'note begin 0; mpirun sh -c "$0" || exit; {_END}'


def manifest(job: Job, ledger: Path) -> dict:
    command = _NOTE + _COMMANDS.get(job.shape, _MPIRUN)
    container = {
        "name": "pytorch",
        "image": "localhost/openmpi4:dev",
        "command": ["sh", "-c", command, _NOTE + _TICKS + _OUTPUT, str(job.exit_code)],
        "env": [{"name": "LEDGER", "value": f"/ledger/{job.name}"}],
        "volumeMounts": [{"name": "ledger", "mountPath": "/ledger"}],
    }
    pod = {
        "containers": [container],
        "terminationGracePeriodSeconds": 3,
        "volumes": [{"name": "ledger", "hostPath": {"path": str(ledger), "type": "Directory"}}],
    }
    template, policy = {"spec": pod}, {"backoffLimit": job.backoff_limit}
    meta = {"name": job.name, "namespace": NAMESPACE}
    if job.shape == "mpijob":
        idle = {"spec": {**pod, "containers": [{k: v for k, v in container.items() if k != "command"}]}}
        roles = {"Launcher": {"template": template}, "Worker": {"replicas": job.nodes, "template": idle}}
        version, kind, spec = "kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": roles}
    elif job.shape == "pytorchjob":
        role = {"restartPolicy": "ExitCode", "template": template}
        roles = {"Master": role, "Worker": {**role, "replicas": job.nodes - 1}}
        version, kind, spec = "kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles}
    else:
        version, kind = "mpibootstrap.dev/v1alpha1", "ParallelJob"
        spec = {"numNodes": job.nodes, "isolate": True, "template": template}
        spec |= {"elastic": {"minNodes": 1, "maxNodes": 3}} if job.shape == "elastic" else {}
        policy |= {"restartMode": "InPlace"} if job.shape == "inplace" else {}
        policy |= {"disruptionLimit": 100, "startupTimeoutSeconds": 150}
    return {"apiVersion": version, "kind": kind, "metadata": meta, "spec": {**spec, "runPolicy": policy}}


def resize(job: Job, nodes: int) -> dict | None:
    """A patch, for the shapes whose size may change."""
    specs = {"elastic": {"numNodes": nodes}, "mpijob": {"mpiReplicaSpecs": {"Worker": {"replicas": nodes}}}}
    return {"spec": specs[job.shape]} if job.shape in specs else None


def workspace(folder: Path) -> list[dict]:
    """The nodes are on one machine, so they share a folder of it."""
    both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {**both, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}}
    claim = {**both, "volumeName": WORKSPACE, "resources": {"requests": {"storage": "1Gi"}}}
    meta = {"name": WORKSPACE, "namespace": NAMESPACE}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": WORKSPACE}, "spec": volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": claim},
    ]
