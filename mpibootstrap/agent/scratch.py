"""Where an agent with no controller, and so with no volumes of its own, can keep its run folder."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping

from mpibootstrap.agent.failure import AgentFailure
from mpibootstrap.agent.runfolder import RunFolder
from mpibootstrap.protocol import layout
from mpibootstrap.protocol.settings import Settings


def _usable(folder: str) -> bool:
    """It must run scripts, and its name must pass unquoted through MPI's and ssh's settings."""
    if not re.fullmatch(r"/[\w./+-]{0,40}", folder, re.A) or not os.access(folder, os.W_OK | os.X_OK):
        return False
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def parent(variables: Mapping[str, str]) -> str:
    for folder in (variables.get("TMPDIR", "").rstrip("/"), "/tmp", "/var/tmp", "/run", "/dev/shm"):
        if _usable(folder):
            return folder
    raise AgentFailure(
        "no folder is both writable and able to run scripts. Set TMPDIR, or mount an emptyDir at /tmp."
    )


@contextlib.contextmanager
def folders(settings: Settings, variables: Mapping[str, str]) -> Iterator[Settings]:
    with contextlib.ExitStack() as stack:

        def temporary(inside: str) -> str:
            path = tempfile.mkdtemp(prefix="mpibootstrap-", dir=inside)
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            return path

        folder = RunFolder(temporary(parent(variables)))
        if os.access("/dev/shm", os.W_OK):
            # Keys and variables stay in memory.
            os.symlink(temporary("/dev/shm"), folder.private)
        hostfile = layout.HOSTFILE if _may_use_etc(settings) else f"{folder.path}/hostfile"
        yield settings._replace(run_dir=folder.path, hostfile=hostfile)


def _may_use_etc(settings: Settings) -> bool:
    """Only in a pod: on any other machine /etc is not ours to add to."""
    if not os.path.exists(settings.report_file):
        return False
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(layout.HOSTFILE), exist_ok=True)
    return os.access(os.path.dirname(layout.HOSTFILE), os.W_OK)
