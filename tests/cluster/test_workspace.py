"""All nodes of a job share one folder on the namespace's workspace."""

import os
import re
import shlex
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpibootstrap import Client, InvalidJob, parallel_job
from tests.support import access, claims, commands, world
from tests.support.claims import run_in, sbatch_flags
from tests.support.cluster import CLI
from tests.support.commands import REPO
from tests.support.stores import contents, fill

pytestmark = pytest.mark.usefixtures("controller", "namespace")

SCRIPTS = REPO / "tests/support/scripts"
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def unfinished_pods(cluster):
    return [pod for pod in cluster.items("pods") if pod["status"]["phase"] not in ("Succeeded", "Failed")]


def test_from_no_workspace_to_slurms_output_and_a_freed_folder(cluster, tmp_path):
    folder = tmp_path / "my $(run)"
    fill(tmp_path, {"common/POTCAR": "Si\n", f"{folder.name}/.env": "TOKEN=1"})
    shutil.copy(SCRIPTS / "one-folder.sh", folder)
    sbatch = sbatch_flags(tmp_path / "site.yaml", cluster.image("openmpi4"))
    refused = run_in(cluster, folder, *sbatch, "one-folder.sh", check=False)
    assert (refused.returncode, cluster.items("pjob")) == (1, [])
    assert "workspace create" in refused.stderr and "--files copies" in refused.stderr

    made = cluster.cli("workspace", "create", check=True).stdout
    assert "saw each other's writes and locks" in made and all(node in made for node in cluster.nodes)
    (folder / "POTCAR").symlink_to("../common/POTCAR")
    submitted = run_in(cluster, folder, *sbatch, "--parsable", "one-folder.sh")
    number = submitted.stdout.strip()
    name = f"one-folder-sh-{number}"
    assert re.search(r"credentials.*: \.env", submitted.stderr)
    assert world.await_end(cluster, name)["phase"] == "Succeeded"
    assert {pod["spec"]["nodeName"] for pod in cluster.items("pods", f"mpibootstrap.dev/job={name}")} == {
        *cluster.nodes
    }
    cluster.until(lambda: not unfinished_pods(cluster), "the finished job to hold no pod")
    run_in(cluster, folder, "fetch", number)
    assert (folder / f"slurm-{number}.out").read_text() == (SCRIPTS / "one-folder.out").read_text()
    cluster.cli("delete", number, check=True)

    later = f"cat POTCAR; test ! -e .env; ls ../sibling $SCRATCH/{number} | wc -l; echo kept >$HOME/note"
    assert run_in(cluster, folder, *sbatch, "--wait", "--wrap", later).stdout == "Si\n11\n"
    rows = [
        row.rsplit(maxsplit=4) for row in cluster.cli("workspace", "list", check=True).stdout.splitlines()
    ]
    unfetched = {row[0]: row[-1] for row in rows}
    assert [unfetched[str(each)] for each in (folder, os.path.expanduser("~"), "/scratch")] == ["0", "1", "4"]
    assert "not fetched (4)" in cluster.cli("workspace", "free", "/scratch").stderr
    cluster.cli("workspace", "fetch", f"/scratch/{number}", "--to", str(tmp_path / "saved"), check=True)
    assert sorted(contents(tmp_path / "saved")) == [f"scratch.{rank}" for rank in range(4)]
    assert "freed 4 files" in cluster.cli("workspace", "free", "/scratch", check=True).stdout


def test_any_uid_works_within_a_quota_that_only_just_holds_the_job(cluster, namespace, new_claim, tmp_path):
    storage = new_claim("team", claims.WORKSPACE)
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    limits = {"type": "Container", "max": {"memory": "512Mi"}, "min": {"cpu": "10m"}}
    cluster.apply(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": {"limits": [limits]}}
    )
    cluster.kubectl("create", "quota", "exact", "--hard=pods=2,limits.cpu=2,limits.memory=1Gi")
    cluster.until(lambda: cluster.get("quota", "exact")["status"].get("used"), "the quota to count")
    editor = access.as_user(cluster.kubectl, cluster.kubeconfig, tmp_path / "editor", namespace, "edit")
    folder = tmp_path / "run"
    fill(folder, {"tool": "#!/bin/sh\nid -u >>private/log\n"})

    def submit(image, line, *flags, pod=None):
        sbatch = sbatch_flags(tmp_path / "site.yaml", image, pod, securityContext=RESTRICTED)
        return run_in(cluster, folder, *sbatch, *flags, "--mem=200M", "--wait", "--wrap", line).stdout

    # Only the image knows this UID.
    first = "umask 077; chmod +x tool; mkdir private $HOME/cache; srun ./tool"
    submit(cluster.derive("openmpi4", user="1234"), first, "-N2", "--kubeconfig", editor)
    assert (folder / "private/log").read_text() == "1234\n1234\n"
    openshift = {"securityContext": {"runAsUser": 1000730000, "fsGroup": 1000730000}}
    image = cluster.image("openmpi4")
    submit(image, "touch $HOME/cache/x && ./tool", "--kubeconfig", editor, pod=openshift)
    assert (folder / "private/log").read_text() == "1234\n1234\n1000730000\n"

    # The same path and login name, but another user of the cluster.
    shutil.rmtree(folder / "private")
    assert submit(image, "ls $HOME", pod=openshift) == ""
    assert len(list((storage / "mpibootstrap").glob(f"*{folder}/private"))) == 1


