"""From a deleted worker to ranks that run again."""

import random
import time

from bench import arms, rows
from bench.lab import NAMESPACE, Lab, now, program
from bench.rows import Row
from mpibootstrap.kube.resources import PODS, Json
from mpibootstrap.model import names

_PODS = 4


def _collective(lab: Lab, name: str, attempt: int) -> float:
    def launcher_runs(pods: list[Json]) -> bool:
        return any(
            pod["metadata"]["name"] == f"{name}-0"
            and pod["metadata"]["labels"][names.ATTEMPT_LABEL] == str(attempt)
            and arms.phase(pod) != "Pending"
            for pod in pods
        )

    lab.until(launcher_runs, f"attempt {attempt}")
    hosts = [f"{name}-{index}" for index in range(_PODS)]
    return float(arms.result(lab.log(f"{name}-0", follow=True), hosts)["collective"])


def measure(lab: Lab, repeats: int) -> list[Row]:
    firsts, agains = [], []
    for _ in range(2 * repeats - 1):
        name = lab.name()
        time.sleep(random.random())
        with lab.trial():
            began = now()
            lab.create(arms.job(name, _PODS, [*arms.MPIRUN, *program("rank"), "stay"]))
            firsts.append(_collective(lab, name, 0) - began)
            lab.until(lambda pods: all(map(arms.is_ready, pods)), "the job to run")
            time.sleep(random.random())
            began = now()
            lab.api.delete(PODS, NAMESPACE, f"{name}-2")
            agains.append(_collective(lab, name, 1) - began)
    extra = [again - first for again, first in zip(agains, firsts, strict=True)]
    note = f"{rows.told(agains, 's')} against {rows.told(firsts, 's')}"
    return [
        rows.at_most(
            f"A worker of {_PODS} deleted, to ranks running again: beyond a first start", 2, extra, "s", note
        )
    ]
