"""Chains of batch jobs, and a job that requeues itself."""

import re

import pytest

from tests.support import claims, world
from tests.support.claims import run_in

pytestmark = pytest.mark.usefixtures("controller", "namespace")


@pytest.fixture
def sbatch(cluster, tmp_path):
    def submit(name, line, *flags):
        words = ["--image", cluster.image("openmpi4"), "--site", "none", "--parsable", "-J", name, *flags]
        return run_in(cluster, tmp_path, "sbatch", *words, "--wrap", line).stdout.strip()

    return submit


def test_a_chain_runs_in_order_with_the_client_gone(cluster, new_claim, sbatch, tmp_path):
    new_claim("team", claims.WORKSPACE)
    first = sbatch("prepare", "echo prepared > input", "--hold")
    solve = sbatch("solve", "srun -l cat input | sort > solved", "-N2", f"--dependency=afterok:{first}")
    rescue = sbatch("rescue", "touch rescued", f"--dependency=afternotok:{first}")
    after_rescue = sbatch("late", "touch late", f"--dependency=afterany:{rescue}")
    again = sbatch("solve", "wc -l < solved > summary", "--dependency=singleton")
    cluster.until(
        lambda: f"Waiting for job solve-{solve} to end" in cluster.cli("status", again).stdout, "a reason"
    )
    assert not cluster.items("pods", "mpibootstrap.dev/member")

    queue = cluster.cli(
        "squeue", "--me", "-h", "-j", f"{first},{solve}", "-o", "%i %j %t %M %D %R", check=True
    )
    assert sorted(queue.stdout.splitlines()) == sorted(
        [f"{first} prepare PD 0:00 1 (JobHeldUser)", f"{solve} solve PD 0:00 2 (Dependency)"]
    )
    awaited = cluster.cli("squeue", "-hp", "default", "-j", f"{first},{solve}", "-o", "%E", check=True)
    assert sorted(awaited.stdout.split()) == ["(null)", f"afterok:{first}(unfulfilled)"]
    waiting = cluster.cli("squeue", "--start", "-ho", "%j", "--sort=-j", "-n", "solve,prepare", check=True)
    assert waiting.stdout.split() == ["solve", "solve", "prepare"]

    cluster.cli("resume", first, check=True)
    cluster.cli("wait", first, check=True)
    cluster.cli("delete", first, check=True)
    cluster.cli("wait", again, check=True)
    run_in(cluster, tmp_path, "fetch", again)
    assert [(tmp_path / name).read_text() for name in ("solved", "summary")] == [
        "0: prepared\n1: prepared\n",
        "2\n",
    ]
    assert not (tmp_path / "rescued").exists() and not (tmp_path / "late").exists()
    never = cluster.get("pjob", f"rescue-{rescue}")["status"]
    assert never["phase"] == "Pending" and f"prepare-{first} to fail, and that succeeded" in never["message"]

    assert cluster.cli("scancel", "123").returncode == cluster.cli("squeue", "-j", "123").returncode == 1
    cluster.cli("scancel", "--name", "rescue", check=True)
    cluster.cli("wait", after_rescue, check=True)
    form = "--format=JobID,State,ExitCode,NodeList,MaxRSS"
    history = cluster.cli("sacct", "-nP", "-j", f"{solve},{rescue}", form, check=True).stdout
    assert re.search(rf"{solve}\|COMPLETED\|0:0\|solve-{solve}-\[0-1\]\|\d+K\n", history)
    assert f"{rescue}|CANCELLED|0:0|None assigned|\n" in history
    assert cluster.cli("sacct", "-nPo", "JobID", "-N", f"solve-{solve}-[1-5]").stdout == f"{solve}\n"
    assert cluster.cli("sacct", "-nA", "other", check=True).stdout == ""
    flags = ["--image", cluster.image("openmpi4"), "--upload", str(tmp_path), "-d", f"afterok:{rescue}"]
    run = cluster.cli("run", *flags, "--", "true")
    assert run.returncode == 1 and "DependencyNeverSatisfied" in run.stderr


