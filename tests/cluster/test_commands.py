"""The command line and the Python API, against the installed controller."""

import json
import re
import signal
import sys
import threading

import pytest

import mpibootstrap
from tests.support import access, machine, world
from tests.support.bad_jobs import CONTAINER, edited
from tests.support.commands import REPO
from tests.support.terminal import Terminal
from tests.support.world import MISBEHAVE

pytestmark = pytest.mark.usefixtures("controller", "namespace")

EVERYTHING = "pjob,pods,services,secrets"


@pytest.fixture
def editor(cluster, namespace, tmp_path):
    """The flag that makes a command run with only the edit role, in only this namespace."""
    return "--kubeconfig=" + access.as_user(
        cluster.kubectl, cluster.kubeconfig, tmp_path / "c", namespace, "edit"
    )


def shell_job(cluster, script, nodes=1, **spec):
    return world.job(world.template(cluster.image("openmpi4"), ["sh", "-c", script]), nodes=nodes, **spec)


def test_a_rank_that_exits_7_is_reported_by_every_command(cluster, editor):
    flags = ["--name", "job", "--nodes", "2", "--image", world.image(cluster)]
    result = cluster.cli("run", editor, *flags, "--", "mpirun", *MISBEHAVE, "exit", "7")
    assert result.returncode == 7
    assert "rank 0 on job-0 runs\n" in result.stdout and "rank 1 on job-1 gives up\n" in result.stdout
    assert re.search(
        r"^job: Failed: RankFailed \(pod job-1, node node\d, rank 1, exit code 7\)", result.stderr, re.M
    )
    assert "gives up" not in result.stderr

    assert cluster.cli("logs", editor, "job").stdout == result.stdout
    assert "[job-1] rank 1 on job-1 gives up\n" in cluster.cli("logs", editor, "job", "--all").stdout
    assert re.search(
        r"(?s)Phase: +Failed.*First cause: +RankFailed", cluster.cli("status", editor, "job").stdout
    )
    assert re.search(r"^job +Failed +\S+ +0 +7 ", cluster.cli("list", editor).stdout, re.M)
    assert "exists already" in cluster.cli("run", editor, *flags).stderr
    deleted = cluster.cli("delete", editor, "typo", "job")
    assert (deleted.returncode, deleted.stdout) == (1, "job deleted\n") and "no job 'typo'" in deleted.stderr
    assert cluster.items(EVERYTHING) == []


@pytest.mark.parametrize(("example", "hosts"), [("hello", [0, 0, 1, 1, 2, 2, 3, 3]), ("launcher", [0, 1])])
def test_an_example_runs_with_live_progress(cluster, example, hosts):
    cluster.image("openmpi4")
    name = {"launcher": "separate"}.get(example, example)
    with Terminal(machine.CLI, "run", "-f", REPO / f"examples/{example}.yaml") as terminal:
        assert terminal.wait() == 0
    assert re.search(rf"{name}: \w+: \d/\d pods ready".encode(), terminal.raw)
    assert terminal.screen() == [
        f"{name}: submitted",
        *(f"rank {rank} of {len(hosts)} on {name}-{host}" for rank, host in enumerate(hosts)),
        f"sum of ranks: {sum(range(len(hosts)))}",
        f"{name}: Succeeded",
    ]


def test_the_python_example_runs(cluster):
    result = cluster.run(sys.executable, REPO / "examples/submit.py", cluster.image("openmpi4"))
    assert sorted(host[-2:] for host in result.stdout.split()) == ["-0", "-1"]
    assert cluster.items(EVERYTHING) == []


