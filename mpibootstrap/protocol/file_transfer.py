"""How files travel to and from a store or a workspace: lines of JSON, and contents in pieces with a checksum.

Unlike tar, it can carry a file that grows while it is read, and say that one was removed.
"""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

VERSION = 1
FILE, LINK, FOLDER, GONE = "file", "link", "folder", "gone"
PIECE = 1 << 18
# Of one upload.
MAX_ENTRIES = 200_000
MAX_TIME_NS = 2**63 - 1

_MAX_LINE = 1 << 17
_PING_SECONDS = 10
_ENCODER = json.JSONEncoder(separators=(",", ":"))

Message = dict[str, Any]
# The size and checksum of what a receiver has already, which may be the start of the file.
Held = tuple[int, str]


class ProtocolError(Exception):
    """The connection ended early, or carried something else. Another try may work."""


class StoreError(Exception):
    """The other end said why it cannot go on."""


class Entry(NamedTuple):
    # Relative, with / between its parts.
    path: str
    kind: str
    mode: int = 0
    mtime_ns: int = 0
    size: int = 0
    # A file's SHA-256, or a link's target.
    content: str = ""
    # The content that its node had been given under this path, if any.
    basis: str = ""
    # When its node wrote it. Unlike mtime, no program can set this.
    changed_ns: int = 0


def entry(fields: object) -> Entry:
    """From an untrusted message. Its path stays below any folder that it is joined to."""
    shape = [str, str, int, int, int, str, str]
    if not isinstance(fields, list) or [type(each) for each in fields[: len(shape)]] != shape:
        raise ProtocolError("an entry is malformed")
    found = Entry(*fields[: len(shape)], *(each for each in fields[7:8] if type(each) is int))
    try:
        text = f"{found.path}{found.content}".encode(errors="surrogateescape")
    except UnicodeError:
        text = b"\0"
    if b"\0" in text or {"", ".", ".."} & set(found.path.split("/")):
        raise ProtocolError(f"{found.path[:200]!r} is not a path inside the folder")
    if found.kind not in (FILE, LINK, FOLDER, GONE) or found.size < 0 or abs(found.mtime_ns) > MAX_TIME_NS:
        raise ProtocolError(f"the entry of {found.path[:200]!r} is malformed")
    return found._replace(mode=found.mode & 0o777)


class Digest:
    """The size and SHA-256 of a file's bytes so far."""

    def __init__(self) -> None:
        self.size, self._hash = 0, hashlib.sha256()

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self._hash.update(piece)

    @property
    def held(self) -> Held:
        return self.size, self._hash.hexdigest()


def digest_of(
    read: Callable[[int], bytes], size: int = sys.maxsize, write: Callable[[bytes], object] = len
) -> Digest:
    """Of the next size bytes, which also go to write."""
    digest = Digest()
    while piece := read(min(PIECE, size - digest.size)):
        digest.add(piece)
        write(piece)
    return digest


def skip_held(file: IO[bytes], held: Held | None, tick: Callable[[bytes], object] = len) -> Digest:
    """Leaves the file at the first byte that the receiver lacks."""
    if held and (digest := digest_of(file.read, held[0], tick)).held == tuple(held):
        return digest
    file.seek(0)
    return Digest()


class Stream:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        """Both are buffered. What was sent is flushed before each read."""
        self._reader, self._writer = reader, writer
        self._next_ping = 0.0

    def send(self, **fields: object) -> None:
        self._writer.write(_ENCODER.encode(fields).encode() + b"\n")

    def flush(self) -> None:
        self._writer.flush()

    def ping(self, _: object = None) -> None:
        """For long work between two messages, so that the other end does not take us for lost."""
        if (now := time.monotonic()) >= self._next_ping:
            self._next_ping = now + _PING_SECONDS
            self.send(ping=True)
            self.flush()

    def receive(self) -> Message:
        while "ping" in (message := self._receive()):
            pass
        return message

    def _receive(self) -> Message:
        self.flush()
        line = self._reader.readline(_MAX_LINE)
        try:
            message = json.loads(line) if line.endswith(b"\n") else None
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise ProtocolError("a message is malformed" if line else "the connection closed early")
        if "error" in message:
            raise StoreError(str(message["error"])[:600])
        return message

    def until_end(self, last: Message | None = None) -> Iterator[Message]:
        """The message that ends the series goes into last."""
        while "end" not in (message := self.receive()):
            yield message
        if last is not None:
            last.update(message)

    def send_content(
        self, read: Callable[[int], bytes], known: str = "", start: Digest | None = None
    ) -> tuple[str, int]:
        """Returns its checksum and size. With a known checksum, the reader's test covers our disk too.

        start: of the bytes before these, which the reader has.
        """
        digest = start or Digest()
        while piece := read(PIECE):
            if not known:
                digest.add(piece)
            self._writer.write(len(piece).to_bytes(4, "big"))
            self._writer.write(piece)
        checksum = known or digest.held[1]
        self._writer.write(bytes(4) + bytes.fromhex(checksum))
        return checksum, digest.size

    def receive_content(
        self, write: Callable[[bytes], object] = len, start: Digest | None = None
    ) -> tuple[str, int]:
        digest = start or Digest()
        for piece in self._pieces():
            digest.add(piece)
            write(piece)
        if self._exactly(32).hex() != digest.held[1]:
            raise ProtocolError("a file arrived damaged")
        return digest.held[1], digest.size

    def skip_content(self) -> None:
        for _ in self._pieces():
            pass
        self._exactly(32)

    def _pieces(self) -> Iterator[bytes]:
        self.flush()
        while length := int.from_bytes(self._exactly(4), "big"):
            if length > PIECE:
                raise ProtocolError("a piece of a file is malformed")
            yield self._exactly(length)

    def drain(self) -> None:
        """So that an end that is still sending gets as far as reading our refusal."""
        self.flush()
        while self._reader.read(PIECE):
            pass

    def _exactly(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) != count:
            raise ProtocolError("the connection closed within a file")
        return data
