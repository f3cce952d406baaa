"""Uploads a folder to a workspace, without overwriting what a job wrote there."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import PurePosixPath

from mpibootstrap.agent.filesync.safe_fs import Tree
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.backends.cluster import Cluster
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.transfer import file_list
from mpibootstrap.client.transfer.file_list import FileList
from mpibootstrap.client.transfer.observer import Observer, notes, some
from mpibootstrap.client.transfer.upload import Counter
from mpibootstrap.client.workspace import compare, in_use, layout, listing, session
from mpibootstrap.client.workspace.compare import Upload
from mpibootstrap.client.workspace.listing import Paths
from mpibootstrap.client.workspace.session import ask, ask_about, unblocked
from mpibootstrap.errors import InvalidJob
from mpibootstrap.protocol import file_transfer, store
from mpibootstrap.protocol.file_transfer import FILE, Held, Message, Stream
from mpibootstrap.protocol.workspace import Synced

# A path that changes during an upload may be a link's target that another upload has just sent.
_TRIES = 5

_Steps = dict[Upload, list[str]]


def send(cluster: Cluster, job: Job, found: FileList, observer: Observer) -> int:
    """Returns the number of changes."""
    files = job.spec.files
    assert files
    folder, manifest = files.folder, job.manifest

    def on_workspace(paths: Iterable[str]) -> list[str]:
        return [inside[1:] for each in paths if (inside := layout.users_path(manifest, each or "/"))]

    named = on_workspace(layout.variable(manifest, each) for each in ("HOME", "SCRATCH"))
    needed = sorted({*named, *on_workspace(mounts.volume_paths(manifest)), folder} - {""})
    token = posixpath.basename(layout.variable(manifest, store.PROOF_VARIABLE))

    def others() -> list[Job]:
        return [
            each for each in in_use.unfinished(cluster, files.workspace, files.user) if each.uid != job.uid
        ]

    def work(stream: Stream) -> int:
        held = ask(stream, "open", folder=folder).receive()["held"]
        unblocked(ask(stream, "prepare", folders=needed, named=named).receive())
        count = send_folder(stream, folder, found, held, observer, others) if folder else 0
        ask(stream, "prove", folder=folder, token=token).receive()
        return count

    return session.run(cluster, job, "upload", observer, work)


def send_folder(
    stream: Stream,
    folder: str,
    found: FileList,
    held: Held,
    observer: Observer,
    others: Callable[[], list[Job]],
) -> int:
    """held: the start of a file whose upload broke off. others: the user's other unfinished jobs."""
    ask_about(stream, "name", found.targets, folder=folder).receive()
    count = 0
    for _ in range(_TRIES):
        paths, steps = _compare(stream, folder, found)
        if clashes := steps[Upload.BOTH_WROTE]:
            break
        _keep_open_outputs(stream, paths, steps, others)
        clashes, held = _put(stream, paths, steps, held, observer), (0, "")
        count += sum(len(steps[step]) for step in (Upload.SEND, Upload.TOUCH, Upload.REMOVE))
        if not clashes:
            for note in _notes(folder, paths, steps):
                observer.note(note)
            return count
    raise InvalidJob(
        "Nothing was started, since the upload would overwrite what a job wrote: "
        f"{some([os.path.relpath(each, folder) for each in clashes])}. Yours differ. "
        f"`mpibootstrap workspace fetch /{os.path.commonpath([folder, *clashes])}` puts the job's beside "
        "yours. After that, yours are uploaded."
    )


def _compare(stream: Stream, folder: str, found: FileList) -> tuple[Paths, _Steps]:
    paths = listing.remote(stream, {folder, *found.targets}, writing=True)
    paths.pop(folder, None)
    for entry in found.entries:
        paths[entry.path].local, paths[entry.path].local_stamp = entry, found.stamps[entry.path]
    listing.add_checksums(stream, paths, Tree("/"), "")
    ignored = {path for path, sides in paths.items() if not sides.local and os.path.lexists(f"/{path}")}
    # A file that is ignored now goes, unless the upload of another folder may have sent it.
    stale = {path for path in ignored if paths[path].remote and not compare.is_output(paths[path])}
    uses = listing.folders(stream) if stale else {}
    others = {
        path for each in uses if each != folder for path in uses[each] if not listing.within(folder, [path])
    }
    kept = ignored - {path for path in stale if not listing.within(path, others)}
    parents = {os.path.dirname(entry.path) for entry in found.entries}
    steps: _Steps = defaultdict(list)
    for path, sides in sorted(paths.items()):
        # A folder that has files comes and goes with them.
        if not (path in parents and sides.last and not sides.remote):
            steps[compare.for_upload(sides, removed_here=path not in kept)].append(path)
    return paths, steps


