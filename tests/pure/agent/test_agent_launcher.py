"""The launcher's state machines, on a scripted clock."""

from signal import SIGKILL, SIGTERM
from types import SimpleNamespace

import pytest

from mpibootstrap.agent.control.worker_connections import WorkerConnections
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.process.events import Exited, Local, Message, Resized, Signal
from mpibootstrap.agent.roles.job_monitor import JobMonitor
from mpibootstrap.protocol.control import Drained, Fault, Finished, Over, Peers, Simple, Usage
from mpibootstrap.protocol.report import Report
from tests.support.scripted_agent import COMMAND_PID, ScriptedHost, ScriptedLink

DIED = Fault(Report("RankFailed", "rank 1 exited with code 3", 1, 1, 3), None)


class Launcher:
    def __init__(self, monkeypatch, nodes=2, present=None, **settings):
        self.host = ScriptedHost(monkeypatch, 0, nodes, **settings)
        self.events, present = self.host.events, present or nodes
        self.links = {member: self.worker(member, 0) for member in range(1, present)}
        search = SimpleNamespace(least=present, stop=lambda: None, forget=id, check=id)
        self.workers = WorkerConnections(self.host, search)

    def worker(self, member, at):
        usage = Usage([str(member)], True, False, True)
        answers = {Peers: Simple.READY, Simple.ACCOUNT: usage, Simple.DRAIN: Drained(True, True)}
        link = ScriptedLink(self.events, answers)
        self.events.at(at, link.login(member))
        return link

    def exits(self, at, code):
        self.events.at(at, Exited(COMMAND_PID, "mpirun", code))

    def run(self):
        self.workers.connect_all()
        self.workers.send_peers()
        self.workers.await_ready()
        code, self.report = JobMonitor(self.host, self.workers, self.host.start(), self.host.ranks).finish(id)
        return code, self.report.reason, pytest.approx(self.events.now, abs=0.21)


def test_a_worker_that_never_gets_ready_is_named(monkeypatch):
    launcher = Launcher(monkeypatch, 3)
    del launcher.links[2].answers[Peers]
    with pytest.raises(AgentError, match="lost its connection to j-2"):
        launcher.run()
    assert 25 <= launcher.events.now < 26


def test_a_second_pod_with_the_same_index_is_turned_away(monkeypatch):
    launcher = Launcher(monkeypatch, 3, present=2, min_nodes=2, max_nodes=3)
    twin = launcher.worker(1, 5)
    launcher.exits(9, 0)
    assert launcher.run() == (0, "Completed", 9)
    assert twin.messages == ["closed"]


def test_an_mpirun_that_outlives_a_dead_rank_is_killed_and_the_rank_is_blamed(monkeypatch):
    launcher = Launcher(monkeypatch)
    launcher.host.mpirun = True
    launcher.links[1].says(100, DIED)
    assert launcher.run() == (3, "RankFailed", 108)
    assert launcher.host.signals == [(108, "mpirun", SIGKILL)]
    assert "mpirun kept waiting" in launcher.report.message


@pytest.mark.parametrize(("end", "outcome"), [(129, (3, "RankFailed")), (131, (0, "Completed"))])
def test_a_fault_counts_against_a_zero_only_while_it_is_recent(monkeypatch, end, outcome):
    launcher = Launcher(monkeypatch)
    launcher.links[1].says(100, DIED)
    launcher.exits(end, 0)
    assert launcher.run() == (*outcome, end)


def test_a_worker_that_is_lost_as_the_command_exits_0_fails_the_job(monkeypatch):
    launcher = Launcher(monkeypatch)
    launcher.links[1].answers[Simple.ACCOUNT] = Local.CLOSED
    launcher.exits(10, 0)
    assert launcher.run() == (1, "PeerLost", 10)


def test_a_sigterm_after_the_commands_end_changes_nothing(monkeypatch):
    launcher = Launcher(monkeypatch)
    launcher.exits(10, 0)
    launcher.events.at(10, Signal(SIGTERM))
    assert launcher.run() == (0, "Completed", 10)


def test_after_sigterm_mpirun_is_left_alone_until_every_rank_has_ended(monkeypatch):
    launcher = Launcher(monkeypatch, grace_period=60)
    launcher.host.mpirun, launcher.host.ranks_until = True, 20
    del launcher.links[1].answers[Simple.DRAIN]
    launcher.events.at(10, Signal(SIGTERM))
    launcher.links[1].says(50, Drained(True, True))
    assert launcher.run()[:2] == (143, "Terminated")
    assert launcher.host.signals == [(pytest.approx(52, abs=0.21), "mpirun", SIGKILL)]


def test_a_lost_worker_cuts_the_grace_period_short(monkeypatch):
    launcher = Launcher(monkeypatch, grace_period=600)
    launcher.host.ranks_until = 10**6
    launcher.events.at(10, Signal(SIGTERM))
    launcher.links[1].says(20, Local.CLOSED)
    assert launcher.run() == (143, "Terminated", 25)


def test_on_every_node_the_first_cause_may_exit_last(monkeypatch):
    launcher = Launcher(monkeypatch, 4, launch="Torchrun")
    launcher.links[1].says(10, Finished(1, "RuntimeError: Connection closed by peer"))
    launcher.links[2].says(12, Finished(5, "ValueError"))
    assert launcher.run() == (5, "CommandFailed", 13)
    assert launcher.report.member == 2


def test_an_elastic_job_lists_a_newcomer_once_it_is_ready_and_outlives_a_worker(monkeypatch):
    launcher = Launcher(monkeypatch, 3, present=2, min_nodes=2, max_nodes=3, launch="Torchrun")
    newcomer = launcher.worker(2, 10)
    launcher.links[1].says(20, Local.CLOSED)
    launcher.exits(30, 0)
    assert launcher.run() == (0, "Completed", 30)
    assert launcher.host.hostfiles == [[0, 1], [0, 1], [0, 1, 2], [0, 2]]
    assert (10, Simple.RUN) in newcomer.sent


def test_a_resizable_job_lets_workers_go_but_does_not_outlive_one(monkeypatch):
    launcher = Launcher(monkeypatch, 3, min_nodes=3, max_nodes=3, resizable=True, rigid=True)
    launcher.events.at(10, Message(None, Resized(2)))
    launcher.links[2].says(11, Local.CLOSED)
    launcher.links[1].says(20, Local.CLOSED)
    assert launcher.run() == (1, "PeerLost", 25)
    assert launcher.report.member == 1 and launcher.links[2].sent[-1] == (10, Over(0))
