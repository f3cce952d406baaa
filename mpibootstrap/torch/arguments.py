"""Check a call's arguments before anything is sent, so that a mistake leaves the group usable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor


def refuse(name: str, problem: str) -> ValueError:
    return ValueError(f"mpi4py backend: {name} {problem}")


def only(name: str, items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise refuse(name, f"takes one tensor from each rank, not {len(items)}; call it once for each")
    return items[0]


def peer(name: str, rank: int, size: int) -> int:
    if not 0 <= rank < size:
        raise refuse(name, f"names rank {rank}, but the group's ranks are 0 to {size - 1}")
    return rank


def alike(name: str, one: Tensor, other: Tensor, times: int = 1) -> None:
    wanted = other.numel() * times
    if one.dtype != other.dtype or one.numel() != wanted:
        raise refuse(name, f"needs {wanted} elements of {other.dtype}, not {one.numel()} of {one.dtype}")


def one_for_each(name: str, tensors: Sequence[Tensor], size: int) -> list[Tensor]:
    if len(tensors) != size:
        raise refuse(name, f"needs a list of {size} tensors, one for each rank, not {len(tensors)}")
    return list(tensors)


def counts(name: str, tensor: Tensor, rows: Sequence[int], size: int) -> list[int]:
    """Split sizes, which count rows, as numbers of elements. None means equal parts."""
    length = tensor.shape[0] if tensor.dim() else 1
    rows = rows or [length // size] * size
    if len(rows) != size or sum(rows) != length or min(rows) < 0:
        raise refuse(name, f"cannot split {length} rows among {size} ranks as {list(rows)}")
    return [int(each) * math.prod(tensor.shape[1:]) for each in rows]
