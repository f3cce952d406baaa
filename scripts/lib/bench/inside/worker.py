"""In an idle worker's pod: what its agent holds and does, and what starting one more costs."""

import glob
import json
import os
import re
import subprocess
import sys
import tempfile
import time

_PORT = 0x5000


def read(path):
    with open(path) as file:
        return file.read()


def family(pid):
    children = " ".join(map(read, glob.glob(f"/proc/{pid}/task/*/children"))).split()
    return [pid, *(each for child in children for each in family(child))]


def megabytes(field):
    rollups = "".join(read(f"/proc/{pid}/smaps_rollup") for pid in family(1))
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", rollups, re.M))) * 1024 / 1e6


def scheduled(pid, column):
    """Column 0 is nanoseconds of CPU, and column 2 the times that a thread was run."""
    return sum(int(read(path).split()[column]) for path in glob.glob(f"/proc/{pid}/task/*/schedstat"))


def start_cost():
    with tempfile.TemporaryDirectory(dir="/run/mpibootstrap") as folder:
        own = {"run_dir": folder, "port": _PORT, "report_file": f"{folder}/report"}
        settings = json.dumps(json.loads(os.environ["MPIBOOTSTRAP_SETTINGS"]) | own)
        command = ["/opt/mpibootstrap/bin/mpibootstrap", "agent"]
        with subprocess.Popen(command, env=os.environ | {"MPIBOOTSTRAP_SETTINGS": settings}) as agent:
            try:
                deadline = time.monotonic() + 30
                while not re.search(rf":{_PORT:04X} \S+ 0A ", read("/proc/net/tcp")):
                    assert agent.poll() is None and time.monotonic() < deadline, "the agent does not listen"
                    time.sleep(0.002)
                return scheduled(agent.pid, 0) / 1e6
            finally:
                agent.kill()


before = scheduled(1, 2)
time.sleep(int(sys.argv[2]))
idle = {"wakes": scheduled(1, 2) - before, "pss": megabytes("Pss"), "rss": megabytes("Rss")}
print(json.dumps({**idle, "cpu": [start_cost() for _ in range(int(sys.argv[1]))]}))
