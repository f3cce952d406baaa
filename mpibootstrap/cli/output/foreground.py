"""Runs a job in the foreground: shows its progress and output, and cancels it on a signal."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import BinaryIO

from mpibootstrap.cli.flags import file_flags
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.progress import Progress
from mpibootstrap.client.backends.base import Backend, Folder, Job, Notice
from mpibootstrap.client.logs import selection
from mpibootstrap.client.manifest import manifests
from mpibootstrap.errors import Error, NotFound
from mpibootstrap.model import arrays
from mpibootstrap.model.spec import Json
from mpibootstrap.model.status import SPEC_NOT_APPLIED, Failure, JobStatus
from mpibootstrap.protocol import indexes

_SIGPIPE = 13
# More than a failure's last lines can hold.
_REMEMBERED_BYTES = 64 * 1024


def exit_code(status: JobStatus) -> int:
    if status.phase == "Succeeded":
        return 0
    return status.exit_code if status.exit_code and 0 < status.exit_code < 256 else 1


class ForegroundRun:
    def __init__(self, backend: Backend, output: BinaryIO, tag_output: bool = False) -> None:
        self._backend, self._output, self._wanted = (
            backend,
            output,
            selection.Selection(tag_output=tag_output),
        )
        self._whole = False
        self._progress = Progress()
        self._signal = 0
        self._cancel = threading.Event()
        self._shown = b""
        self._mid_line = False
        self._failure: Failure | None = None
        self._unapplied = ""
        self._folder: Folder | None = None
        self._uploading = self._rescued = False

    def run(self, manifest: Json, folder: Folder | None = None) -> tuple[Job, int]:
        """The job as last seen, and the code to exit with."""
        if "array" in manifest["spec"] and not self._backend.outlives_client:
            return self._run_tasks(manifests.prepare(manifest)[0], folder)
        with self._signals():
            # A local job works in the folder itself.
            self._folder = folder if "files" in manifest.get("spec", {}) else None
            self._uploading = self._folder is not None
            try:
                self._whole = self._backend.will_follow(manifest)
                job = file_flags.submit(self._backend, manifest, folder)
            except KeyboardInterrupt:
                raise SystemExit(128 + (self._signal or signal.SIGINT)) from None
            self._uploading = False
            # In a thread, so that what the ranks print as they stop is still shown.
            canceller = threading.Thread(target=self._cancel_when_asked, args=(job,), daemon=True)
            canceller.start()
            try:
                job = self._follow(job)
                if self._signal and self._folder:
                    canceller.join()
            except NotFound:
                if not self._signal:
                    raise
            except KeyboardInterrupt:
                if self._folder:
                    self._backend.cancel(job, 0)
                    self._say(
                        f"{job.name}: cancelled; `mpibootstrap fetch {job.name}` brings its outputs back"
                    )
                else:
                    self._backend.delete(job)
                    self._say(f"{job.name}: cancelled; not waiting for its pods to stop")
                self._progress.clear()
                # A local job's exit handler would wait after all.
                os._exit(128 + self._signal)
            finally:
                self._progress.clear()
        if self._signal:
            # Also for a signal that came just as the job ended.
            canceller.join()
            if self._folder and not self._rescued:
                self._say(
                    f"{job.name}: it was not deleted, so that `mpibootstrap fetch {job.name}` can try again"
                )
                return job, 128 + self._signal
            self._backend.delete(job)
            self._backend.await_gone(job, None)
            self._say(f"{job.name}: cancelled")
            return job, 128 + self._signal
        fetched = self._fetch(job)
        self._conclude(job)
        if not self._backend.outlives_client:
            self._backend.await_gone(job, None)
        return job, exit_code(job.status) or int(not fetched)

    def _run_tasks(self, array: Json, folder: Folder | None) -> tuple[Job, int]:
        """With no controller, one after another. The one with the highest exit code stands for all."""
        every, ends = sorted(indexes.parse(array["spec"]["array"]["indexes"])), []
        for index in every:
            ends.append(self.run(arrays.task(array, index), folder))
            if self._signal:
                return ends[-1]
        return max(ends, key=lambda end: end[1])

    def _fetch(self, job: Job) -> bool:
        if self._folder is None or job.status.store == "Lost":
            return True
        self._progress.clear()
        if self._mid_line:
            self._say("")
        try:
            return file_flags.fetch(self._backend, job, self._folder, release=True)
        except Error as error:
            self._say(f"{job.name}: not all outputs were fetched: {error}")
            return False

    def _follow(self, job: Job) -> Job:
        self._say(f"{job.name}: submitted")
        job = self._backend.await_pickup(job)
        with contextlib.closing(
            selection.output(self._backend, job, self._wanted, True, self._whole)
        ) as events:
            for event in events:
                if isinstance(event, bytes):
                    self._write(event)
                elif isinstance(event, Notice):
                    self._say(f"{job.name}: {event.text}")
                else:
                    job = event
                    self._show(job)
        return job

    def _write(self, data: bytes) -> None:
        if not data:
            return
        self._progress.clear()
        self._shown = (self._shown + data)[-_REMEMBERED_BYTES:]
        self._mid_line = self._output.isatty() and not data.endswith(b"\n")
        try:
            self._output.write(data)
            self._output.flush()
        except BrokenPipeError:
            # As with any program in a pipeline, the reader's end is the job's.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())
            self._ask_to_cancel(_SIGPIPE)

    def _show(self, job: Job) -> None:
        status = job.status
        if status.finished or self._signal:
            return
        if status.failure and status.failure != self._failure and not job.is_array:
            self._failure = status.failure
            how = formats.ending(status.failure)
            self._say(f"{job.name}: attempt {status.failure.attempt} {how}: {formats.cause(status.failure)}")
        if (unapplied := status.condition(SPEC_NOT_APPLIED)) and unapplied.message != self._unapplied:
            self._unapplied = unapplied.message
            if unapplied.message:
                self._say(f"{job.name}: warning: {unapplied.message}")
        line = f"{job.name}: {status.phase}" + (f": {status.message}" if status.message else "")
        # The live line would wipe an unfinished line of output.
        self._progress.show(line, waiting=status.phase != "Running" and not self._mid_line)

    def _conclude(self, job: Job) -> None:
        status = job.status
        if status.warning:
            self._say(f"{job.name}: warning: {status.warning}")
        if status.phase == "Succeeded":
            self._say(f"{job.name}: Succeeded")
            return
        self._say(
            f"{job.name}: Failed: {formats.cause(status.failure) if status.failure else status.message}"
        )
        if status.failure:
            # Among all the ranks' last words, the one that raised would be hard to find.
            raised = status.failure.rank is not None and formats.TRACEBACK in status.failure.output
            for line in formats.last_lines(status.failure, self._shown.decode(errors="replace"), raised):
                self._say(line)

    def _say(self, text: str) -> None:
        self._progress.say(f"\n{text}" if self._mid_line else text)
        self._mid_line = False

    def _ask_to_cancel(self, number: int) -> None:
        if not self._signal:
            self._signal = number
            self._cancel.set()

    def _cancel_when_asked(self, job: Job) -> None:
        self._cancel.wait()
        self._progress.clear()
        if self._signal == signal.SIGINT:
            self._say(f"{job.name}: cancelling; press Ctrl-C again to leave without waiting")
        try:
            if self._folder:
                # Deleting a job deletes its store, so it is stopped and its outputs fetched first.
                self._rescued = self._fetch(self._backend.cancel(job, None))
            else:
                self._backend.delete(job)
        except Error as error:
            self._say(f"{job.name}: could not cancel it: {error}")

    @contextlib.contextmanager
    def _signals(self) -> Iterator[None]:
        def handle(number: int, frame: object) -> None:
            if self._signal:
                raise KeyboardInterrupt
            self._ask_to_cancel(number)
            if self._uploading:
                raise KeyboardInterrupt

        before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
