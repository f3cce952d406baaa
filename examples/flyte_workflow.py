"""A Flyte workflow with a task that sums over all ranks. Run it with Python, or with `pyflyte run`."""

import socket

from flytekit import Resources, task, workflow

from mpibootstrap.flyte import ParallelJob


@task(task_config=ParallelJob(nodes=2, nproc_per_node=1, launch="MPI"), requests=Resources(mem="200Mi"))
def total(scale: int) -> tuple[int, list[str]]:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    return world.reduce(scale * (world.rank + 1)), world.gather(socket.gethostname())


@task
def report(value: int, hosts: list[str]) -> str:
    return f"total {value} from {' '.join(hosts)}"


@workflow
def summed(scale: int = 10) -> str:
    value, hosts = total(scale=scale)
    return report(value=value, hosts=hosts)


if __name__ == "__main__":
    print(summed())
