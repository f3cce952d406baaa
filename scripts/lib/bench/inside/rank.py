"""One collective, and then when each thing before it happened, in seconds since the boot."""

import json
import os
import sys
import time

from mpi4py import MPI


def started(pid):
    with open(f"/proc/{pid}/stat") as file:
        return int(file.read().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")


world = MPI.COMM_WORLD
assert world.allreduce(1) == world.size
finished = time.clock_gettime(time.CLOCK_BOOTTIME)
boot = time.time() - finished
copied = os.stat("/opt/mpibootstrap").st_mtime - boot if os.path.exists("/opt/mpibootstrap") else 0
caller = os.environ.get("SSH_CLIENT", "").partition(" ")[0]
facts = world.gather((finished, os.uname().nodename, started(1), copied, caller))
if world.rank == 0:
    ends, hosts, containers, copies, callers = zip(*facts, strict=True)
    found = {
        "collective": max(ends),
        "hosts": hosts,
        "container": max(containers),
        "copied": max(copies),
        "mpirun": started(os.getppid()),
        "launchers": len(set(callers[1:])),
    }
    print(json.dumps(found), flush=True)
if "stay" in sys.argv:
    time.sleep(3600)
