"""Judges one job of scripts/chaos by what its own processes wrote down, not by what the controller says."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

# Faults that look like the job's own failure, and so may use up backoffLimit.
OWN_FAULTS = ("kill-rank", "kill-container", "cut-link")


class Fault(NamedTuple):
    time: float
    kind: str
    pod: str = ""


class Line(NamedTuple):
    time: float
    attempt: int
    # begin and finish come from the command, tick from each rank.
    what: str
    host: str
    # The rank, or the exit code.
    number: int


@dataclass
class Job:
    name: str
    nodes: int
    exit_code: int
    backoff_limit: int
    submitted: float = 0
    status: dict = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.status.get("phase") in ("Succeeded", "Failed")


def parse(text: str) -> list[Line]:
    rows = (row.split() for row in text.splitlines())
    return sorted(
        Line(float(time), int(attempt), what, host, int(n)) for time, attempt, what, host, n in rows
    )


def doubled(lines: list[Line]) -> str:
    attempts = defaultdict(list)
    for line in lines:
        attempts[line.attempt].append(line)
    for attempt, own in attempts.items():
        if sum(line.what == "begin" for line in own) > 1:
            return f"the command began twice in attempt {attempt}"
    for earlier, later in itertools.pairwise(sorted(attempts)):
        if attempts[earlier][-1].time > attempts[later][0].time:
            return f"attempts {earlier} and {later} overlapped"
    return ""


def reruns(job: Job, lines: list[Line]) -> list[bool]:
    """For each good finish that was not the last word: whether a fault can have destroyed its result."""

    def excused(finish: Line) -> bool:
        began = min(line.time for line in lines if line.attempt == finish.attempt)
        next_began = min(line.time for line in lines if line.attempt > finish.attempt)
        return any(
            began - 2 < fault.time < next_began
            and (fault.time < finish.time + 2 or fault.kind == "lose-node" or fault.pod == finish.host)
            for fault in job.faults
        )

    good = [line for line in lines if line.what == "finish" and line.number == 0]
    return [excused(line) for line in good if line.attempt < lines[-1].attempt]


def misreported(job: Job, lines: list[Line]) -> str:
    status = job.status
    last = [line for line in lines if line.attempt == status["attempt"]]
    code = next((line.number for line in last if line.what == "finish"), None)
    own_faults = sum(fault.kind in OWN_FAULTS for fault in job.faults)
    own_failures = own_faults + sum(line.what == "finish" and line.number != 0 for line in lines)
    counted = status["restarts"] - status["disruptions"] + (status["phase"] == "Failed")
    if counted > own_failures:
        return f"{counted} failures were counted against it, but it had {own_failures}"
    if status["phase"] == "Succeeded":
        hosts = {(line.number, line.host) for line in last if line.what == "tick"}
        if code != 0 or hosts != {(rank, f"{job.name}-{rank}") for rank in range(job.nodes)}:
            return f"Succeeded, but the command's code was {code} and its ranks were {sorted(hosts)}"
    elif counted <= job.backoff_limit:
        return "Failed with restarts left"
    elif not own_faults and (status.get("exitCode"), status["failure"]["reason"]) != (code, "CommandFailed"):
        return f"the command's code was {code}"
    return ""
