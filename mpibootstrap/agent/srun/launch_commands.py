"""The commands that bring up a step's tasks: the image's mpirun, or else ssh. Pure."""

import os
import re
from collections.abc import Sequence

from mpibootstrap.agent.batch import variables
from mpibootstrap.agent.batch.allocation import Node
from mpibootstrap.agent.mpi import implementations
from mpibootstrap.agent.mpi.implementations import Mpi
from mpibootstrap.agent.ssh.environment import Variables
from mpibootstrap.protocol import mpi_names

# They start their own processes, so an MPI around them would only cost time.
_STARTS_ITS_OWN = re.compile(
    rf"(torchrun|accelerate|deepspeed|ray|hostname|{mpi_names.MPIRUN}|{mpi_names.DAEMON})( |$)"
    r"|python[\d.]* (-\w+ )*-m torch\.distributed\.(run|launch) "
)
# Common tools that never use MPI and start no other program.
_PLAIN_TOOLS = re.compile(
    r"true|echo|cat|cp|mv|rm|mkdir|ln|ls|touch|sleep|date|pwd|uname|df|free|lscpu|nvidia-smi"
)
# What our mpirun adds for its own sake, or takes away. A task gets these as srun had them.
RESTORED = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
# A script points Intel MPI at Slurm's own library with these.
FOR_REAL_SLURM = ("I_MPI_PMI_LIBRARY", "I_MPI_PMI", "I_MPI_PMI2")


def needs_mpirun(argv: Sequence[str], mpi_flag: str) -> bool:
    """Also for a single task: by itself, an MPI program would look for Slurm's libraries."""
    line = " ".join([os.path.basename(argv[0]), *argv[1:]])
    return mpi_flag != "none" and not (_STARTS_ITS_OWN.match(line) or _PLAIN_TOOLS.fullmatch(argv[0]))


def hostfile(mpi: Mpi, nodes: Sequence[Node], ranks: Sequence[Sequence[int]], cyclic: bool) -> str:
    if mpi.family == implementations.OPEN_MPI:
        return "".join(f"{node.full_name} slots={len(own)}\n" for node, own in zip(nodes, ranks, strict=True))
    if cyclic:
        homes = sorted((rank, node.full_name) for node, own in zip(nodes, ranks, strict=True) for rank in own)
        return "".join(f"{name}\n" for _, name in homes)
    return "".join(f"{node.full_name}:{len(own)}\n" for node, own in zip(nodes, ranks, strict=True))


def mpirun(mpi: Mpi, hosts: str, tasks: int, cyclic: bool, program: str) -> tuple[list[str], Variables]:
    """The command, and the variables that it needs."""
    # Each task changes to the working folder itself.
    tail = ["-wdir", "/", "-n", str(tasks), program]
    if mpi.family == implementations.HYDRA:
        return [mpi.launcher, "-machinefile", hosts, *tail], {}
    chosen = {"OMPI_MCA_orte_default_hostfile": hosts, "PRTE_MCA_prte_default_hostfile": hosts}
    chosen |= {name: variables.NO_SCHEDULER[name] for name in variables.SLURMS_HOSTS}
    # Open MPI knows nothing of -c, so where it binds at all, it gives each task one core.
    return [mpi.launcher, "--bind-to", "none", "--map-by", "node" if cyclic else "slot", *tail], chosen
