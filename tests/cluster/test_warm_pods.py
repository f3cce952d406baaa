"""alloc and exec, as docs/warm-pods.md shows them."""

import hashlib
import os
import signal
import subprocess

import pytest

from tests.support import claims, machine, steps, world
from tests.support.cluster import CLI
from tests.support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("controller", "namespace")

HOLDS = "echo up $(hostname); exec sleep 987"
SAVES = "trap 'echo saved $(hostname); exit' TERM; echo up; while :; do sleep 0.1; done"
COUNT_SLEEPERS = "cat /proc/[0-9]*/comm 2>/dev/null | grep -x sleep | wc -l"


def test_an_edit_and_run_loop(cluster, new_claim, tmp_path):
    new_claim("team", claims.WORKSPACE)
    program = tmp_path / "ranks.py"
    program.write_text(steps.RANKS)
    flags = ["--nodes", "2", "--image", cluster.image("openmpi4"), "--name", "dev", "--upload", str(tmp_path)]
    assert cluster.cli("alloc", *flags, "--time", "30", "--env", "GIVEN=$(x)", check=True).stdout == "dev\n"

    def run(*command, **options):
        result = cluster.cli("exec", "dev", *command, **options)
        return result.returncode, result.stdout, result.stderr

    assert run("--", "mpirun", "python3", "ranks.py")[:2] == (0, "rank 0/2 dev-0 0\nrank 1/2 dev-1 0\n")
    assert run("--", "mpirun", "python3", "ranks.py", "abort")[0] == 5
    program.write_text("import socket; print('edited', socket.gethostname())")
    assert sorted(run("--", "srun", "python3", "ranks.py")[1].splitlines()) == [
        "edited dev-0",
        "edited dev-1",
    ]

    # More input than may be on its way at once, and flags on either side of the name.
    text = "0123456789\n" * 500_000
    script = 'sha256sum; echo "$GIVEN $MORE $SLURM_NNODES $0" >&2; exit 9'
    digest = hashlib.sha256(text.encode()).hexdigest()
    said = run("--no-upload", "--env", "MORE=é", "--", "sh", "-c", script, "a  'b'", input=text)
    assert said == (9, f"{digest}  -\n", "$(x) é 2 a  'b'\n")
    assert run("--no-upload", "--", "missing")[0] == 127

    def start(*command, **options):
        return cluster.popen("exec", "--no-upload", "dev", "--", *command, **options)

    # A signal passes input that the command never reads.
    with open("/dev/zero") as endless:
        client = start("sh", "-c", "trap 'exit 42' TERM; echo up; sleep 987 & wait", stdin=endless)
    machine.read_until(client, "up")
    client.send_signal(signal.SIGTERM)
    assert client.wait(60) == 42

    # A reader that is far behind gets all, though the client still writes after the command's end.
    client = start("sh", "-c", "head -c 400000 /dev/zero; touch /tmp/wrote", stdin=subprocess.PIPE)
    cluster.until(lambda: run("--no-upload", "--", "test", "-e", "/tmp/wrote")[0] == 0, "the output's end")
    for _ in range(2):
        print("late", file=client.stdin, flush=True)
        assert run("--no-upload", "--", "true")[0] == 0
    assert (len(client.communicate(timeout=60)[0]), client.returncode) == (400_000, 0)

    def sleepers():
        pods = ("dev-0", "dev-1")
        return [int(cluster.kubectl("exec", pod, "--", "sh", "-c", COUNT_SLEEPERS).stdout) for pod in pods]

    client = start("sh", "-c", f"ssh dev-1 '{HOLDS}' & mpirun sh -c '{HOLDS}'", stdin=subprocess.PIPE)
    machine.read_until(client, "up", 3)
    cluster.until(lambda: sleepers() == [1, 2], "the ranks to sleep")
    client.kill()
    cluster.until(lambda: sleepers() == [0, 0], "the dead client's processes to end")

    with Terminal(CLI, "exec", "dev") as terminal:
        terminal.expect(r"[#$] $")
        os.write(terminal._ours, b"stty size; sh -c 'echo sleeps$((1)); exec sleep 987'\n")
        terminal.expect(r"(?s)40 200.*sleeps1")
        terminal.press_ctrl_c()
        terminal.expect(r"(?s)sleeps1.*[#$] $")
        os.write(terminal._ours, b"echo made >result; exit 4\n")
        assert terminal.wait() == 4

    cluster.cli("fetch", "dev", check=True)
    assert (tmp_path / "result").read_text() == "made\n"

    client = start("mpirun", "sh", "-c", SAVES)
    machine.read_until(client, "up", 2)
    cluster.cli("delete", "dev", "--timeout", "0", check=True)
    assert sorted(client.stdout.read().splitlines()) == ["saved dev-0", "saved dev-1"]


def test_an_allocation_ends_at_its_time_limit_and_exec_explains_what_it_cannot_enter(cluster):
    image = cluster.image("busybox")
    cluster.cli("alloc", "--image", image, "--name", "brief", "--time", "0:01", "--detach", check=True)
    cluster.apply(world.job(world.template(image, ["true"]), nodes=1, runPolicy={"suspend": True}))
    for name, message in (
        ("job", "Job job is suspended"),
        ("typo", "There is no job 'typo'"),
    ):
        refused = cluster.cli("exec", name, "--", "true")
        assert refused.returncode == 1 and message in refused.stderr

    assert world.await_end(cluster, "brief")["failure"]["reason"] == "TimeLimit"
    assert (
        "brief has ended: the job reached its time limit of 00:00:01" in cluster.cli("exec", "brief").stderr
    )


def test_exec_fails_with_the_cause_when_a_pod_dies_under_its_command(cluster):
    """cgroup v2 kills every process of the container. Here the kernel is made to pick the agent."""
    flags = [
        "-N2",
        "--image",
        cluster.image("openmpi4"),
        "--name",
        "dev",
        "--memory",
        "250Mi",
        "--cpu",
        "500m",
    ]
    cluster.cli("alloc", *flags, check=True)
    hog = "echo 1000 >/proc/1/oom_score_adj; tail /dev/zero"
    done = cluster.cli("exec", "dev", "--", "sh", "-c", f"ssh dev-1 '{hog}'; true")
    assert done.returncode == 1
    assert "dev-1 was lost while the command ran. OutOfMemory (pod dev-1" in done.stderr
