"""The end of a container's log, in files that outlast the container."""

import contextlib
import os

_FILE_BYTES = 1 << 20
_GAP = b"mpibootstrap: missing here: the earlier output. A job with a folder keeps its whole log there.\n"


class SavedTail:
    def __init__(self, path: str) -> None:
        self._gap, self._older, self._latest = f"{path}.2", f"{path}.1", path

    def add(self, data: bytes) -> None:
        with contextlib.suppress(OSError), open(self._latest, "ab") as file:
            file.write(data)
            if file.tell() > _FILE_BYTES:
                if os.path.exists(self._older):
                    with open(self._gap, "wb") as gap:
                        gap.write(_GAP)
                os.replace(self._latest, self._older)

    def take(self) -> bytes:
        data = b""
        for path in (self._gap, self._older, self._latest):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                data += file.read()
                os.unlink(path)
        return data
