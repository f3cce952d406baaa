"""Each call is made on the mpi4py backend and on Gloo, and must give the same tensors."""

from itertools import product
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel

SIZE = 3
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool, torch.complex64]
# Enough for the ring even in half precision, and not divisible by three.
MANY_ROWS = 40_001


def values(seed, dtype=torch.float32, rows=6):
    """Small whole numbers, which any order of summing adds exactly."""
    numbers = torch.randint(0, 5, (rows, 4), generator=torch.Generator().manual_seed(seed))
    return (numbers * (1 - 2j) if dtype.is_complex else numbers).to(dtype)


def scattered(tensor):
    """The same values, transposed and with gaps."""
    return tensor.new_zeros(tensor.shape[1], 2 * tensor.shape[0])[:, ::2].t().copy_(tensor)


def same(gloo, call, dtypes=DTYPES, rows=6):
    """Gloo always gets contiguous tensors, since it mishandles some others."""

    def outcome(group, dtype, layout):
        return call(group, lambda seed, rows=rows: layout(values(seed, dtype, rows)))

    for dtype in dtypes:
        wanted = outcome(gloo, dtype, torch.clone)
        for layout in (torch.clone, scattered):
            got = outcome(None, dtype, layout)
            torch.testing.assert_close(got, wanted, rtol=0, atol=0, msg=f"{dtype}: {got} is not {wanted}")


