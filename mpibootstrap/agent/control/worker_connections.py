"""The launcher's control connections to its workers, from the first login to the end of the job."""

import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from mpibootstrap.agent.control.peers import Peer
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.agent.process.events import Event, Link, Local, Login, Message, Resized, Signal
from mpibootstrap.agent.roles.host import Host
from mpibootstrap.protocol import control, layout, reasons
from mpibootstrap.protocol.control import Over, Simple, Usage
from mpibootstrap.protocol.report import Report

if TYPE_CHECKING:
    from mpibootstrap.agent.control.discovery import Discovery

_ANSWER_SECONDS = layout.SILENCE_SECONDS + 5
_LEAVING = (Local.CLOSED, Simple.TERMINATING)


class WorkerConnections:
    def __init__(self, host: Host, discovery: "Discovery | None") -> None:
        """A job of one pod has no discovery."""
        self._host, self._events, self._discovery = host, host.events, discovery
        self._logins: dict[int, Login] = {}
        # Only those still connected.
        self._members: dict[Link | None, int] = {}
        # An elastic job takes workers in and lets them go until it is ending.
        self._open = bool(host.settings.min_nodes)
        self._newcomers: set[Link] = set()

    @property
    def connected(self) -> set[int]:
        return set(self._members.values())

    def links(self) -> dict[Link | None, int]:
        return dict(self._members)

    def preload(self) -> str | None:
        return next((login.hello.preload for login in self._logins.values()), None)

    def peers(self) -> list[Peer]:
        host, logins = self._host, sorted(self._logins.items())
        address = host.address or (logins[0][1].own_address if logins else "127.0.0.1")
        return [Peer(0, host.names[0], address, host.port, host.slots, host.account.name)] + [
            Peer(member, host.names[member], each.address, each.port, each.hello.slots, each.hello.user)
            for member, each in logins
        ]

    def connect_all(self) -> None:
        """Returns when every worker has been logged in to, or enough of them for an elastic job."""
        host, discovery = self._host, self._discovery
        next_check, next_notice = self._events.after(0.5), self._events.after(30)
        while discovery and len(self._logins) + 1 < discovery.least:
            event = self._events.next(next_check)
            if isinstance(event, Login):
                self._claim(event)
            elif not (self._dropped(event) or self._shrunk(event)):
                self._refuse_interruption(event)
            if len(self._logins) + 1 < (least := discovery.least) and next_check.passed:
                wanted = least if host.settings.resizable else len(host.names)
                missing = [member for member in range(1, wanted) if member not in self._logins]
                discovery.check(missing)
                next_check = self._events.after(0.5)
                # A controller shows what the job waits for. With none, only this log can.
                if not host.settings.managed and next_notice.passed:
                    log(f"still waiting for {len(missing)} pods: {discovery.describe(missing[0])}")
                    next_notice = self._events.after(60)
        if not self._open:
            self.stop_admitting()

    def _claim(self, login: Login) -> None:
        member = login.hello.index
        if member in self._logins or not 0 < member < len(self._host.names):
            login.link.close()
            self._forget(login)
            return
        self._logins[member], self._members[login.link] = login, member
        login.link.send(Simple.CLAIM)
        self._events.follow(login.link, login.lines)

    def _forget(self, login: Login) -> None:
        self._members.pop(login.link, None)
        if self._discovery:
            self._discovery.forget(login)

    def send_peers(self) -> None:
        """Tells every member of all the others."""
        if self._host.settings.reused:
            self.tell(control.Attempt(self._host.settings.attempt))
        self.tell(control.Peers([(peer.member, *peer[2:]) for peer in self.peers()]))
        self._join()

    def _join(self) -> None:
        """A newcomer refuses ranks until it is ready, so until then our hostfile must not list it."""
        unready = {self._members.get(link) for link in self._newcomers}
        self._host.join([peer for peer in self.peers() if peer.member not in unready])

    def adjust(self, event: Event | None) -> bool:
        """Deals with workers that come or go after the start. False for any other event."""
        match event:
            case Login(link=link) if self._open:
                self._claim(event)
                self._newcomers.add(link)
                self.send_peers()
            case Login(link=link) | Message(Link() as link, Local.OPENED):
                link.close()
            case Message(Link() as link, Simple.READY) if link in self._newcomers:
                self._newcomers.remove(link)
                self._join()
                if self._open and self._host.settings.on_every_node:
                    link.send(Simple.RUN)
            case _ if self._shrunk(event) or self._dropped(event):
                self.send_peers()
            case _:
                return False
        return True

    def _may_leave(self, event: Event | None) -> bool:
        """Whether it is a worker's departure that the job survives."""
        survives = self._open and self._host.settings.survives_loss
        return survives and isinstance(event, Message) and event.body in _LEAVING

    def _dropped(self, event: Event | None) -> bool:
        if not (self._may_leave(event) and (member := self.sender(event))):
            return False
        login = self._logins.pop(member)
        login.link.close()
        self._forget(login)
        return True

    def _shrunk(self, event: Event | None) -> bool:
        """Lets the workers go that the job no longer wants."""
        if not (self._open and isinstance(event, Message) and isinstance(event.body, Resized)):
            return False
        for member in [member for member in self._logins if member >= event.body.members]:
            # It hangs up once it has heard.
            self._logins[member].link.send(Over(0))
            self._forget(self._logins.pop(member))
        return True

    def stop_admitting(self) -> None:
        self._open = False
        if self._discovery:
            self._discovery.stop()

    def await_ready(self) -> None:
        waiting, later = self.connected, list[Event]()
        deadline = self._events.after(_ANSWER_SECONDS + len(waiting) / 10)
        while waiting:
            if (event := self._events.next(deadline)) is None:
                lost = self._lost(min(waiting))
                raise AgentError(lost.message, lost.reason, lost.member)
            member, body = self.sender(event), event.body if isinstance(event, Message) else event
            if isinstance(body, Login | Resized) or self._may_leave(event):
                later.append(event)
            else:
                self._refuse_interruption(event)
            if member and body in (Simple.READY, *_LEAVING):
                waiting.discard(member)
        for event in later:
            self._events.put(event)

    def _refuse_interruption(self, event: Event | None) -> None:
        if found := self.interruption(Signal(signal.SIGTERM) if event == Signal(signal.SIGINT) else event):
            code = 1 if found.reason == reasons.PEER_LOST else 128 + signal.SIGTERM
            raise AgentError(found.message, found.reason, found.member, code)

    def sender(self, event: Event | None) -> int | None:
        return self._members.get(event.link) if isinstance(event, Message) else None

    def interruption(self, event: Event | None) -> Report | None:
        """A SIGTERM to any member, or a lost worker."""
        match event:
            case Signal(signal.SIGTERM):
                return self._host.termination(0)
            case Message(link, Simple.TERMINATING) if link in self._members:
                return self._host.termination(self._members[link])
            case Message(link, Local.CLOSED) if link in self._members:
                return self._lost(self._members.pop(link))
        return None

    def _lost(self, member: int) -> Report:
        message = f"the launcher lost its connection to {self._host.label(member)}"
        return Report(reasons.PEER_LOST, message, member)

    def tell(self, message: control.Message) -> None:
        # Once, since the list of peers is as long as the list of its readers.
        line = control.encode(message)
        for link in filter(None, self._members):
            link.send(line)

    def account(self, meanwhile: Callable[[Event], None]) -> dict[int, Usage]:
        """Asks every worker what it ran, and waits until each has answered or is lost."""
        self.tell(Simple.ACCOUNT)
        usage: dict[int, Usage] = {}
        deadline = self._events.after(_ANSWER_SECONDS)
        while len(usage) < len(self._members) or self.connected - usage.keys():
            match self._events.next(deadline):
                case None:
                    break
                case Message(link, Usage() as answer) if link in self._members:
                    usage[self._members[link]] = answer
                case event:
                    meanwhile(event)
        return usage

    def release(self, code: int) -> None:
        """Each worker hangs up once it has heard. Leaving before that would look like a lost launcher."""
        self.stop_admitting()
        self.tell(Over(code))
        deadline = self._events.after(5)
        while self._members and (event := self._events.next(deadline)):
            self.interruption(event)
