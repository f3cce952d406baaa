"""Median microseconds of a ping-pong and of an all-reduce between two hosts."""

import array
import json
import os
import statistics
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
assert len(set(world.allgather(os.uname().nodename))) == 2
word, numbers, sums = bytearray(8), array.array("d", bytes(1 << 20)), array.array("d", bytes(1 << 20))


def ping_pong():
    for step in (world.Send, world.Recv) if world.rank == 0 else (world.Recv, world.Send):
        step(word, 1 - world.rank)


def median(action, calls):
    times = []
    for _ in range(calls):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


found = {
    "ping_pong": median(ping_pong, 10000),
    "all_reduce": median(lambda: world.Allreduce(numbers, sums), 300),
}
if world.rank == 0:
    print(json.dumps(found))