def same_reductions(gloo, call, rank, **options):
    ordered = [ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    kinds = [([ReduceOp.SUM], DTYPES), (ordered, [*FLOATS, *INTEGERS, torch.bool])]
    for ops, dtypes in [*kinds, ([ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR], INTEGERS)]:
        for op in ops:
            same(gloo, lambda group, make, op=op: call(rank, group, make, op), dtypes, **options)


def all_reduce(rank, group, make, op=ReduceOp.SUM):
    dist.all_reduce(tensor := make(rank), op, group)
    return tensor


def reduce(rank, group, make, op=ReduceOp.SUM):
    tensor = make(rank)
    dist.reduce(torch.view_as_real(tensor) if group and tensor.is_complex() else tensor, 1, op, group)
    # Gloo leaves rubbish on the other ranks; this backend leaves them alone.
    return make(rank) if group and rank != 1 else tensor


def reduce_scatter(rank, group, make, op=ReduceOp.SUM):
    output = make(99)
    whole = torch.cat([make(10 * rank + peer) for peer in range(SIZE)])
    if group and output.is_complex():
        dist.reduce_scatter_tensor(torch.view_as_real(output), torch.view_as_real(whole), op, group)
    else:
        dist.reduce_scatter_tensor(output, whole, op, group)
    return output


def case_all_reduce(rank, gloo):
    same_reductions(gloo, all_reduce, rank)


def case_all_reduce_by_the_ring(rank, gloo):
    with patch("mpibootstrap.torch.reductions.RING_BYTES", 0):
        same_reductions(gloo, all_reduce, rank, rows=5)


def case_reduce(rank, gloo):
    same_reductions(gloo, reduce, rank)


def case_reduce_scatter(rank, gloo):
    same_reductions(gloo, reduce_scatter, rank)

    def from_list(group, make):
        dist.reduce_scatter(output := make(99), [make(10 * rank + peer) for peer in range(SIZE)], group=group)
        return output

    same(gloo, from_list, FLOATS)


def case_uneven_reduce_scatter(rank, gloo):
    """Gloo is asked for one part at a time."""
    parts = [values(rank + peer, rows=5 * peer) for peer in range(SIZE)]
    with patch("mpibootstrap.torch.reductions.CHUNK_BYTES", 64):
        dist.reduce_scatter(output := torch.empty_like(parts[rank]), parts)
    for part in parts:
        dist.all_reduce(part, group=gloo)
    assert output.equal(parts[rank])


@patch("mpibootstrap.torch.reductions.CHUNK_BYTES", 2**16)
def case_large_and_empty_reductions(rank, gloo):
    for call, rows in product([all_reduce, reduce, reduce_scatter], [0, MANY_ROWS]):
        same(gloo, lambda group, make, call=call: call(rank, group, make), FLOATS[::3], rows)


def case_average(rank, gloo):
    for call, rows in product([all_reduce, reduce_scatter], [6, MANY_ROWS]):

        def average(group, make, call=call):
            return call(rank, group, make) / SIZE if group else call(rank, group, make, ReduceOp.AVG)

        same(gloo, average, FLOATS[::2], rows)


def case_small_integers_wrap_around(rank, gloo):
    def overflow(group, make):
        return all_reduce(rank, group, lambda seed: make(seed).mul_(30))

    same(gloo, overflow, [torch.int8, torch.uint8], rows=100)


def case_sparse_all_reduce(rank, gloo):
    def add(group, make):
        entries = torch.sparse_coo_tensor([[1, 4][:rank]], make(rank, rank), (6, 4), check_invariants=True)
        dist.all_reduce(entries, group=group)
        return entries.to_dense()

    same(gloo, add, [torch.float32])


def case_broadcast_gather_and_scatter(rank, gloo):
    def calls(group, make):
        dist.broadcast(sent := make(rank), 2, group)
        dist.all_gather(everyones := [make(99) for _ in range(SIZE)], make(rank), group)
        dist.all_gather_into_tensor(joined := make(99, 18), make(rank), group)
        parts = [make(peer) for peer in range(SIZE)] if rank == 2 else None
        dist.scatter(part := make(99), parts, 2, group)
        gathered = [make(99) for _ in range(SIZE)] if rank == 1 else []
        if group and sent.is_complex():
            dist.gather(torch.view_as_real(make(rank)), list(map(torch.view_as_real, gathered)), 1, group)
        else:
            dist.gather(make(rank), gathered, 1, group)
        if hasattr(dist, "gather_single") and not group:  # since PyTorch 2.14
            dist.gather_single(make(rank), whole := make(99, 18) if rank == 1 else None, 1)
            assert rank != 1 or whole.equal(joined)
        return sent, everyones, joined, part, gathered

    same(gloo, calls)


def case_all_to_all(rank, gloo):
    taken, given = [rank + 2 * peer for peer in range(SIZE)], [peer + 2 * rank for peer in range(SIZE)]

    def calls(group, make):
        dist.all_to_all_single(even := make(99), make(rank), group=group)
        dist.all_to_all_single(uneven := make(99, sum(taken)), make(rank, sum(given)), taken, given, group)
        if group:  # Gloo's list form wants equal sizes
            return even, uneven, uneven
        dist.all_to_all(
            listed := [make(99, rows) for rows in taken], list(make(rank, sum(given)).split(given))
        )
        return even, uneven, torch.cat(listed)

    same(gloo, calls)


def case_coalesced(rank, gloo):
    def calls(group, make):
        dist.all_reduce_coalesced(
            summed := [make(rank), make(rank + 5, 2)], group=group, async_op=True
        ).wait()
        lists = [[make(99), make(99, 2)] for _ in range(SIZE)]
        dist.all_gather_coalesced(lists, [make(rank), make(rank + 5, 2)], group)
        joined, parts = [make(99, 18), make(99, 6)], [make(99, 2), make(99, 1)]
        with dist._coalescing_manager(group):
            dist.all_gather_into_tensor(joined[0], make(rank), group)
            dist.all_gather_into_tensor(joined[1], make(rank, 2), group)
        with dist._coalescing_manager(group):
            dist.reduce_scatter_tensor(parts[0], make(rank), group=group)
            dist.reduce_scatter_tensor(parts[1], make(rank, 3), group=group)
        return summed, lists, joined, parts

    same(gloo, calls, [torch.float32, torch.int64])


def case_send_and_receive(rank, gloo):
    def calls(group, make):
        right, left, got = (rank + 1) % SIZE, (rank - 1) % SIZE, [make(99), make(99)]
        ops = [dist.P2POp(dist.isend, make(rank + tag), right, group, tag) for tag in (0, 7)]
        ops += [
            dist.P2POp(dist.irecv, got[0], left, group, 7),
            dist.P2POp(dist.irecv, got[1], left, group, 0),
        ]
        for work in dist.batch_isend_irecv(ops):
            work.wait()
        if rank:
            dist.send(make(rank), 0, group, tag=3)
            return got
        return got, {dist.recv(tensor, group=group, tag=3): tensor for tensor in (make(99), make(99))}

    same(gloo, calls)


def case_objects(rank, gloo):
    def calls(group):
        mine = {"rank": rank, "text": "x" * 100 * rank}
        dist.all_gather_object(everyones := [None] * SIZE, mine, group)
        dist.broadcast_object_list(sent := [mine, rank], 1, group)
        dist.gather_object(mine, gathered := [None] * SIZE if rank == 2 else None, 2, group)
        dist.scatter_object_list(part := [None], everyones[::-1], 0, group)
        letter = [mine]
        if rank == 0:
            dist.send_object_list(letter, 1, group)
        elif rank == 1:
            dist.recv_object_list(letter, 0, group)
        return everyones, sent, gathered, part, letter

    assert calls(None) == calls(gloo)


def case_distributed_data_parallel(rank, gloo):
    def train(group):
        torch.manual_seed(rank)
        layers = [torch.nn.Embedding(5, 4, sparse=True), torch.nn.Linear(4, 300), torch.nn.Linear(300, 300)]
        model = DistributedDataParallel(
            torch.nn.Sequential(*layers),
            process_group=group,
            bucket_cap_mb=0.001,
            find_unused_parameters=True,
        )
        for step in range(3):
            model(values(10 * rank + step, torch.int64)).square().mean().backward()
        return [parameter.grad.to_dense() for parameter in model.parameters()]

    torch.testing.assert_close(train(None), train(gloo))


def case_functional_collectives(rank, gloo):
    """These reach the group from C++, and are what DTensor is built on."""
    import torch.distributed._functional_collectives as functional

    def calls(group, make):
        group = group or dist.group.WORLD
        results = [
            functional.all_reduce(make(rank), "max", group),
            functional.broadcast(make(rank), 1, group),
            functional.all_gather_tensor(make(rank), 0, group),
            functional.reduce_scatter_tensor(make(rank), "sum", 0, group),
            functional.all_to_all_single(make(rank), None, None, group),
        ]
        return [result + 0 for result in results]

    same(gloo, calls, [torch.float32])
