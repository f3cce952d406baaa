"""Show where each rank runs, and that all of them are one MPI world."""

import socket

from mpi4py import MPI

world = MPI.COMM_WORLD
hosts = world.gather(socket.gethostname())
total = world.allreduce(world.rank)

if world.rank == 0:
    for rank, host in enumerate(hosts):
        print(f"rank {rank} of {world.size} on {host}")
    print(f"sum of ranks: {total}", flush=True)