def test_a_client_on_the_storage_copies_nothing(cluster, new_claim, tmp_path):
    image, line = cluster.image("busybox"), "echo $SLURM_SUBMIT_DIR >where; cat input"
    sbatch = sbatch_flags(tmp_path / "site.yaml", image)
    volume = new_claim("data")
    fill(volume, {"me/run/input": "on a volume\n"})
    folder, flags = volume / "me/run", ("--volume", f"data:{volume}", "-N2", "--wait", "--wrap", line)
    assert run_in(cluster, folder, *sbatch, *flags).stdout == "on a volume\n"
    assert (folder / "where").read_text() == f"{folder}\n"
    assert "files" not in cluster.items("pjob")[0]["spec"]

    storage = new_claim("team", claims.WORKSPACE)
    (storage / "mpibootstrap").mkdir()
    (storage / "mpibootstrap").chmod(0o777)
    fill(storage, {"notebook/input": "on the workspace\n"})
    result = run_in(cluster, storage / "notebook", *sbatch, *flags[2:])
    assert result.stdout == "on the workspace\n" and "nothing is copied" in result.stderr
    assert (storage / "notebook/where").read_text() == f"{storage}/notebook\n"
    assert list((storage / "mpibootstrap").rglob("input")) == []


def test_a_claim_that_nodes_do_not_share_is_found_out(cluster, namespace, new_claim, tmp_path):
    new_claim("single", mode="ReadWriteOnce")
    job = parallel_job(["true"], image=cluster.image("busybox"), nodes=2)
    with pytest.raises(InvalidJob, match="ReadWriteOnce, so nodes cannot share it"):
        Client().submit(job, upload=tmp_path, workspace="single")

    # Each node has its own folder of that name.
    new_claim("false", claims.WORKSPACE, path=f"/var/lib/kubelet/{namespace}")
    doctor = cluster.cli("doctor")
    assert doctor.returncode == 1 and "FAIL  the workspace does not work" in doctor.stdout
    sbatch = sbatch_flags(tmp_path / "site.yaml", cluster.image("busybox"))
    result = run_in(cluster, tmp_path, *sbatch, "-N2", "--wait", "--wrap", "true", check=False)
    assert result.returncode == 1 and "does not see the uploaded folder" in result.stderr


def test_jobs_that_come_at_once_share_their_folder_and_hold_nothing_while_they_wait(
    cluster, new_claim, tmp_path
):
    new_claim("team", claims.WORKSPACE)
    folder = tmp_path / "sweep"
    fill(folder, {"input": "x"})
    sbatch = sbatch_flags(tmp_path / "site.yaml", cluster.image("busybox"))

    def submit(number):
        return run_in(cluster, folder, *sbatch, "--hold", "--wrap", f"cp input out.{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, range(4)))
    cluster.until(lambda: not cluster.items("pods"), "the waiting jobs to hold no pod")
    assert "is in use by" in run_in(cluster, folder, "workspace", "free", ".", check=False).stderr
    client = Client()
    for name in client.list():
        client.resume(name, timeout=0)
    assert [client.wait(name, timeout=150).phase for name in client.list()] == ["Succeeded"] * 4
    assert client.fetch(name, to=folder)
    assert [(folder / f"out.{number}").read_text() for number in range(4)] == ["x"] * 4


def test_a_broken_transfer_goes_on_and_a_stopped_one_leaves_no_job(cluster, new_claim, tmp_path):
    storage, folder = new_claim("team", claims.WORKSPACE), tmp_path / "project"
    folder.mkdir()
    (folder / "input").write_bytes(data := os.urandom(1 << 20) * 60)
    # The manual's own line.
    line = re.search(r"mpibootstrap (run .*--upload \. --) ", (REPO / "docs/files.md").read_text())[1]
    words = {"IMAGE": cluster.image("busybox"), ".": str(folder), "4": "1"}
    _, *flags = (words.get(word, word) for word in shlex.split(line))

    with access.Relay(cluster.kubeconfig, tmp_path / "kubeconfig") as relay:
        relay.break_every = 25 << 20
        # The relay is on this machine's loopback, and not on the cluster's network.
        result = commands.run(CLI, "run", "--kubeconfig", relay.kubeconfig, *flags, "cp", "input", "output")
    assert "upload broke off" in result.stderr and "fetch broke off" in result.stderr
    assert (folder / "output").read_bytes() == data
    assert (
        sorted(os.listdir(folder))
        == sorted(os.listdir(next(storage.glob(f"*/*{folder}"))))
        == ["input", "output"]
    )

    stopped = cluster.popen("run", "--detach", "--name", "stopped", *flags, "true")
    cluster.until(
        lambda: cluster.items("pods", "mpibootstrap.dev/job=stopped_files") or stopped.poll() is not None,
        "the upload's pod",
    )
    stopped.send_signal(signal.SIGTERM)
    # On a busy machine it may have got through first.
    if stopped.wait(60):
        cluster.until(lambda: not cluster.get("pjob", "stopped"), "the job to go")
