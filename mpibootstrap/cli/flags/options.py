"""Flags that several commands share."""

import argparse
import functools
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from mpibootstrap.cli.output import formats
from mpibootstrap.client.backends import base
from mpibootstrap.client.backends.cluster_files import ClusterBackend
from mpibootstrap.client.manifest import builder, private_variables
from mpibootstrap.errors import Error, InvalidJob
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import slurm_syntax

QUEUE_FLAGS = {
    "queue": "the queue to wait in: a LocalQueue of Kueue's, or a queue of Volcano's",
    "priority-class": "the job's priority there: a WorkloadPriorityClass or a PriorityClass",
}


class _Namespace(argparse.Action):
    """To Slurm's users, -n 2 is two tasks."""

    def __call__(self, parser: Any, args: Any, value: Any, option_string: str | None = None) -> None:
        if option_string == "-n" and value.isdigit() and hasattr(args, "nodes"):
            parser.error(
                f"-n is the namespace, as in kubectl. For {value} tasks, give --nodes and --ntasks-per-node. "
                f"For that namespace, give --namespace {value}"
            )
        args.namespace = value


def add_cluster(parser: argparse.ArgumentParser, namespace: str | None = None, short: bool = True) -> None:
    group = parser.add_argument_group("cluster")
    shown = namespace or "the context's"
    group.add_argument(
        *["-n"] * short,
        "--namespace",
        action=_Namespace,
        default=namespace,
        help=f"the namespace (default: {shown})",
    )
    group.add_argument("--context", help="the kubeconfig context")
    group.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, then ~/.kube/config")


def add_pods(parser: argparse.ArgumentParser) -> None:
    """Each is None unless given, so that a manifest's own value can stay."""
    add = parser.add_argument
    add("-N", "--nodes", type=at_least(1), metavar="N", help="pods that run ranks (default: 1)")
    add(
        "--nproc-per-node",
        "--ntasks-per-node",
        type=builder.count_or_word,
        metavar="N",
        help="slots on each node: a number, auto, cpu or gpu (default: 1)",
    )
    add("--cpu", metavar="QUANTITY", help="each node's CPU request and limit, such as 4 or 500m")
    add("--memory", metavar="QUANTITY", help="each node's memory request and limit, such as 8Gi")
    add("--gpu", metavar="[RESOURCE=]N", help="each node's accelerators (default resource: nvidia.com/gpu)")
    add("--env", action="append", metavar="NAME[=VALUE]", help="set a variable, or pass on yours; repeatable")
    for name, help in QUEUE_FLAGS.items():
        add(f"--{name}", metavar="NAME", help=help)
    add(
        "-p",
        "--partition",
        metavar="NAME",
        help="one of the site file's (default: its default, but not for -f)",
    )
    add_extras(parser)


def add_extras(parser: argparse.ArgumentParser, label: str = "--label") -> None:
    """Those that sbatch has too."""
    add, pair = parser.add_argument, functools.partial(parser.add_argument, action="append", type=_pair)
    add(
        "--secret",
        action="append",
        metavar="NAME[:PATH]",
        help="a Secret's keys as variables, or as files in PATH; repeatable",
    )
    pair(label, dest="label", metavar="KEY=VALUE", help="label the job; repeatable")
    pair("--node-selector", metavar="KEY=VALUE", help="use only nodes with this label; repeatable")
    add("--setup", metavar="COMMAND", help="a shell line that every pod runs first")
    add(
        "--max-restarts",
        type=at_least(0),
        metavar="N",
        help="restart after a failure this often (default: 0); not with --local",
    )
    add(
        "--restart-mode",
        choices=("NewPods", "InPlace"),
        help="InPlace keeps the pods through a restart (default: NewPods)",
    )
    add(
        "--stall-timeout",
        type=at_least(0),
        metavar="SECONDS",
        help="fail an attempt that makes no progress for this long; 0: never",
    )


def extras(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags, as arguments of overrides.apply."""
    return {
        "secrets": args.secret or (),
        "labels": dict(args.label or ()),
        "node_selector": dict(args.node_selector or ()),
        **{name: getattr(args, name) for name in ("setup", "max_restarts", "restart_mode", "stall_timeout")},
    }


def pods(args: argparse.Namespace) -> dict[str, Any]:
    """The same for the flags of add_pods, but for the job's shape."""
    names = ("image", "cpu", "memory", "gpu", "queue", "priority_class")
    return {
        "env": dict(map(variable, args.env or ())),
        **{name: getattr(args, name) for name in names},
        **extras(args),
    }


def shape(args: argparse.Namespace) -> dict[str, Any]:
    """As arguments of builder.parallel_job."""
    return {
        "nodes": args.nodes or 1,
        "nproc_per_node": 1 if args.nproc_per_node is None else args.nproc_per_node,
    }


def add_site(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--site", metavar="FILE", help="the site file, or none (default: yours, or else the cluster's)"
    )


def add_tag_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tag-output", action="store_true", help="put [RANK] before each rank's lines")


def mark_own_variables(manifest: Json, args: argparse.Namespace) -> None:
    """A value that the user kept off the command line stays out of the job's manifest too."""
    private_variables.mark(manifest, (each for each in args.env or () if "=" not in each))


def print_dry_run(manifest: Json, form: str = "yaml") -> None:
    shown, name, values = private_variables.split(manifest, only_secrets=True)
    sys.stdout.write(formats.dump(shown, form))
    if values:
        formats.note(
            f"{', '.join(values)}: not shown. To apply this manifest, put each in a Secret named {name}"
        )


def add_output(parser: argparse.ArgumentParser, help: str, default: str | None = None) -> None:
    parser.add_argument("-o", "--output", choices=("json", "yaml"), default=default, help=help)


def add_timeout(parser: argparse.ArgumentParser, default: float | None = None) -> None:
    shown = f"{default:g}" if default else "the pods' grace period plus 120"
    help = f"how long to wait, or 0 not to (default: {shown})"
    parser.add_argument("--timeout", type=seconds, default=default, metavar="SECONDS", help=help)


def connect(args: argparse.Namespace) -> ClusterBackend:
    return ClusterBackend(args.namespace, args.context, args.kubeconfig)


def backend(args: argparse.Namespace) -> base.Backend:
    """For a command that has --local."""
    if not args.local:
        return connect(args)
    # Its imports are slow, and useless for a cluster.
    from mpibootstrap.client.backends.local import LocalBackend

    return LocalBackend(args.namespace)


def for_each(names: Iterable[str], begin: Callable[[str], base.Job]) -> tuple[list[base.Job], int]:
    """The jobs for which it worked, and the exit code. As with kubectl, one error does not stop the rest."""
    jobs, code = [], 0
    for name in dict.fromkeys(names):
        try:
            jobs.append(begin(name))
        except Error as error:
            print(f"mpibootstrap: {error}", file=sys.stderr)
            code = 1
    return jobs, code


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise InvalidJob(f"--env {name}: it is not set here. Give a value with --env {name}=VALUE.")
    return name, value if equals else os.environ[name]


def at_least(minimum: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {minimum}")
        return int(text)

    return parse


def seconds(text: str) -> float:
    try:
        value = float(text.removesuffix("s"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return value


def read_with(read: Callable[[str], object]) -> Callable[[str], object]:
    """argparse would drop the words of its ValueError."""

    def parse(text: str) -> object:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


# 0: unlimited.
slurm_time = read_with(lambda text: slurm_syntax.seconds(text) or 0)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
