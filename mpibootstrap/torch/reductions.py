"""Operations that combine data, on flat tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import torch
from mpi4py import MPI
from torch import Tensor
from torch.distributed import ReduceOp

from mpibootstrap.torch import transfers
from mpibootstrap.torch.buffers import memory, overlap, pieces
from mpibootstrap.torch.progress import Steps

# Open MPI's non-blocking all-reduce takes few steps, but copies and sends the whole tensor in each.
RING_BYTES = 256 * 1024
# Bounds the scratch memory. Each chunk costs a round trip: at 1 MB, TCP was slower than Gloo.
CHUNK_BYTES = 16 * 1024 * 1024

_OPERATORS = {
    ReduceOp.SUM: (MPI.SUM, torch.add),
    ReduceOp.AVG: (MPI.SUM, torch.add),
    ReduceOp.PRODUCT: (MPI.PROD, torch.mul),
    ReduceOp.MIN: (MPI.MIN, torch.minimum),
    ReduceOp.MAX: (MPI.MAX, torch.maximum),
    ReduceOp.BAND: (MPI.BAND, torch.bitwise_and),
    ReduceOp.BOR: (MPI.BOR, torch.bitwise_or),
    ReduceOp.BXOR: (MPI.BXOR, torch.bitwise_xor),
}
_BITWISE = {ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR}
_NATIVE = {
    torch.float32: MPI.FLOAT,
    torch.float64: MPI.DOUBLE,
    torch.int32: MPI.INT32_T,
    torch.int64: MPI.INT64_T,
}
# MPI has no 16-bit floats, and its sums of small integers need not wrap around as PyTorch's do.
_WIDER = {
    **dict.fromkeys([torch.float16, torch.bfloat16], torch.float32),
    **dict.fromkeys([torch.bool, torch.uint8, torch.int8, torch.int16], torch.int32),
}


class Reduction:
    """An operator that is known to suit a dtype."""

    def __init__(self, op: Any, dtype: torch.dtype) -> None:
        kind = getattr(op, "op", op)
        real = dtype.to_real() if dtype.is_complex else dtype
        self.wide = _WIDER.get(real, real)
        self.average = kind == ReduceOp.AVG
        if kind not in _OPERATORS:
            raise ValueError(f"mpi4py backend: {kind.name} is not supported; scale the tensor and use SUM")
        if (
            self.wide not in _NATIVE
            or (dtype.is_complex and not self.average and kind != ReduceOp.SUM)
            or (kind in _BITWISE if real.is_floating_point else self.average)
        ):
            raise ValueError(
                f"mpi4py backend: {kind.name} is not defined for {dtype}; convert the tensor first"
            )
        self.datatype = _NATIVE[self.wide]
        self.operator, self._function = _OPERATORS[kind]

    def combine(self, total: Tensor, part: Tensor) -> None:
        if total.dtype != self.wide:
            self._function(total, part, out=total)
        elif total.numel():
            # PyTorch would start a thread for each core, on cores that other ranks are using.
            self.operator.Reduce_local([memory(part), self.datatype], [memory(total), self.datatype])

    def finish(self, total: Tensor, size: int) -> None:
        if self.average:
            total.div_(size)


def _real(flat: Tensor) -> Tensor:
    return torch.view_as_real(flat).view(-1) if flat.is_complex() else flat


def all_reduce(comm: Any, flat: Tensor, how: Reduction) -> Steps:
    flat = _real(flat)
    if flat.nbytes > RING_BYTES:
        scratch = flat.new_empty(min(flat.numel() // comm.size + 1, CHUNK_BYTES // flat.element_size()))
        for block in pieces(flat, CHUNK_BYTES * comm.size):
            yield from _ring(comm, block.tensor_split(comm.size), scratch, how)
    elif flat.nbytes:
        wide = flat if flat.dtype == how.wide else flat.to(how.wide)
        yield [comm.Iallreduce(MPI.IN_PLACE, [memory(wide), how.datatype], how.operator)], ()
        how.finish(wide, comm.size)
        if wide is not flat:
            flat.copy_(wide)


def _ring(comm: Any, parts: Sequence[Tensor], scratch: Tensor, how: Reduction) -> Steps:
    """Each part goes round once to be combined, and once more to be shared."""
    rank, size = comm.rank, comm.size
    left, right = (rank - 1) % size, (rank + 1) % size
    for step in range(size - 1):
        total = parts[(left - step) % size]
        arrived = scratch[: total.numel()]
        yield from transfers.exchange(comm, {left: arrived}, {right: parts[(rank - step) % size]})
        how.combine(total, arrived)
    how.finish(parts[right], size)
    for step in range(size - 1):
        incoming, outgoing = parts[(rank - step) % size], parts[(right - step) % size]
        yield from transfers.exchange(comm, {left: incoming}, {right: outgoing})


def reduce(comm: Any, flat: Tensor, how: Reduction, root: int) -> Steps:
    if not flat.nbytes:
        return
    for piece in pieces(_real(flat), CHUNK_BYTES):
        wide = piece.to(how.wide)
        data = [memory(wide), how.datatype]
        if comm.rank != root:
            yield [comm.Ireduce(data, None, how.operator, root)], ()
            continue
        yield [comm.Ireduce(MPI.IN_PLACE, data, how.operator, root)], ()
        how.finish(wide, comm.size)
        piece.copy_(wide)


def reduce_scatter(comm: Any, output: Tensor, inputs: Sequence[Tensor], how: Reduction) -> Steps:
    rank, size = comm.rank, comm.size
    output, inputs = _real(output), [_real(each) for each in inputs]
    in_place = output.data_ptr() == inputs[rank].data_ptr()
    shared = any(overlap(output, each) for peer, each in enumerate(inputs) if peer != rank or not in_place)
    total = inputs[rank].clone() if shared else output.copy_(inputs[rank])
    totals = pieces(total, CHUNK_BYTES)
    scratch = torch.empty_like(totals[0])
    for step in range(1, size):
        source, target = (rank - step) % size, (rank + step) % size
        for piece, outgoing in zip_longest(totals, pieces(inputs[target], CHUNK_BYTES)):
            incoming = {} if piece is None else {source: scratch[: piece.numel()]}
            yield from transfers.exchange(comm, incoming, {} if outgoing is None else {target: outgoing})
            if piece is not None:
                how.combine(piece, incoming[source])
    how.finish(total, size)
    if shared:
        output.copy_(total)


def sum_sparse(comm: Any, tensor: Tensor) -> Steps:
    """DDP asks for this with a sparse embedding. Every rank collects all entries and adds them up."""
    own = tensor.detach().coalesce()
    indices, values = own.indices().t().contiguous(), own.values().contiguous()
    counts = indices.new_empty(comm.size)
    yield from transfers.all_gather_single(comm, counts, indices.new_full([1], len(values)))
    gathered = []
    for rows in (indices, values):
        everyones = rows.new_empty(int(counts.sum()), *rows.shape[1:])
        parts = [part.view(-1) for part in everyones.split(counts.tolist())]
        yield from transfers.all_gather(comm, parts, rows.view(-1))
        gathered.append(everyones)
    # The tensor takes over these entries, so they must be of its own kind.
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        where, what = gathered[0].t().clone(), gathered[1].clone()
        tensor.copy_(torch.sparse_coo_tensor(where, what, tensor.shape, check_invariants=True).coalesce())
