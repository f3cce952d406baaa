"""With no workspace, a copy of a folder goes to each pod, and their outputs come back."""

import hashlib
import os
import re
import shlex
import signal

import pytest
import yaml

from mpibootstrap import Client, parallel_job
from mpibootstrap.client.backends.cluster_files import ClusterBackend
from mpibootstrap.client.transfer.observer import Observer
from tests.support import access, world
from tests.support.commands import REPO

pytestmark = pytest.mark.usefixtures("controller", "namespace")

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000730000,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
STORE = "mpibootstrap.dev/role=store"

BUILD_AND_RUN = """#!/bin/sh -e
mkdir build
cp /bin/cat build/prog
rm stale
# Each worker is started by the one before it.
$(command -v mpirun | xargs realpath -s) --mca routed_radix 1 ./rank.sh
echo '#!/bin/sh' >again; echo 'echo again $(hostname)' >>again; chmod +x again
mpirun ./again
exit 3
"""
RANK = """#!/bin/sh -e
test ! -e stale -a ! -e secret.key -a ! -e .git
mkdir -p out
{ pwd; stat -c '%a %Y' data/input; readlink link; build/prog link | sha256sum; } >out/$(hostname)
hostname >who
echo same >same
"""

RESUMABLE = """#!/bin/sh
name=$(hostname)
echo "attempt $MPIBOOTSTRAP_ATTEMPT" >>/shared/$name
if [ -e checkpoint-$name ]; then
  echo "$(cat checkpoint-* | xargs), $(cat input)" >result-$name
  echo "resumed"
  until [ -e /shared/stop ]; do sleep 0.1; done
  echo job >>notes
  exit
fi
trap 'echo "saved by $name" >checkpoint-$name; exit 1' TERM
echo working
while :; do sleep 0.1; done
"""


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def test_a_folder_arrives_a_build_spreads_and_a_failed_job_returns_every_nodes_outputs(
    cluster, namespace, tmp_path
):
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    cluster.kubectl("create", "quota", "sized", "--hard=requests.cpu=1,limits.memory=2Gi")
    folder = tmp_path / "my $(project)"
    write(folder / "job.sh", BUILD_AND_RUN, 0o755)
    write(folder / "rank.sh", RANK, 0o755)
    write(folder / ".mpibootstrapignore", "*.key\r\n")
    for name in ("secret.key", "stale", ".git/HEAD", "data/input"):
        write(folder / name, "", 0o640)
    data = os.urandom(1 << 20) * 100
    (folder / "data/input").write_bytes(data)
    os.utime(folder / "data/input", (1234567890, 1234567890))
    (folder / "link").symlink_to("data/input")
    size = {"requests": {"cpu": "100m"}, "limits": {"memory": "160Mi"}}
    image = cluster.image("openmpi4")
    template = world.template(image, ["./job.sh"], securityContext=RESTRICTED, resources=size)
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(world.job(template, nodes=3, isolate=True)))
    cluster.until(lambda: cluster.get("quota", "sized")["status"].get("used"), "the quota to count")
    editor = access.as_user(cluster.kubectl, cluster.kubeconfig, tmp_path / "editor", namespace, "edit")

    result = cluster.cli(
        "run",
        "-f",
        f"{tmp_path}/job.yaml",
        "--upload",
        str(folder),
        "--files",
        "copies",
        "--kubeconfig",
        editor,
    )

    assert result.returncode == 3, result.stderr + result.stdout
    assert sorted(result.stdout.splitlines()) == [f"again job-{index}" for index in range(3)]
    seen = f"{folder}\n640 1234567890\ndata/input\n{hashlib.sha256(data).hexdigest()}  -\n"
    assert {each.name: each.read_text() for each in (folder / "out").iterdir()} == dict.fromkeys(
        world.everywhere(3), seen
    )
    copies = {each.name: each.read_text() for each in (*folder.glob("who*"), *folder.glob("same*"))}
    assert copies == {"who": "job-0\n", "who.node-1": "job-1\n", "who.node-2": "job-2\n", "same": "same\n"}
    assert os.access(folder / "build/prog", os.X_OK) and (folder / "stale").exists()
    assert "who.node-2: nodes wrote different files" in result.stderr
    cluster.until(lambda: not cluster.items("pods", STORE), "the store to go")
    again = cluster.cli("fetch", "job")
    assert again.returncode == 1 and "were fetched when it ended" in again.stderr