def test_text_stays_text_and_ctrl_c_cancels(cluster):
    text = "$(MPIBOOTSTRAP_ATTEMPT) $$ $$(x) 'é\""
    script = "trap 'echo saved; exit 0' TERM; echo \"$0|$GIVEN\"; while :; do sleep 0.1; done"
    flags = ["--name", "job", "--image", cluster.image("openmpi4"), "--env", f"GIVEN={text}"]
    process = cluster.popen("run", *flags, "--", "sh", "-c", script, text)
    assert process.stdout.readline() == f"{text}|{text}\n"
    process.send_signal(signal.SIGINT)
    output, said = process.communicate(timeout=120)
    assert (process.returncode, output) == (130, "saved\n")
    assert said.endswith("job: cancelled\n")
    assert cluster.items(EVERYTHING) == []


def test_output_is_whole_through_cut_connections_and_a_restart(cluster, tmp_path, request):
    script = """
        [ $MPIBOOTSTRAP_ATTEMPT = 0 ] || { printf 'second attempt'; exit; }
        n=0; until [ -e /tmp/end ]; do echo $n; echo same; n=$((n + 1)); sleep 0.02; done
        echo "$n in all"; exit 3
    """
    (tmp_path / "job.json").write_text(json.dumps(shell_job(cluster, script, runPolicy={"backoffLimit": 1})))
    with access.Relay(cluster.kubeconfig, tmp_path / "relayed") as relay:
        process = machine.start(
            [machine.CLI, "run", "--kubeconfig", relay.kubeconfig, "-f", tmp_path / "job.json"]
        )
        request.addfinalizer(process.kill)
        output = machine.read_until(process, "same")
        for _ in range(2):
            relay.refused, relay.cut = 0, True
            cluster.until(lambda: relay.refused >= 4, "run to try again")
            written = cluster.logs("job-0").count("same")
            relay.cut = False
            output += machine.read_until(process, "same", written + 5 - output.count("same"))
        cluster.kubectl("exec", "job-0", "--", "touch", "/tmp/end", check=False)
        output += process.stdout.read()
        said = process.stderr.read()
        assert process.wait(60) == 0
    count = output.count("same")
    assert output == "".join(f"{n}\nsame\n" for n in range(count)) + f"{count} in all\nsecond attempt"
    assert "job: lost the cluster" in said and "job: attempt 0 failed: CommandFailed" in said
    assert "missing" not in said and "rotated" not in said
    assert cluster.cli("logs", "job", "--previous").stdout.endswith(f"{count} in all\n")


def test_a_rotated_log_is_reported_to_a_user_who_may_not_exec(cluster, namespace, tmp_path):
    viewer = access.as_user(cluster.kubectl, cluster.kubeconfig, tmp_path / "view", namespace, "view")
    script = "echo first; until [ -e /tmp/go ]; do sleep 0.1; done; yes $(printf %0999d 0) | head -n 11000; "
    job = shell_job(cluster, script + "until [ -e /tmp/end ]; do sleep 0.1; done")
    cluster.apply(job)
    follower = cluster.popen("logs", f"--kubeconfig={viewer}", "--follow", "job")
    assert follower.stdout.readline() == "first\n"
    threading.Thread(target=follower.stdout.read, daemon=True).start()
    cluster.kubectl("exec", "job-0", "--", "touch", "/tmp/go")
    cluster.until(lambda: cluster.kubectl("logs", "job-0", "--limit-bytes=5").stdout != "first", "a rotation")
    cluster.kubectl("exec", "job-0", "--", "touch", "/tmp/end", check=False)
    assert "the node rotated the log of job-0" in follower.stderr.read()


