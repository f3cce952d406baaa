"""What Gloo's results cannot show: asynchrony, sub-groups, shared memory, refusals and deadlines."""

import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import torch
import torch.distributed as dist
from mpi4py import MPI
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel

SHORT = timedelta(seconds=0.2)
meet = MPI.COMM_WORLD.Barrier


@contextmanager
def raises(text, kind=Exception):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"nothing raised {text!r}")


def total(value, group=None):
    dist.all_reduce(tensor := torch.tensor(value), group=group)
    return tensor.item()


def impatient_group(timeout=SHORT):
    """Made with the usual timeout, which a busy machine may need."""
    group = dist.new_group()
    group.set_timeout(timeout)
    return group


def case_work_waits_for_a_late_rank(rank):
    tensor = torch.ones(4)
    if rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        assert not work.is_completed() and not work.get_future().done()
        with raises("timed out after 0.2 s"):
            work.wait(SHORT)
    meet()
    if rank != 0:
        work = dist.all_reduce(tensor, async_op=True)
    assert work.wait() and work.is_completed()
    assert work.get_future().wait()[0].tolist() == work.result()[0].tolist() == [3] * 4


def case_work_goes_on_with_nobody_waiting(rank):
    tensors = [torch.full((size,), rank + 1.0) for size in (1_000_000, 3, 500_000)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    finished = threading.Event()
    works[-1].get_future().then(lambda _: finished.set())
    assert finished.wait(60) and all(tensor.eq(6).all() for tensor in tensors)


def case_a_callback_may_wait_for_another_collective(rank):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    assert dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again).wait().item() == 9


def case_a_receive_from_any_source_leaves_collectives_alone(rank):
    work = dist.irecv(letter := torch.zeros(1))
    dist.all_gather(everyones := [torch.zeros(1) for _ in range(3)], torch.tensor([rank + 1.0]))
    dist.send(torch.tensor([7.0]), (rank + 1) % 3)
    work.wait()
    assert (torch.cat(everyones).tolist(), letter.item(), work._source_rank()) == (
        [1, 2, 3],
        7,
        (rank - 1) % 3,
    )


