"""Asks a workspace what it has, and reads the files whose size and times do not show whether they changed."""

import contextlib
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from mpibootstrap.agent.filesync.safe_fs import Tree
from mpibootstrap.client.workspace import compare
from mpibootstrap.client.workspace.compare import Sides
from mpibootstrap.client.workspace.session import ask, ask_about, unblocked
from mpibootstrap.protocol import file_transfer, workspace
from mpibootstrap.protocol.file_transfer import Message, ProtocolError, Stream

# By path below the user's folder.
Paths = dict[str, Sides]


class Row(NamedTuple):
    folder: str
    files: int
    size: int
    unfetched: int


class Usage(NamedTuple):
    rows: list[Row]
    # Of the whole file system, in bytes.
    size: int
    free: int


def within(path: str, tops: Collection[str]) -> bool:
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return path in tops


def remote(stream: Stream, tops: Collection[str], writing: bool) -> Paths:
    paths: Paths = defaultdict(Sides)
    last = Message()
    for message in ask_about(stream, "list", tops, writing=writing).until_end(last):
        if "synced" in message:
            record = workspace.synced(message["synced"])
            paths[path := record.entry.path].synced = record
        else:
            entry = file_transfer.entry(message.get("entry"))
            sides = paths[path := entry.path]
            sides.remote, sides.remote_stamp = entry, str(message.get("stamp"))
        if not within(path, tops):
            raise ProtocolError(f"{path[:200]!r} is not a path inside the folder")
        stream.ping()
    unblocked(last)
    return paths


def add_checksums(stream: Stream, paths: Paths, tree: Tree, prefix: str) -> None:
    """Of the files that may be the same as another version. prefix: what the tree's paths lack."""
    unread = []
    for path, sides in paths.items():
        here, there = compare.take_known_checksums(sides)
        unread += [path] * there
        if here and sides.local:
            with contextlib.suppress(PermissionError):
                checksum = tree.held(path.removeprefix(prefix), stream.ping)[1]
                sides.local = sides.local._replace(content=checksum)
    for answer in ask_about(stream, "hash", unread).until_end():
        if (asked := paths.get(answer["path"])) and asked.remote:
            asked.remote = asked.remote._replace(content=str(answer["checksum"]))
        stream.ping()


def folders(stream: Stream, only: str | None = None) -> dict[str, set[str]]:
    """Each folder that a job was given, with the paths that it uses: itself, and its links' targets."""
    found = defaultdict(set)
    for answer in ask(stream, "folders", only=only).until_end():
        found[str(answer["folder"])].add(str(answer["uses"]))
    return found


def usage(stream: Stream, tops: Collection[str], writing: bool = False) -> Usage:
    last = Message()
    answers = ask_about(stream, "usage", tops, writing=writing).until_end(last)
    rows = [Row(f"/{each['folder']}", *each["row"]) for each in answers]
    return Usage(rows, unblocked(last)["size"], last["free"])
