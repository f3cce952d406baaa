"""The body of scripts/chaos: submits jobs, injects faults, and audits the outcome."""

import argparse
import collections
import contextlib
import random
import sys
import time
from pathlib import Path

import chaos_audit as audit
from chaos_faults import NAMESPACE, Faults

from mpibootstrap.controller.reconcile import JOBS
from mpibootstrap.errors import ClusterError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import NETWORK_POLICIES, PODS, SERVICES, Resource
from mpibootstrap.model.names import JOB_LABEL

# An undisturbed job takes about 10 s.
HUNG_SECONDS = 600
# By job and not by the clock, or a slow machine would never finish one between two faults.
FAULTS_PER_JOB = 1.5

_NOTE = 'note() { echo "$(date +%s.%N) $MPIBOOTSTRAP_ATTEMPT $1 $(hostname) $2" >>"$LEDGER"; }; '
_RANK = _NOTE + "echo $$$$ >/tmp/rank; for n in 1 2 3 4; do note tick $OMPI_COMM_WORLD_RANK; sleep 1; done"
_COMMAND = _NOTE + 'note begin 0; mpirun sh -c "$0" || exit; note finish $1; exit $1'


def manifest(job: audit.Job, ledger: Path) -> dict:
    container = {
        "name": "main",
        "image": "localhost/openmpi4:dev",
        "command": ["sh", "-c", _COMMAND, _RANK, str(job.exit_code)],
        "env": [{"name": "LEDGER", "value": f"/ledger/{job.name}"}],
        "volumeMounts": [{"name": "ledger", "mountPath": "/ledger"}],
    }
    pod = {
        "containers": [container],
        "terminationGracePeriodSeconds": 3,
        "volumes": [{"name": "ledger", "hostPath": {"path": str(ledger), "type": "Directory"}}],
    }
    policy = {"backoffLimit": job.backoff_limit, "disruptionLimit": 100, "startupTimeoutSeconds": 150}
    return {
        "apiVersion": JOBS.api_version,
        "kind": "ParallelJob",
        "metadata": {"name": job.name, "namespace": NAMESPACE},
        "spec": {"numNodes": job.nodes, "isolate": True, "runPolicy": policy, "template": {"spec": pod}},
    }


def drive(api: Api, jobs: list[audit.Job], args: argparse.Namespace) -> collections.Counter:
    faults, injected = Faults(api, random.Random(args.seed)), collections.Counter()
    waiting, active, next_fault = list(jobs), [], 0.0
    while waiting or active:
        # The API server is one of the things that fail.
        with contextlib.suppress(ClusterError):
            for job in active:
                job.status = api.get(JOBS, NAMESPACE, job.name).get("status", {})
            for job in [job for job in active if job.finished or time.time() > job.submitted + HUNG_SECONDS]:
                active.remove(job)
                print(f"{job.name}: {job.status.get('phase')}: {job.status.get('message')}", file=sys.stderr)
            if waiting and len(active) < args.parallel:
                submit(api, waiting[0], args.ledger)
                active.append(waiting.pop(0))
            owed = injected.total() < FAULTS_PER_JOB * (len(jobs) - len(waiting))
            if active and owed and time.time() > next_fault and (kind := faults.inject(active)):
                injected[kind] += 1
                next_fault = time.time() + faults.pick.uniform(0, 3)
        time.sleep(0.5)
    for repair in faults.repairs:
        repair.join()
    return injected


def submit(api: Api, job: audit.Job, ledger: Path) -> None:
    (ledger / job.name).touch()
    (ledger / job.name).chmod(0o666)
    job.submitted = time.time()
    try:
        api.create(manifest(job, ledger))
    except ApiError as error:
        if error.status in (400, 422):
            sys.exit(f"chaos: the job is invalid: {error}")
        if error.status != 409:
            raise


def remaining(look) -> list[str]:
    deadline = time.monotonic() + 180
    while (found := look()) and time.monotonic() < deadline:
        time.sleep(2)
    return found


def leaks(api: Api, jobs: list[audit.Job]) -> list[str]:
    def made(*resources: Resource) -> list[tuple[str, dict]]:
        return [
            (f"{each.plural}/{obj['metadata']['name']}", obj)
            for each in resources
            for obj in api.list(each, NAMESPACE, JOB_LABEL).items
        ]

    over = ("Succeeded", "Failed")
    live = remaining(lambda: [name for name, pod in made(PODS) if pod["status"]["phase"] not in over])
    for job in jobs:
        api.delete(JOBS, NAMESPACE, job.name)
    kinds = (PODS, SERVICES, NETWORK_POLICIES, Resource("v1", "secrets"))
    left = remaining(lambda: [name for name, _ in made(*kinds)])
    return [f"{name} outlived its job's end" for name in live] + [f"{name} outlived its job" for name in left]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos")
    parser.add_argument("--ledger", type=Path, required=True, help=argparse.SUPPRESS)
    for flag, default in (("--jobs", 100), ("--parallel", 6), ("--seed", 1)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    args.ledger.mkdir()
    api, pick, began = Api(), random.Random(args.seed), time.time()
    jobs = [
        audit.Job(
            f"c{n}", pick.choice([1, 1, 2, 2, 2, 3]), pick.choice([0, 0, 0, 0, 7]), pick.choice([0, 1, 2])
        )
        for n in range(args.jobs)
    ]
    injected = drive(api, jobs, args)
    found = {"hung": [], "doubled": [], "misreported": [], "leaked": leaks(api, jobs)}
    excused = 0
    for job in jobs:
        lines = audit.parse((args.ledger / job.name).read_text())
        reruns = audit.reruns(job, lines)
        excused += sum(reruns)
        problems = {
            "hung": "" if job.finished else "it did not end",
            "doubled": audit.doubled(lines) or ("" if all(reruns) else "it ran again after it had completed"),
            "misreported": audit.misreported(job, lines) if job.finished else "",
        }
        for kind, problem in problems.items():
            if problem:
                ends = [line for line in lines if line.what != "tick"]
                found[kind].append(f"{problem}: {job} {ends}")
    phases = collections.Counter(job.status.get("phase") for job in jobs)
    restarts = sum(job.status.get("restarts", 0) for job in jobs)
    took = time.time() - began
    print(f"{len(jobs)} jobs, seed {args.seed}, {took:.0f} s: {dict(phases)}, {restarts} restarts")
    print(f"{injected.total()} faults: {dict(injected)}")
    print(f"run again, since a fault destroyed the result before it was read: {excused}")
    for kind, problems in found.items():
        print(f"{kind}: {len(problems)}", *problems, sep="\n  ")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
