"""From a deleted worker or a failed rank to ranks that run again."""

import random
import time
from collections.abc import Callable

from bench import arms, rows
from bench.lab import NAMESPACE, Lab, now, program
from bench.rows import Row
from mpibootstrap.kube.resources import PODS, Json
from mpibootstrap.protocol import layout


def _collective(lab: Lab, name: str, count: int, attempt: int) -> Json:
    def launcher_runs(pods: list[Json]) -> bool:
        return any(
            pod["metadata"]["annotations"].get(layout.RECORDED_ANNOTATION)
            == f"{attempt} {main['restartCount']}"
            and "running" in main["state"]
            for pod in pods
            for main in pod["status"].get("containerStatuses", ())
        )

    lab.until(launcher_runs, f"attempt {attempt}")
    return arms.result(lab.log(f"{name}-0", follow=True), [f"{name}-{index}" for index in range(count)])


def _trial(lab: Lab, count: int, mode: str, fault: Callable[[Lab, str], float]) -> tuple[float, float, float]:
    """The first start, the restart, and the restart's mpirun alone. fault returns when it struck."""
    name = lab.name()
    manifest = arms.job(name, count, [*arms.MPIRUN, *program("rank"), "stay"])
    manifest["spec"]["runPolicy"] = {"restartMode": mode, "backoffLimit": 1}
    time.sleep(random.random())
    with lab.trial():
        began = now()
        lab.create(manifest)
        first = _collective(lab, name, count, 0)["collective"] - began
        lab.until(lambda pods: all(map(arms.is_ready, pods)), "the job to run")
        time.sleep(random.random())
        began = fault(lab, f"{name}-2")
        again = _collective(lab, name, count, 1)
        return first, again["collective"] - began, again["collective"] - again["mpirun"]


def _delete(lab: Lab, pod: str) -> float:
    began = now()
    lab.api.delete(PODS, NAMESPACE, pod)
    return began


def _kill_rank(lab: Lab, pod: str) -> float:
    find = "grep -lax 'sta[y]' -z /proc/[0-9]*/cmdline | cut -d/ -f3"
    line = f"rank=$({find}); cut -d' ' -f1 /proc/uptime; kill -9 $rank"
    return float(lab.inside(pod, "sh", "-c", line))


def measure(lab: Lab, repeats: int) -> list[Row]:
    firsts, agains, _ = zip(
        *(_trial(lab, 4, "NewPods", _delete) for _ in range(2 * repeats - 1)), strict=True
    )
    extra = [again - first for again, first in zip(agains, firsts, strict=True)]
    note = f"{rows.told(agains, 's')} against {rows.told(firsts, 's')}"
    return [
        rows.at_most(
            "A worker of 4 deleted, to ranks running again: beyond a first start", 2, extra, "s", note
        )
    ]


def in_place(lab: Lab, repeats: int) -> list[Row]:
    _, agains, warm = zip(
        *(_trial(lab, 4, "InPlace", _kill_rank) for _ in range(2 * repeats - 1)), strict=True
    )
    extra = [again - mpirun for again, mpirun in zip(agains, warm, strict=True)]
    note = f"{rows.told(agains, 's')} against {rows.told(warm, 's')}"
    times: dict[str, list[float]] = {"InPlace": [], "NewPods": []}
    for mode in rows.interleaved([*times], repeats):
        times[mode].append(_trial(lab, 16, mode, _delete)[1])
    return [
        rows.at_most(
            "A rank of 4 killed, to ranks running again in place: beyond `mpirun`", 0.5, extra, "s", note
        ),
        rows.ratio(
            "A worker of 16 deleted, to ranks running again: in place, over new pods", 0.6, *times.values()
        ),
    ]
