"""The body of scripts/chaos: submits jobs, injects faults, and audits the outcome."""

import argparse
import collections
import contextlib
import itertools
import random
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import chaos_audit as audit
import chaos_jobs
from chaos_faults import Faults, resource_for
from chaos_jobs import NAMESPACE

from mpibootstrap import Client, Error
from mpibootstrap.client.backends.cluster_files import ClusterBackend
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.deadline import Deadline, until
from mpibootstrap.errors import ClusterError, NotFound
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import NETWORK_POLICIES, PODS, SERVICES, Resource
from mpibootstrap.model.names import JOB_LABEL
from mpibootstrap.model.status import to_json

# An undisturbed job takes about 10 s.
HUNG_SECONDS = 600
# By job and not by the clock, or a slow machine would never finish one between two faults.
FAULTS_PER_JOB = 1.5


def drive(api: Api, jobs: list[audit.Job], args: argparse.Namespace) -> collections.Counter:
    faults, injected = Faults(api, random.Random(args.seed), args.ledger), collections.Counter()
    waiting, next_fault = list(jobs), 0.0
    active: list[tuple[audit.Job, Future]] = []
    with ThreadPoolExecutor(args.parallel) as users:
        while waiting or active:
            for job, user in [each for each in active if each[1].done()]:
                user.result()
                active.remove((job, user))
                print(f"{job.name}: {job.status.get('phase')}: {job.status.get('message')}", file=sys.stderr)
            if waiting and len(active) < args.parallel:
                active.append((waiting[0], users.submit(attend, waiting.pop(0), args.ledger)))
            owed = injected.total() < FAULTS_PER_JOB * (len(jobs) - len(waiting))
            # The API server is one of the things that fail.
            with contextlib.suppress(ClusterError):
                if (
                    active
                    and owed
                    and time.time() > next_fault
                    and (kind := faults.inject([job for job, _ in active]))
                ):
                    injected[kind] += 1
                    next_fault = time.time() + faults.pick.uniform(0, 3)
            time.sleep(0.25)
    for repair in faults.repairs:
        repair.join()
    return injected


def attend(job: audit.Job, ledger: Path) -> None:
    """Does what the job's user would: submits it, waits for its end and fetches its outputs."""
    cluster, folder = ClusterBackend(NAMESPACE, None, None), ledger.parent / "folders" / job.name
    (ledger / job.name).touch()
    (ledger / job.name).chmod(0o666)
    if not until(lambda: submit(cluster, job, ledger, folder), HUNG_SECONDS, 1):
        return
    for _ in Deadline(HUNG_SECONDS).polls(0.5):
        with contextlib.suppress(ClusterError, NotFound):
            job.status = to_json(cluster.get(job.name).status)
        if job.finished:
            break
    # A fetch that a fault has cut short is run again. Only a store's files can be gone for good.
    tries = 3 if job.shape == "copies" else 20
    for _ in range(tries * (job.has_files and job.finished)):
        try:
            job.fetch_problem = "; ".join(
                cluster.fetch(cluster.get(job.name), folder, Observer(), True).missing
            )
            break
        except Error as error:
            job.fetch_problem = str(error)
            time.sleep(5)
    job.outputs = {path.name: path.read_text() for path in folder.glob("out.?")}


def submit(cluster: ClusterBackend, job: audit.Job, ledger: Path, folder: Path) -> bool:
    manifest = chaos_jobs.manifest(job, ledger)
    try:
        if not job.has_files:
            return bool(cluster.api.create(manifest))
        # What an upload that a fault has cut short may have left.
        with contextlib.suppress(NotFound):
            Client(namespace=NAMESPACE).delete(job.name, discard_outputs=True)
        (ledger / job.name).write_text("")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "input").write_text(job.name)
        how = {"workspace": chaos_jobs.WORKSPACE} if job.shape == "workspace" else {"files": "copies"}
        return bool(Client(namespace=NAMESPACE).submit(manifest, upload=folder, **how))
    except Error as error:
        print(f"{job.name}: submitting it again: {error}", file=sys.stderr)
        return isinstance(error, ApiError) and error.reason == "AlreadyExists"


