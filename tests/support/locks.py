"""Coordinate pytest-xdist's workers, and separate runs on one cluster, through files."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import until

RUN_FOLDER_VARIABLE = "MPIBOOTSTRAP_TEST_RUN"
# The holder may be building an image from nothing.
LOCK_TIMEOUT = 1500


def run_folder() -> Path:
    """A folder that all workers of this pytest run share."""
    return Path(os.environ[RUN_FOLDER_VARIABLE])


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    with path.open("a") as file:

        def acquire() -> bool:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        until(acquire, f"the lock {path}", LOCK_TIMEOUT)
        yield


def once_per_run(name: str, action: Callable[[], object]) -> None:
    """One worker acts while the others wait. A failure is repeated to later callers, not retried."""
    outcome = run_folder() / f"{name}.outcome"
    with locked(run_folder() / f"{name}.lock"):
        if not outcome.exists():
            try:
                action()
            except Exception as error:
                outcome.write_text(f"{name} failed earlier in this run: {error}")
                raise
            outcome.write_text("")
    if failure := outcome.read_text():
        raise AssertionError(failure)
