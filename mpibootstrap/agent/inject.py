"""The init container's work: copy the bundle into the pod's volume."""

import os

from mpibootstrap.protocol import layout

# paramiko and cryptography, the larger part of the bundle.
_LAUNCHER_ONLY = "launcher"


def copy_bundle(target: str, worker: bool) -> None:
    # The job's container may run as any other UID.
    os.umask(0o022)
    _copy(layout.BUNDLE_DIR, target, _LAUNCHER_ONLY if worker else "")


def _copy(source: str, target: str, skipped: str = "") -> None:
    for entry in os.scandir(source):
        path = f"{target}/{entry.name}"
        if entry.name == skipped:
            continue
        if entry.is_dir(follow_symlinks=False):
            os.makedirs(path, exist_ok=True)
            _copy(entry.path, path)
        elif not entry.is_symlink():
            with open(entry.path, "rb") as reader, open(path, "wb") as writer:
                os.fchmod(writer.fileno(), entry.stat().st_mode & 0o755)
                while os.sendfile(writer.fileno(), reader.fileno(), None, 1 << 30):
                    pass
        elif not os.path.lexists(path):
            os.symlink(os.readlink(entry.path), path)
