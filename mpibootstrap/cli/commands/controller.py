"""mpibootstrap controller"""

import argparse
import contextlib
import ipaddress
from dataclasses import replace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--agent-image", required=True, metavar="IMAGE", help="the image that jobs get the agent from")
    add("--agent-pull-policy", default="IfNotPresent", choices=["Always", "IfNotPresent", "Never"])
    add(
        "--agent-pull-secret",
        action="append",
        default=[],
        metavar="NAME",
        help="a pull Secret for that image, in each job's namespace; may be repeated",
    )
    add("--watch-namespace", default="", metavar="NAME", help="serve only this namespace")
    add(
        "--lease-namespace",
        default="",
        metavar="NAME",
        help="where the Lease is (default: our own namespace)",
    )
    add(
        "--isolate",
        action=argparse.BooleanOptionalAction,
        help="for jobs that do not say (default: ParallelJobs are isolated, and Kubeflow's kinds are not)",
    )
    add("--no-take-turns", action="store_true", help="let jobs with no queue compete for room pod by pod")
    add(
        "--gang-scheduler",
        default="",
        metavar="NAME",
        help="volcano, or a scheduler-plugins scheduler's name",
    )
    for kind in ("MPIJob", "PyTorchJob"):
        add(
            f"--{kind.lower()}s",
            choices=["off", "marked", "all"],
            default="off",
            help=f"which of Kubeflow's {kind}s to serve: those whose managedBy names us, "
            "or also those that name nobody (default: off)",
        )
    add("--cluster-domain", default="", metavar="DOMAIN", help="default: found from /etc/resolv.conf")
    add(
        "--cluster-dns",
        action="append",
        type=ipaddress.ip_address,
        metavar="ADDRESS",
        help="where pods ask for DNS; may be repeated (default: found from /etc/resolv.conf)",
    )
    add(
        "--qps", type=float, default=500, help="most requests a second; 0 for no limit (default: %(default)s)"
    )
    add("--workers", type=int, default=8, help="jobs handled at once (default: %(default)s)")
    add(
        "--http-port",
        type=int,
        default=8080,
        metavar="PORT",
        help="for /metrics, /healthz and /readyz; 0 for none (default: %(default)s)",
    )
    add("--log-level", default="info", type=str.lower, choices=["debug", "info", "warning", "error"])
    add("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, ~/.kube/config, or the pod's own account")
    add("--context", metavar="NAME", help="the kubeconfig's context")


def run(args: argparse.Namespace) -> int:
    from mpibootstrap.controller import main
    from mpibootstrap.controller.telemetry import logs
    from mpibootstrap.errors import Error
    from mpibootstrap.kinds.registry import KUBEFLOW
    from mpibootstrap.model.spec import ControllerConfig

    if args.workers < 1 or not args.qps >= 0 or not 0 <= args.http_port <= 65535:
        raise Error("--workers must be at least 1, --qps at least 0, and --http-port from 0 to 65535.")
    logs.set_up(args.log_level)
    resolv_conf = ""
    with contextlib.suppress(OSError), open("/etc/resolv.conf") as file:
        resolv_conf = file.read()
    config = ControllerConfig(
        args.agent_image,
        args.agent_pull_policy,
        tuple(args.agent_pull_secret),
        cluster_domain=args.cluster_domain.strip(".") or main.cluster_domain(resolv_conf),
        cluster_dns=tuple(map(str, args.cluster_dns or main.cluster_dns(resolv_conf))),
        isolate=args.isolate,
        take_turns=not args.no_take_turns,
        gang_scheduler=args.gang_scheduler,
    )
    chosen = {kind: getattr(args, kind.plural) for kind in KUBEFLOW.values()}
    kinds = [replace(kind, unmarked=which == "all") for kind, which in chosen.items() if which != "off"]
    return main.ControllerProcess(args, config, kinds).run()
