"""restartMode: InPlace on real pods."""

import re

import pytest

from tests.support import claims, functions, held, world

pytestmark = pytest.mark.usefixtures("controller", "namespace")


def uids(job):
    return {name: pod["metadata"]["uid"] for name, pod in job.pods().items()}


def test_a_failure_keeps_the_pods_and_a_lost_pod_is_replaced_alone(cluster):
    job = held.submit(cluster, "job", hold=3, nodes=3, restartMode="InPlace", backoffLimit=1).running()
    first = uids(job)
    # It has left the rank's session, as a server that a program starts would.
    cluster.kubectl("exec", "job-0", "--", "ssh", "job-1", "setsid sleep 12345 >/dev/null 2>&1 </dev/null &")
    find = "grep -l '{}' /proc/[0-9]*/cmdline | cut -d/ -f3"
    cluster.kubectl(
        "exec", "job-1", "--", "sh", "-c", f"kill -9 $({find.format('of .OMPI_COMM')}) || true", check=False
    )
    status = job.running(attempt=1).status()
    assert (uids(job), status["restarts"], status["failure"]["pod"]) == (first, 1, "job-1")
    assert not cluster.kubectl("exec", "job-1", "--", "sh", "-c", find.format("1234[5]")).stdout

    for attempt, lost in ((2, "job-2"), (3, "job-0")):
        before = uids(job)
        cluster.kubectl("delete", "pod", lost, "--wait=false")
        job.running(attempt) if attempt < 3 else job.succeeded(attempt)
        assert [name for name, uid in uids(job).items() if uid != before[name]] == [lost]
    assert job.status()["disruptions"] == 2
    job.at_rest()


def test_run_shows_every_attempt_and_repeated_failure_gets_new_pods(cluster):
    line = "mpirun sh -c 'touch /tmp/ran.$MPIBOOTSTRAP_ATTEMPT; [ $RANK = 0 ] || echo /tmp/ran.*'; exit 7"
    flags = ["--name", "job", "-N2", "--restart-mode", "InPlace", "--max-restarts", "3", "--site", "none"]
    done = cluster.cli("run", *flags, "--image", cluster.image("openmpi4"), "--", "sh", "-c", line)
    seen = [re.findall(r"\d", each) for each in done.stdout.splitlines()]
    assert (done.returncode, seen) == (7, [["0"], ["0", "1"], ["2"], ["2", "3"]]), done.stderr
    assert "missing" not in done.stderr
    assert cluster.cli("logs", "job", "--rank", "1").stdout == "/tmp/ran.2 /tmp/ran.3\n"
    assert cluster.cli("logs", "job").stdout == "/tmp/ran.2 /tmp/ran.3\n"
    cluster.until(lambda: cluster.get("pjob", "job")["status"]["ready"] == "0/2", "the pods to stop")
    assert cluster.cli("logs", "job").stdout == "/tmp/ran.2 /tmp/ran.3\n"


def test_a_job_that_succeeded_at_its_second_attempt_has_its_ranks_lines_and_no_failure(cluster):
    line = "mpirun sh -c 'echo $(hostname) in $MPIBOOTSTRAP_ATTEMPT'; [ $MPIBOOTSTRAP_ATTEMPT = 1 ]"
    flags = ["--name", "job", "-N2", "--restart-mode", "InPlace", "--max-restarts", "1", "--site", "none"]
    cluster.cli("run", *flags, "--image", cluster.image("openmpi4"), "--", "sh", "-c", line, check=True)
    for flag in ("--rank", "--pod"):
        assert cluster.cli("logs", "job", flag, "1").stdout == "job-1 in 1\n"
    assert "Job job has ended: Completed." in cluster.cli("top", "job").stderr


def test_a_stalled_attempt_of_every_node_runs_again(cluster):
    line = 'echo "$MPIBOOTSTRAP_INDEX in $MPIBOOTSTRAP_ATTEMPT"; [ $MPIBOOTSTRAP_ATTEMPT = 1 ] || sleep 3600'
    policy = {"restartMode": "InPlace", "backoffLimit": 1, "stallTimeoutSeconds": 3}
    template = world.template(
        cluster.image("busybox"), ["sh", "-c", line], {"terminationGracePeriodSeconds": 2}
    )
    status = held.Job(cluster, world.job(template, "job", launch="EveryNode", runPolicy=policy)).phase(
        "Succeeded"
    )
    assert (status["attempt"], status["podsAttempt"], status["failure"]["reason"]) == (1, 0, "Stalled")
    assert cluster.cli("logs", "job", "--pod", "1").stdout == "1 in 0\n1 in 1\n"


# The second container is stopped while it waits for the controller, or while it still runs the setup.
@pytest.mark.parametrize("setup", [[], ["--setup", "mkdir /run/mpibootstrap/once 2>/dev/null || sleep 3600"]])
def test_the_last_attempts_log_outlasts_the_next_container(cluster, new_claim, tmp_path, setup):
    new_claim("team", claims.WORKSPACE)
    flags = ["--name", "job", "-N2", "--restart-mode", "InPlace", "--site", "none", *setup]
    flags += ["--upload", str(tmp_path)]
    line = ["sh", "-c", "mpirun hostname | sort; exit 5"]
    assert cluster.cli("run", *flags, "--image", cluster.image("openmpi4"), "--", *line).returncode == 5
    cluster.until(lambda: cluster.get("pod", "job-0")["status"]["phase"] == "Failed", "the launcher to stop")
    assert cluster.get("pod", "job-0")["status"]["containerStatuses"][0]["restartCount"] >= 1
    cluster.until(lambda: cluster.get("pjob", "job")["status"]["ready"] == "0/2", "the pods to stop")
    assert cluster.logs("job-0") == "job-0\njob-1\n"
    for flags in ([], ["--follow"]):
        shown = cluster.cli("logs", "job", *flags)
        assert shown.stdout == "job-0\njob-1\n" and "missing" not in shown.stderr
    assert cluster.cli("logs", "job", "--tag-output").stdout == "[0] job-0\n[1] job-1\n"
    claims.run_in(cluster, tmp_path, "workspace", "fetch", ".")
    assert [each.read_text() for each in (tmp_path / ".mpibootstrap-logs").iterdir()] == ["job-0\njob-1\n"]


@pytest.mark.disruptive
def test_a_launcher_whose_node_reboots_does_not_run_its_attempt_again(cluster, controller, tmp_path):
    ledger = tmp_path / "attempts"
    line = f"echo $MPIBOOTSTRAP_ATTEMPT >>{ledger}; [ $MPIBOOTSTRAP_ATTEMPT = 1 ] || exec sleep 3600"
    pod, container = functions.pod(tmp_path)
    pod |= {"nodeName": "node2", "terminationGracePeriodSeconds": 2}
    template = world.template(cluster.image("busybox"), ["sh", "-c", line], pod, **container)
    job = held.Job(cluster, world.job(template, nodes=1, runPolicy={"restartMode": "InPlace"}))
    cluster.until(ledger.exists, "the command to begin")

    def restarted():
        (main,) = cluster.get("pod", "job-0")["status"]["containerStatuses"]
        return main["restartCount"] and "running" in main["state"]

    # With no controller, the launcher has only the last attempt's annotation to go by.
    controller.stop()
    try:
        cluster.stop_node("node2")
        cluster.start_node("node2")
        cluster.until(restarted, "the kubelet to start the launcher again")
    finally:
        controller.start()
    status = job.phase("Succeeded")
    assert (ledger.read_text(), status["attempt"], status["failure"]["reason"]) == ("0\n1\n", 1, "NodeLost")
