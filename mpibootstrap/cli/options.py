"""Flags that several commands share."""

import argparse
import math
import os
from collections.abc import Callable

from mpibootstrap.client import backend
from mpibootstrap.errors import InvalidJob


def add_cluster(parser: argparse.ArgumentParser, namespace: str | None = None) -> None:
    group = parser.add_argument_group("cluster")
    shown = namespace or "the context's"
    group.add_argument("-n", "--namespace", default=namespace, help=f"the namespace (default: {shown})")
    group.add_argument("--context", help="the kubeconfig context")
    group.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, then ~/.kube/config")


def add_output(parser: argparse.ArgumentParser, help: str, default: str | None = None) -> None:
    parser.add_argument("-o", "--output", choices=("json", "yaml"), default=default, help=help)


def add_timeout(parser: argparse.ArgumentParser, default: float | None = None) -> None:
    shown = f"{default:g}" if default else "the pods' grace period plus 120"
    help = f"how long to wait, or 0 not to (default: {shown})"
    parser.add_argument("--timeout", type=_seconds, default=default, metavar="SECONDS", help=help)


def connect(args: argparse.Namespace) -> backend.Backend:
    return backend.connect(args.namespace, args.context, args.kubeconfig)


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


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return seconds
