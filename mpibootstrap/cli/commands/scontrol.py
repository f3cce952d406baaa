"""mpibootstrap scontrol"""

import argparse
import os
from collections.abc import Iterator

from mpibootstrap.agent.batch import scontrol
from mpibootstrap.cli.flags import options, slurm_filters
from mpibootstrap.client import remote_exec, sitefile
from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster_files import ClusterBackend
from mpibootstrap.client.backends.watch import JOBS
from mpibootstrap.errors import InvalidJob
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import indexes, slurm_syntax, slurm_tables

_USAGE = """%(prog)s show (job [ID] | partition | config | hostnames [LIST] | hostlist LIST)
       %(prog)s (hold | release | requeue) ID...
       %(prog)s update JobId=ID (ArrayTaskThrottle=N | Dependency=)"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("words", nargs="+", metavar="WORD", help="as in Slurm")
    parser.add_argument("-o", "--oneliner", action="store_true", help="each job on one line")
    parser.add_argument("-d", "--details", action="count", help="no effect")
    options.add_site(parser)
    slurm_filters.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    cluster, verb, rest = options.connect(args), args.words[0].lower(), args.words[1:]
    if verb == "show" and rest:
        with slurm_filters.formatting("scontrol"):
            for lines in _shown(cluster, args):
                print(" ".join(map(str.strip, lines)) if args.oneliner else "\n".join(lines))
        return 0
    settings = {key.lower(): value for key, _, value in (word.partition("=") for word in rest)}
    if verb == "update" and settings.keys() == {"jobid", "arraytaskthrottle"}:
        return _throttle(cluster, cluster.get(settings["jobid"]), settings["arraytaskthrottle"])
    if verb == "update" and settings.keys() == {"jobid", "dependency"}:
        if settings["dependency"] not in ("", "0"):
            raise InvalidJob("Dependencies can only be removed, with Dependency=. Submit the job again.")
        return _remove_dependencies(cluster, cluster.get(settings["jobid"]))
    if verb not in ("hold", "uhold", "release", "requeue") or not rest:
        raise InvalidJob(f"scontrol cannot do that here. Usage: {_USAGE % {'prog': 'scontrol'}}")
    names = (each.rpartition("=")[2] for word in rest for each in word.split(","))
    return options.for_each(names, lambda name: _change(cluster, cluster.get(name), verb))[1]


def _shown(cluster: ClusterBackend, args: argparse.Namespace) -> Iterator[list[str]]:
    subject, text = scontrol.subject_of(args.words)
    if subject == "hostnames":
        yield slurm_syntax.expand(text or os.environ.get("SLURM_JOB_NODELIST", ""))
    elif subject.startswith("hostlist"):
        yield [scontrol.host_list(subject, text)]
    elif subject == "job":
        rows = slurm_filters.rows(cluster, [text] * bool(text))
        if text and not rows:
            raise ValueError(f"Invalid job id specified: {text}")
        yield from ([*slurm_tables.record(row), ""] for _, row in rows)
    elif args.words[1].lower().startswith("conf"):
        limits = {"MaxArraySize": indexes.MAX_TASKS, "MinJobAge": f"{slurm_tables.MIN_JOB_AGE} sec"}
        yield [f"{key:<23} = {value}" for key, value in {"ClusterName": "mpibootstrap", **limits}.items()]
    elif args.words[1].lower().startswith("part"):
        partitions, default = sitefile.partitions(sitefile.find(args.site, cluster))
        for name in (name for name in partitions if text in ("", name)):
            chosen = "YES" if name == default else "NO"
            yield [f"PartitionName={name}", f"   Default={chosen} MaxTime=UNLIMITED State=UP", ""]
    else:
        raise ValueError("it can show job, partition, config, hostnames and hostlist here")


def _change(cluster: ClusterBackend, job: Job, verb: str) -> Job:
    running = job.status.phase == "Running"
    if verb == "requeue" and not running:
        raise InvalidJob(f"Only a running job can be requeued, and {job.name} is {job.status.phase}.")
    if verb == "requeue":
        remote_exec.as_the_script(cluster.api, job, ["scontrol", "requeue"])
    elif verb != "release" and running:
        raise InvalidJob(f"Job {job.name} is running. To free its pods, use: mpibootstrap suspend {job.name}")
    else:
        cluster.set_suspended(job, verb != "release", 0)
    return job


def _throttle(cluster: ClusterBackend, job: Job, count: str) -> int:
    if not (job.is_array and count.isdecimal()):
        raise InvalidJob("ArrayTaskThrottle takes a whole number, for an array. 0 is no limit.")
    return _patch(cluster, job, {"array": {"parallelism": int(count) or None}})


def _remove_dependencies(cluster: ClusterBackend, job: Job) -> int:
    if job.task:
        raise InvalidJob(f"Dependencies belong to the whole array. Give JobId={job.task[0]}.")
    return _patch(cluster, job, {"startAfter": {"jobs": None}}) if job.spec.start_after.jobs else 0


def _patch(cluster: ClusterBackend, job: Job, spec: Json) -> int:
    with explained(job.namespace):
        cluster.api.patch(JOBS, job.namespace, job.name, {"metadata": {"uid": job.uid}, "spec": spec})
    return 0
