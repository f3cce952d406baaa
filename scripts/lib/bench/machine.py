"""What is measured on this machine, with no cluster."""

import json
import os
import platform
import re
import statistics
import sys
import tempfile
from pathlib import Path

from bench import arms, rows
from bench.lab import CLI, Failed, program, run
from bench.rows import Row
from mpibootstrap.kube.resources import Json

_HOSTS = (32, 128)


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}; load {os.getloadavg()[0]:.2f} before the run"
    )


def _local(count: int, *command: str) -> list[str]:
    return run(CLI, "run", "--local", "--name", "many", "--nodes", str(count), "--", *command).splitlines()


def hosts(repeats: int) -> list[Row]:
    few, many = _HOSTS
    # The command's parent is the launcher's agent, which has just logged in to every host.
    checks: dict[int, list[Json]] = {few: [], many: []}
    for count in rows.interleaved(_HOSTS, repeats):
        checks[count].append(json.loads(_local(count, sys.executable, *program("login")[1:])[-1]))
    per_host = {count: [each["seconds"] * 1000 / count for each in checks[count]] for count in _HOSTS}
    growth = rows.ratio(
        f"Agents' start and login check, for each host: {many} hosts over {few}",
        1.25,
        per_host[many],
        per_host[few],
        "ms",
    )
    cpu = [rows.figure(statistics.median(each["cpu"] for each in checks[count])) for count in (many, few)]
    growth["note"] += f"; the launcher's CPU is {cpu[0]} s against {cpu[1]} s"

    lines = _local(many, "mpirun", "/usr/bin/python3", *program("rank")[1:])
    times = arms.result(lines, [f"many-{index}" for index in range(many)])
    note = f"one run; {times['launchers']} hosts started daemons"
    what = f"{many} hosts with `--local`: `mpirun` to first collective"
    seconds = times["collective"] - times["mpirun"]
    met = times["launchers"] > 1
    return [rows.row(what, "succeeds, with workers launching workers", seconds, "s", "", met, note), growth]


def torch(repeats: int) -> list[Row]:
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PRTE_MCA_if_include": "lo"}
    variables |= {f"OMPI_MCA_{layer}_tcp_if_include": "lo" for layer in ("oob", "btl")}
    # TCP, as Gloo uses.
    mpirun = [*arms.MPIRUN, "--oversubscribe", "-n", "2", "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
    with tempfile.TemporaryDirectory() as folder:
        ranks = [sys.executable, *program("backends")[1:], f"{folder}/store", str(5 * repeats)]
        try:
            found = json.loads(run(*mpirun, *ranks, **variables).splitlines()[-1])
        except Failed as error:
            raise Failed(f"{error}\nIf PyTorch is missing, run scripts/setup.") from None
    return [
        rows.ratio(
            f"PyTorch all-reduce of {size}: `mpi4py` over Gloo", 1.0, each["mpi4py"], each["gloo"], "ms"
        )
        for size, each in found.items()
    ]
