"""Show tensors to MPI as plain memory, with a copy only where their layout demands one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mpi4py import MPI
from torch import Tensor

from mpibootstrap.torch.progress import Steps

# Before MPI 4, a count is a C int.
MAX_COUNT = 2**30

_from_address = (getattr(MPI, "buffer", None) or MPI.memory).fromaddress


def check(name: str, tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise ValueError(
            f"mpi4py backend: {name} got a tensor on {tensor.device}, and only CPU tensors work; "
            "pass tensor.cpu(), or use the nccl backend"
        )
    plain = tensor.layout == torch.strided and not tensor.is_quantized and not tensor.is_nested
    # A wrapper, such as a DTensor, has no memory of its own.
    if not plain or (not tensor.data_ptr() and tensor.numel()):
        raise ValueError(
            f"mpi4py backend: {name} needs a plain dense tensor, not a sparse, nested, quantized or "
            "wrapped one; convert it first"
        )


def memory(flat: Tensor) -> Any:
    """The caller keeps the tensor alive."""
    return _from_address(flat.data_ptr(), flat.nbytes)


@contextmanager
def message(flat: Tensor) -> Iterator[list[Any]]:
    """A tensor of any size as one message. MPI lets a datatype be freed once the call has started."""
    if flat.nbytes <= MAX_COUNT:
        yield [memory(flat), MPI.BYTE]
        return
    blocks, rest = divmod(flat.nbytes, MAX_COUNT)
    block = MPI.BYTE.Create_contiguous(MAX_COUNT)
    whole = MPI.Datatype.Create_struct([blocks, rest], [0, blocks * MAX_COUNT], [block, MPI.BYTE]).Commit()
    try:
        yield [memory(flat), 1, whole]
    finally:
        whole.Free()
        block.Free()


def pieces(flat: Tensor, nbytes: int) -> Sequence[Tensor]:
    return flat.split(max(nbytes // flat.element_size(), 1)) if flat.nbytes > nbytes else [flat]


def overlap(one: Tensor, other: Tensor) -> bool:
    start, other_start = one.data_ptr(), other.data_ptr()
    return bool(start < other_start + other.nbytes and other_start < start + one.nbytes)


def _usable(tensor: Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def _flat(tensor: Tensor) -> Tensor:
    # Unlike detach(), .data hides our writes from autograd's version check, as Gloo's are hidden.
    dense = tensor.data if _usable(tensor) else tensor.data.resolve_conj().resolve_neg().contiguous()
    return dense if dense.dim() == 1 else dense.view(-1)


def staged(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], body: Callable[[list[Tensor], list[Tensor]], Steps]
) -> Steps:
    """Run the body on flat, contiguous forms of the tensors."""
    flat_outputs, flat_inputs = [_flat(each) for each in outputs], [_flat(each) for each in inputs]
    yield from body(flat_outputs, flat_inputs)
    for output, flat in zip(outputs, flat_outputs, strict=True):
        if not _usable(output):
            output.data.copy_(flat.view(output.shape))
