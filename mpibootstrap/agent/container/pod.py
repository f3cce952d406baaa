"""Facts about the container that the agent finds itself in."""

import math
import os
import re
import socket
from collections.abc import Mapping

from mpibootstrap.agent.container.runfolder import read
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.protocol import layout
from mpibootstrap.protocol.settings import Settings

_CAP_SYS_PTRACE = 19
_CGROUP = "/sys/fs/cgroup"


def full_name(hostname: str, etc_hosts: str) -> str:
    """The kubelet lists a pod under its DNS name where it has a subdomain."""
    found = re.search(rf"\s({re.escape(hostname)}\.[\w.-]+)", etc_hosts)
    return found[1] if found else hostname


def has_kubelet_hosts() -> bool:
    """Only then is this a pod, whose /etc is ours to add to."""
    return read("/etc/hosts").startswith("# Kubernetes-managed hosts file")


def service_domain(service: str, resolv_conf: str, etc_hosts: str) -> str | None:
    """NAME.NAMESPACE.svc with the cluster's domain behind it, where either file shows that."""
    namespace = re.escape(service.partition(".")[2])
    found = re.search(rf"[\s.]{namespace}\.([\w.-]*\w)", f"{etc_hosts}\n{resolv_conf}")
    return f"{service}.{found[1]}" if found else None


def cpu_quota() -> float | None:
    version_2 = read(f"{_CGROUP}/cpu.max").split()
    quota, period = version_2 or [
        read(f"{_CGROUP}/cpu/cpu.cfs_{part}_us").strip() for part in ("quota", "period")
    ]
    return int(quota) / int(period) if quota.isdigit() and period.isdigit() else None


def cpus(stated: float | None, variables: Mapping[str, str]) -> float:
    """Never the node's size: a pod that asked for nothing counts as one CPU."""
    millis = variables.get(layout.CPU_REQUEST_VARIABLE, "")
    return stated or (int(millis) / 1000 if millis.isdigit() else 0) or cpu_quota() or 1


def slots(settings: Settings, cpu_count: float) -> int:
    if settings.slots is not None:
        return settings.slots
    claimed = gpus() if settings.claimed else 0
    if settings.claimed == "gpu" and not claimed:
        raise AgentError(
            "numProcPerNode is gpu, but the pod's resource claims gave it no GPU. Give a number."
        )
    return claimed or math.ceil(cpu_count)


def owns_cores(cpu_count: float) -> bool:
    """The static CPU manager gives such a pod exactly the cores that it asked for."""
    return len(os.sched_getaffinity(0)) == cpu_count < (os.cpu_count() or 0)


def may_trace() -> bool:
    found = re.search(r"^CapEff:\s+(\w+)", read("/proc/self/status"), re.M)
    return bool(found and int(found[1], 16) >> _CAP_SYS_PTRACE & 1)


def ptrace_scope() -> int:
    """Yama's. With 1, a process may be traced only by its ancestors, unless it allows more."""
    return int(read("/proc/sys/kernel/yama/ptrace_scope") or 0)


def memory_kills() -> int:
    text = read(f"{_CGROUP}/memory.events") or read(f"{_CGROUP}/memory/memory.oom_control")
    found = re.search(r"^oom_kill (\d+)", text, re.M)
    return int(found[1]) if found else 0


def interface(address: str) -> tuple[str | None, bool]:
    """The interface that holds the address, and whether the pod has no other to the outside."""
    outside = [name for _, name in socket.if_nameindex() if name != "lo"]
    if len(outside) == 1 and not address.startswith(("127.", "::1")):
        return outside[0], True
    # Only for the few pods with several, since it takes 2 MB in each.
    import psutil

    held = {
        name: {each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6)}
        for name, addresses in psutil.net_if_addrs().items()
    }
    own = next((name for name, addresses in held.items() if address in addresses), None)
    return own, all(name in (own, "lo") for name in held if held[name]) and own != "lo"


def gpus() -> int:
    """By device file, where no pod spec gives their number. A container sees only its own."""

    def count(folder: str, pattern: str) -> int:
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return sum(bool(re.fullmatch(pattern, name)) for name in names)

    return (
        count("/dev", r"(nvidia|neuron|accel)\d+")
        or count("/dev/accel", r"accel\d+")
        or count("/dev/dri", r"renderD\d+")
    )