def test_a_wait_gives_up_on_a_long_outage(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("mpibootstrap.client.backends.watch.OUTAGE_SECONDS", 1)
    with access.Relay(cluster.kubeconfig, tmp_path / "relayed") as relay:
        client = mpibootstrap.Client(kubeconfig=relay.kubeconfig)
        output = client.logs(client.submit(edited({"spec.runPolicy.suspend": True})), follow=True)
        relay.cut = True
        with pytest.raises(mpibootstrap.ClusterError, match=r"No answer for 1 s.*logs --follow job"):
            list(output)


def test_suspend_resume_and_follow(cluster):
    client = mpibootstrap.Client()
    script = "echo attempt $MPIBOOTSTRAP_ATTEMPT; [ $MPIBOOTSTRAP_ATTEMPT = 1 ] || exec sleep 600"
    detached = cluster.cli("run", "--detach", "-f", "-", input=json.dumps(shell_job(cluster, script)))
    assert detached.stdout == "job\n"
    follower = cluster.popen("logs", "job", "--follow", "--all")
    assert follower.stdout.readline() == "[job-0] attempt 0\n"
    with pytest.raises(mpibootstrap.Timeout):
        client.wait("job", timeout=0.1)
    assert cluster.cli("suspend", "job").stdout == "job suspended\n"
    assert (cluster.items("pods"), client.status("job").phase) == ([], "Suspended")
    assert cluster.cli("resume", "job").stdout == "job resumed\n"
    assert client.wait("job", timeout=150).phase == "Succeeded"
    assert follower.stdout.read().endswith("[job-0] attempt 1\n") and follower.wait(60) == 0
    with pytest.raises(mpibootstrap.InvalidJob, match="has ended"):
        client.suspend("job")


def test_refusals_say_what_to_do(cluster, namespace, tmp_path):
    client = mpibootstrap.Client()
    for field, value, fault in [
        ("securityContext", {"runAsUsr": 1}, "unknown field .*runAsUsr"),
        ("imagePullPolicy", "Sometimes", "imagePullPolicy: Unsupported value"),
        ("tty", "yes", "tty of type bool"),
    ]:
        with pytest.raises(mpibootstrap.InvalidJob, match=rf"spec\.template is not a valid pod.*{fault}"):
            client.submit(edited({f"{CONTAINER}.{field}": value}))
    for name in ("job", ""):
        with pytest.raises(mpibootstrap.NotFound, match=f"no job '{name}' in namespace {namespace}"):
            client.delete(name)
    with pytest.raises(mpibootstrap.NotFound, match=r"no namespace 4\..*use --nodes"):
        mpibootstrap.Client(namespace="4").submit(edited({}))

    viewer = access.as_user(cluster.kubectl, cluster.kubeconfig, tmp_path / "c", namespace, "view")
    assert mpibootstrap.Client(kubeconfig=viewer).list() == {}
    refused = cluster.cli("run", "--kubeconfig", viewer, "--image", "localhost/none")
    assert refused.returncode == 1
    assert re.fullmatch(r"mpibootstrap: No permission: .*cannot create.*edit role.*\n", refused.stderr)
    doctor = cluster.cli("doctor", "--kubeconfig", viewer)
    assert doctor.returncode == 1 and "may not create paralleljobs, patch paralleljobs" in doctor.stdout


def test_doctor_proves_the_agent_in_a_restricted_namespace(cluster, namespace, editor):
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    result = cluster.cli("doctor", editor, check=True)
    assert f"ok    namespace {namespace} can pull the agent's image" in result.stdout
    assert "only with a restricted securityContext" in result.stdout
    assert cluster.items(EVERYTHING) == []


def test_doctor_tests_an_images_mpi_across_two_pods(cluster):
    report = cluster.cli("doctor", "--image", cluster.image("openmpi4"), check=True).stdout
    assert "ok    MPI: Open MPI 4." in report
    assert len(re.findall(r"ok    doctor-\S+: DNS works, login works, 10\.\S+ on eth0", report)) == 2
    assert re.search(r"ok    mpirun ran on doctor-\w+-0, doctor-\w+-1\n", report)
    assert re.search(r"ok    latency [0-9.]+ us, bandwidth \d+ MB/s", report)
    assert cluster.items(EVERYTHING) == []


def test_doctor_gives_the_fix_for_a_bad_image(cluster):
    assert re.search(
        "FAIL.*Not An Image.*\n.*Check its name", cluster.cli("doctor", "--image=Not An Image").stdout
    )
    result = cluster.cli("doctor", "--image", cluster.image("busybox"))
    assert result.returncode == 1
    assert "FAIL  the image has no mpirun or mpiexec\n      Install an MPI" in result.stdout
