"""Makes a pod look like a node of a batch job, once its peers are known."""

import contextlib
import os
import shlex
import sys

from mpibootstrap.agent.batch import allocation, shells, variables
from mpibootstrap.agent.batch.allocation import Allocation, Node
from mpibootstrap.agent.container import pod, runfolder
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.control.peers import Peer, short
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.process import binaries
from mpibootstrap.agent.ssh.environment import THREADS_VARIABLE, Variables
from mpibootstrap.protocol import batch, indexes
from mpibootstrap.protocol.batch import Batch
from mpibootstrap.protocol.settings import Settings

_MODULE_FILES = (
    "/etc/profile.d/z00_lmod.sh",
    "/etc/profile.d/lmod.sh",
    "/etc/profile.d/modules.sh",
    "/usr/share/lmod/lmod/init/sh",
    "/usr/share/Modules/init/sh",
    "/usr/share/modules/init/sh",
)


def whole_node(given: Variables) -> int:
    """The node's CPUs for --exclusive, or else 0. A pod tells them to the launcher as its slots."""
    if not _read(given).whole_node:
        return 0
    return max(1, min(len(os.sched_getaffinity(0)), int(pod.cpu_quota() or sys.maxsize)))


def sized(peers: list[Peer], of_pod: float, given: Variables) -> tuple[list[Peer], list[int]]:
    """The slots become the job's tasks, so that a plain mpirun starts exactly those. Also each pod's CPUs."""
    job, slots = _read(given), [peer.slots for peer in peers]
    each, tasks = job.cpus_per_task or 1, slots
    if job.whole_node and not job.counted:
        tasks = [max(1, cpus // each) for cpus in slots]
    elif job.ntasks:
        shares = iter(allocation.spread(job.ntasks, sum(map(bool, slots))))
        tasks = [next(shares) if count else 0 for count in slots]
    cpus = [each * (1 if given.get("SLURM_OVERCOMMIT") else max(1, count)) for count in tasks]
    if job.whole_node:
        cpus = [max(pair) for pair in zip(cpus, slots, strict=True)]
    elif int(of_pod) > max(cpus):
        cpus = [int(of_pod)] * len(peers)
    return [peer._replace(slots=count) for peer, count in zip(peers, tasks, strict=True)], cpus


def prepare(
    folder: RunFolder, settings: Settings, peers: list[Peer], cpus: list[int], given: Variables
) -> Variables:
    """Returns the pod's variables with the scheduler's added."""
    job = _read(given)
    own = next(peer for peer in peers if peer.member == settings.index)
    nodes = [
        Node(short(peer.name), peer.name, peer.address, peer.slots, count)
        for peer, count in zip(peers, cpus, strict=True)
        if peer.member or settings.launcher_runs_ranks
    ]
    found = Allocation(job, nodes, short(own.name), own.address, settings.grace_period)
    allocation.save(folder, found)
    node_file = f"{folder.path}/nodefile"
    runfolder.write(node_file, "".join(f"{node.name}\n" * node.tasks for node in nodes), 0o644)
    if settings.service:
        _publish_names([peer for peer in peers if peer is not own])
    _write_programs(folder, given, bool(job.site))
    result = {
        **variables.defaults(job),
        **given,
        **variables.of_job(found, job.submit_dir or os.getcwd(), node_file),
        "BASH_ENV": prelude_path(folder),
    }
    if THREADS_VARIABLE in given:
        result |= variables.threads(own.slots, cpus[peers.index(own)], job)
    if settings.attempt and job.scheduler != "pbs":
        result["SLURM_RESTART_COUNT"] = str(settings.attempt)
    if len({node.tasks for node in nodes}) > 1:
        # Intel MPI would start that many on every node, whatever the hostfile says.
        result.pop("I_MPI_PERHOST", None)
    del result[batch.VARIABLE]
    return result


def prelude_path(folder: RunFolder) -> str:
    return f"{folder.path}/prelude.sh"


def _read(given: Variables) -> Batch:
    try:
        job = batch.decode(given[batch.VARIABLE])
        return job.of_task(int(given.get(indexes.VARIABLE, ""))) if job.array else job
    except ValueError as error:
        raise AgentError(f"cannot read the batch job in {batch.VARIABLE}: {error}.") from None


def _publish_names(peers: list[Peer]) -> None:
    """DNS may not know a new pod yet, or still give the last attempt's address. Only root can write here."""
    if pod.has_kubelet_hosts():
        lines = "\n".join(f"{peer.address}\t{peer.name}\t{short(peer.name)}" for peer in peers)
        with contextlib.suppress(OSError):
            runfolder.append("/etc/hosts", lines)


def _write_programs(folder: RunFolder, given: Variables, has_account: bool) -> None:
    modes = {batch.PROGRAM: "script", "srun": "srun", "scontrol": "scontrol", "sbcast": "sbcast"}
    modes |= {f"mpibootstrap-{mode}": mode for mode in ("task", "exec", "serve", "kill")}
    for name, mode in modes.items():
        folder.add_program(name, f'exec {shlex.join(binaries.agent(full=True))} --batch-{mode} "$@"\n')
    for name in batch.CLIENT_COMMANDS if has_account else ("squeue", "scancel"):
        folder.add_program(
            name, f'exec {shlex.join(binaries.agent(full=True))} --batch-command {name} "$@"\n'
        )
    for name in ("module", "ml"):
        if not binaries.which(name, given["PATH"]):
            folder.add_program(name, shells.MODULE_SCRIPT)
    places = [f"{given['MODULESHOME']}/init/sh"] if "MODULESHOME" in given else []
    modules = next(filter(os.path.isfile, (*_MODULE_FILES, *places)), "")
    text = shells.prelude(folder.bin, folder.refusals, given["PATH"], modules, given.get("BASH_ENV", ""))
    runfolder.write(prelude_path(folder), text, 0o644)