def test_a_job_starts_once_its_dependencies_are_removed(cluster, new_claim, sbatch):
    new_claim("team", claims.WORKSPACE)
    first = sbatch("first", "true", "--hold")
    second = sbatch("second", "true", f"--dependency=afterok:{first}")
    cluster.cli("scancel", first, check=True)
    never = f"Reason=DependencyNeverSatisfied Dependency=afterok:{first}(failed)"
    cluster.until(lambda: never in cluster.cli("scontrol", "show", "job", second).stdout, "the reason")
    other = cluster.cli("scontrol", "update", f"JobId={second}", f"Dependency=afterany:{first}")
    assert other.returncode and "can only be removed" in other.stderr
    cluster.cli("scontrol", "update", f"JobId={second}", "Dependency=", check=True)
    cluster.cli("wait", second, check=True)


def test_copies_are_refused_for_a_chain(cluster, sbatch):
    with pytest.raises(AssertionError, match="would not see what the earlier jobs wrote"):
        sbatch("second", "true", "--dependency=singleton")


def test_a_job_that_requeues_itself_twice_finishes(cluster, new_claim, sbatch, tmp_path):
    new_claim("team", claims.WORKSPACE)
    script = """
        echo "run ${SLURM_RESTART_COUNT:-0}" >> runs
        case ${SLURM_RESTART_COUNT:-0} in
          0) scontrol requeue $SLURM_JOB_ID ;;
          1) srun sh -c '[ $SLURM_PROCID = 0 ] || scontrol requeue $SLURM_JOB_ID; sleep 3600' ;;
        esac
    """
    number = sbatch("long", script, "-N2")
    status = world.await_end(cluster, f"long-{number}")
    assert (status["phase"], status["attempt"], status["restarts"]) == ("Succeeded", 2, 0)
    assert re.search(r"Attempt: +2\n.*Attempt 1 ended: +Requeued", cluster.cli("status", number).stdout, re.S)
    run_in(cluster, tmp_path, "fetch", number)
    assert (tmp_path / "runs").read_text() == "run 0\nrun 1\nrun 2\n"


def test_a_script_that_submits_needs_an_account_and_our_client(cluster, new_claim, tmp_path):
    new_claim("team", claims.WORKSPACE)
    image, line = cluster.image("busybox"), ["--wait", "--wrap", "echo began; sbatch next.sh"]

    def said(pod):
        done = run_in(
            cluster, tmp_path, *claims.sbatch_flags(tmp_path / "site.yaml", image, pod), *line, check=False
        )
        assert done.returncode and "began" not in done.stdout
        return done.stdout + done.stderr

    assert "has the serviceAccountName of an account that may create jobs" in said({})
    cluster.kubectl("create", "serviceaccount", "chain")
    assert "service account chain may not create any" in said({"serviceAccountName": "chain"})
    account = f"--serviceaccount={cluster.get('pvc', 'team')['metadata']['namespace']}:chain"
    cluster.kubectl("create", "rolebinding", "chain", "--clusterrole=edit", account)
    assert "needs mpibootstrap in its image" in said({"serviceAccountName": "chain"})


def test_the_tasks_of_pbs_arrays_have_their_variables_and_files(cluster, new_claim, tmp_path):
    new_claim("team", claims.WORKSPACE)
    sbatch = claims.sbatch_flags(tmp_path / "site.yaml", cluster.image("busybox"))
    for directive, variable, name in (
        ("-J 2-4:2", "PBS_ARRAY_INDEX", "pro.o{}.4"),
        ("-t 4", "PBS_ARRAYID", "torque.o{}-4"),
    ):
        script = (
            f"#!/bin/sh\n#PBS {directive} -j oe -N {name.partition('.')[0]}\necho ${variable} $PBS_JOBID\n"
        )
        number = run_in(cluster, tmp_path, *sbatch, "--wait", "--parsable", input=script).stdout.strip()
        assert (tmp_path / name.format(number)).read_text() == f"4 {number}[4].mpibootstrap\n"
