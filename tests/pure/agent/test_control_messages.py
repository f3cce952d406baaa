"""The lines between a launcher and its workers are those of 0.1.0, whose agent may be in either's image."""

import json
from collections import defaultdict
from types import SimpleNamespace

import pytest

from mpibootstrap.agent.control.discovery import Discovery
from mpibootstrap.agent.control.login import LoginFailure
from mpibootstrap.agent.process.events import Link, Login
from mpibootstrap.protocol import control
from mpibootstrap.protocol.report import Report

HELLO = {
    "kind": "hello",
    "version": 1,
    "job": ["j-[0-1]", "j"],
    "index": 1,
    "slots": 2,
    "user": "u",
    "preload": None,
}
REPORT = ["RankFailed", "rank 1 died", 1, 1, 3, None, "", ""]
USAGE = {"ranks": ["1"], "ran_commands": True, "out_of_memory": False, "has_mpi": True}
RELEASED = [
    (HELLO, control.Hello(["j-[0-1]", "j"], 1, 2, "u", None)),
    (
        {"kind": "peers", "peers": [[0, "10.0.0.1", 2222, 2, "u"]]},
        control.Peers([[0, "10.0.0.1", 2222, 2, "u"]]),
    ),
    ({"kind": "fault", "report": REPORT, "step": 7}, control.Fault(Report(*REPORT), 7)),
    ({"kind": "finished", "code": 0, "output": "x", "refusal": None}, control.Finished(0, "x")),
    (
        {"kind": "finished", "code": 1, "output": "", "refusal": REPORT},
        control.Finished(1, "", Report(*REPORT)),
    ),
    ({"kind": "drained", "done": True, "found_ranks": False}, control.Drained(True, False)),
    ({"kind": "usage", "usage": USAGE, "exits": [[1, 3]]}, control.Usage(**USAGE, exits=[[1, 3]])),
    ({"kind": "over", "code": 3}, control.Over(3)),
    *(
        ({"kind": kind}, control.Simple[kind.upper()])
        for kind in ("claim", "run", "drain", "account", "ready", "terminating")
    ),
]


@pytest.mark.parametrize(("fields", "message"), RELEASED)
def test_each_message_is_written_and_read_as_released(fields, message):
    assert json.loads(control.encode(message)) == fields
    assert repr(control.decode(json.dumps({**fields, "later": 1}).encode())) == repr(message)


def test_a_released_worker_sends_no_exits():
    assert control.decode(json.dumps({"kind": "usage", "usage": USAGE}).encode()) == control.Usage(**USAGE)


def test_a_greeting_can_be_found_by_its_start():
    assert control.encode(RELEASED[0][1]).startswith(b'{"kind": "hello"')


def test_a_later_kind_is_ignored_and_another_version_is_refused():
    assert control.decode(b'{"kind": "later"}') is None
    with pytest.raises(ValueError, match="another release"):
        control.decode(json.dumps({"kind": "hello", "version": 2}).encode())
    for line in (b"[]", b'{"kind": "over"}', b"text"):
        with pytest.raises(ValueError):
            control.decode(line)


def test_a_worker_of_another_job_is_refused():
    host = SimpleNamespace(settings=SimpleNamespace(hosts="k-0", service="k"))
    login = Login("10.0.0.2", 2222, "10.0.0.1", RELEASED[0][1], Link(print, lambda: None), ())
    with pytest.raises(LoginFailure, match="another list of hosts"):
        Discovery._accept(SimpleNamespace(_host=host, _held=defaultdict(set)), login)
