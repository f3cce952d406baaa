"""mpibootstrap sinfo"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mpibootstrap.batch.site import Partition
from mpibootstrap.cli.flags import options, slurm_filters
from mpibootstrap.client import sitefile
from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.kube.resources import NODES, PODS
from mpibootstrap.model import names, resources, selectors
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import slurm_syntax, slurm_tables
from mpibootstrap.protocol.slurm_tables import Fields

_HEADINGS = {"P": "PARTITION", "R": "PARTITION", "a": "AVAIL", "l": "TIMELIMIT", "D": "NODES", "t": "STATE"}
_HEADINGS |= {"T": "STATE", "N": "NODELIST", "n": "HOSTNAMES", "c": "CPUS", "m": "MEMORY", "G": "GRES"}
_COLUMNS = {letter: (heading, letter, "") for letter, heading in _HEADINGS.items()}
_LONG_STATES = {"mix": "mixed", "drain": "drained"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-h", "--noheader", action="store_true", help="leave out the heading")
    add("-o", "--format", help="as in Slurm, such as '%%P %%D %%c %%m %%G'")
    add("-N", "--Node", action="store_true", help="a row for each node")
    add(
        "-s",
        "--summarize",
        action="store_const",
        dest="format",
        const="%9P %.5a %.10l %.6D %N",
        help="a row for each partition",
    )
    add("-l", "--long", action="store_true", help="with CPUs, memory and GPUs")
    add("-p", "--partition", type=slurm_filters.listed, metavar="NAME,...", help="only these partitions")
    add("-t", "--states", type=slurm_filters.listed, metavar="STATE,...", help="only nodes in these states")
    options.add_site(parser)
    slurm_filters.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)
    partitions, default = sitefile.partitions(sitefile.find(args.site, cluster))
    with explained(cluster.namespace):
        nodes, live = cluster.api.visible(NODES, ""), "status.phase!=Succeeded,status.phase!=Failed"
        scopes = (
            cluster.api.visible(PODS, each, names.MEMBER_LABEL, live) for each in ("", cluster.namespace)
        )
        busy = {pod["spec"].get("nodeName") for pod in next(filter(None, scopes), ())} if nodes else set()
    width = max(9, *(len(name) + 1 for name in partitions))
    form = f"%16N %.6D %.{width}P %6t" if args.Node else f"%{width}P %.5a %.10l %.6D %.6t %N"
    form = args.format or (form.replace("%.6D", "%.6D %.5c %.8m %.8G") if args.long else form)
    states = {each.lower() for each in args.states or ()}
    rows = [
        row
        for row in _rows(partitions, default, nodes, busy)
        if row["R"] in (args.partition or partitions) and (not states or states & {row["t"], row["T"]})
    ]
    with slurm_filters.formatting("sinfo"):
        for line in slurm_tables.lines(
            rows if args.Node else _merged(rows, form), form, not args.noheader, _COLUMNS
        ):
            print(line)
    return 0


def _rows(
    partitions: Mapping[str, Partition], default: str, nodes: Sequence[Json], busy: set[str]
) -> Iterator[Fields]:
    """One for each node of each partition. Where no node can be seen, the site file gives the size."""
    for name, partition in partitions.items():
        common = {"P": name + "*" * (name == default), "R": name, "a": "up", "l": "infinite"}
        pod = partition.template["spec"]
        own = [
            each
            for each in nodes
            if selectors.allows_node(pod, each["metadata"]["name"], each["metadata"].get("labels", {}))
        ]
        for node in own:
            has, host = node["status"].get("allocatable", {}), node["metadata"]["name"]
            cpus, memory, gpus = (
                int(resources.quantity(has.get(key, 0))) for key in ("cpu", "memory", partition.gpu_resource)
            )
            yield common | _node(host, _state(node, host in busy), cpus, memory >> 20, gpus)
        if not own:
            yield common | _node("", "n/a", *partition.node)


def _node(host: str, state: str, cpus: int, memory_mb: int, gpus: int) -> Fields:
    size = {"c": str(cpus), "m": str(memory_mb), "G": f"gpu:{gpus}" if gpus else "(null)"}
    return {
        "N": host,
        "n": host,
        "D": "1" if host else "0",
        "t": state,
        "T": _LONG_STATES.get(state, state),
        **size,
    }


def _state(node: Json, busy: bool) -> str:
    if not any(
        (each["type"], each["status"]) == ("Ready", "True") for each in node["status"].get("conditions", ())
    ):
        return "down"
    return "drain" if node["spec"].get("unschedulable") else "mix" if busy else "idle"


def _merged(rows: Sequence[Fields], form: str) -> list[Fields]:
    """As in Slurm, nodes share a row where it would show nothing else that differs."""
    groups = defaultdict(list)
    for row in rows:
        groups[slurm_tables.lines([row | {"N": "", "D": ""}], form, False, _COLUMNS)[0]].append(row)
    listed = ((group[0], sorted({row["N"] for row in group} - {""})) for group in groups.values())
    return [row | {"N": slurm_syntax.compress(hosts), "D": str(len(hosts))} for row, hosts in listed]
