"""Arrays and Slurm's commands on real pods."""

import re
import shutil

import pytest

from mpibootstrap import Client, parallel_job
from tests.support import claims
from tests.support.cluster import CLI
from tests.support.commands import REPO
from tests.support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("controller", "namespace")

# What Slurm 22.05 gave for the example.
SUMMARY = (
    "10 intervals on 2 nodes: 3.14242599\n"
    "100 intervals on 2 nodes: 3.14160099\n"
    "1000 intervals on 2 nodes: 3.14159274\n"
)


@pytest.fixture
def shell(cluster, new_claim, tmp_path):
    """Runs a line in tmp_path/work, with Slurm's commands on the PATH and a site file."""
    new_claim("team", claims.WORKSPACE)
    for folder in ("work", "mpibootstrap"):
        (tmp_path / folder).mkdir()
    claims.sbatch_flags(tmp_path / "mpibootstrap/site.yaml", cluster.image("openmpi4"))
    cluster.cli("link", str(tmp_path / "bin"), check=True)
    variables = [f"PATH={tmp_path}/bin:{CLI.parent}:/usr/bin:/bin", f"XDG_CONFIG_HOME={tmp_path}"]

    def run(line, check=True):
        done = cluster.run("env", "-C", tmp_path / "work", *variables, "bash", "-ec", line, check=check)
        return done.stdout.strip() if check else done

    run.words = ["env", "-C", tmp_path / "work", *variables]
    return run


@pytest.mark.disruptive
def test_the_example_chain_outlives_its_client_the_controller_and_a_worker(
    cluster, controller, shell, tmp_path
):
    work = shutil.copytree(REPO / "examples/batch/sweep", tmp_path / "work", dirs_exist_ok=True)
    # The first attempt of task 2 stays until it is evicted.
    with (work / "solve.sh").open("a") as script:
        script.write('[ "$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT" != 2 ] || sleep 3600\n')
    last = shell("bash submit.sh")

    def second_task():
        found = cluster.items("pjob", "mpibootstrap.dev/array-index=2")
        return found and found[0].get("status", {}).get("phase") == "Running" and found[0]["metadata"]["name"]

    worker = cluster.until(second_task, "task 2 to run") + "-1"
    for pod in controller.pods():
        cluster.kubectl("delete", "pod", pod["metadata"]["name"], "-n", controller.namespace, "--wait=false")
    (namespace,) = {each["metadata"]["namespace"] for each in cluster.items("pjob")}
    eviction = f'{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{worker}"}}}}'
    path = f"/api/v1/namespaces/{namespace}/pods/{worker}/eviction"
    cluster.kubectl("create", "--raw", path, "-f", "-", input=eviction)

    shell(f"mpibootstrap wait {last}; mpibootstrap fetch {last}")
    assert (work / "summary.txt").read_text() == SUMMARY
    history = shell("sacct -nP -o JobID,State,Restarts --name solve.sh")
    assert re.sub(r"\d{8}", "ID", history).split() == [
        "ID_1|COMPLETED|0",
        "ID_2|COMPLETED|1",
        "ID_3|COMPLETED|0",
    ]


def test_tasks_are_listed_cancelled_and_awaited_one_by_one(cluster, shell, tmp_path):
    line = "echo task $SLURM_ARRAY_TASK_ID; exit $((SLURM_ARRAY_TASK_ID == 2 ? 7 : 0))"
    first = shell(f"sbatch --parsable -H -J a -a 1-6%1 --wrap '{line}'")
    line = f"cat slurm-{first}_$SLURM_ARRAY_TASK_ID.out"
    second = shell(f"sbatch --parsable -a 1-3 -d aftercorr:{first} -o b.%a --wrap '{line}'")
    third = shell(f"sbatch --parsable -d afternotok:{first}_2 -o rescue --wrap 'echo rescued'")
    assert shell(f"squeue -h -j {first} -o '%i %t %D %r'") == f"{first}_[1-6%1] PD 1 JobHeldUser"
    assert not cluster.items("pods", "mpibootstrap.dev/member")

    shell(f"scancel '{first}_[4-5]'; mpibootstrap cancel {first}_6")
    shell(f"scontrol update JobId={first} ArrayTaskThrottle=2; scontrol release {first}")
    assert shell(f"mpibootstrap logs -f {first}_3") == "task 3"
    ended = shell(f"mpibootstrap wait {first}", check=False)
    assert ended.returncode == 7 and "task 2: " in ended.stderr
    assert shell(f"mpibootstrap logs {first}") == "task 1\ntask 2\ntask 3"
    states = shell(f"sacct -nP -j {first} -o JobID,State,ExitCode").replace(first, "").split()
    assert sorted(states) == [
        "_1|COMPLETED|0:0",
        "_2|FAILED|7:0",
        "_3|COMPLETED|0:0",
        *(f"_{n}|CANCELLED|0:0" for n in (4, 5, 6)),
    ]
    assert f"JobId={int(first) + 2} ArrayJobId={first} ArrayTaskId=2 JobName=a" in shell(
        f"scontrol show job {int(first) + 2}"
    )
    assert [len(shell(f"mpibootstrap list {given}").splitlines()) for given in ("", first)] == [4, 5]

    shell(f"mpibootstrap wait {third} {second}_1 {second}_3; mpibootstrap delete {first}")
    assert not cluster.items("pjob", f"mpibootstrap.dev/array=a-{first}")
    assert shell(f"squeue -h -j {second} -o '%i %r'") == f"{second}_[2] DependencyNeverSatisfied"
    shell(f"mpibootstrap fetch {second}_1")
    files = {path.name: path.read_text() for path in (tmp_path / "work").glob("[br]*")}
    assert files == {"b.1": "task 1\n", "b.3": "task 3\n", "rescue": "rescued\n"}


