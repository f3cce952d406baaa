"""Slurm's --array, and PBS's -J and -t."""

import re
from typing import NamedTuple

from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import indexes


class Wanted(NamedTuple):
    indexes: str
    # The most at a time. 0: any number.
    throttle: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(indexes.parse(self.indexes))

    def spec(self) -> Json:
        return {"indexes": self.indexes, **({"parallelism": self.throttle} if self.throttle else {})}


def read(text: str) -> Wanted:
    """Raises ValueError."""
    given, percent, throttle = re.sub(r"[\[\]]|(?<=,) +", "", text).partition("%")
    if percent and not re.fullmatch("[0-9]{1,9}", throttle):
        raise ValueError("after %, give the most tasks that may run at a time")
    if not indexes.parse(given):
        raise ValueError("give indexes such as 0-9, 1,3,5 or 0-99:4")
    return Wanted(given, int(throttle or 0))
