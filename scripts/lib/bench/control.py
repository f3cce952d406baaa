"""The controller at scale, and the command line's speed, on a control plane of their own.

Alone: PYTHONPATH=scripts/lib .venv/bin/python -m bench.control [--repeats N] [--large] [--json]
"""

import argparse
import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from bench import control_lab, rows
from bench import control_load as load
from bench.control_lab import Lab, manifest
from bench.rows import Row, at_most

_IDLE_SECONDS = 15
# A pair takes about half a minute on two cores.
_MOST_PAIRS = 5
_COMMAND_RUNS = 11


def measure(repeats: int, large: bool = False) -> list[Row]:
    """With large, also at ten times the usual size, which takes several minutes more."""
    with control_lab.opened() as lab:
        table = [*commands(lab), *one_job(lab, min(repeats, _MOST_PAIRS)), *many_jobs(lab), *arrays(lab)]
    if large:
        with control_lab.opened() as lab:
            table += [*restrained(lab), *life_cycle(lab, 410), *life_cycle(lab, 4096)]
            table += [*kept(lab, 100), *kept(lab, 5000)]
    return table


def commands(lab: Lab) -> Iterator[Row]:
    namespace = lab.namespace()
    load.in_parallel(lambda index: lab.api.create(manifest(namespace, f"job-{index}", 2)), 20)
    for most, note, name, *flags in (
        (150, "", "--help"),
        (700, "20 jobs; a kubeconfig with a token", "list", "-n", namespace, "--kubeconfig", lab.kubeconfig),
    ):
        _compiling, *times = (_milliseconds(lab, name, *flags) for _ in range(1 + _COMMAND_RUNS))
        yield at_most(f"`mpibootstrap {name}`", most, times, "ms", note)


def one_job(lab: Lab, repeats: int, pods: int = 1000) -> Iterator[Row]:
    ours, costs, bare = [], [], []
    for turn in range(repeats):
        # Each arm goes first in turn, since the server's store grows.
        if turn % 2:
            bare.append(load.by_bare_client(lab, pods))
        namespace = lab.namespace()
        with lab.controller(namespace) as controller:
            took, cost = load.by_controller(lab, controller, namespace, pods)
        ours.append(took)
        costs.append(cost)
        if not turn % 2:
            bare.append(load.by_bare_client(lab, pods))
    job = f"{pods:,}-pod job"
    created = rows.ratio(f"{job}: all pods created, against a bare client", 1.3, ours, bare)
    created["note"] += f"; {rows.told([cost.cpu for cost in costs], 's')} of the controller's CPU"
    yield created
    yield at_most(f"{job}: API writes for each pod", 1.05, [cost.writes / pods for cost in costs], "")
    # No pod has an address here, so every patch is of the status.
    yield at_most(f"{job}: status writes", 20, [cost.requests["PATCH"] for cost in costs], "")


def many_jobs(lab: Lab, jobs: int = 500, pods: int = 8) -> Iterator[Row]:
    namespace = lab.namespace()
    with lab.controller(namespace) as controller:
        cost = load.many_jobs(lab, controller, namespace, jobs, pods)
        controller.await_rest()
        with load.cost_to(controller) as idle:
            time.sleep(_IDLE_SECONDS)
    name = f"{jobs} jobs of {pods} pods"
    yield at_most(f"{name}: the controller's peak memory", 200, [idle.megabytes], "MB", _described(cost))
    # No node can take them, so the controller goes on reading what room there is.
    note = f"over {_IDLE_SECONDS} s, with {_described(idle)}; the lease is apart"
    yield at_most(f"{name}: writes while they wait", 0, [idle.writes], "", note)


def arrays(lab: Lab) -> Iterator[Row]:
    costs = []
    for tasks in (100, 1000):
        namespace = lab.namespace()
        with lab.controller(namespace) as controller:
            costs.append(load.array(lab, controller, namespace, tasks))
    (few, many), name = costs, "An array of 1,000 tasks over one of 100"
    note = f"{_described(many)}, against {_described(few)}"
    yield at_most(f"{name}: the controller's CPU", 10, [many.cpu / few.cpu], "", note)
    requests = [each.writes + each.requests["GET"] for each in costs]
    yield at_most(f"{name}: requests", 10, [requests[1] / requests[0]], "")


def life_cycle(lab: Lab, pods: int) -> Iterator[Row]:
    namespace = lab.namespace()
    with lab.controller(namespace) as controller:
        costs = {
            "created": load.by_controller(lab, controller, namespace, pods)[1],
            "restarted": load.restart(lab, controller, namespace, pods),
            "deleted": load.deletion(lab, controller, namespace),
        }
    for step, cost in costs.items():
        yield _cpu(f"{pods:,}-pod job: {step}", cost)


def kept(lab: Lab, jobs: int) -> Iterator[Row]:
    namespace = lab.namespace()
    load.finished_jobs(lab, namespace, jobs)
    with lab.controller(namespace) as controller:
        controller.await_rest()
        cost = load.Cost(controller.cpu(), controller.requests(), controller.peak_megabytes())
        _, new = load.by_controller(lab, controller, namespace, 8)
    name = f"{jobs:,} finished jobs kept"
    yield _cpu(f"{name}: the controller starts", cost)
    yield _cpu(f"{name}: a new job of 8 pods", new)
    took = _milliseconds(lab, "list", "-n", namespace, "--kubeconfig", lab.kubeconfig)
    yield rows.row(f"{name}: `mpibootstrap list`", "none", took, "ms", "", True)


def restrained(lab: Lab, jobs: int = 8, pods: int = 64, qps: int = 20) -> Iterator[Row]:
    namespace = lab.namespace()
    with lab.controller(namespace, f"--qps={qps}") as controller:
        took, cost = load.by_controller(lab, controller, namespace, 15 * qps)
    # The first two seconds' worth may go at once.
    yield at_most(f"Pods created a second with `--qps {qps}`, after the burst", qps, [13 * qps / took], "")
    namespace = lab.namespace()
    with lab.controller(namespace) as controller, load.throttled(lab), ThreadPoolExecutor(1) as pool:
        working, lapses = pool.submit(load.many_jobs, lab, controller, namespace, jobs, pods), 0
        while not wait([working], timeout=1).done:
            lapses += not controller.leads()
        cost = working.result()
    note = f"{cost.requests['429']} answers of 429; {_described(cost)}"
    name = f"{jobs} jobs of {pods} pods under a tight FlowSchema"
    yield at_most(f"{name}: time without the lease", 0, [lapses], "s", note)


def _milliseconds(lab: Lab, *arguments: str) -> float:
    command, began = [Path(sys.executable).with_name("mpibootstrap"), *arguments], time.monotonic()
    subprocess.run(command, env=lab.environment, check=True, capture_output=True, timeout=300)
    return 1000 * (time.monotonic() - began)


def _cpu(measure: str, cost: load.Cost) -> Row:
    return rows.row(measure, "none", cost.cpu, "s of CPU", "", True, _described(cost))


def _described(cost: load.Cost) -> str:
    counts = (f"{cost.requests[each]:,} {each}" for each in ("POST", "PATCH", "DELETE", "GET"))
    return f"{cost.cpu:.1f} s of CPU, {cost.megabytes:.0f} MB at most, {', '.join(counts)}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench.control", description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, _MOST_PAIRS + 1))
    parser.add_argument("--large", action="store_true", help="also at ten times the usual size")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    # So that the cluster is taken down.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    table = measure(args.repeats, args.large)
    print(json.dumps(table, indent=1) if args.json else rows.markdown(table))
    return 0


if __name__ == "__main__":
    sys.exit(main())
