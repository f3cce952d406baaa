"""Where a path that a script names lies, and what it is called in the pods."""

import posixpath
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mpibootstrap.batch import pbs
from mpibootstrap.batch.request import IGNORED, REFUSED, Request
from mpibootstrap.protocol.workspace import below


class Folder(NamedTuple):
    """The submit folder."""

    path: str
    # Its path in the pods, and that of each volume there.
    in_pods: str
    mounts: Sequence[str]
    # A local job has all of this machine's files.
    local: bool
    # Both take an absolute path on this machine. read gives the start of a file, or None.
    is_dir: Callable[[str], bool]
    read: Callable[[str], str | None]
    # Whether its own path leads to it in the pods, and whether $HOME, $SCRATCH and .. are shared there.
    keeps_path: bool = True
    on_workspace: bool = False

    def translate(self, path: str) -> str | None:
        """None for an absolute path that the pods do not get."""
        path = posixpath.normpath(path)
        if self.local or path.startswith("/dev/") or any(below(path, each) for each in self.mounts):
            return path
        if below(path, self.path):
            return posixpath.normpath(posixpath.join(self.in_pods, posixpath.relpath(path, self.path)))
        return None


def start(request: Request, folder: Folder) -> str:
    """Where the script starts, as this machine calls it."""
    path = posixpath.normpath(posixpath.join(folder.path, request.get("chdir", "")))
    if folder.translate(path) is None:
        why = "it is outside the submit folder, which is all that the pods get. Submit from there, with -D ."
        request.judge("chdir", REFUSED, why)
    elif (folder.local or below(path, folder.path)) and not folder.is_dir(path):
        request.judge("chdir", REFUSED, "there is no such folder")
    else:
        return path
    return folder.path


def input_file(request: Request, folder: Folder, workdir: str) -> str:
    """Slurm's pattern, or nothing."""
    pattern = request.get("input") or ""
    path = posixpath.join(workdir, pattern)
    there = folder.translate(path)
    if pattern and there is None:
        request.judge(
            "input", REFUSED, "it is outside the submit folder and the volumes. Copy it into the folder"
        )
    return (there or "") if posixpath.isabs(pattern) else pattern


def output_and_error(request: Request, folder: Folder, workdir: str) -> tuple[str, str]:
    """Slurm's patterns. An empty error is the output's file."""
    if request.scheduler != "pbs":
        output = _stream(
            request, "output", "slurm-%A_%a.out" if request.get("array") else "slurm-%j.out", folder, workdir
        )
        return output, _stream(request, "error", "", folder, workdir)
    # Unlike Slurm's, these are relative to the submit folder.
    base = "" if workdir == folder.path else folder.path
    join = request.get("join", "n")
    if join != "n":
        request.judge("error" if join == "oe" else "output", IGNORED, f"-j {join} leaves it unused")
    output = _stream(request, "output", pbs.OUTPUT, folder, workdir, base)
    error = _stream(request, "error", pbs.ERROR, folder, workdir, base)
    if request.get("array"):
        output, error = (pbs.of_task(each, request.text("array")) for each in (output, error))
    return {"n": (output, error), "oe": (output, ""), "eo": (error, "")}[join]


def _stream(request: Request, key: str, default: str, folder: Folder, workdir: str, base: str = "") -> str:
    pattern: str = request.get(key, default)
    if not pattern or (pattern.lower() == "none" and request.scheduler != "pbs"):
        return pattern and "/dev/null"
    path = posixpath.join(base or workdir, pattern)
    if path.endswith("/") or folder.is_dir(path):
        if request.scheduler != "pbs":
            request.judge(key, REFUSED, "it is a folder. Name a file in it, such as %j.out")
        pattern, path = posixpath.join(pattern, default), posixpath.join(path, default)
    # The submit folder's own name is no pattern.
    home = folder.in_pods.replace("%", "%%")
    # The shell would have put these outside the folder, and Slurm would not find them.
    there = None if pattern.startswith(("~", "$")) else folder.translate(path)
    if there is None:
        name = posixpath.basename(pattern)
        if request.has(key):
            request.warn(key, f"it is outside the submit folder, so the file is ./{name}")
        return name if workdir == folder.path else posixpath.join(home, name)
    if posixpath.isabs(pattern) or (base and not below(there, folder.in_pods)):
        return there
    return home + there.removeprefix(folder.in_pods) if base else pattern
