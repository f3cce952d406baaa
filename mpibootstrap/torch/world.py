"""MPI's world: check that it is the one PyTorch has in mind, and cut communicators from it."""

from __future__ import annotations

import os
from typing import Any, NoReturn
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist
from mpi4py import MPI

from mpibootstrap.torch import transfers
from mpibootstrap.torch.progress import ENGINE, Lane, Operation

# These two travel on COMM_WORLD, which the program may use too. Every MPI allows tags up to 32767.
_ROLL_CALL_TAG = 32766
_CREATE_TAG = 32767
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")

_lane = Lane("MPI's world")


class _NoStore(dist.Store):
    """This backend needs no store, so without MASTER_ADDR it opens no port for one."""

    def _refuse(self, *arguments: object) -> NoReturn:
        raise RuntimeError(
            "mpi4py backend: this needs PyTorch's key-value store, and the job has none; "
            "set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT on every rank"
        )

    set = get = add = wait = check = compare_set = delete_key = num_keys = _refuse


# C++ keeps no reference to the Python half of a store.
_NO_STORE = _NoStore()


def _require_started() -> None:
    if not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
    if MPI.Is_finalized():
        raise RuntimeError("mpi4py backend: MPI cannot start twice; remove the call of MPI.Finalize()")
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise RuntimeError(
            "mpi4py backend: MPI started without MPI_THREAD_MULTIPLE, which asynchronous work needs; "
            "leave mpi4py.rc.thread_level at its default, and use an MPI built with threads"
        )


def rendezvous(url: str) -> tuple[Any, int, int]:
    """What env:// gives when its variables are missing. A rank or size that was given is checked later."""
    _require_started()
    given = dict(parse_qsl(urlparse(url).query))
    rank = given.get("rank") or os.environ.get("RANK") or MPI.COMM_WORLD.rank
    sizes = [given.get("world_size"), *map(os.environ.get, ("WORLD_SIZE", *_SIZE_VARIABLES))]
    return _NO_STORE, int(rank), int(next(filter(None, sizes), MPI.COMM_WORLD.size))


def check(rank: int, size: int) -> None:
    _require_started()
    world = MPI.COMM_WORLD
    if (rank, size) == (world.rank, world.size):
        return
    if world.size > 1:
        advice = "make RANK and WORLD_SIZE agree with mpirun, or unset them"
    else:
        library = " ".join(map(str, MPI.get_vendor()))
        advice = (
            f"start the ranks with the mpirun of the MPI that mpi4py loaded, {library}, not with torchrun"
        )
    raise RuntimeError(
        f"mpi4py backend: this process is rank {rank} of {size} to PyTorch, "
        f"but rank {world.rank} of {world.size} to MPI; {advice}"
    )


def communicator(members: list[int], timeout: float) -> Any:
    """Only the members call this."""
    world = MPI.COMM_WORLD
    # Create_group has no non-blocking form, so first see, with a deadline, that everyone has come.
    steps = transfers.roll_call(world, members, _ROLL_CALL_TAG)
    operation = Operation(f"forming the group of ranks {members}", _lane, steps, timeout)
    ENGINE.start(operation)
    ENGINE.wait(operation)
    everyone = world.Get_group()
    group = everyone.Incl(members)
    try:
        comm = world.Create_group(group, _CREATE_TAG)
    finally:
        group.Free()
        everyone.Free()
    comm.Set_errhandler(MPI.ERRORS_RETURN)
    return comm
