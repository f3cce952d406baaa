"""An MPI program: rank 0 prints what every rank sees, as one line of JSON.

With --hold, it then waits for /tmp/go.
"""

import json
import os
import resource
import socket
import sys
import time
from pathlib import Path

from mpi4py import MPI


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes().decode(errors="replace")
        except OSError:
            continue


world = MPI.COMM_WORLD
# Large enough for the paths that copy between processes.
world.Bcast(bytearray(1 << 20))
status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
shm = os.statvfs("/dev/shm")
facts = {
    "host": socket.gethostname(),
    "sum": world.allreduce(world.rank),
    "environment": dict(os.environ),
    "folder": os.getcwd(),
    "uid": os.getuid(),
    "groups": sorted({os.getgid(), *os.getgroups()}),
    "capabilities": int(status["CapEff"], 16),
    "limits": [resource.getrlimit(limit) for limit in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NOFILE)],
    "cores": len(os.sched_getaffinity(0)),
    "shm": shm.f_blocks * shm.f_frsize,
    "secret_on_a_command_line": any("t0p-s3cret" in line for line in command_lines()),
    "library": MPI.Get_library_version()[:40],
}
everyone = world.gather(facts)
if world.rank == 0:
    print("world", json.dumps(everyone), flush=True)
    while "--hold" in sys.argv and not Path("/tmp/go").exists():
        time.sleep(0.1)
