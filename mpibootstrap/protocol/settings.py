"""Down: what one agent is told about its job, as JSON in one variable.

Readers ignore keys that they do not know, so adding an optional key needs no new version.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from mpibootstrap.protocol import layout

VERSION = 1
# Only for settings that an older agent in the user's image must refuse, and not skip.
_WITH_LIMITS = 2

# The launch modes in which workers run the command too.
ON_EVERY_NODE = ("Torchrun", "EveryNode")


class Settings(NamedTuple):
    # Every member of the job, as a host list. Member 0 is the launcher.
    hosts: str
    index: int  # type: ignore[assignment]
    # NAME.NAMESPACE.svc. The agent finds the cluster's domain. Empty where the hosts are complete names.
    service: str = ""
    launcher_runs_ranks: bool = True
    # None: one slot per CPU.
    slots: int | None = 1
    # With no slots: "auto" or "gpu" where the pod has resource claims, whose GPUs only the agent can count.
    claimed: str = ""
    # Given to a launcher with a template of its own: those of its variables that come from its pod's fields.
    pod_variables: Sequence[str] | None = None
    # None: the template states no CPUs, so the agent looks at what admission gave the container.
    cpus: float | None = None
    port: int = 2222
    # Above 1 where members may share an address: each takes the first free port of the range.
    port_count: int = 1
    pinned: bool = True
    startup_timeout: int = 900
    grace_period: int = 30
    strict_placement: bool = False
    attempt: int = 0
    launch: str = "Command"
    master_port: int = 29500
    backend: str = ""
    # Above 0 for an elastic job, whose hosts are all that it may ever have.
    min_nodes: int = 0
    max_nodes: int = 0
    max_restarts: int = 0
    # Its size is that of the launcher's list of addresses. If also rigid, losing a worker ends it.
    resizable: bool = False
    rigid: bool = False
    # What a worker does with a command. "start": starts it. "settle": also waits for its set-up.
    worker_line: str = ""
    # Where sshd answers too, unless the worker's command starts its own.
    probed_ports: Sequence[int] = ()
    # The hostfile's form where no MPI is found, and discover_hosts.sh with no slots.
    hydra_hostfile: bool = False
    bare_discovery: bool = False
    # Only a guess made this pod the launcher of the others.
    expects_mpirun: bool = False
    # A shell line that runs before all else.
    setup: str = ""
    # Seconds from the command's start, and with no progress. 0: no limit.
    time_limit: int = 0
    stall_timeout: int = 0
    # When the controller will end the job for its activeDeadlineSeconds, as Unix time.
    deadline: float = 0
    # The pod serves the next attempt too, and the launcher learns that one's number from the controller.
    reused: bool = False
    # A client will read the output from the agent, and must miss none of it.
    followed: bool = False
    # Copies of the pod's whole log, and of the labels of its ranks' lines.
    log_file: str = ""
    labels_file: str = ""
    # The report's reader allows protocol/summary.py's lines after it.
    summary: bool = False
    # A controller (or the local back end) supplies the addresses and reads the report.
    managed: bool = True
    keys_dir: str = layout.KEYS_DIR
    addresses_file: str = layout.ADDRESSES_FILE
    run_dir: str = layout.RUN_DIR
    hostfile: str = layout.HOSTFILE
    report_file: str = layout.REPORT_FILE

    @property
    def on_every_node(self) -> bool:
        return self.launch in ON_EVERY_NODE

    @property
    def survives_loss(self) -> bool:
        return bool(self.min_nodes) and not self.rigid


def encode(settings: Settings) -> str:
    # Defaults are part of the format: leaving them out keeps each of a large job's pods small.
    defaults = Settings._field_defaults
    given = {key: value for key, value in settings._asdict().items() if defaults.get(key, ...) != value}
    version = _WITH_LIMITS if given.keys() & {"setup", "time_limit", "stall_timeout", "reused"} else VERSION
    return json.dumps({"version": version, **given}, separators=(",", ":"))


def decode(text: str) -> Settings:
    """Raises ValueError."""
    data = json.loads(text)
    if not isinstance(data, dict) or not {"version", "hosts", "index"} <= data.keys():
        raise ValueError("they lack version, hosts or index")
    if data["version"] not in (VERSION, _WITH_LIMITS):
        raise ValueError(
            f"they are in format {data['version']} and this agent reads up to format {_WITH_LIMITS}; "
            "put the controller's version of mpibootstrap in the image, or use agent.source: Inject"
        )
    return Settings(**{key: value for key, value in data.items() if key in Settings._fields})
