"""Estimates pi with the midpoint rule. Each rank sums its share of the intervals."""

import socket
import sys

from mpi4py import MPI

world, count = MPI.COMM_WORLD, int(sys.argv[1])
share = sum(4 / (1 + ((at + 0.5) / count) ** 2) for at in range(world.rank, count, world.size))
total, hosts = world.reduce(share), world.gather(socket.gethostname())
if world.rank == 0:
    print(f"{count} intervals on {len(set(hosts))} nodes: {total / count:.8f}")
