"""Milliseconds of an all-reduce on the mpi4py backend and on Gloo, in turns in the same processes."""

import json
import sys
import time

import torch
import torch.distributed as dist
from mpi4py import MPI

world = MPI.COMM_WORLD
dist.init_process_group("mpi4py", f"file://{sys.argv[1]}", world_size=world.size, rank=world.rank)
groups = {"mpi4py": dist.group.WORLD, "gloo": dist.new_group(backend="gloo")}
found = {}
for size, kilobytes, calls in (("4 KB", 4, 50), ("64 MB", 65536, 1)):
    tensor = torch.zeros(kilobytes * 256)
    times = {name: [] for name in groups}
    for turn in range(int(sys.argv[2]) + 1):
        for name in sorted(groups, reverse=turn % 2 == 1):
            dist.barrier(groups[name])
            began = time.perf_counter()
            for _ in range(calls):
                dist.all_reduce(tensor, group=groups[name])
            times[name].append(world.allreduce(time.perf_counter() - began, MPI.MAX) / calls * 1000)
    # The first round opens the connections.
    found[size] = {name: each[1:] for name, each in times.items()}
# A Gloo group that lives until Python ends can abort the process.
groups.clear()
dist.destroy_process_group()
if world.rank == 0:
    print(json.dumps(found))
