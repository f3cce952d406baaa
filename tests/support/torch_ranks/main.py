"""Run every case of the backend on this rank of three, and list those that pass. A failure aborts the job."""

import sys
import warnings
from datetime import timedelta
from pathlib import Path

import behaviour
import lifetime
import like_gloo
import torch.distributed as dist
from mpi4py import MPI

folder, rank = Path(sys.argv[1]), MPI.COMM_WORLD.rank


def run(module, *arguments):
    for name, case in list(vars(module).items()):
        if name.startswith("case_"):
            case(rank, *arguments)
            with (folder / f"passed-{rank}").open("a") as passed:
                print(name, file=passed)


warnings.simplefilter("ignore", FutureWarning)
dist.init_process_group("mpi4py", f"file://{folder}/store", timedelta(seconds=60), 3, rank)
run(like_gloo, dist.new_group(backend="gloo", timeout=timedelta(seconds=60)))
run(behaviour)
dist.destroy_process_group()
run(lifetime, folder)
# Some cases leave a group timed out, so the first rank to exit aborts the rest.
MPI.COMM_WORLD.Barrier()
