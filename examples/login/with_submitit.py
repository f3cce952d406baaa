"""One job, an array and a job of two nodes, as on any Slurm cluster."""

import operator

import submitit


def place() -> tuple[int, int]:
    job = submitit.JobEnvironment()
    return job.global_rank, job.hostnames.index(job.hostname)


executor = submitit.AutoExecutor(folder="logs/%j")
executor.update_parameters(timeout_min=10, slurm_array_parallelism=2)
print("sum:", executor.submit(operator.add, 5, 7).result())
print("powers:", [job.result() for job in executor.map_array(pow, [2, 3, 4], [3, 3, 3])])
executor.update_parameters(nodes=2, tasks_per_node=1)
print("ranks and nodes:", executor.submit(place).results())
