"""What a pod answers about itself, to its launcher and to clients."""

import binascii
import contextlib
import functools
import json
import os
import resource
import socket
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.errors import log
from mpibootstrap.agent.inspection.questions import Questions
from mpibootstrap.agent.output.backlog import Backlog
from mpibootstrap.agent.output.pod_log import PodLog
from mpibootstrap.agent.output.rank_streams import RankStreams
from mpibootstrap.agent.output.saved_tail import SavedTail
from mpibootstrap.agent.remote_exec.framed_process import Channel
from mpibootstrap.protocol import frames, hostlist, summary
from mpibootstrap.protocol.settings import Settings
from mpibootstrap.protocol.summary import Summary

if TYPE_CHECKING:
    from mpibootstrap.agent.inspection.rank_processes import Rank

_ANSWER_SECONDS = 25
_LABEL_BYTES = 1 << 20


class Inspector:
    def __init__(self, settings: Settings, pod_log: PodLog, variables: Mapping[str, str]) -> None:
        self._settings, self._variables = settings, variables
        self.log, self.streams = pod_log, RankStreams(settings.labels_file)
        self.questions = Questions(settings.index, self._answer)
        # The process of the job's command, in a pod that runs it.
        self.command: int | None = None
        self._folder = runfolder.RunFolder(settings.run_dir)
        self._repeated: Summary | None = None

    def begin_attempt(self, attempt: int) -> None:
        self.command, self.streams.labels, self.streams.ranks = None, Backlog(), {}
        self.log.begin_attempt(attempt)

    def repeat_last_attempt(self) -> None:
        """In a container that is stopped as it waits to restart in place.

        Once it ends, the kubelet drops the log and the termination message of the one before.
        """
        if not self.log.tail and (output := SavedTail(self._folder.log_tail).take()):
            self.log.repeat(output)
            self._repeated = summary.decode(runfolder.read(self._folder.last_summary))

    def ranks(self) -> list["Rank"]:
        # Like the other late imports here, it would slow down every start.
        from mpibootstrap.agent.inspection import rank_processes

        return rank_processes.find(self.command, self._settings.on_every_node)

    def snapshots(self, topic: str, threads: bool = False) -> dict[str, Any]:
        """Every pod's usage or stacks, by its name."""
        names = hostlist.expand(self._settings.hosts)
        answers = self.questions.ask(topic, lambda _: threads, _ANSWER_SECONDS)
        return {names[member].partition(".")[0]: answer for member, answer in answers.items()}

    def log_stacks(self, why: str) -> tuple[str, str]:
        """Returns them in one line, and in full. Both are empty where no rank runs."""
        from mpibootstrap.protocol import stacks

        groups = stacks.merge(self.snapshots("stacks"))
        if groups:
            log(f"{why}. Its stacks are:\n{stacks.text(groups).rstrip()}")
        return "; ".join(map(stacks.headline, groups)), stacks.text(groups)

    def progress(self) -> object:
        """Changes whenever the job gets on, or waits for a client to read its output."""
        return self.questions.ask("progress", lambda _: None, _ANSWER_SECONDS)

    def last_words(self, rank: int) -> list[tuple[int, Sequence[Any]]]:
        """With each one's member. See RankStreams.last_words."""
        answers = self.questions.ask("words", lambda _: rank, 5)
        return [(member, each) for member, found in answers.items() for each in found or ()]

    def summary(self) -> Summary | None:
        """Once every other process of the pod has ended."""
        if not self._settings.summary:
            return None
        # Only what is reaped counts.
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = round(1000 * (used.ru_utime + used.ru_stime))
        ranks = self._repeated.ranks if self._repeated else self.streams.summary()
        found = Summary(cpu, used.ru_maxrss << 10, *self.log.backlog.end, ranks)
        if self.log.tail:
            with contextlib.suppress(OSError):
                runfolder.write(self._folder.last_summary, summary.encode(found, summary.MAX_BYTES), 0o600)
        return found

    def serve(self, connection: socket.socket, streams: list[int], _: str) -> None:
        """A client's one request."""
        from mpibootstrap.agent.output import reader_session

        channel = Channel(streams[0], streams[1], frames.SILENCE_SECONDS)
        order = json.loads(next(channel.received, (0, b"{}"))[1])
        topic = order.get("topic") if order.get("version") == frames.VERSION else None
        if topic == "output" and self.log.captured:
            reader_session.serve(channel, order, self.log, self._new_labels)
        elif topic in ("usage", "stacks"):
            for pod, answer in self.snapshots(topic, order.get("threads", False)).items():
                channel.tell(frames.OUTPUT, [pod, answer])
            channel.tell(frames.EXIT, 0)
            # The client hangs up first, or it could lose what it has not read yet.
            any(kind == frames.EXIT for kind, _ in channel.received)

    def name_lost_pods(self, connection: socket.socket, streams: list[int], _: str) -> None:
        """It asks each one, since mpirun can end before a lost connection shows."""
        answers = self.questions.ask("alive", lambda _: None, _ANSWER_SECONDS)
        names = enumerate(hostlist.expand(self._settings.hosts))
        lost = [name.partition(".")[0] for member, name in names if not answers.get(member)]
        connection.send(" ".join(lost[:8]).encode())

    def _new_labels(self, offsets: dict[int, int]) -> dict[int, tuple[int, str]]:
        # Only mpirun brings other pods' output to this one's log.
        alone = self._settings.on_every_node
        answers = self.questions.ask("labels", lambda member: offsets.get(member, 0), _ANSWER_SECONDS, alone)
        return {member: answer for member, answer in answers.items() if answer and answer[1]}

    def _answer(self, topic: str, detail: Any) -> Any:
        if topic == "alive":
            return True
        if topic == "labels":
            start, data = self.streams.labels.read(detail, _LABEL_BYTES)
            return (start.offset if start else detail) + len(data), binascii.b2a_base64(data).decode().strip()
        if topic == "words":
            self.streams.settle()
            return self.streams.last_words(detail)
        from mpibootstrap.agent.inspection import snapshot

        if topic == "progress":
            written = sum(each.size for each in list(self.streams.ranks.values()))
            held_up = self.log.backlog.full and os.urandom(8).hex()
            return [self.log.written_at, written, held_up, snapshot.file_activity()]
        take = {
            "usage": functools.partial(snapshot.usage, silence=self._silence, variables=self._variables),
            "stacks": functools.partial(snapshot.stacks, threads=detail),
        }.get(topic)
        return take and take(self.ranks())

    def _silence(self, rank: int | None) -> float:
        output = self.streams.ranks.get(-1 if rank is None else rank, self.log)
        return time.monotonic() - output.written_at
