"""`run` and the Python API, on the local back end."""

import json
import re
import signal
import subprocess
import sys

import psutil
import pytest

import mpibootstrap
from tests.support import commands, machine
from tests.support.cluster import CLI
from tests.support.commands import REPO
from tests.support.terminal import Terminal

RUN = [CLI, "run", "--local", "--name", "job"]
SAVES_ON_TERM = "trap 'echo saved; exit 0' TERM; echo started; while :; do sleep 0.1; done"


@pytest.fixture(autouse=True)
def _programs():
    machine.require_local_jobs()


def test_output_and_exit_code_are_the_jobs_and_text_stays_text():
    text = "$(HOME) $$ $$(x) 'a\"\n"
    script = r'printf "%s|%s|\377\r\nlast words" "$0" "$GIVEN"; exit 7'
    command = [
        sys.executable,
        "-X",
        "importtime",
        *RUN,
        "--env",
        f"GIVEN={text}",
        "--",
        "sh",
        "-c",
        script,
        text,
    ]
    result = subprocess.run(command, capture_output=True, timeout=120)
    assert (result.returncode, result.stdout) == (7, f"{text}|{text}|".encode() + b"\xff\r\nlast words")
    said = result.stderr.decode()
    assert "job: Failed: CommandFailed (pod job-0" in said
    assert "last words" not in said and "\x1b" not in said
    assert not re.search(r"\| +(kubernetes|rich)$", said, re.M)


def test_with_an_output_format_stdout_holds_only_the_job():
    result = commands.run(*RUN, "--nodes", "2", "-o", "json", "--", "echo", "alone")
    assert json.loads(result.stdout)["status"]["phase"] == "Succeeded"
    assert "alone\n" in result.stderr
    assert "job: warning: 1 of 2 pods ran nothing" in result.stderr


def test_a_terminal_shows_live_progress_and_keeps_only_the_output():
    with Terminal(*RUN, "--nodes", "2", "--", "mpirun", "hostname") as terminal:
        assert terminal.wait() == 0
    assert re.search(rb"job: Starting: \d/2 hosts ready", terminal.raw)
    assert sorted(terminal.screen()) == ["job-0", "job-1", "job: Succeeded", "job: submitted"]
    assert terminal.raw.rfind(b"\x1b[?25h") > terminal.raw.rfind(b"\x1b[?25l"), "the cursor is back"


def test_ctrl_c_cancels_and_still_shows_the_last_output():
    with Terminal(*RUN, "--", "sh", "-c", SAVES_ON_TERM) as terminal:
        terminal.expect("started")
        processes = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.press_ctrl_c()
        assert terminal.wait() == 130
    assert terminal.screen()[-2:] == ["saved", "job: cancelled"]
    assert processes and psutil.wait_procs(processes, timeout=20)[1] == []


def test_a_second_ctrl_c_does_not_wait_out_the_grace_period(tmp_path):
    stubborn = "trap '' TERM; echo started; until [ -e $0 ]; do sleep 0.1; done"
    with Terminal(*RUN, "--", "sh", "-c", stubborn, tmp_path / "end") as terminal:
        terminal.expect("started")
        processes = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.press_ctrl_c()
        terminal.expect("Ctrl-C again")
        terminal.press_ctrl_c()
        assert terminal.process.wait(timeout=15) == 130
    (tmp_path / "end").touch()
    assert psutil.wait_procs(processes, timeout=45)[1] == []


@pytest.mark.parametrize(("ending", "code"), [("sigterm", 143), ("closed pipe", 141)])
def test_other_endings_cancel_too(ending, code):
    command = [*RUN, "--", "sh", "-c", "while :; do echo line; sleep 0.05; done"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "line\n"
            process.send_signal(signal.SIGTERM) if ending == "sigterm" else process.stdout.close()
            assert process.wait(60) == code
        finally:
            process.kill()
        assert process.stderr.read().endswith("job: cancelled\n")


def test_the_client_waits_lists_and_deletes():
    client = mpibootstrap.Client(local=True)
    job = mpibootstrap.parallel_job(["sh", "-c", SAVES_ON_TERM], name="job")
    assert client.submit(job) == "job"
    try:
        assert next(client.logs("job", follow=True)) == b"started\n"
        with pytest.raises(mpibootstrap.Timeout, match="still Running"):
            client.wait("job", timeout=0.1)
        with pytest.raises(mpibootstrap.InvalidJob, match="exists already"):
            client.submit(job)
        with pytest.raises(mpibootstrap.NotFound, match=r"Its pods are job-\[0-0\]"):
            client.logs("job", pod="5")
        assert {name: status.phase for name, status in client.list().items()} == {"job": "Running"}
    finally:
        client.delete("job")
    assert client.list() == {}


def test_the_python_in_the_docs_runs():
    page = (REPO / "docs/python-api.md").read_text()
    result = commands.run(sys.executable, "-c", "\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    assert f"This prints `{result.stdout.strip()}`." in page


def test_the_python_example_runs_locally():
    hosts = commands.run(sys.executable, REPO / "examples/submit.py").stdout.split()
    assert sorted(host[-2:] for host in hosts) == ["-0", "-1"]


def test_a_local_array_runs_its_tasks_in_turn_and_gives_the_highest_code():
    line = "echo $MPIBOOTSTRAP_ARRAY_INDEX; exit $((MPIBOOTSTRAP_ARRAY_INDEX % 3))"
    result = commands.run(
        machine.CLI, "run", "--local", "--array", "2-3", "--", "sh", "-c", line, check=False
    )
    assert (result.returncode, result.stdout) == (2, "2\n3\n"), result.stderr
