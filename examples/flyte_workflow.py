"""A Flyte workflow with a task that sums over all ranks. Run it with Python, or with `pyflyte run`."""

import socket
from dataclasses import dataclass

from flytekit import Resources, task, workflow

from mpibootstrap.flyte import ParallelJob


@dataclass
class Total:
    value: int
    hosts: list[str]


@task(task_config=ParallelJob(nodes=2, nproc_per_node=1, launch="MPI"), requests=Resources(mem="200Mi"))
def total(scale: int) -> Total:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    return Total(world.allreduce(scale * (world.rank + 1)), world.allgather(socket.gethostname()))


@task
def report(result: Total) -> str:
    return f"total {result.value} from {' '.join(result.hosts)}"


@workflow
def summed(scale: int = 10) -> str:
    return report(result=total(scale=scale))


if __name__ == "__main__":
    print(summed())
