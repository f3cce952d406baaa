"""The indexes of an array's tasks, as Slurm writes them: 0-9, 1,3,5 or 0-99:4."""

import functools
import itertools
import re
from collections.abc import Iterable

MAX_TASKS = 10_000
# The most that Slurm can be set up for.
MAX_INDEX = 4_000_000
# Each task's containers have its index in this.
VARIABLE = "MPIBOOTSTRAP_ARRAY_INDEX"


@functools.lru_cache(256)
def parse(text: str) -> frozenset[int]:
    """Raises ValueError."""
    found: set[int] = set()
    for item in text.split(",") if text else ():
        if not (parts := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::0*([1-9][0-9]{0,8}))?)?", item)):
            raise ValueError("give indexes such as 0-9, 1,3,5 or 0-99:4")
        if not (span := range(int(parts[1]), int(parts[2] or parts[1]) + 1, int(parts[3] or 1))):
            raise ValueError(f"the range {item} runs backwards")
        found.update(span[: MAX_TASKS + 1])
        if len(found) > MAX_TASKS or span[-1] > MAX_INDEX:
            raise ValueError(f"an array can have {MAX_TASKS:,} tasks, with indexes up to {MAX_INDEX:,}")
    return frozenset(found)


def text(indexes: Iterable[int]) -> str:
    """0, 1, 2 and 5 become 0-2,5."""
    groups = itertools.groupby(enumerate(sorted(set(indexes))), lambda pair: pair[1] - pair[0])
    runs = ([index for _, index in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def step(given: str) -> int:
    """Slurm reports the last one that is stated."""
    return int([1, *re.findall(r":([0-9]+)", given)][-1])


def job_id(array_id: int, given: str, index: int) -> int:
    """In Slurm each task is also a job with an ID of its own."""
    return array_id + 1 + _places(given)[index]


@functools.lru_cache(16)
def _places(given: str) -> dict[int, int]:
    return {index: place for place, index in enumerate(sorted(parse(given)))}
