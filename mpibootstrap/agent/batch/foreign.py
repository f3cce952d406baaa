"""Stops an mpirun that names the old cluster's hosts. Every MPI goes through our ssh, by whatever path."""

import contextlib
import os
import signal

from mpibootstrap.agent import runfolder, shim
from mpibootstrap.agent.batch import allocation, notation
from mpibootstrap.agent.failure import AgentFailure


def refuse(arguments: list[str]) -> None:
    """For an ssh that starts an MPI's daemon. Returns unless it leaves a batch job."""
    _, folder = allocation.surroundings()
    job = allocation.find(folder)
    state = folder.load() if job else None
    host = shim.destination(arguments)
    if not job or not state or host is None or host in state.logins:
        return
    failure = AgentFailure(
        f"mpirun names the host {host}, which is not in this job. Remove -H, --host, --hostfile or "
        "-machinefile from that line: plain mpirun already uses the job's nodes, "
        f"{notation.compress([node.name for node in job.nodes])}.",
        code=255,
    )
    parent = os.getppid()
    if "hydra_" in " ".join(arguments) and runfolder.read(f"/proc/{parent}/comm").startswith("mpi"):
        # Hydra would wait for ever. The message goes to its stderr, since it will not pass ours on.
        with contextlib.suppress(OSError):
            runfolder.append(f"/proc/{parent}/fd/2", f"mpibootstrap: {failure}")
        with contextlib.suppress(OSError):
            os.kill(parent, signal.SIGKILL)
    raise failure
