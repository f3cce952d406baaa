"""How the launcher's changes reach a peer: our ssh saves them, and names the generation to pull.

Every ssh runs this, so a job with no files imports nothing more.
"""

import os
import re
import time

from mpibootstrap.agent import runfolder

GENERATION_VARIABLE = "MPIBOOTSTRAP_FILES_GENERATION"

_LAUNCHER = re.compile(r"mpi(run|exec)(\..*)?|orterun|prterun|oshrun|pdsh")


def state_file(run_dir: str) -> str:
    return f"{runfolder.RunFolder(run_dir).private}/files"


def share(run_dir: str) -> dict[str, str]:
    """Before an ssh to a peer. Returns the variables to go with it. A worker only passes the word on."""
    if not os.path.exists(state_file(run_dir)):
        return {}
    from mpibootstrap.agent.files.replica import Replica

    replica = Replica(state_file(run_dir))
    if replica.member == 0 and (step := _step()):
        # Once for all of an mpirun's hosts, and without what its ranks here may be writing already.
        replica.save(step, before=_start_time())
    elif replica.member == 0:
        replica.save()
    return {GENERATION_VARIABLE: str(replica.generation)}


def catch_up(run_dir: str, generation: str) -> None:
    """At the far end, before the command."""
    if generation.isdecimal() and os.path.exists(state_file(run_dir)):
        from mpibootstrap.agent.files.replica import Replica

        replica = Replica(state_file(run_dir))
        if replica.member:
            replica.pull(int(generation))


def _status(pid: int) -> tuple[str, int, int]:
    """Its name, its parent, and the clock tick at which it was forked."""
    name, _, rest = runfolder.read(f"/proc/{pid}/stat").partition("(")[2].rpartition(")")
    fields = rest.split()
    return (name, int(fields[1]), int(fields[19])) if fields else ("", 0, 0)


def _step() -> str:
    """Names the mpirun that started this ssh, if one did. A script may build between any two of its own."""
    pid = os.getppid()
    name, _, tick = _status(pid)
    return f"{pid}@{tick}" if _LAUNCHER.fullmatch(name) else ""


def _start_time() -> float:
    """Of this process, at the latest."""
    since_boot = (_status(os.getpid())[2] + 1) / os.sysconf("SC_CLK_TCK")
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot + 0.002
