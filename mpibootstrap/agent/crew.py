"""The launcher's control connections to its workers, from the first login to the last word."""

import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from mpibootstrap.agent.discovery import Discovery
from mpibootstrap.agent.events import CLOSED, Body, Event, Link, Message, Signal
from mpibootstrap.agent.failure import AgentFailure, say
from mpibootstrap.agent.host import Host
from mpibootstrap.agent.peers import Peer
from mpibootstrap.agent.verdict import Usage
from mpibootstrap.protocol import layout, report
from mpibootstrap.protocol.report import Report

if TYPE_CHECKING:
    from mpibootstrap.agent.login import Login

_ANSWER_SECONDS = layout.SILENCE_SECONDS + 5


class Crew:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._logins: dict[int, Login] = {}
        # Only those still connected.
        self._members: dict[Link, int] = {}

    @property
    def connected(self) -> set[int]:
        return set(self._members.values())

    def hello(self, member: int) -> Body:
        return self._logins[member].hello

    def assemble(self) -> list[Peer]:
        """Returns when every worker has been logged in to and knows all the others."""
        host = self._host
        if host.names[1:]:
            discovery = Discovery(host)
            try:
                self._find_all(discovery)
            finally:
                discovery.stop()
        logins = [self._logins[member] for member in range(1, len(host.names))]
        address = host.address or (logins[0].own_address if logins else "127.0.0.1")
        peers = [Peer(host.names[0], address, host.port, host.slots, host.account.name)]
        for name, login in zip(host.names[1:], logins, strict=True):
            peers.append(Peer(name, login.address, login.port, login.hello["slots"], login.hello["user"]))
        self.tell("peers", peers=[peer[1:] for peer in peers])
        return peers

    def _find_all(self, discovery: Discovery) -> None:
        host = self._host
        missing = set(range(1, len(host.names)))
        next_check, next_word = time.monotonic() + 0.5, time.monotonic() + 30
        while missing:
            event = host.events.next(next_check)
            self._refuse_interruption(event)
            if isinstance(event, Message) and event.kind == "found":
                self._claim(event.body["login"], missing)
            if missing and time.monotonic() >= next_check:
                discovery.check(sorted(missing))
                next_check = time.monotonic() + 0.5
                # A controller shows what the job waits for. With none, only this log can.
                if not host.settings.managed and next_check > next_word:
                    say(f"still waiting for {len(missing)} pods: {discovery.describe(min(missing))}")
                    next_word += 60

    def _claim(self, login: "Login", missing: set[int]) -> None:
        member = login.hello["index"]
        if member not in missing:
            login.link.close()
            return
        missing.remove(member)
        self._logins[member], self._members[login.link] = login, member
        login.link.send("claim")
        self._host.events.follow(login.link, login.lines)

    def await_ready(self) -> None:
        waiting = self.connected
        deadline = time.monotonic() + _ANSWER_SECONDS + len(waiting) / 10
        while waiting:
            event = self._host.events.next(deadline)
            if event is None:
                lost = self._lost(min(waiting))
                raise AgentFailure(lost.message, lost.reason, lost.member)
            self._refuse_interruption(event)
            if isinstance(event, Message) and event.kind == "ready" and event.link:
                waiting.discard(self._members[event.link])

    def _refuse_interruption(self, event: Event | None) -> None:
        if event == Signal(signal.SIGINT):
            event = Signal(signal.SIGTERM)
        if found := self.interruption(event):
            code = 1 if found.reason == report.PEER_LOST else 128 + signal.SIGTERM
            raise AgentFailure(found.message, found.reason, found.member, code)

    def sender(self, event: Event | None) -> int | None:
        return self._members.get(event.link) if isinstance(event, Message) and event.link else None

    def interruption(self, event: Event | None) -> Report | None:
        """A SIGTERM to any member, or a lost worker."""
        member = 0 if event == Signal(signal.SIGTERM) else self.sender(event)
        if member is None:
            return None
        if isinstance(event, Message) and event.kind == CLOSED and event.link:
            del self._members[event.link]
            return self._lost(member)
        if isinstance(event, Message) and event.kind != "terminating":
            return None
        return Report(report.TERMINATED, f"{self._host.label(member)} was told to stop", member)

    def _lost(self, member: int) -> Report:
        return Report(
            report.PEER_LOST, f"the launcher lost its connection to {self._host.label(member)}", member
        )

    def tell(self, kind: str, **fields: object) -> None:
        for link in self._members:
            link.send(kind, **fields)

    def account(self, meanwhile: Callable[[Event], None]) -> dict[int, Usage]:
        """Asks every worker what it ran, and waits until each has answered or is lost."""
        self.tell("account")
        usage: dict[int, Usage] = {}
        deadline = time.monotonic() + _ANSWER_SECONDS
        while len(usage) < len(self._members) or self.connected - usage.keys():
            event = self._host.events.next(deadline)
            if event is None:
                break
            member = self.sender(event)
            if member is not None and isinstance(event, Message) and event.kind == "usage":
                usage[member] = Usage(**event.body["usage"])
            else:
                meanwhile(event)
        return usage

    def dismiss(self, code: int) -> None:
        """Each worker hangs up once it has heard. Leaving before that would look like a lost launcher."""
        self.tell("over", code=code)
        deadline = time.monotonic() + 5
        while self._members and (event := self._host.events.next(deadline)):
            self.interruption(event)
