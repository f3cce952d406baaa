"""Operations that only move data. They take flat tensors and send bytes, so every dtype works."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mpi4py import MPI
from torch import Tensor

from mpibootstrap.torch import buffers
from mpibootstrap.torch.buffers import memory, message
from mpibootstrap.torch.progress import Steps


def send(comm: Any, flat: Tensor, peer: int, tag: int) -> Steps:
    with message(flat) as data:
        request = comm.Isend(data, peer, tag)
    yield [request], [peer]


def receive(comm: Any, flat: Tensor, peer: int, tag: int) -> Steps:
    with message(flat) as data:
        request = comm.Irecv(data, peer, tag)
    yield [request], [peer]


def exchange(
    comm: Any, incoming: Mapping[int, Tensor], outgoing: Mapping[int, Tensor], tag: int = 0
) -> Steps:
    """Each tensor goes straight to or from its peer. MPI's own collectives would want them in one buffer."""
    requests = []
    for peer, flat in incoming.items():
        with message(flat) as data:
            requests.append(comm.Irecv(data, peer, tag))
    for peer, flat in outgoing.items():
        with message(flat) as data:
            requests.append(comm.Isend(data, peer, tag))
    statuses = yield requests, [*incoming, *outgoing]
    for (peer, flat), status in zip(incoming.items(), statuses, strict=False):
        if (got := status.Get_elements(MPI.BYTE)) != flat.nbytes:
            raise ValueError(
                f"rank {peer} sent {got} bytes, not {flat.nbytes}; use the same sizes on every rank"
            )


def all_to_all(comm: Any, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Steps:
    rank, size = comm.rank, comm.size
    _keep_own(outputs[rank], inputs[rank])
    # Each rank starts with a different peer, so that none is flooded.
    others = [(rank + step) % size for step in range(1, size)]
    yield from exchange(
        comm, {peer: outputs[peer] for peer in reversed(others)}, {peer: inputs[peer] for peer in others}
    )


def gather(comm: Any, outputs: Sequence[Tensor], flat: Tensor, root: int) -> Steps:
    if comm.rank != root:
        yield from exchange(comm, {}, {root: flat})
        return
    _keep_own(outputs[root], flat)
    yield from exchange(comm, {peer: each for peer, each in enumerate(outputs) if peer != root}, {})


def scatter(comm: Any, flat: Tensor, inputs: Sequence[Tensor], root: int) -> Steps:
    if comm.rank != root:
        yield from exchange(comm, {root: flat}, {})
        return
    yield from exchange(comm, {}, {peer: each for peer, each in enumerate(inputs) if peer != root})
    _keep_own(flat, inputs[root])


def all_gather(comm: Any, outputs: Sequence[Tensor], flat: Tensor) -> Steps:
    # Sent from its place among the outputs, since the input may be another of them.
    own = outputs[comm.rank]
    _keep_own(own, flat)
    yield from all_to_all(comm, outputs, [own] * comm.size)


def all_gather_single(comm: Any, output: Tensor, flat: Tensor) -> Steps:
    parts = output.view(comm.size, flat.numel())
    if output.nbytes > buffers.MAX_COUNT:
        yield from all_gather(comm, parts.unbind(), flat)
    elif output.nbytes:
        _keep_own(parts[comm.rank], flat)
        yield [comm.Iallgather(MPI.IN_PLACE, [memory(output), MPI.BYTE])], ()


def all_to_all_single(comm: Any, output: Tensor, flat: Tensor, taken: list[int], given: list[int]) -> Steps:
    if buffers.overlap(output, flat):
        flat = flat.clone()
    yield from all_to_all(comm, output.split(taken), flat.split(given))


def broadcast(comm: Any, flat: Tensor, root: int) -> Steps:
    for piece in buffers.pieces(flat, buffers.MAX_COUNT):
        yield [comm.Ibcast([memory(piece), MPI.BYTE], root)], ()


def barrier(comm: Any) -> Steps:
    yield [comm.Ibarrier()], ()


def roll_call(comm: Any, members: Sequence[int], tag: int = 0) -> Steps:
    """A barrier in which the first member knows who is missing."""
    nothing = torch.empty(0, device="cpu")
    if comm.rank == members[0]:
        others = dict.fromkeys(members[1:], nothing)
        yield from exchange(comm, others, {}, tag)
        yield from exchange(comm, {}, others, tag)
    else:
        yield from exchange(comm, {members[0]: nothing}, {members[0]: nothing}, tag)


def _keep_own(output: Tensor, flat: Tensor) -> None:
    if output.data_ptr() != flat.data_ptr():
        output.copy_(flat.clone() if buffers.overlap(output, flat) else flat)