def case_sub_groups(rank):
    outer, alone = dist.new_group([0, 2]), dist.new_subgroups(1)[0]
    assert total(rank, alone) == rank
    if rank != 1:
        dist.broadcast(tensor := torch.tensor(rank), 2, outer)
        assert (total(rank + 1, outer), tensor.item(), dist.get_rank(outer)) == (4, 2, rank // 2)
        dist.destroy_process_group(outer)
        with raises("the group was destroyed"):
            outer.barrier()
    if rank != 0:
        members_only = dist.new_group([1, 2], use_local_synchronization=True)
        assert total(rank, members_only) == 3
        dist.destroy_process_group(members_only)


def case_input_and_output_may_share_memory(rank):
    whole = torch.full((3,), float(rank))
    dist.all_gather_into_tensor(whole, whole[:1])
    assert whole.tolist() == [0, 1, 2]
    dist.reduce_scatter_tensor(whole[:1], whole)
    assert whole[0] == 3 * rank
    whole = torch.arange(3) + 10 * rank
    dist.all_to_all_single(whole, whole)
    assert whole.tolist() == [rank, 10 + rank, 20 + rank]


def case_unusual_tensors(rank):
    with torch.inference_mode():
        inference = torch.ones(4, 2, dtype=torch.half).t()
    parameter, short = torch.nn.Parameter(torch.ones(2, 2).t()), torch.ones(2, dtype=torch.int16)
    for tensor in (inference, parameter, short):
        dist.all_reduce(tensor, async_op=True).get_future().wait()
        assert tensor.eq(3).all()
    dist.reduce(conjugate := torch.tensor([1j]).conj(), 0)
    assert conjugate.item() == (-1j if rank else -3j)


def case_a_contiguous_tensor_is_not_copied(rank):
    tensor = torch.ones(2_000_000)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        dist.all_reduce(tensor)
        dist.broadcast(tensor, 0)
    used = {event.key for event in profile.key_averages()}
    assert "aten::tensor_split" in used and not used & {"aten::copy_", "aten::clone"}, used


def case_more_than_the_largest_count(rank):
    with patch("mpibootstrap.torch.buffers.MAX_COUNT", 100):
        wanted = torch.arange(333.0)
        dist.broadcast(sent := wanted * rank, 1)
        dist.all_gather_into_tensor(joined := torch.zeros(333), wanted.chunk(3)[rank])
        work = dist.isend(wanted, (rank + 1) % 3)
        dist.recv(letter := torch.zeros(333))
        work.wait()
    assert all(tensor.equal(wanted) for tensor in (sent, joined, letter))


def case_a_refused_call_leaves_the_group_usable(rank):
    ones, whole = torch.ones(4), torch.ones(4, dtype=torch.int64)
    refusals = {
        "only CPU tensors work": lambda: dist.all_reduce(ones.to("meta")),
        "needs a plain dense tensor": lambda: dist.broadcast(ones.to_sparse(), 0),
        "BAND is not defined for torch.float32": lambda: dist.all_reduce(ones, ReduceOp.BAND),
        "AVG is not defined for torch.int64": lambda: dist.all_reduce(whole, ReduceOp.AVG),
        "MAX is not defined for torch.complex64": lambda: dist.reduce(ones * 1j, 0, ReduceOp.MAX),
        "SUM is not defined for torch.float8_e5m2": lambda: dist.all_reduce(ones.to(torch.float8_e5m2)),
        "PREMUL_SUM is not supported": lambda: dist.all_reduce(ones, dist._make_nccl_premul_sum(2.0)),
        "a list of 3 tensors": lambda: dist.all_gather([ones], ones),
        "needs 12 elements": lambda: dist.all_gather_into_tensor(ones, ones),
        "cannot split 4 rows among 3 ranks": lambda: dist.all_to_all_single(ones, ones),
        "without its device": lambda: dist._coalescing_manager(device=ones.device).__enter__(),
        "names rank 5": lambda: dist.send(ones, 5),
        "got the tag -1": lambda: dist.irecv(ones, tag=-1),
    }
    for text, call in refusals.items():
        with raises(text, ValueError):
            call()
    assert total(1) == 3


def case_sizes_that_disagree(rank):
    group = dist.new_group()
    if rank == 0:
        with raises("rank 2 sent 4 bytes, not 8"):
            dist.gather(torch.ones(2), [torch.ones(2) for _ in range(3)], 0, group)
    else:
        dist.gather(torch.ones(3 - rank), None, 0, group)


def case_a_message_too_long_for_its_tensor(rank):
    group = dist.new_group()
    if rank == 0:
        dist.send(torch.ones(8), 1, group)
    elif rank == 1:
        with raises("truncated", dist.DistBackendError):
            dist.recv(torch.ones(2), 0, group)


def case_a_timeout_ends_its_group_and_no_other(rank):
    # The second barrier must be queued before the first times out, on a busy machine too.
    group = impatient_group(timedelta(seconds=2))
    if rank == 0:
        started = time.monotonic()
        first, queued = (dist.barrier(group, async_op=True) for _ in range(2))
        with raises("barrier in a group of 3, on its rank 0, timed out after 2 s"):
            first.get_future().wait()
        assert 2 <= time.monotonic() - started < 30
        with raises("was given up", dist.DistBackendError):
            queued.wait()
        with raises("cannot start: an earlier barrier timed out"):
            total(1, group)
    assert total(1) == 3


def case_a_receive_times_out_only_once_it_is_awaited(rank):
    group = impatient_group()
    if rank == 1:
        work = dist.irecv(torch.ones(1), 2, group)
        time.sleep(0.3)
        assert not work.is_completed()
        with raises("timed out after 0.2 s waiting for ranks [2]"):
            work.wait()


def case_a_timeout_reaches_backward(rank):
    group = dist.new_group()
    model = DistributedDataParallel(torch.nn.Linear(2, 2), process_group=group)
    group.set_timeout(SHORT)
    if rank == 0:
        with raises("timed out"):
            model(torch.ones(2)).sum().backward()


def case_a_monitored_barrier_names_the_missing(rank):
    group = dist.new_group()
    group.monitored_barrier()
    if rank == 0:
        with raises("waiting for ranks [1, 2]"):
            group.monitored_barrier(SHORT)
