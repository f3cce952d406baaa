"""mpibootstrap install"""

import argparse
import dataclasses

from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.progress import Progress
from mpibootstrap.client.install import deployment, installation, kubeflow_detection
from mpibootstrap.client.install.deployment import Options
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.kube.api import Api


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--image", help="the mpibootstrap image, where the nodes can pull it")
    add(
        "--agent-image",
        metavar="IMAGE",
        help="the image that jobs get the agent from (default: --image)",
    )
    add(
        "--pull-policy",
        choices=("IfNotPresent", "Always", "Never"),
        help=f"for both images (default: {Options.pull_policy})",
    )
    add(
        "--pull-secret",
        action="append",
        dest="pull_secrets",
        metavar="NAME",
        help="a Secret of this name, in the controller's namespace and in each job's; repeatable",
    )
    add(
        "--watch-namespace",
        metavar="NAMESPACE",
        help="serve only this namespace, with rights only there",
    )
    add(
        "--isolate",
        action=argparse.BooleanOptionalAction,
        help="for jobs that do not say (default: ParallelJobs are isolated, and Kubeflow's kinds are not)",
    )
    add(
        "--take-turns",
        action=argparse.BooleanOptionalAction,
        help="jobs with no queue wait for an older one that cannot be placed whole (default: they do)",
    )
    add(
        "--gang-scheduler",
        metavar="NAME",
        help="volcano, or the name of a scheduler that runs scheduler-plugins' coscheduling",
    )
    add("--qps", type=options.at_least(1), metavar="N", help="the controller's limit on requests a second")
    add(
        "--replicas",
        type=options.at_least(1),
        metavar="N",
        help=f"controller pods, of which one leads (default: {Options.replicas})",
    )
    add("--kubeflow", action="store_true", help="also serve Kubeflow's MPIJob and PyTorchJob in place")
    for kind in KUBEFLOW.values():
        add(
            f"--{kind.plural}",
            choices=("off", "marked", "all", "auto"),
            help=f"which {kind.name}s to serve: marked by managedBy, or all that name no other manager. "
            "auto is all unless Kubeflow's operator runs (default: auto with --kubeflow, else off)",
        )
    add(
        "--reset",
        action="store_true",
        help="settings that are not given take their defaults, and are not kept",
    )
    add("--dry-run", action="store_true", help="print the objects of a first install, and change nothing")
    options.add_timeout(parser, 180)
    options.add_cluster(parser, deployment.NAMESPACE)


def run(args: argparse.Namespace) -> int:
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(Options)}
    if args.pull_secrets:
        given["pull_secrets"] = tuple(filter(None, args.pull_secrets))
    if args.kubeflow:
        given |= {kind.plural: given[kind.plural] or "auto" for kind in KUBEFLOW.values()}
    if args.dry_run:
        chosen, definitions, _ = kubeflow_detection.survey(
            None, installation.settings(None, args.namespace, given)
        )
        if definitions:
            formats.note(
                "Kubeflow's CRDs are left out, so that this cannot replace them: see deploy/kubeflow.yaml"
            )
        formats.print_all([deployment.namespace(chosen.namespace), *deployment.objects(chosen)], "yaml")
        return 0
    progress = Progress()
    try:
        api = Api(args.kubeconfig, args.context)
        chosen, notes = installation.install(
            api, args.namespace, given, args.reset, args.timeout, progress.show
        )
    finally:
        progress.clear()
    state = "ready" if args.timeout else "installed"
    print(
        f"The controller is {state} in {chosen.namespace}, for {chosen.watch_namespace or 'every namespace'}."
    )
    for note in notes:
        print(note)
    return 0
