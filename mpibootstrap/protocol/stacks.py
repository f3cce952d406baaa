"""The ranks' stacks, with equal ones merged and the odd ones first. Pure."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mpibootstrap.protocol import indexes

_WAITS_FOR_PEERS = re.compile(r"(?i)mpi_|nccl|barrier|all_?(reduce|gather)|broadcast")


class Frame(NamedTuple):
    function: str
    # FILE:LINE, or a library. Empty for the head of a thread.
    place: str
    # It is in the user's program, and not in a library.
    own: bool = False


class Group(NamedTuple):
    """Processes with one stack, the innermost frame first, or with one reason for having none."""

    ranks: list[int]
    # Those that have no rank's number.
    others: list[str]
    pods: list[str]
    frames: Sequence[Frame]
    problem: str = ""


def merge(snapshots: Mapping[str, Any]) -> list[Group]:
    """snapshots: each pod's, as agent/inspection/snapshot.py takes it, or None where it gave none."""
    groups: dict[object, Group] = {}

    def group(frames: Sequence[Frame], problem: str) -> Group:
        return groups.setdefault((*frames, problem), Group([], [], [], frames, problem))

    rows = [(pod, row) for pod, each in snapshots.items() if each for row in each["ranks"]]
    for pod, row in rows:
        found = group([Frame(*each) for each in row["stack"]], row["problem"])
        if row["rank"] is None:
            found.others.append(f"{row['command']} (pid {row['pid']})")
        else:
            found.ranks.append(row["rank"])
        found.pods.extend({pod} - {*found.pods})
    size = max((row["world"] for _, row in rows), default=0)
    if silent := [pod for pod, each in snapshots.items() if not each]:
        group([], "no answer from the agent. Check that node and its network").others.extend(silent)
    elif absent := set(range(size)) - {row["rank"] for _, row in rows}:
        group([], "not running: exited, or not started yet").ranks.extend(absent)

    def oddness(each: Group) -> tuple[int, bool, list[int]]:
        waits = any(_WAITS_FOR_PEERS.search(frame.function) for frame in each.frames)
        return len(each.ranks) + len(each.others), waits, sorted(each.ranks)

    return sorted(groups.values(), key=oddness)


def headline(group: Group) -> str:
    """Such as "ranks 0-1,3: MPI_Barrier in main (train.py:40)"."""
    ranks = [f"rank{'s' * (len(group.ranks) > 1)} {indexes.text(group.ranks)}"] if group.ranks else []
    more = [f"{len(group.others) - 3} more"] if len(group.others) > 3 else []
    who = ", ".join([*ranks, *group.others[:3], *more])
    who += f" on {group.pods[0]}" if len(group.pods) == 1 else ""
    frames = [each for each in group.frames if each.place]
    if not frames:
        return f"{who}: {group.problem}"
    at = next((at for at, frame in enumerate(frames) if frame.own), 0)
    # A decorator's wrapper says nothing.
    named = [each.function for each in frames[:at] if not re.search("<locals>|wrapper", each.function)]
    called = f"{named[-1]} in " if named else ""
    return f"{who}: {called}{frames[at].function} ({posixpath.basename(frames[at].place)})"


def text(groups: Iterable[Group]) -> str:
    def lines(group: Group) -> Iterable[str]:
        yield headline(group)
        for frame in group.frames:
            yield f"    {frame.function} ({frame.place})" if frame.place else f"  {frame.function}"

    return "\n".join("".join(f"{line}\n" for line in lines(each)) for each in groups)
