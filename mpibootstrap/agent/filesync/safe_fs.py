"""Reads and writes below one folder, and never through a symbolic link."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO

from mpibootstrap.protocol import file_transfer
from mpibootstrap.protocol.file_transfer import FILE, FOLDER, LINK, Digest, Entry, Held

Write = Callable[[bytes], object]
Fill = Callable[[Write], object]

_UNFINISHED = re.compile(r"\.mpibootstrap-[0-9a-f]{16}\.part")


def kind(info: os.stat_result) -> str:
    """Empty for a socket, a pipe or a device."""
    return {stat.S_IFREG: FILE, stat.S_IFLNK: LINK, stat.S_IFDIR: FOLDER}.get(stat.S_IFMT(info.st_mode), "")


def _set_mode_and_time(descriptor: int, entry: Entry) -> None:
    """Where the file system has them."""
    with contextlib.suppress(PermissionError):
        os.utime(descriptor, ns=(entry.mtime_ns, entry.mtime_ns))
    with contextlib.suppress(PermissionError):
        os.fchmod(descriptor, entry.mode)


class Tree:
    def __init__(self, root: str) -> None:
        self.root = root
        # What each folder was when it was last reached through no link.
        self._known: dict[str, os.stat_result] = {}

    def scan(
        self, skip: Callable[[str, bool], bool], unreadable: Callable[[str, OSError], None], top: str = ""
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Each folder comes before what it holds. skip gets a path, and whether it is a folder's."""
        pending = [top and f"{top}/"]
        while pending:
            prefix = pending.pop()
            try:
                with os.scandir(f"{self.root}/{prefix}") as listing:
                    for each in listing:
                        path, is_folder = prefix + each.name, each.is_dir(follow_symlinks=False)
                        if _UNFINISHED.fullmatch(each.name) or skip(path, is_folder):
                            continue
                        with contextlib.suppress(FileNotFoundError):
                            yield path, each.stat(follow_symlinks=False)
                        pending += [f"{path}/"] if is_folder else []
            except FileNotFoundError:
                continue
            except OSError as error:
                unreadable(prefix, error)

    def describe(self, path: str, info: os.stat_result) -> Entry:
        """All but a file's checksum."""
        what = kind(info)
        target = os.readlink(f"{self.root}/{path}") if what == LINK else ""
        size = info.st_size if what == FILE else 0
        # File systems hold dates beyond the format's, which end in 1677 and 2262.
        mtime = max(-file_transfer.MAX_TIME_NS, min(info.st_mtime_ns, file_transfer.MAX_TIME_NS))
        return Entry(path, what, info.st_mode & 0o777, mtime, size, target)

    def look(self, path: str) -> os.stat_result | None:
        try:
            # Most paths are missing or are known folders, and either shows in one call.
            info = os.lstat(f"{self.root}/{path}")
            if path in self._known and os.path.samestat(info, self._known[path]) and kind(info) == FOLDER:
                return info
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            pass
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._parent(path) as (folder, name):
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        return None

    def open(self, path: str) -> BinaryIO:
        with self._parent(path) as (folder, name):
            # A pipe that took the file's place must not block.
            return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb", 0)

    def held(self, path: str, tick: Write = len) -> Held:
        """Its size and checksum, which for a missing file are an empty one's."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.open(path) as file:
            return file_transfer.digest_of(file.read, write=tick).held
        return Digest().held

    def write(self, entry: Entry, fill: Fill, place: Callable[[], str] | None = None) -> None:
        """A file or a link, all at once, so that a program that runs from the old one goes on.

        place is asked for the path again once the content is there.
        """
        part = f".mpibootstrap-{os.urandom(8).hex()}.part"
        with self._parent(entry.path, make=True) as (folder, _):
            try:
                if entry.kind == LINK:
                    os.symlink(entry.content, part, dir_fd=folder)
                else:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with open(os.open(part, flags, 0o600, dir_fd=folder), "wb") as file:
                        fill(file.write)
                        # Some file systems have no modes.
                        with contextlib.suppress(PermissionError):
                            os.fchmod(file.fileno(), entry.mode)
                os.utime(part, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=folder, follow_symlinks=False)
                with self._parent(place() if place else entry.path, make=True) as (target, name):
                    os.rename(part, name, src_dir_fd=folder, dst_dir_fd=target)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(part, dir_fd=folder)

    def write_resumably(
        self,
        entry: Entry,
        part: str,
        offset: int,
        fill: Callable[[Write, Digest], object],
        place: Callable[[], str],
    ) -> None:
        """As write, through a file whose first bytes are kept. After a failure it stays for the next try."""
        with self._parent(part, make=True) as (folder, name):
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            if not offset:
                # It may be another UID's.
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
            with open(os.open(name, flags, 0o600, dir_fd=folder), "r+b") as file:
                start = file_transfer.digest_of(file.read, offset)
                # After a truncation, ext4 writes the file out when it is closed.
                if offset:
                    file.truncate(file.seek(start.size))
                fill(file.write, start)
                file.flush()
                _set_mode_and_time(file.fileno(), entry)
                written = os.fstat(file.fileno())
            if not os.path.samestat(written, os.stat(name, dir_fd=folder)):
                raise file_transfer.ProtocolError(f"another transfer is writing {entry.path}")
            with self._parent(place(), make=True) as (target, final):
                os.rename(name, final, src_dir_fd=folder, dst_dir_fd=target)

    def touch(self, entry: Entry) -> None:
        """Gives a file its mode and time, where the file system has them and the file is ours."""
        with self._parent(entry.path) as (folder, name):
            with contextlib.suppress(PermissionError):
                os.utime(name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=folder, follow_symlinks=False)
            with contextlib.suppress(PermissionError), self.open(entry.path) as file:
                os.fchmod(file.fileno(), entry.mode)

    def make_folder(self, entry: Entry) -> None:
        with self._parent(f"{entry.path}/.", make=True) as (folder, _), contextlib.suppress(PermissionError):
            # Its owner must be able to fill it.
            os.fchmod(folder, entry.mode | 0o700)
            os.utime(folder, ns=(entry.mtime_ns, entry.mtime_ns))

    def remove(self, path: str, is_folder: bool) -> None:
        """A folder only if it is empty."""
        # Its inode may be used again.
        self._known.pop(path, None)
        with self._parent(path) as (folder, name):
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)

    @contextlib.contextmanager
    def _parent(self, path: str, make: bool = False) -> Iterator[tuple[int, str]]:
        """Raises NotADirectoryError where a file or a link is in the way."""
        folder, _, name = path.rpartition("/")
        if (descriptor := self._open_again(folder)) is None:
            descriptor = self._walk_to(folder, make)
        try:
            yield descriptor, name
        finally:
            os.close(descriptor)

    def _open_again(self, folder: str) -> int | None:
        """In one step, which may follow a link, so only if it leads to the same folder as before."""
        if folder not in self._known:
            return None
        try:
            descriptor = os.open(f"{self.root}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return None
        if os.path.samestat(os.fstat(descriptor), self._known[folder]):
            return descriptor
        os.close(descriptor)
        return None

    def _walk_to(self, folder: str, make: bool) -> int:
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        for each in folder.split("/") if folder else ():
            above = descriptor
            try:
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(each, dir_fd=above)
                descriptor = os.open(each, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            finally:
                os.close(above)
        self._known[folder] = os.fstat(descriptor)
        return descriptor
