"""The ProcessGroup. PyTorch fixes the names and arguments of its methods, and calls some from C++."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from mpi4py import MPI
from torch import Tensor

from mpibootstrap.torch import arguments, buffers, reductions, transfers, world
from mpibootstrap.torch.arguments import alike, one_for_each, only
from mpibootstrap.torch.plugin import NAME
from mpibootstrap.torch.progress import ENGINE, Lane, Operation, Steps
from mpibootstrap.torch.reductions import Reduction
from mpibootstrap.torch.work import Work

Tensors = list[Tensor]


def _in_turn(all_steps: Sequence[Steps]) -> Steps:
    for steps in all_steps:
        yield from steps


def _op(opts: Any) -> Any:
    """The methods take options, a bare operator, or nothing."""
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _staged(name: str, outputs: Tensors, inputs: Tensors, body: Callable[[Tensors, Tensors], Steps]) -> Steps:
    for tensor in (*outputs, *inputs):
        buffers.check(name, tensor)
    return buffers.staged(outputs, inputs, body)


class Group(dist.ProcessGroup):
    supports_coalescing = supports_splitting = False

    def __init__(self, members: list[int], rank: int, timeout: timedelta, store: Any) -> None:
        super().__init__(rank, len(members))
        self._rank, self._size = rank, len(members)
        self._timeout = timeout.total_seconds()
        self._store = store
        self._name = self._description = ""
        self._lane = Lane(f"a group of {self._size}, on its rank {rank},")
        self._comm = world.communicator(members, self._timeout)
        # Apart, so that a receive from any source cannot take a piece of a collective.
        self._messages = self._comm.Dup()
        self._max_tag = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)

    def _run(
        self, name: str, steps: Steps, outputs: Tensors, opts: Any = None, collective: bool = True
    ) -> Work:
        # Unless it is set, an option's timeout is negative.
        timeout = opts.timeout.total_seconds() if hasattr(opts, "timeout") else 0
        operation = Operation(name, self._lane, steps, timeout if timeout > 0 else self._timeout, collective)
        ENGINE.start(operation)
        if not getattr(opts, "asyncOp", True):
            ENGINE.wait(operation)
        elif not operation.done:
            ENGINE.continue_in_background()
        return Work(operation, outputs)

    def _root(self, name: str, opts: Any) -> int:
        return arguments.peer(name, getattr(opts, "rootRank", opts or 0), self._size)

    # Reductions

    def _all_reduce(self, tensor: Tensor, opts: Any) -> Steps:
        op = _op(opts)
        if tensor.is_sparse and tensor.is_cpu and op == dist.ReduceOp.SUM:
            return reductions.sum_sparse(self._comm, tensor)
        how = Reduction(op, tensor.dtype)
        return _staged(
            "all_reduce", [tensor], [], lambda out, _: reductions.all_reduce(self._comm, out[0], how)
        )

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensor = tensors if isinstance(tensors, Tensor) else only("all_reduce", tensors)
        return self._run("all_reduce", self._all_reduce(tensor, opts), [tensor], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        steps = [self._all_reduce(tensor, opts) for tensor in tensors]
        return self._run("all_reduce_coalesced", _in_turn(steps), tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        how, root = Reduction(_op(opts), only("reduce", tensors).dtype), self._root("reduce", opts)
        steps = _staged(
            "reduce", tensors, [], lambda out, _: reductions.reduce(self._comm, out[0], how, root)
        )
        return self._run("reduce", steps, tensors, opts)

    def reduce_scatter(self, outputs: Tensors, input_lists: list[Tensors], opts: Any = None) -> Work:
        name = "reduce_scatter"
        output, inputs = only(name, outputs), one_for_each(name, only(name, input_lists), self._size)
        alike(name, output, inputs[self._rank])
        how = Reduction(_op(opts), output.dtype)
        steps = _staged(
            name,
            outputs,
            inputs,
            lambda out, given: reductions.reduce_scatter(self._comm, out[0], given, how),
        )
        return self._run(name, steps, outputs, opts)

    def _reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any) -> Steps:
        alike("reduce_scatter_single", tensor, output, self._size)
        how = Reduction(_op(opts), output.dtype)

        def body(out: Tensors, given: Tensors) -> Steps:
            return reductions.reduce_scatter(self._comm, out[0], given[0].tensor_split(self._size), how)

        return _staged("reduce_scatter_single", [output], [tensor], body)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        steps = [self._reduce_scatter_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)]
        return self._run("reduce_scatter_single", _in_turn(steps), outputs, opts)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    # Collectives that only move data

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensor = tensors if isinstance(tensors, Tensor) else only("broadcast", tensors)
        root = self._root("broadcast", opts)
        outputs, inputs = ([], [tensor]) if root == self._rank else ([tensor], [])
        steps = _staged(
            "broadcast",
            outputs,
            inputs,
            lambda out, given: transfers.broadcast(self._comm, (out + given)[0], root),
        )
        return self._run("broadcast", steps, [tensor], opts)

    def _all_gather(self, outputs: Tensors, tensor: Tensor) -> Steps:
        alike("all_gather", one_for_each("all_gather", outputs, self._size)[self._rank], tensor)
        return _staged(
            "all_gather",
            outputs,
            [tensor],
            lambda out, given: transfers.all_gather(self._comm, out, given[0]),
        )

    def allgather(self, output_lists: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        outputs = only("all_gather", output_lists)
        return self._run("all_gather", self._all_gather(outputs, only("all_gather", inputs)), outputs, opts)

    def allgather_coalesced(self, output_lists: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        name = "all_gather_coalesced"
        if [len(outputs) for outputs in output_lists] != [len(inputs)] * self._size:
            raise arguments.refuse(
                name, f"needs {self._size} lists of {len(inputs)} outputs, one for each rank"
            )
        steps = [
            self._all_gather(outputs, tensor) for tensor, *outputs in zip(inputs, *output_lists, strict=True)
        ]
        return self._run(name, _in_turn(steps), [each for outputs in output_lists for each in outputs], opts)

    def _all_gather_single(self, output: Tensor, tensor: Tensor) -> Steps:
        name = "all_gather_single"
        alike(name, output, tensor, self._size)
        return _staged(
            name,
            [output],
            [tensor],
            lambda out, given: transfers.all_gather_single(self._comm, out[0], given[0]),
        )

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        steps = [self._all_gather_single(*pair) for pair in zip(outputs, inputs, strict=True)]
        return self._run("all_gather_single", _in_turn(steps), outputs, opts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def _list_at_root(self, name: str, lists: list[Tensors], own: Tensor, root: int) -> Tensors:
        if root != self._rank:
            return []
        tensors = one_for_each(name, only(name, lists), self._size)
        alike(name, tensors[root], own)
        return tensors

    def gather(self, output_lists: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        root = self._root("gather", opts)
        outputs = self._list_at_root("gather", output_lists, only("gather", inputs), root)
        steps = _staged(
            "gather", outputs, inputs, lambda out, given: transfers.gather(self._comm, out, given[0], root)
        )
        return self._run("gather", steps, outputs, opts)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        root = self._root("gather_single", opts)
        outputs = [output] if root == self._rank else []
        if outputs:
            alike("gather_single", output, tensor, self._size)

        def body(out: Tensors, given: Tensors) -> Steps:
            return transfers.gather(
                self._comm, out[0].tensor_split(self._size) if out else [], given[0], root
            )

        return self._run("gather_single", _staged("gather_single", outputs, [tensor], body), outputs, opts)

    def scatter(self, outputs: Tensors, input_lists: list[Tensors], opts: Any = None) -> Work:
        root = self._root("scatter", opts)
        inputs = self._list_at_root("scatter", input_lists, only("scatter", outputs), root)
        steps = _staged(
            "scatter", outputs, inputs, lambda out, given: transfers.scatter(self._comm, out[0], given, root)
        )
        return self._run("scatter", steps, outputs, opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        name = "all_to_all"
        outputs, inputs = one_for_each(name, outputs, self._size), one_for_each(name, inputs, self._size)
        alike(name, outputs[self._rank], inputs[self._rank])

        def body(out: Tensors, given: Tensors) -> Steps:
            apart = [
                one.clone() if buffers.overlap(one, other) else one
                for one, other in zip(given, out, strict=True)
            ]
            return transfers.all_to_all(self._comm, out, apart)

        return self._run(name, _staged(name, outputs, inputs, body), outputs, opts)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        name = "all_to_all_single"
        taken = arguments.counts(name, output, output_rows, self._size)
        given = arguments.counts(name, tensor, input_rows, self._size)
        if (kept := given[self._rank]) != taken[self._rank]:
            raise arguments.refuse(name, f"sends this rank {kept} elements, but expects {taken[self._rank]}")

        def body(out: Tensors, flat: Tensors) -> Steps:
            return transfers.all_to_all_single(self._comm, out[0], flat[0], taken, given)

        return self._run(name, _staged(name, [output], [tensor], body), [output], opts)

    def barrier(self, opts: Any = None) -> Work:
        return self._run("barrier", transfers.barrier(self._comm), [], opts)

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """Rank 0 always names every missing rank."""
        opts = dist.BarrierOptions()
        opts.timeout = timeout or timedelta(0)
        self._run("monitored_barrier", transfers.roll_call(self._comm, range(self._size)), [], opts).wait()

    # Older names, which libraries still call
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # Point to point

    def _check_tag(self, name: str, tag: int) -> None:
        if not 0 <= tag <= self._max_tag:
            raise arguments.refuse(name, f"got the tag {tag}, but this MPI's tags are 0 to {self._max_tag}")

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        arguments.peer("send", peer, self._size)
        self._check_tag("send", tag)
        inputs = [only("send", tensors)]
        steps = _staged(
            "send", [], inputs, lambda _, given: transfers.send(self._messages, given[0], peer, tag)
        )
        return self._run("send", steps, inputs, collective=False)

    def _receive(self, tensors: Tensors, peer: int, tag: int) -> Work:
        self._check_tag("recv", tag)
        outputs = [only("recv", tensors)]
        steps = _staged(
            "recv", outputs, [], lambda out, _: transfers.receive(self._messages, out[0], peer, tag)
        )
        return self._run("recv", steps, outputs, collective=False)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._receive(tensors, arguments.peer("recv", peer, self._size), tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self._receive(tensors, MPI.ANY_SOURCE, tag)

    # The group itself. The base class keeps these in a C++ backend, which this group lacks.

    def shutdown(self) -> None:
        if MPI.Is_finalized():
            return
        ENGINE.drain(self._lane)
        if not self._lane.failure:
            self._comm.Free()
            self._messages.Free()
        ENGINE.fail(self._lane, "the group was destroyed; make a new one")

    def abort(self) -> None:
        ENGINE.fail(self._lane, "the group was aborted; make a new one")

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def _start_coalescing(self, device: torch.device) -> NoReturn:
        # PyTorch would leave this behind, and silently collect every later all_reduce in it.
        dist.distributed_c10d._world.pg_coalesce_state.pop(self, None)
        raise arguments.refuse("_coalescing_manager", "works only without its device argument")

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        """PyTorch asks a group's backend what it supports."""
        if device.type != "cpu":
            raise RuntimeError(f"mpi4py backend: only CPU tensors work, not {device.type}; pass tensor.cpu()")
        return self

    def get_group_store(self) -> Any:
        return self._store

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
