"""A worker's state machine, on a scripted clock."""

from signal import SIGKILL, SIGTERM, SIGUSR1

import pytest

from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.process.events import Exited, Local, Message, Signal
from mpibootstrap.agent.roles.worker import Worker
from mpibootstrap.protocol.control import Drained, Fault, Finished, Hello, Over, Peers, Simple
from mpibootstrap.protocol.report import Report
from tests.support.scripted_agent import COMMAND_PID, ScriptedHost, ScriptedLink


def claimed(monkeypatch, at=1, **settings):
    host = ScriptedHost(monkeypatch, 1, **settings)
    launcher = ScriptedLink(host.events, {Hello: Simple.CLAIM})
    launcher.says(at, Local.OPENED)
    return host, launcher


def run(host):
    code, report = Worker(host).run()
    return code, report.reason, pytest.approx(host.events.now, abs=0.11)


def test_it_serves_until_it_is_released_however_late_the_launcher_comes(monkeypatch):
    host, launcher = claimed(monkeypatch, at=10**6)
    launcher.says(10**6 + 1, Peers([(0, "a", 1, 1, "u"), (1, "b", 1, 1, "u")]))
    launcher.says(10**6 + 2, Simple.ACCOUNT)
    launcher.says(10**6 + 3, Over(7))
    assert run(host) == (0, "Released", 10**6 + 3)
    assert launcher.messages[1:] == [Simple.READY, host.usage(), "closed"]
    assert host.hostfiles == [[0, 1]]


def test_with_no_controller_it_shares_the_jobs_code_and_has_a_deadline(monkeypatch):
    host, launcher = claimed(monkeypatch, at=899, managed=False)
    launcher.says(5000, Over(7))
    assert run(host) == (7, "Released", 5000)
    host, _ = claimed(monkeypatch, at=901, managed=False)
    with pytest.raises(AgentError, match="j-0 did not log in within 900 s"):
        run(host)
    assert host.events.now == 900


def test_only_its_own_launcher_is_obeyed(monkeypatch):
    host, launcher = claimed(monkeypatch)
    stranger = ScriptedLink(host.events)
    for body in (Local.OPENED, Simple.CLAIM, Over(0), Local.CLOSED):
        stranger.says(2, body)
    launcher.says(9, Local.CLOSED)
    assert run(host) == (1, "LauncherLost", 9)
    assert set(stranger.messages) == {"closed"}


def test_after_sigterm_it_reports_when_its_ranks_are_gone_and_never_exits_0(monkeypatch):
    host, launcher = claimed(monkeypatch)
    host.events.at(10, Signal(SIGTERM))
    host.ranks_until = 17
    launcher.says(20, Over(0))
    assert run(host) == (143, "Terminated", 20)
    assert launcher.sent[1:3] == [
        (10, Simple.TERMINATING),
        (pytest.approx(17, abs=0.11), Drained(True, True)),
    ]


def test_a_drain_ends_after_the_grace_period_if_the_launcher_says_no_more(monkeypatch):
    host, launcher = claimed(monkeypatch, grace_period=30)
    launcher.says(10, Simple.DRAIN)
    launcher.says(40, Simple.DRAIN)
    assert run(host) == (143, "Terminated", 10 + 30 + 20)


def test_an_elastic_worker_leaves_at_once_and_takes_torchrun_with_it(monkeypatch):
    host, _ = claimed(monkeypatch, min_nodes=1, max_nodes=2)
    host.mpirun = True
    host.events.at(10, Signal(SIGTERM))
    assert run(host) == (143, "Terminated", 10)
    assert host.signals == [(10, "mpirun", SIGKILL)]


def test_its_commands_end_and_its_faults_reach_the_launcher_before_its_usage(monkeypatch):
    host, launcher = claimed(monkeypatch, launch="EveryNode")
    launcher.says(2, Simple.RUN)
    host.events.at(3, Signal(SIGUSR1))
    host.events.at(4, Exited(COMMAND_PID, "python", 3))
    launcher.says(5, Simple.ACCOUNT)
    host.events.at(5, Message(None, Fault(Report("RankFailed"), None)))
    launcher.says(6, Over(3))
    run(host)
    fault = Fault(Report("RankFailed", member=1), None)
    assert launcher.messages[1:4] == [Finished(3, "last line"), fault, host.usage()]
    assert host.signals == [(3, "command", SIGUSR1)]