def _keep_open_outputs(stream: Stream, paths: Paths, steps: _Steps, others: Callable[[], list[Job]]) -> None:
    """The user removed only a copy. A job that still has the file open would lose all that it writes."""
    outputs = {
        path: entry
        for path in steps[Upload.REMOVE]
        if compare.is_output(paths[path]) and (entry := paths[path].remote)
    }
    jobs = others() if outputs else []
    uses = listing.folders(stream) if jobs else {}
    kept: set[str] = set()
    for job in jobs:
        made = datetime.strptime(
            job.manifest["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%S%z"
        ).timestamp()
        kept |= {
            path
            for path, entry in outputs.items()
            if entry.mtime_ns >= made * 1e9 and in_use.needs(job, path, uses)
        }
    steps[Upload.MAY_BE_OPEN] = sorted(kept)
    kept |= {str(parent) for path in kept for parent in PurePosixPath(path).parents}
    steps[Upload.REMOVE] = [path for path in steps[Upload.REMOVE] if path not in kept]


def _put(stream: Stream, paths: Paths, steps: _Steps, held: Held, observer: Observer) -> list[str]:
    """Returns the paths that changed on the workspace meanwhile."""
    ask(stream, "put")
    tree = Tree("/")
    for path in reversed(steps[Upload.REMOVE]):
        stream.send(path=path, record=None, expect=paths[path].remote_stamp)
    sent = Counter(
        sum(each.size for path in steps[Upload.SEND] if (each := paths[path].local)), observer.advance
    )
    for step in (Upload.SEND, Upload.TOUCH, Upload.RECORD):
        for path in steps[step]:
            sides = paths[path]
            assert sides.local
            uploaded = step == Upload.SEND or not (sides.synced and compare.is_output(sides))
            order: Message = {"record": Synced(sides.local, uploaded, sides.local_stamp, sides.remote_stamp)}
            order |= {"path": path} if step == Upload.RECORD else {"path": path, "expect": sides.remote_stamp}
            if step == Upload.SEND and sides.local.kind == FILE:
                _send_file(stream, tree, order, held, sent)
                held = (0, "")
            else:
                stream.send(**order)
    stream.send(end=True)
    return list(stream.receive()["clashes"])


def _send_file(stream: Stream, tree: Tree, order: Message, held: Held, sent: Counter) -> None:
    try:
        file = tree.open(order["path"])
    except FileNotFoundError:
        # Such as an editor's swap file.
        return
    except OSError as error:
        raise file_list.unreadable(f"/{order['path']}", error.strerror) from None
    with file:
        start = file_transfer.skip_held(file, held, stream.ping)
        stream.send(**order, offset=start.size)
        stream.send_content(sent.reading(file.read, start.size), start=start)


def _notes(folder: str, paths: Paths, steps: _Steps) -> list[str]:
    """Where the job's folder is not what the user sees in theirs, and what it loses."""

    def shown(found: list[str]) -> list[str]:
        parents = {os.path.dirname(each) for each in paths}
        return [
            os.path.relpath(each, folder)
            for each in found
            if each not in parents and "/__pycache__" not in each
        ]

    dropped = [path for path in steps[Upload.REMOVE] if compare.is_output(paths[path])]
    return notes(
        ("a job removed these, and they stay so until you touch them", shown(steps[Upload.JOB_REMOVED])),
        ("the job will see these unfetched outputs of earlier jobs", shown(steps[Upload.JOB_WROTE])),
        (
            "you removed these, but they stay until the jobs that may be writing them end",
            shown(steps[Upload.MAY_BE_OPEN]),
        ),
        ("you fetched and then removed these outputs, so the workspace drops them too", shown(dropped)),
    )
