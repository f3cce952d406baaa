"""The exceptions of the public API. Each message says what failed and what to do next."""

import errno
import os


class Error(Exception):
    """The base of every error that mpibootstrap raises on purpose."""


class InvalidJob(Error):
    """A manifest, flag or argument is wrong. The message names the field."""


class NotFound(Error):
    """The job, pod or namespace does not exist."""


class ClusterError(Error):
    """The cluster cannot be reached, lacks the CRD or the controller, or refuses the request."""


class Timeout(Error):
    """A wait reached its deadline."""


class JobFailed(Error):
    """The job of Client.run failed. The attributes are of the first cause, and empty where unknown."""

    def __init__(self, message: str, rank: int | None = None, host: str = "", traceback: str = "") -> None:
        super().__init__(message)
        self.rank, self.host, self.traceback = rank, host, traceback
        # The name of the job, which is kept for its logs.
        self.job = ""


def describe(error: OSError) -> str:
    """The system's words and the path, without the number that Python puts in front."""
    advice = {
        "ENOSPC": "; free some space there",
        "EDQUOT": "; free some space there",
        "EMFILE": "; raise ulimit -n",
    }
    words = f"{error.strerror or error}{advice.get(errno.errorcode.get(error.errno or 0, ''), '')}"
    return f"{os.fsdecode(error.filename)}: {words}" if isinstance(error.filename, str | bytes) else words