def test_run_and_the_client_have_arrays_and_dependencies(cluster):
    image, client, line = cluster.image("busybox"), Client(), ["sh", "-c", "echo $MPIBOOTSTRAP_ARRAY_INDEX"]
    done = cluster.cli("run", "--site", "none", "--image", image, "--name", "a", "-a", "3,5", "--", *line)
    assert (done.returncode, done.stdout) == (0, "3\n5\n"), done.stderr
    name = client.submit(parallel_job(line, image=image, array=[5]), dependency="aftercorr:a")
    assert client.wait(name).array.succeeded == "5" and b"".join(client.logs(f"{name}_5")) == b"5\n"
    flags = ["--site", "none", "--image", image, "--name", "big", "-a", "0-999%1"]
    with Terminal(CLI, "run", *flags, "--", "sh", "-c", "echo begun; exec sleep 3600") as terminal:
        terminal.expect("begun")
        terminal.press_ctrl_c()
        assert terminal.wait() == 130 and b"task 5:" not in terminal.raw
    assert "Name a task, such as a-3" in cluster.cli("exec", "a", "--", "true").stderr


def test_srun_salloc_and_sinfo(cluster, shell, tmp_path):
    assert shell("sinfo -h -o '%P %D %N'") == "test* 2 node[1-2]"
    done = shell("srun -N2 -l sh -c 'echo $SLURM_NODEID; touch made.$SLURM_PROCID; exit 3'", check=False)
    assert (done.returncode, sorted(done.stdout.splitlines())) == (3, ["0: 0", "1: 1"]), done.stderr
    assert sorted(path.name for path in (tmp_path / "work").glob("made.*")) == ["made.0", "made.1"]

    with Terminal(*shell.words, "salloc", "-N2", "-J", "mine") as terminal:
        terminal.expect(r"Granted job allocation \d+")
        terminal.type("srun -w $(scontrol show hostnames | tail -1) --pty bash\n")
        terminal.type("echo on $(hostname) with $(tty)\n")
        terminal.expect(r"on mine-\d+-1 with /dev/pts/")
        number = shell("squeue -h -o %i")
        assert shell(f"srun --jobid {number} -n2 printenv SLURM_JOB_NAME") == "mine\nmine"
    # Its client was killed.
    cluster.until(lambda: not shell("squeue -h"), "the allocation to end")


def test_a_job_is_signalled_and_requeued_from_outside_and_cancels_itself(cluster, shell):
    script = """
        [ -z "$SLURM_RESTART_COUNT" ] || { scancel $SLURM_JOB_ID; exit; }
        trap "echo caught" USR1; echo ready
        while sleep 0.1; do :; done
    """
    number = shell(f"sbatch --parsable --wrap '{script}'")
    for said, then in (("ready", "scancel -b -s USR1"), ("caught", "scontrol requeue")):
        cluster.until(lambda said=said: said in shell(f"mpibootstrap logs {number}", False).stdout, said)
        shell(f"{then} {number}")
    assert shell(f"mpibootstrap wait {number}", check=False).returncode
    assert shell(f"sacct -nP -j {number} -o State,Restarts") == "CANCELLED|1"


def test_link_never_covers_a_real_slurm(cluster, tmp_path):
    (tmp_path / "squeue").write_text("#!/bin/sh\n")
    done = cluster.run("env", f"PATH={tmp_path}", CLI, "link", tmp_path / "bin", check=False)
    assert done.returncode == 1 and "real Slurm" in done.stderr and not (tmp_path / "bin").exists()
