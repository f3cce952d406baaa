"""Starts Slurm and records its answers. scripts/slurm-answers runs this as PID 1 of new namespaces."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.slurm import cases
from tests.support.waiting import until

# Consumable CPUs and GPUs, with tasks bound to cores, as most sites have it. The wide nodes' are pretended.
SETTINGS = """\
ClusterName=reference
SlurmctldHost=login
SlurmUser=root
FirstJobId=10000000
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm/%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdLogFile=/run/slurm/%n.log
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
TaskPlugin=task/affinity
ProctrackType=proctrack/linuxproc
MpiDefault=pmix
GresTypes=gpu
"""
AS_ROOT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm_rsh_agent": "false",
}


def shell(line):
    return subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def start():
    names, settings = [], SETTINGS
    for name, (count, sockets, cores, gpus) in cases.PARTITIONS.items():
        names += [f"{name}-{number}" for number in range(count)]
        nodes = f"{name}-[0-{count - 1}]"
        settings += f"NodeName={nodes} Sockets={sockets} CoresPerSocket={cores} RealMemory=8000"
        settings += f"{f' Gres=gpu:{gpus}' * bool(gpus)}\nPartitionName={name} Nodes={nodes}"
        settings += f"{' Default=YES' * (name == 'small')}\n"
    addresses = {name: f"10.97.0.{number}" for number, name in enumerate(["login", *names], 1)}
    for path, text in {
        "/etc/slurm/slurm.conf": settings,
        "/etc/slurm/gres.conf": "NodeName=wide-[0-2] Name=gpu File=/run/gpu[0-3]\n",
        "/etc/slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
        "/etc/hosts": "127.0.0.1 localhost\n" + "".join(f"{at} {name}\n" for name, at in addresses.items()),
        "/etc/resolv.conf": "",
    }.items():
        Path(path).write_text(text)
    shell(f"""set -e; hostname login; mkdir /run/munge /run/slurm
        for number in 0 1 2 3; do mknod /run/gpu$number c 1 3; done
        ip link set lo up; ip link add switch up type bridge
        ip address add {addresses["login"]}/24 dev switch
        mungekey --create --force; munged --force >/dev/null; slurmctld -c >/dev/null""")
    for name in names:
        shell(f"""set -e; ip netns add {name}
            ip link add {name} up master switch type veth peer name eth0 netns {name}
            ip -n {name} address add {addresses[name]}/24 dev eth0
            for link in lo eth0; do ip -n {name} link set $link up; done
            nsenter --net=/run/netns/{name} unshare --uts --mount --propagation unchanged \
              sh -ec 'hostname {name}; mount -t tmpfs tmpfs /tmp; slurmd -N {name}' >/dev/null""")
    until(lambda: shell("sinfo -h -N -o %t").split() == ["idle"] * len(names), "Slurm's nodes")


def answer(case):
    """None where Slurm refuses the job."""
    folder = Path(tempfile.mkdtemp(dir="/srv"))
    case.fill(folder)
    variables = {**cases.VARIABLES, **AS_ROOT, "HOME": "/srv", "USER": "root", **case.variables}
    done = subprocess.run(
        ["sbatch", "--parsable", *case.words], cwd=folder, env=variables, capture_output=True, text=True
    )
    if done.returncode:
        print(f"{case.name}: {done.stderr.strip()}", flush=True)
        return None
    job_id = int(done.stdout)

    def ends():
        """One for each task of an array."""
        over = r"JobState=(?:COMPLETED|FAILED).*ExitCode=(\d+)|Reason=(?:Partition|BadCons)"
        found = [re.search(over, line) for line in shell(f"scontrol -o show job {job_id}").splitlines()]
        return all(found) and [each[1] for each in found]

    codes = until(ends, case.name)
    shell(f"scancel --quiet {job_id}")
    until(lambda: not shell(f"squeue -h -j {job_id}"), f"the nodes of {case.name}")
    return None if None in codes else case.result(folder, job_id, max(map(int, codes)))


def record(chosen):
    """One at a time, so that each job has the first nodes of its partition."""
    for case in chosen:
        (cases.ANSWERS / f"{case.name}.txt").write_text(answer(case))


def main(names):
    os.umask(0o022)
    start()
    chosen = [case for case in cases.scripts() if case.name in names or not names]
    with ThreadPoolExecutor() as pool:
        small = pool.submit(record, [case for case in chosen if not case.wide])
        record([case for case in chosen if case.wide])
        if "sizes" in names or not names:
            found = {case.name: answer(case) for case in cases.sizes()}
            cases.SIZES.write_text(json.dumps(found, indent=0) + "\n")
        small.result()


if __name__ == "__main__":
    main(sys.argv[1:])
