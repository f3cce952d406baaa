"""The entry points that PyTorch calls. Every `import torch` runs this file, so it must stay cheap."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

NAME = "mpi4py"


class _OnFirstUse:
    """Stands in for `Backend.MPI4PY`, which PyTorch reads when it is given the backend's name."""

    def __get__(self, instance: object, owner: type) -> str:
        register()
        return NAME


def announce() -> None:
    """For `torch.backends`, as PyTorch before 2.14 has no `torch.distributed.backends`.

    It does not register yet: any registered plugin changes how those versions set up "cpu:gloo".
    """
    import torch.distributed as dist

    if dist.is_available() and NAME not in dist.Backend.backend_list:
        dist.Backend.backend_list.append(NAME)
        dist.Backend.MPI4PY = _OnFirstUse()


def register() -> None:
    """For `torch.distributed.backends`."""
    import torch.distributed as dist

    if NAME.upper() in dist.Backend._plugins:
        return
    if NAME in dist.Backend.backend_list:  # announced, which PyTorch 2.6 would take for a second backend
        dist.Backend.backend_list.remove(NAME)
        del dist.Backend.MPI4PY
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])

    # The rendezvous comes before the backend is asked anything, and only "mpi" may skip it.
    handlers = import_module("torch.distributed.rendezvous")._rendezvous_handlers
    from_variables = handlers["env"]

    def from_variables_or_mpi(url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
        if os.environ.get("MASTER_ADDR") and (os.environ.get("RANK") or "rank=" in url):
            yield from from_variables(url, **options)
        else:
            _require_mpi4py()
            from mpibootstrap.torch.world import rendezvous

            yield rendezvous(url)

    handlers["env"] = from_variables_or_mpi


def _require_mpi4py() -> None:
    if find_spec("mpi4py") is None:
        raise ModuleNotFoundError(
            f"the {NAME} backend needs the package mpi4py, which {sys.executable} lacks; "
            "run 'pip install mpi4py' where MPI is installed",
            name="mpi4py",
        )


def _create(options: Any, _backend_options: object) -> Any:
    import torch
    import torch.distributed as dist

    # On 2.6, DistributedDataParallel hangs with this group. Nothing between that and 2.13 was tried.
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 13):
        raise RuntimeError(
            f"the {NAME} backend needs PyTorch 2.13 or later, not {torch.__version__}; "
            "upgrade it, or use the backend gloo or mpi"
        )
    _require_mpi4py()
    members = list(options.global_ranks_in_group)
    rank, size = (
        (dist.get_rank(), dist.get_world_size()) if members else (options.group_rank, options.group_size)
    )
    mpi = sys.modules.get("mpi4py.MPI")
    if 0 < len(members) < size and not (mpi and mpi.Is_initialized()):
        raise RuntimeError(
            f"{NAME} backend: MPI cannot start on ranks {members} alone; "
            "run 'from mpi4py import MPI' on every rank before new_group"
        )

    from mpibootstrap.torch import world
    from mpibootstrap.torch.group import Group

    world.check(rank, size)
    return Group(members or list(range(size)), options.group_rank, options.timeout, options.store)
