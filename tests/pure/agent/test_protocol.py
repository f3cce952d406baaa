"""The two formats that a controller and an agent of different releases share."""

import json
import random

import pytest

from mpibootstrap.protocol import hostlist, report, settings
from mpibootstrap.protocol.report import Report


def test_settings_of_format_1_keep_their_meaning():
    read = settings.decode('{"version":1,"hosts":"j-[0-3]","index":2,"slots":null,"added_later":true}')
    assert read._asdict() == {
        "hosts": "j-[0-3]",
        "index": 2,
        "service": "",
        "launcher_runs_ranks": True,
        "slots": None,
        "claimed": "",
        "pod_variables": None,
        "cpus": None,
        "port": 2222,
        "port_count": 1,
        "pinned": True,
        "startup_timeout": 900,
        "grace_period": 30,
        "strict_placement": False,
        "attempt": 0,
        "managed": True,
        "launch": "Command",
        "master_port": 29500,
        "backend": "",
        "min_nodes": 0,
        "max_nodes": 0,
        "max_restarts": 0,
        "resizable": False,
        "rigid": False,
        "worker_line": "",
        "probed_ports": (),
        "hydra_hostfile": False,
        "bare_discovery": False,
        "expects_mpirun": False,
        **dict.fromkeys(("setup", "log_file", "labels_file"), ""),
        **dict.fromkeys(("time_limit", "stall_timeout", "deadline"), 0),
        **dict.fromkeys(("followed", "summary", "reused"), False),
        "keys_dir": "/etc/mpibootstrap/keys",
        "addresses_file": "/etc/mpibootstrap/keys/addresses",
        "run_dir": "/run/mpibootstrap",
        "hostfile": "/etc/mpi/hostfile",
        "report_file": "/dev/termination-log",
    }
    assert settings.decode(settings.encode(read)) == read


def test_settings_of_a_later_format_name_the_fix():
    with pytest.raises(ValueError, match="source: Inject"):
        settings.decode('{"version":3,"hosts":"a","index":0}')


def test_settings_that_an_older_agent_would_skip_are_in_a_format_that_it_refuses():
    plain = settings.Settings("a", 0, summary=True, followed=True, log_file="f")
    assert json.loads(settings.encode(plain))["version"] == 1
    for given in ({"setup": "make"}, {"time_limit": 1}, {"stall_timeout": 1}):
        text = settings.encode(plain._replace(**given))
        assert (json.loads(text)["version"], settings.decode(text)) == (2, plain._replace(**given))


@pytest.mark.parametrize("seed", range(20))
def test_any_report_fits_and_keeps_the_last_line(seed):
    chance = random.Random(seed)

    def noise():
        return "".join(chance.choices('a \n"\\é😀\x1b\x00\udc80', k=chance.choice([0, 50, 5000])))

    text = report.encode(
        Report("RankFailed", noise(), 3, 7, 1, None, noise() + "\nlast words", noise()[:100])
    )
    read = report.decode(text)
    assert len(text.encode()) < 2048
    assert (read.reason, read.member, read.rank, read.exit_code) == ("RankFailed", 3, 7, 1)
    assert read.output.endswith("last words")


@pytest.mark.parametrize("text", ["", "a log line", "[" * 4000, "[1]", '{"version":1,"reason":"a b"}'])
def test_what_is_no_report(text):
    assert report.decode(text) is None


def test_a_forged_report_is_tamed():
    forged = {"version": 1, "reason": "X", "message": "\x1b[2Jhi", "member": -1, "rank": "0", "output": [1]}
    assert report.decode(json.dumps(forged)) == Report("X", "hi")


def test_host_ranges_keep_their_padding():
    assert hostlist.expand("head, n[08-10].x") == ["head", "n08.x", "n09.x", "n10.x"]


@pytest.mark.parametrize("text", ["", "a,a", "n[3-1]", "a;b", "$(x)", "*", "-x", "n[0-1][0-1]"])
def test_bad_host_lists(text):
    with pytest.raises(ValueError):
        hostlist.expand(text)
