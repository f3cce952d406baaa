"""The wrapper from pip install, with no controller."""

import json
import os
import shutil
import signal
import sys
import tempfile

import pytest

from mpibootstrap.model import keys
from tests.support import commands, machine
from tests.support.machine import CLI, DESCRIBE, MISBEHAVE
from tests.support.world import placement, worlds


@pytest.fixture
def folder():
    machine.require_local_jobs()
    # Short, since it holds a socket.
    path = tempfile.mkdtemp(dir="/tmp")
    os.mkdir(f"{path}/keys")
    for name, text in keys.generate().items():
        with open(f"{path}/keys/{name}", "w") as file:
            file.write(text)
    yield path
    shutil.rmtree(path)


def on_hosts(folder, command, addresses=None, ip=None, **variables):
    addresses = addresses or {"a-0": "198.18.0.1", "a-1": "198.18.0.2"}
    variables = {"MPIBOOTSTRAP_HOSTS": "a-[0-1]", "MPIBOOTSTRAP_KEYS_DIR": f"{folder}/keys", **variables}
    plan = {
        "folder": folder,
        "addresses": addresses,
        "ip": ip or {},
        "command": command,
        "variables": variables,
    }
    return [sys.executable, str(commands.REPO / "tests/support/hosts.py"), json.dumps(plan)]


def outcome(command):
    result = commands.run(*command)
    *output, codes = result.stdout.splitlines()
    return json.loads(codes), "\n".join(output), result.stderr


def test_ipv6_only_hosts(folder):
    command = ["sh", "-c", f"ssh a-1 'echo $SSH_CONNECTION'; mpirun {' '.join(DESCRIBE)}"]
    codes, output, _ = outcome(on_hosts(folder, command, {"a-0": "fd00::1", "a-1": "fd00::2"}))
    assert codes == [0, 0]
    assert output.split()[0:3:2] == ["fd00::1", "fd00::2"]
    assert placement(worlds(output)[0]) == {"a-0": 1, "a-1": 1}


@pytest.mark.parametrize("flags", [[], ["--mca", "btl_tcp_if_exclude", "lo,dead0,dead1"]])
def test_a_second_interface_that_leads_nowhere_is_avoided(folder, flags):
    def dead_end(number):
        return [
            "link add dead0 up type veth peer name dead1",
            "link set dead1 up",
            f"address add 198.19.0.{number}/24 dev dead0",
        ]

    ip = {"a-0": dead_end(1), "a-1": dead_end(2)}
    codes, output, errors = outcome(on_hosts(folder, ["mpirun", *flags, *DESCRIBE], ip=ip))
    assert (codes, errors) == ([0, 0], "")
    (ranks,) = worlds(output)
    assert placement(ranks) == {"a-0": 1, "a-1": 1}
    assert {rank["environment"].get("OMPI_MCA_btl_tcp_if_include") for rank in ranks} == {
        None if flags else "eth0"
    }


def test_every_pod_ends_with_the_launchers_code(folder):
    codes, _, errors = outcome(on_hosts(folder, ["mpirun", *MISBEHAVE, "exit", "7"]))
    assert codes == [7, 7]
    assert "mpibootstrap: rank 1 exited with code 7 on a-1" in errors


def test_workers_end_when_the_launcher_dies(folder):
    codes, _, errors = outcome(on_hosts(folder, ["sh", "-c", "kill -KILL $PPID"]))
    assert codes == [-signal.SIGKILL, 1]
    assert "a-1 lost its connection to the launcher a-0" in errors


def test_signals_are_forwarded_and_orphans_reaped(folder):
    script = """
        orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!')
        while [ -e /proc/$orphan ]; do sleep 0.05; done
        trap 'echo got USR1; exit 9' USR1
        kill -USR1 $PPID
        while :; do sleep 0.05; done
    """
    assert outcome(on_hosts(folder, ["sh", "-c", script]))[:2] == ([9, 9], "got USR1")


@pytest.mark.parametrize(("hosts", "step"), [("a-0,nobody", "name"), ("a-0,198.18.0.9", "connect")])
def test_a_missing_peer_is_named_with_the_step(folder, hosts, step):
    alone = {"a-0": "198.18.0.1"}
    command = on_hosts(
        folder, ["echo", "ran"], alone, MPIBOOTSTRAP_HOSTS=hosts, MPIBOOTSTRAP_STARTUP_TIMEOUT="1"
    )
    codes, output, errors = outcome(command)
    assert (codes, output) == ([1], "")
    assert hosts.partition(",")[2] in errors and f"fails at the step '{step}'" in errors


def test_outside_any_job_it_just_runs_the_command():
    variables = ["env", "-i", "PATH=/usr/bin:/bin", "odd.name=1"]
    result = commands.run(*variables, CLI, "agent", "--", "env")
    assert result.stdout == "PATH=/usr/bin:/bin\nodd.name=1\n"


@pytest.mark.parametrize(
    ("content", "mode", "code", "words"),
    [
        (None, 0, 127, "was not found"),
        ("#!/bin/sh\n", 0o644, 126, "Permission denied"),
        ("#!/bin/sh\r\ntrue\r\n", 0o755, 127, "Windows line ends"),
        ("#!/no/such\n", 0o755, 127, "interpreter"),
        ("exit 5\n", 0o755, 5, ""),
    ],
)
def test_a_program_that_cannot_start_has_a_shells_code_and_a_reason(tmp_path, content, mode, code, words):
    program = tmp_path / "program"
    if content:
        program.write_bytes(content.encode())
        program.chmod(mode)
    result = commands.run(CLI, "agent", program, check=False)
    assert result.returncode == code and words in result.stderr


def test_missing_keys_name_the_fix(tmp_path):
    variables = ["MPIBOOTSTRAP_HOSTS=a,b", "MPIBOOTSTRAP_INDEX=0", f"MPIBOOTSTRAP_KEYS_DIR={tmp_path}"]
    result = commands.run("env", *variables, CLI, "agent", "true", check=False)
    assert result.returncode == 1 and "mpibootstrap keygen" in result.stderr
