"""Adds up the numbers in a file. Each rank takes its share of the lines."""

import sys
import time
from pathlib import Path

from mpi4py import MPI


def read(line: str) -> int:
    while line == "wait":
        time.sleep(1)
    return int(line)


world = MPI.COMM_WORLD
lines = Path(sys.argv[1]).read_text().split()
total = world.allreduce(sum(read(line) for line in lines[world.rank :: world.size]))
if world.rank == 0:
    print(f"{world.size} ranks found {total}")
    Path("total.txt").write_text(f"{total}\n")
