"""The variables that Slurm and PBS give to a job and to a task. Pure."""

from collections.abc import Mapping, Sequence

from mpibootstrap.agent.batch.allocation import Allocation
from mpibootstrap.agent.ssh.environment import THREADS_VARIABLE, Variables
from mpibootstrap.protocol import indexes, slurm_syntax
from mpibootstrap.protocol.batch import Batch

# Each MPI takes a scheduler's variables as an order to use that scheduler's hosts and daemons.
NO_SCHEDULER = {
    **{f"OMPI_MCA_{part}": "^slurm,tm" for part in ("ras", "plm", "ess")},
    **{f"PRTE_MCA_{part}": "^slurm,pbs,tm" for part in ("ras", "plm", "ess")},
    "HYDRA_RMK": "user",
}
# Open MPI does get the hosts from Slurm's variables: only then does it hold a user's hostfile to the slots.
SLURMS_HOSTS = {"OMPI_MCA_ras": "^tm", "PRTE_MCA_ras": "^pbs,tm"}


def defaults(batch: Batch) -> Variables:
    # Both schedulers always set it, so scripts use $TMPDIR/* with no check. A pod's /tmp is the job's own.
    found = NO_SCHEDULER | ({} if batch.scheduler == "pbs" else SLURMS_HOSTS) | {"TMPDIR": "/tmp"}
    return found | ({"CUDA_VISIBLE_DEVICES": _gpus(batch)} if batch.gpus_per_node else {})


