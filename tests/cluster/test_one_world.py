"""The main job: one mpirun across pods, from an image that has no ssh."""

import base64

import pytest

from tests.support import world
from tests.support.world import DESCRIBE, MISBEHAVE, everywhere, placement, worlds

pytestmark = pytest.mark.usefixtures("controller", "namespace")


def assert_four_pods_make_one_world(cluster, template):
    cluster.apply(world.job(template, nodes=4))
    # A kubelet that probes only after the container's end warns of that, so the job waits for the probe.
    world.await_status(cluster, "job", lambda status: status.get("phase") in ("Running", "Failed"), "to run")
    cluster.kubectl("exec", "job-0", "--", "touch", "/tmp/go", check=False)
    status, log = world.await_end(cluster), cluster.logs("job-0")
    assert (status["phase"], status.get("warning")) == ("Succeeded", None), (status, log)
    (ranks,) = worlds(log)
    assert [rank["host"] for rank in ranks] == ["job-0", "job-1", "job-2", "job-3"]
    assert len(log.splitlines()) == 1, "the log is the job's own"

    def ended():
        pods = cluster.items("pods")
        return all(pod["status"]["phase"] == "Succeeded" for pod in pods) and pods

    pods = cluster.until(ended, "all pods to exit 0")
    assert {pod["spec"]["nodeName"] for pod in pods} == set(cluster.nodes)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0] * 4
    assert [event["message"] for event in cluster.items("events") if event["reason"] == "Unhealthy"] == []
    for rank in ranks:
        leaked = [name for name in rank["environment"] if name.startswith(("LD_", "NSS_", "UID_", "OPENSSL"))]
        assert leaked == []
        assert "MPIBOOTSTRAP_SETTINGS" not in rank["environment"]


def test_plain_mpirun_fills_four_pods(cluster):
    template = world.template(world.image(cluster), ["mpirun", *DESCRIBE, "--hold"])
    assert_four_pods_make_one_world(cluster, template)


def test_mpirun_hidden_in_the_entrypoint_runs_once(cluster):
    image = world.image(cluster, entrypoint=["mpirun", "-n", "4", *DESCRIBE, "--hold"])
    assert_four_pods_make_one_world(cluster, world.template(image))


def test_a_hidden_script_keeps_its_arguments_hooks_and_preload(cluster):
    script = (
        '#!/bin/sh\nuntil [ -e /tmp/hooked ]; do sleep 0.1; done\nexport GIVEN="$1"\nshift\nmpirun "$@"\n'
    )
    image = world.image(
        cluster, files={"/entry": script}, entrypoint=["/entry"], env={"LD_PRELOAD": "libm.so.6"}
    )
    hook = {"postStart": {"exec": {"command": ["touch", "/tmp/hooked"]}}}
    manifest = world.job(world.template(image, args=["two words", *DESCRIBE], lifecycle=hook))
    (ranks,) = worlds(world.succeed(cluster, manifest))
    assert placement(ranks) == everywhere(2)
    for rank in ranks:
        assert (rank["environment"]["GIVEN"], rank["environment"]["LD_PRELOAD"]) == ("two words", "libm.so.6")


def test_hostfile_has_the_pods_dns_names_and_plain_ssh_reaches_them(cluster, namespace):
    script = """
        cat /etc/mpi/hostfile
        echo carried >/tmp/file && scp /tmp/file job-1:/tmp/new && scp -O /tmp/file root@job-1.job:/tmp/old
        ssh -p 22 root@job-1 'cat /tmp/new /tmp/old; ssh job-0 hostname'
        pdsh -w 'job-[0-1]' hostname | sort
        echo waiting; until [ -e /tmp/done ]; do sleep 0.1; done
    """
    template = world.template(world.image(cluster), ["sh", "-ec", script])
    cluster.apply(world.job(template, numProcPerNode=3, ssh={"hostKeyChecking": "Disabled", "port": 2022}))
    assert world.await_log(cluster, "job-0", "waiting").splitlines() == [
        f"job-0.job.{namespace}.svc.{cluster.domain} slots=3",
        f"job-1.job.{namespace}.svc.{cluster.domain} slots=3",
        *("carried", "carried", "job-0", "job-0: job-0", "job-1: job-1", "waiting"),
    ]
    world.await_status(cluster, "job", lambda status: status["phase"] == "Running", "to show that it runs")
    assert cluster.kubectl("exec", "job-1", "--", "ssh", "job-0", "hostname").stdout == "job-0\n"
    cluster.kubectl("exec", "job-0", "--", "touch", "/tmp/done", check=False)
    assert world.await_end(cluster)["phase"] == "Succeeded"


def test_one_jobs_key_is_refused_by_another_jobs_pods(cluster, tmp_path):
    template = world.template(world.image(cluster), ["mpirun", *MISBEHAVE, "wait"])
    cluster.apply(world.job(template, "ours"), world.job(template, "theirs"))
    for name in ("ours", "theirs"):
        log = world.await_log(cluster, f"{name}-0", "runs", 2)
        assert f"rank 1 on {name}-1 runs" in log
    (secret,) = cluster.items("secrets", "mpibootstrap.dev/job=ours")
    key = tmp_path / "key"
    key.touch(0o600)
    key.write_bytes(base64.b64decode(secret["data"]["client_key"]))

    def log_in(pod):
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oIdentitiesOnly=yes"]
        target = f"mpibootstrap@{world.running_status(cluster, pod)['podIP']}"
        return cluster.run(
            "ssh", "-F/dev/null", *options, "-i", key, "-p2222", target, "hostname", check=False
        )

    assert log_in("ours-1").stdout == "ours-1\n"
    refused = log_in("theirs-1")
    assert (refused.returncode, refused.stdout) == (255, "")
    # The only method on offer.
    assert "Permission denied (publickey)." in refused.stderr


def test_pods_that_ran_nothing_are_reported(cluster):
    template = world.template(world.image(cluster), ["mpirun", "-n", "1", *DESCRIBE])
    cluster.apply(world.job(template, "strict", strictPlacement=True))
    status, log = world.run(cluster, world.job(template))
    assert placement(worlds(log)[0]) == {"job-0": 1}
    assert status["phase"] == "Succeeded"
    assert "1 of 2 pods ran nothing (job-1). mpirun started 1 of 2 possible ranks" in status["warning"]
    cluster.until(
        lambda: any("ran nothing (job-1)" in event["message"] for event in cluster.items("events")),
        "the event",
    )
    strict = world.await_end(cluster, "strict")
    assert (strict["phase"], strict["failure"]["reason"]) == ("Failed", "NotDistributed")


def test_the_longest_name_with_many_digits_works(cluster):
    name = "j" + "1234567890" * 4 + "-00-09"
    template = world.template(world.image(cluster), ["mpirun", *DESCRIBE])
    manifest = world.job(template, name, launcher={"template": template})
    assert placement(worlds(world.succeed(cluster, manifest))[0]) == everywhere(2, name=name)


def test_host_network_pods_share_a_node(cluster):
    pod = {"hostNetwork": True, "nodeName": cluster.nodes[0]}
    template = world.template(world.image(cluster), ["mpirun", *DESCRIBE], pod)
    (ranks,) = worlds(world.succeed(cluster, world.job(template, nodes=3)))
    assert placement(ranks) == {cluster.nodes[0]: 3}
    assert [rank["environment"]["MPIBOOTSTRAP_INDEX"] for rank in ranks] == ["0", "1", "2"]
