"""One start of each arm: from the first request to the end of the first collective."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from bench import mpi_operator, replay
from bench.lab import PLAIN, WRAPPER, Failed, Lab, now, program
from mpibootstrap import parallel_job
from mpibootstrap.kube.resources import Json

# The same line in every arm. Unbound, or all pods would share the machine's first core.
MPIRUN = ["mpirun", "--allow-run-as-root", "--bind-to", "none"]
# What an expert would add for plain sshd, and what the agent sets too.
_BY_HAND = ["--mca", "plm_rsh_args", "-o KexAlgorithms=curve25519-sha256"]

CREATE = "Pods created"
COPY = "Sandboxes and the agent's copy"
CONTAINERS = "Containers started"
PEERS = "Peers found and checked"
MPI = "mpirun to first collective"
PHASES = (CREATE, COPY, CONTAINERS, PEERS, MPI)


class Start(NamedTuple):
    seconds: float
    restarts: int = 0
    # Each ends when the last pod is past it.
    phases: dict[str, float] | None = None


def result(lines: Iterable[str], hosts: list[str]) -> Json:
    """What inside/rank.py printed, once it is sure that each host ran one rank."""
    seen = []
    for line in lines:
        if line.startswith('{"collective"'):
            found: Json = json.loads(line)
            if sorted(found["hosts"]) != sorted(hosts):
                raise Failed(f"the ranks ran on {found['hosts']}, not on {hosts}")
            return found
        seen.append(line)
    raise Failed("no collective finished:\n" + "\n".join(seen[-30:]))


def phase(pod: Json) -> str:
    return str(pod["status"]["phase"])


def _restarts(pods: list[Json]) -> int:
    return sum(each["restartCount"] for pod in pods for each in pod["status"].get("containerStatuses", ()))


def _ended(pods: list[Json], prefix: str) -> list[str]:
    names = (pod["metadata"]["name"] for pod in pods if phase(pod) in ("Succeeded", "Failed"))
    return [name for name in names if name.startswith(prefix)]


def _durations(began: float, ends: dict[str, float]) -> dict[str, float]:
    durations = {}
    for name, end in ends.items():
        durations[name] = max(0, end - began)
        began += durations[name]
    return durations


def job(name: str, count: int, command: list[str], source: str = "Inject") -> Json:
    manifest = parallel_job(command, image=PLAIN if source == "Inject" else WRAPPER, nodes=count, name=name)
    manifest["spec"]["agent"] = {"source": source}
    return manifest


def ours(lab: Lab, count: int, source: str) -> Start:
    name = lab.name()
    manifest = job(name, count, [*MPIRUN, *program("rank")], source)
    began = now()
    lab.create(manifest)
    lab.until(lambda pods: len(pods) == count, "the pods")
    created = now()
    pods = lab.until(lambda pods: _ended(pods, f"{name}-0"), "the job's end")
    times = result(lab.log(f"{name}-0"), [f"{name}-{index}" for index in range(count)])
    copied = any(pod["spec"].get("initContainers") for pod in pods)
    if copied != (source == "Inject" and lab.kind == "old"):
        raise Failed(f"the agent was {'' if copied else 'not '}copied on the {lab.kind} containerd")
    ends = {
        CREATE: created,
        **({COPY: times["copied"]} if copied else {}),
        CONTAINERS: times["container"],
        PEERS: times["mpirun"],
        MPI: times["collective"],
    }
    return Start(times["collective"] - began, _restarts(pods), _durations(began, ends))


def replayed(lab: Lab, count: int, wait: bool) -> Start:
    name = lab.name()
    workers = [replay.worker(name, index) for index in range(count)]
    launcher = replay.launcher(name, [*MPIRUN, *program("rank")])
    began = now()
    for obj in (*replay.before_pods(name, count), *workers):
        lab.create(obj)
    if wait:
        lab.until(lambda pods: sum(map(is_ready, pods)) == count, "the workers to be ready")
    lab.create(launcher)
    return _by_launcher(lab, name, count, began)


def operator(lab: Lab, count: int, wait: bool) -> Start:
    name = lab.name()
    manifest = mpi_operator.job(name, count, [*MPIRUN, *program("rank")], wait)
    began = now()
    lab.create(manifest)
    return _by_launcher(lab, name, count, began)


def _by_launcher(lab: Lab, name: str, count: int, began: float) -> Start:
    pods = lab.until(lambda pods: _ended(pods, f"{name}-launcher"), "the launcher's end")
    log = lab.log(_ended(pods, f"{name}-launcher")[0])
    times = result(log, [f"{name}-worker-{index}" for index in range(count)])
    return Start(times["collective"] - began, _restarts(pods))


def is_ready(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def bare_pods(name: str, count: int) -> list[Json]:
    """sshd with a key, and nothing else."""
    pods = [replay.worker(name, index) for index in range(count)]
    for pod in pods:
        pod["spec"]["automountServiceAccountToken"] = False
        del pod["spec"]["dnsConfig"]
    return pods


def by_hand(pods: list[Json]) -> list[str]:
    """By address, so with no DNS."""
    return [*MPIRUN, *_BY_HAND, "--host", ",".join(pod["status"]["podIP"] for pod in pods)]


def floor(lab: Lab, count: int) -> Start:
    """Leaves out the time from the last container's start to mpirun's, in which launchers differ."""
    name = lab.name()
    manifests = bare_pods(name, count)
    secret = replay.secret(name)
    began = now()
    lab.create(secret)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lab.create, manifests))
    created = now()
    pods = lab.until(lambda pods: sum(map(is_ready, pods)) == count, "the bare pods")
    names = [pod["metadata"]["name"] for pod in pods]
    times = result(lab.inside(names[0], *by_hand(pods), *program("rank")).splitlines(), names)
    phases = _durations(began, {CREATE: created, CONTAINERS: times["container"]})
    phases[MPI] = times["collective"] - times["mpirun"]
    return Start(sum(phases.values()), 0, phases)
