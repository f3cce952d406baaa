"""mpibootstrap status"""

import argparse
import contextlib
import functools
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from mpibootstrap.cli.flags import options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.progress import size
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.watch import owned_pods
from mpibootstrap.client.logs import pod_log
from mpibootstrap.client.remote_exec import is_allocation
from mpibootstrap.errors import ClusterError
from mpibootstrap.kube.api import Api
from mpibootstrap.model import kueue, podstatus
from mpibootstrap.model.spec import Json
from mpibootstrap.model.status import SPEC_NOT_APPLIED
from mpibootstrap.protocol import slurm_syntax

_PODS_SHOWN = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the job")
    options.add_output(parser, "print the object")
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster = options.connect(args)
    job = cluster.get(args.name)
    if args.output:
        sys.stdout.write(formats.dump(job.manifest, args.output))
        return 0
    pods: list[Json] = []
    # A user who may not list pods still gets the rest.
    with contextlib.suppress(ClusterError):
        pods = owned_pods(cluster.api, job)
    sys.stdout.write(describe(job, pods, _silence(cluster.api, job, pods)))
    return 0


def _silence(api: Api, job: Job, pods: list[Json]) -> str:
    if job.status.phase != "Running" or is_allocation(job) or job.is_array:
        return ""
    writers = [
        pod for pod in pods if pod["metadata"]["name"] in job.log_pods() and podstatus.state(pod) == "running"
    ]
    with ThreadPoolExecutor(16) as pool:
        found = [
            each
            for each in pool.map(functools.partial(pod_log.silence, api, job), writers)
            if each is not None
        ]
    return formats.duration(min(found)) if found else ""


def _phase(pod: Json) -> str:
    """A worker's pod succeeds even when one of its ranks made the job fail."""
    return "Ended" if pod["status"]["phase"] in ("Succeeded", "Failed") else pod["status"]["phase"]


def _nodes(pods: Sequence[Json]) -> list[tuple[str, str]]:
    ordered = sorted(pods, key=lambda pod: (len(pod["metadata"]["name"]), pod["metadata"]["name"]))
    rows = [
        f"{pod['metadata']['name']} on {pod['spec'].get('nodeName', 'no node')}, {_phase(pod)}"
        for pod in ordered
    ]
    rows[_PODS_SHOWN:] = [f"{len(rows) - _PODS_SHOWN} more: see kubectl get pods -o wide"] * (
        len(rows) > _PODS_SHOWN
    )
    return [("" if at else "Pods:", row) for at, row in enumerate(rows)]


def describe(job: Job, pods: Sequence[Json] = (), silence: str = "") -> str:
    status, failure = job.status, job.status.failure
    unseen = "No controller has acted on it yet. If that lasts, run: mpibootstrap doctor"
    failed = status.phase == "Failed"
    waits = status.phase == "Pending" and not status.attempt and not status.timeline.scheduled
    facts = {
        "Name": job.title,
        "Namespace": job.namespace,
        "Phase": status.phase,
        "Message": status.message if job.manifest.get("status") else unseen,
        **{
            f"{state.title()} tasks": getattr(status.array, state, "")
            for state in ("waiting", "active", "succeeded", "failed", "cancelled")
        },
        "Ready": "" if status.finished else status.ready,
        "Exit code": status.exit_code,
        "Restarts": status.restarts,
        # A requeue or a resume begins an attempt, and is no restart.
        "Attempt": status.attempt if status.attempt > status.restarts else None,
        "Waiting since" if waits else "Started": status.start_time,
        "Duration": status.start_time and formats.age(status.start_time, status.completion_time),
        "Silent for": silence,
        "CPU time": None if status.cpu_seconds is None else slurm_syntax.clock(status.cpu_seconds),
        "Peak memory": status.peak_memory_bytes and f"{size(status.peak_memory_bytes)} in one process",
        "Queue": (job.manifest["metadata"].get("labels") or {}).get(kueue.QUEUE_LABEL)
        or ((job.manifest["spec"].get("runPolicy") or {}).get("schedulingPolicy") or {}).get("queue"),
        "Warning": status.warning,
        "Spec": edit.message if (edit := status.condition(SPEC_NOT_APPLIED)) else "",
        "Workspace": (job.manifest["spec"].get("files") or {}).get("workspace"),
        "Outputs": formats.outputs(status),
    }
    rows = [(f"{name}:", str(value)) for name, value in facts.items() if value not in (None, "")]
    rows += _nodes(pods)
    if failure:
        rows.append(
            (
                "First cause:"
                if failed or job.is_array
                else f"Attempt {failure.attempt} {formats.ending(failure)}:",
                formats.cause(failure),
            )
        )
    return "\n".join([formats.table(rows), *(formats.last_lines(failure) if failure else ())]) + "\n"
