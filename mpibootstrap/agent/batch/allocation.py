"""The nodes of a batch job, as each pod's agent writes them down for srun and its kin."""

import json
import os
from typing import NamedTuple

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.protocol.batch import Batch


class Node(NamedTuple):
    name: str
    # As the hostfile has it.
    full_name: str
    address: str
    tasks: int
    cpus: int


class Allocation(NamedTuple):
    batch: Batch
    # Those that run tasks: a separate launcher is none of them.
    nodes: list[Node]
    # This pod's name and address.
    here: str
    address: str
    grace_period: int

    def is_named(self, given: str | None) -> bool:
        return given in (str(self.batch.job_id), self.batch.title)

    def pattern_values(self) -> dict[str, str | int]:
        return self.batch.pattern_values() | {"N": self.here}


def spread(tasks: int, nodes: int) -> list[int]:
    return [tasks // nodes + (at < tasks % nodes) for at in range(nodes)]


def script_path(folder: RunFolder) -> str:
    return f"{folder.path}/job_script"


def runner_path(folder: RunFolder) -> str:
    """Holds the ID of the process that runs the script."""
    return f"{folder.private}/runner.pid"


def site_path(folder: RunFolder) -> str:
    return f"{folder.private}/site.yaml"


def save(folder: RunFolder, allocation: Allocation) -> None:
    runfolder.write(script_path(folder), allocation.batch.script, 0o700)
    brief = allocation._replace(batch=allocation.batch._replace(script="", site=""))
    runfolder.write(site_path(folder), allocation.batch.site)
    runfolder.write(f"{folder.private}/allocation.json", json.dumps(brief))


def find(folder: RunFolder) -> Allocation | None:
    """Without the script's text."""
    text = runfolder.read(f"{folder.private}/allocation.json")
    if not text:
        return None
    batch, nodes, *rest = json.loads(text)
    return Allocation(Batch(*batch), [Node(*each) for each in nodes], *rest)


def load(folder: RunFolder) -> Allocation:
    if found := find(folder):
        return found
    raise AgentError("this is no batch job. Start one with mpibootstrap sbatch or mpibootstrap alloc.")


def refuse(folder: RunFolder, why: str) -> int:
    """Says what is not supported, and keeps the job from succeeding without it. Returns an exit code."""
    runfolder.append(folder.refusals, " ".join(why.split()))
    log(f"{why}.")
    return 1


def open_output(path: str, append: bool) -> int:
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC), 0o666)
    except OSError as error:
        raise AgentError(
            f"cannot write the output file {path}: {error.strerror}. Name one inside the submit folder."
        ) from None