def remaining(look) -> list[str]:
    until(lambda: not look(), 180, 2)
    return look()


def leaks(api: Api, jobs: list[audit.Job]) -> list[str]:
    def made(*resources: Resource) -> list[tuple[str, dict]]:
        return [
            (f"{each.plural}/{obj['metadata']['name']}", obj)
            for each in resources
            for obj in api.list(each, NAMESPACE, JOB_LABEL).items
        ]

    over = ("Succeeded", "Failed")
    # A store stays for outputs that were not fetched.
    kept = tuple(f"pods/{job.name}-" for job in jobs if job.fetch_problem)
    live = remaining(
        lambda: [
            name
            for name, pod in made(PODS)
            if pod["status"]["phase"] not in over and not (name.startswith(kept) and name.endswith("-files"))
        ]
    )
    for job in jobs:
        api.delete(resource_for(job), NAMESPACE, job.name)
    kinds = (PODS, SERVICES, NETWORK_POLICIES, Resource("v1", "secrets"))
    left = remaining(lambda: [name for name, _ in made(*kinds)])
    return [f"{name} outlived its job's end" for name in live] + [f"{name} outlived its job" for name in left]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos")
    parser.add_argument("--ledger", type=Path, required=True, help=argparse.SUPPRESS)
    for flag, default in (("--jobs", 100), ("--parallel", 6), ("--seed", 1)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    for folder in (args.ledger, shared := args.ledger.parent / "workspace"):
        folder.mkdir()
        folder.chmod(0o777)
    api, pick, began = Api(), random.Random(args.seed), time.time()
    for obj in chaos_jobs.workspace(shared):
        api.create(obj)
    shapes = [shape for shape, share in chaos_jobs.SHAPES.items() for _ in range(share)]
    pick.shuffle(shapes)
    jobs = [
        audit.Job(f"{shape}{n}", shape, *map(pick.choice, ([1, 1, 2, 2, 2, 3], [0, 0, 0, 0, 7], [0, 1, 2])))
        for n, shape in zip(range(args.jobs), itertools.cycle(shapes))
    ]
    injected = drive(api, jobs, args)
    found = {"hung": [], "doubled": [], "misreported": [], "wrong files": [], "leaked": leaks(api, jobs)}
    excused = 0
    for job in jobs:
        runs = audit.runs(job, audit.parse((args.ledger / job.name).read_text()))
        lines, doubled = runs[0], "".join(map(audit.doubled, runs))
        reruns = audit.reruns(job, lines)
        excused += sum(reruns)
        problems = {
            "hung": "" if job.finished else "it did not end",
            "doubled": doubled or ("" if all(reruns) else "it ran again after it had completed"),
            "misreported": audit.misreported(job, lines) if job.finished else "",
            "wrong files": audit.wrong_files(job) if job.finished else "",
        }
        for kind, problem in problems.items():
            if problem:
                ends = [line for line in lines if line.what != "tick"]
                found[kind].append(f"{problem}: {job} {ends}")
    phases = collections.Counter(job.status.get("phase") for job in jobs)
    restarts = sum(job.status.get("restarts", 0) for job in jobs)
    took = time.time() - began
    print(f"{len(jobs)} jobs, seed {args.seed}, {took:.0f} s: {dict(phases)}, {restarts} restarts")
    for shape in chaos_jobs.SHAPES:
        ends = collections.Counter(job.status.get("phase") for job in jobs if job.shape == shape)
        print(f"  {shape}: {dict(ends)}")
    print(f"said that files were lost or may be missing: {sum(bool(job.fetch_problem) for job in jobs)}")
    print(f"{injected.total()} faults: {dict(injected)}")
    print(f"run again, since a fault destroyed the result before it was read: {excused}")
    for kind, problems in found.items():
        print(f"{kind}: {len(problems)}", *problems, sep="\n  ")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
