"""What each local host runs: the kubelet's part of reading a pod template. Pure."""

import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple

from mpibootstrap.errors import InvalidJob
from mpibootstrap.model import kubeflow_pods, pods
from mpibootstrap.model.spec import JobSpec, Json, Member
from mpibootstrap.protocol import layout, settings

# A Linux bridge has 1,023 ports.
MAX_HOSTS = 1000
# Set aside for benchmarks, so it hides no real network from the job.
FIRST_ADDRESS = "198.18.0.1"
LOOPBACK = "127.0.0.1"


class HostPlan(NamedTuple):
    name: str
    address: str
    folder: str
    command: list[str]
    variables: dict[str, str]
    workdir: str


class Machine(NamedTuple):
    folder: str
    variables: Mapping[str, str]
    cpus: int
    # None where hosts get namespaces.
    first_loopback_port: int | None


def check(job: JobSpec) -> list[str]:
    """Raises for what cannot run here. Returns a note on what will be ignored."""
    if len(job.members) > MAX_HOSTS:
        raise InvalidJob(f"a local job has at most {MAX_HOSTS} hosts. Use fewer nodes, or a cluster.")
    if not kubeflow_pods.words(job.roles[0].container):
        raise InvalidJob("a local job has no image, and so no ENTRYPOINT. Give the container a command.")
    ignored = set()
    for role in job.roles:
        spec, container = role.template["spec"], role.container
        present = {
            "volumes": container.get("volumeMounts"),
            "init containers": spec.get("initContainers"),
            "sidecars": spec["containers"][1:],
            "envFrom": container.get("envFrom"),
            "valueFrom": any("valueFrom" in each and not _label(each) for each in container.get("env", [])),
            "backoffLimit": job.run_policy.backoff_limit,
            "restartMode": job.reuses_pods,
            "suspend": job.run_policy.suspend,
        }
        ignored |= {name for name, value in present.items() if value}
    return [f"a local job ignores {', '.join(sorted(ignored))}"] if ignored else []


def _label(variable: Json) -> str:
    """The pod's label that it takes its value from, if any."""
    found = re.search(r"metadata\.labels\[\W+([\w./-]+)", str(variable.get("valueFrom")))
    return found[1] if found else ""


def expand(text: str, variables: Mapping[str, str]) -> str:
    """$(NAME) and $$, as the kubelet reads them."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[0] == "$$" else variables.get(found[1], found[0]),
        text,
    )


def host(job: JobSpec, member: Member, machine: Machine) -> HostPlan:
    folder = f"{machine.folder}/{member.index}"
    agent = pods.agent_settings(job, member, attempt=0)
    agent = agent._replace(
        service="",
        cpus=agent.cpus or max(1, machine.cpus // job.roles[-1].count),
        keys_dir=f"{machine.folder}/keys",
        addresses_file=f"{machine.folder}/addresses",
        run_dir=folder,
        report_file=f"{folder}/report",
        log_file="",
        labels_file=f"{folder}/labels",
        followed=False,
        port_count=1,
        probed_ports=(),
    )
    address = str(ipaddress.ip_address(FIRST_ADDRESS) + member.index)
    own = {"TMPDIR": f"{folder}/tmp", "HOSTNAME": member.name}
    if machine.first_loopback_port is not None:
        address = LOOPBACK
        ports = len(job.members) + pods.HOST_NETWORK_PORTS
        agent = agent._replace(
            port=machine.first_loopback_port, port_count=ports, hostfile=f"{folder}/hostfile"
        )
        own |= {"OMPI_MCA_oob_tcp_if_include": "lo", "PRTE_MCA_prte_if_include": "lo"}

    container = kubeflow_pods.with_kubeflow_conventions(job, member, attempt=0).role.container
    stated = {"MPIBOOTSTRAP_ATTEMPT": "0"}
    for each in container.get("env", []):
        if "valueFrom" not in each:
            stated[each["name"]] = expand(each.get("value", ""), stated)
        elif label := _label(each):
            stated[each["name"]] = pods.labels(job, member, attempt=0).get(label, "")
    inherited = {
        name: value for name, value in machine.variables.items() if not name.startswith("MPIBOOTSTRAP_")
    }
    ours = {layout.SETTINGS_VARIABLE: settings.encode(agent), layout.ADDRESS_VARIABLE: address}
    words = kubeflow_pods.words(container) if member.index == 0 or job.on_every_node else []
    command, variables = [expand(word, stated) for word in words], inherited | own | stated | ours
    return HostPlan(member.name, address, folder, command, variables, container.get("workingDir", ""))
