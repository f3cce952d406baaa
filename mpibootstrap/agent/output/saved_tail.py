"""The end of a container's log, in files that outlast the container."""

import contextlib
import os

_FILE_BYTES = 1 << 20


class SavedTail:
    def __init__(self, path: str) -> None:
        self._older, self._latest = f"{path}.1", path

    def add(self, data: bytes) -> None:
        with contextlib.suppress(OSError), open(self._latest, "ab") as file:
            file.write(data)
            if file.tell() > _FILE_BYTES:
                os.replace(self._latest, self._older)

    def take(self) -> bytes:
        data = b""
        for path in (self._older, self._latest):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                data += file.read()
                os.unlink(path)
        return data