def threads(tasks: int, cpus: int, batch: Batch) -> Variables:
    """The script has all of its node's CPUs, which nproc then prints, and a rank has its share.

    The space, which OpenMP allows, tells our default from the same number set by the script.
    """
    share = batch.cpus_per_task or max(1, cpus // max(1, tasks))
    return {"OMP_NUM_THREADS": f"{cpus} ", THREADS_VARIABLE: str(share)}


def _gpus(batch: Batch) -> str:
    """A container's devices count from 0."""
    return ",".join(map(str, range(batch.gpus_per_node)))


def of_job(job: Allocation, submit_dir: str, node_file: str) -> Variables:
    found = _pbs(job, submit_dir, node_file) if job.batch.scheduler == "pbs" else _slurm(job, submit_dir)
    found |= _of_array(job.batch) if job.batch.array_id else {}
    return {name: str(value) for name, value in found.items() if value not in (None, "")}


def _of_array(batch: Batch) -> dict[str, object]:
    if batch.scheduler == "pbs":
        return {
            "PBS_JOBID": f"{batch.array_id}[{batch.array_index}].mpibootstrap",
            "PBS_ARRAY_ID": f"{batch.array_id}[].mpibootstrap",
            **dict.fromkeys(("PBS_ARRAY_INDEX", "PBS_ARRAYID"), batch.array_index),
        }
    every = indexes.parse(batch.array)
    return {
        "SLURM_ARRAY_JOB_ID": batch.array_id,
        "SLURM_ARRAY_TASK_ID": batch.array_index,
        "SLURM_ARRAY_TASK_COUNT": len(every),
        "SLURM_ARRAY_TASK_MIN": min(every),
        "SLURM_ARRAY_TASK_MAX": max(every),
        "SLURM_ARRAY_TASK_STEP": indexes.step(batch.array),
    }


def _slurm(job: Allocation, submit_dir: str) -> dict[str, object]:
    batch, names = job.batch, [node.name for node in job.nodes]
    tasks, nodes = sum(node.tasks for node in job.nodes), slurm_syntax.compress(names)
    position = names.index(job.here) if job.here in names else 0
    return {
        "SLURM_JOB_ID": batch.job_id,
        "SLURM_JOBID": batch.job_id,
        "SLURM_JOB_NAME": batch.job_name,
        "SLURM_JOB_NODELIST": nodes,
        "SLURM_NODELIST": nodes,
        "SLURM_JOB_NUM_NODES": len(names),
        "SLURM_NNODES": len(names),
        "SLURM_NTASKS": tasks if batch.counted else None,
        "SLURM_NPROCS": tasks if batch.counted else None,
        "SLURM_NTASKS_PER_NODE": batch.ntasks_per_node,
        "SLURM_TASKS_PER_NODE": slurm_syntax.counts([node.tasks for node in job.nodes]),
        "SLURM_CPUS_PER_TASK": batch.cpus_per_task,
        "SLURM_CPUS_ON_NODE": job.nodes[position].cpus,
        "SLURM_JOB_CPUS_PER_NODE": slurm_syntax.counts([node.cpus for node in job.nodes]),
        "SLURM_MEM_PER_NODE": batch.memory_mb or None,
        "SLURM_GPUS_ON_NODE": batch.gpus_per_node or None,
        "SLURM_JOB_GPUS": _gpus(batch),
        "SLURM_JOB_PARTITION": batch.partition,
        "SLURM_JOB_ACCOUNT": batch.account,
        "SLURM_JOB_USER": batch.user,
        "SLURM_CLUSTER_NAME": "mpibootstrap",
        "SLURM_SUBMIT_DIR": submit_dir,
        "SLURM_SUBMIT_HOST": batch.submit_host,
        "SLURMD_NODENAME": job.here,
        "SLURM_NODEID": position,
        "SLURM_PROCID": 0,
        "SLURM_LOCALID": 0,
        "SLURM_GTIDS": 0,
    }


def _pbs(job: Allocation, submit_dir: str, node_file: str) -> dict[str, object]:
    """Those of PBS Professional and of Torque together."""
    batch = job.batch
    return {
        "PBS_JOBID": f"{batch.job_id}.mpibootstrap",
        "PBS_JOBNAME": batch.job_name,
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "PBS_NODEFILE": node_file,
        "PBS_O_WORKDIR": submit_dir,
        "PBS_O_HOST": batch.submit_host,
        "PBS_O_LOGNAME": batch.user,
        "PBS_O_QUEUE": batch.partition,
        "PBS_QUEUE": batch.partition,
        "PBS_ACCOUNT": batch.account,
        "PBS_NODENUM": 0,
        "PBS_TASKNUM": 1,
        "PBS_NUM_NODES": len(job.nodes),
        "PBS_NUM_PPN": job.nodes[0].tasks,
        "PBS_NP": sum(node.tasks for node in job.nodes),
        "PBS_WALLTIME": batch.time_limit,
        "NCPUS": batch.threads or job.nodes[0].cpus,
    }


def of_step(step: int, names: Sequence[str], tasks: Sequence[int], address: str) -> Variables:
    """tasks: how many on each of the step's nodes."""
    found = {
        "SLURM_STEP_ID": step,
        "SLURM_STEPID": step,
        "SLURM_STEP_NODELIST": slurm_syntax.compress(names),
        "SLURM_STEP_NUM_NODES": len(names),
        "SLURM_NNODES": len(names),
        "SLURM_STEP_NUM_TASKS": sum(tasks),
        "SLURM_NTASKS": sum(tasks),
        "SLURM_NPROCS": sum(tasks),
        "SLURM_STEP_TASKS_PER_NODE": slurm_syntax.counts(tasks),
        "SLURM_TASKS_PER_NODE": slurm_syntax.counts(tasks),
        "SLURM_LAUNCH_NODE_IPADDR": address,
        "SLURM_SRUN_COMM_HOST": address,
    }
    return {name: str(value) for name, value in found.items()}


def of_task(rank: int, node: int, name: str, neighbours: Sequence[int]) -> Variables:
    """neighbours: every rank on its node."""
    return {
        "SLURM_PROCID": str(rank),
        "SLURM_LOCALID": str(neighbours.index(rank)),
        "SLURM_NODEID": str(node),
        "SLURM_GTIDS": ",".join(map(str, neighbours)),
        "SLURMD_NODENAME": name,
    }


def of_gpus(held: Sequence[int], own: Sequence[int], of_pod: Mapping[str, str]) -> Variables:
    """held: the step's on this node. own: the task's. Both are positions among the pod's devices."""
    devices = of_pod.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(devices[each] for each in own if each < len(devices)),
        "SLURM_STEP_GPUS": ",".join(map(str, held)),
        "SLURM_GPUS_ON_NODE": str(len(held)),
    }
