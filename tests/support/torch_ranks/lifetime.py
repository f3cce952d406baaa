"""Starting and ending the default group, under an mpirun that set none of PyTorch's variables."""

import os
from unittest.mock import patch

import torch
import torch.distributed as dist
from behaviour import SHORT, raises, total


def case_it_starts_again_and_again_without_variables(rank, folder):
    assert not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} & set(os.environ)
    for backend in ("mpi4py", "MPI4PY", "cpu:mpi4py"):
        dist.init_process_group(backend)
        assert (dist.get_rank(), dist.get_world_size(), total(rank, dist.new_group())) == (rank, 3, 3)
        dist.destroy_process_group()


def case_without_variables_gloo_is_refused(rank, folder):
    dist.init_process_group("mpi4py")
    with raises("set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT"):
        dist.new_group(backend="gloo")
    dist.destroy_process_group()


def case_destroying_finishes_work_and_drops_receives(rank, folder):
    dist.init_process_group("mpi4py")
    unmatched = dist.irecv(torch.ones(1))
    dist.all_reduce(tensor := torch.ones(1_000_000), async_op=True)
    dist.destroy_process_group()
    assert tensor.eq(3).all()
    with raises("ended with its group"):
        unmatched.wait()


def case_a_sub_group_of_a_gloo_world(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/gloo", world_size=3, rank=rank)
    group = dist.new_group([0, 2], backend="mpi4py")
    assert rank == 1 or total(rank + 1, group) == 4
    dist.barrier()
    dist.destroy_process_group()


def case_a_rank_that_is_not_mpis(rank, folder):
    other = (rank + 1) % 3
    message = f"rank {other} of 3 to PyTorch, but rank {rank} of 3 to MPI"
    with patch.dict(os.environ, RANK=str(other)), raises(message):
        dist.init_process_group("mpi4py")


def case_forming_a_group_has_a_deadline(rank, folder):
    """Last, because no group can be formed after it."""
    if rank == 0:
        with raises("timed out after 0.2 s waiting for ranks [1, 2]"):
            dist.init_process_group("mpi4py", timeout=SHORT)