def test_files_outlast_the_client_an_eviction_and_the_store_itself(cluster, new_claim, tmp_path):
    claims = {name: new_claim(name) for name in ("store", "data")}
    folder = tmp_path / "project"
    write(folder / "rank.sh", RESUMABLE, 0o755)
    write(folder / "input", "first\n")
    write(folder / "notes", "")
    flags = ["--upload", str(folder), "--store-claim", "store", "--volume", "data:/shared", "--detach"]
    shape = ["--files", "copies", "--name", "job", "--nodes", "2", "--image", cluster.image("openmpi4")]
    cluster.cli("run", *shape, *flags, "--", "mpirun", "./rank.sh", check=True)
    world.await_log(cluster, "job-0", "working", 2)

    (first,) = cluster.items("pods", STORE)
    cluster.kubectl("delete", "pod", first["metadata"]["name"])
    write(folder / "input", "edited\n")
    place = ClusterBackend(None, None, None)
    assert place.push(place.get("job"), Observer()) == 1
    assert place.push(place.get("job"), Observer()) == 0
    assert cluster.kubectl("exec", "job-0", "--", "ssh", "job-1", "cat", "input").stdout == "edited\n"
    eviction = '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "job-1"}}'
    path = f"/api/v1/namespaces/{place.namespace}/pods/job-1/eviction"
    cluster.kubectl("create", "--raw", path, "-f", "-", input=eviction)
    world.await_log(cluster, "job-0", "resumed", 2)
    # The log can be ahead of both kubelets, and a fetch asks only pods that are known to run to save.
    world.await_status(
        cluster, "job", lambda status: (status["phase"], status["ready"]) == ("Running", "2/2"), "to run"
    )

    so_far = ["checkpoint-job-0", "checkpoint-job-1", "result-job-0", "result-job-1"]
    assert Client().fetch("job") == [str(folder / name) for name in so_far]
    for name in world.everywhere(2):
        assert (folder / f"result-{name}").read_text() == "saved by job-0 saved by job-1, edited\n"
        assert (claims["data"] / name).read_text() == "attempt 0\nattempt 1\n"
    write(folder / "notes", "mine\n")
    write(claims["data"] / "stop", "")
    status = world.await_end(cluster)
    assert (status["phase"], status["restarts"], status["store"]) == ("Succeeded", 1, "Ready")

    said = cluster.cli("fetch", "job", check=True).stderr
    assert "fetched 1 file" in said and "your notes is not what was uploaded" in said
    assert [(folder / name).read_text() for name in ("notes", "notes.node-0")] == ["mine\n", "job\n"]
    assert "fetched 0 files" in cluster.cli("fetch", "job", "--release", check=True).stderr
    assert list(claims["store"].iterdir()) == []


def test_each_way_to_lose_files_is_named_and_ctrl_c_loses_none(cluster, namespace, tmp_path):
    image, folder = cluster.image("openmpi4"), tmp_path / "project"
    write(folder / "input", "")
    endless = ["sh", "-c", "trap 'echo last >words; exit' TERM; echo working; while :; do sleep 0.1; done"]
    # The manual's own line.
    line = re.search(r"mpibootstrap (run .*--upload \. --) ", (REPO / "docs/files.md").read_text())[1]
    run = [{"IMAGE": image, ".": str(folder), "4": "1"}.get(word, word) for word in shlex.split(line)]
    attached = cluster.popen(*run, *endless)
    cluster.apply(
        world.job(
            world.template(image, ["true"]), "abandoned", files={"path": "/a", "uploadTimeoutSeconds": 1}
        )
    )
    held = parallel_job(["true"], image=image, name="held")
    held["spec"]["runPolicy"] = {"suspend": True}
    Client().submit(held, upload=folder)

    viewer = access.as_user(cluster.kubectl, cluster.kubeconfig, tmp_path / "viewer", namespace, "view")
    refused = cluster.cli("run", "--kubeconfig", viewer, *run[1:], "true")
    assert refused.returncode == 1 and "Nothing was submitted" in refused.stderr
    assert "create pods/exec" in refused.stderr
    assert (
        "no PersistentVolumeClaim typo" in cluster.cli("run", "--volume", "typo:/x", *run[1:], "true").stderr
    )

    assert attached.stdout.readline() == "working\n"
    attached.send_signal(signal.SIGINT)
    world.await_status(cluster, "held", lambda status: status.get("store") == "Ready", "to have its files")
    cluster.kubectl("delete", "pod", "--selector=mpibootstrap.dev/job=held_files")
    for name, reason in (("held", "StoreLost"), ("abandoned", "UploadTimeout")):
        assert world.await_end(cluster, name)["failure"]["reason"] == reason
        assert cluster.items("pods", f"mpibootstrap.dev/job={name}") == []
    assert attached.wait(120) == 130, attached.stderr.read()
    assert (folder / "words").read_text() == "last\n"
    assert sorted(job["metadata"]["name"] for job in cluster.items("pjob")) == ["abandoned", "held"]
    cluster.until(lambda: not cluster.items("pods"), "every store to go")
