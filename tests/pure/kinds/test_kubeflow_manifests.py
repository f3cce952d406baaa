"""Kubeflow's manifests as ParallelJobs and as pods."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mpibootstrap import InvalidJob, render
from mpibootstrap.client.install import deployment, kubeflow_detection
from mpibootstrap.client.manifest import manifests
from mpibootstrap.errors import ClusterError
from mpibootstrap.kinds.kubeflow import kubeflow_crd
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.model import objects
from mpibootstrap.model.kubeflow_pods import set_up_only
from mpibootstrap.model.spec import ControllerConfig
from tests.support.commands import REPO
from tests.support.kubeflow import LABEL, mpijob, pytorchjob, role

CLI = Path(sys.executable).with_name("mpibootstrap")
MPIRUN = role("i", command=["mpirun", "app"])


def served(manifest):
    return KUBEFLOW[manifest["kind"]].to_spec({**manifest, "metadata": {**manifest["metadata"], "uid": "u"}})


def pods(manifest):
    return {each["metadata"]["name"]: each for each in render(manifest) if each["kind"] == "Pod"}


def variables(pod, container=0):
    return {each["name"]: each.get("value") for each in pod["spec"]["containers"][container]["env"]}


def test_the_manuals_commands_work_and_converting_changes_no_object():
    lines = re.findall(
        r"^    mpibootstrap ((?:render|convert) .*)", (REPO / "docs/kubeflow.md").read_text(), re.M
    )
    rendered, converted = (
        list(yaml.safe_load_all(subprocess.check_output([CLI, *shlex.split(line)], cwd=REPO)))
        for line in lines
    )
    assert [each["kind"] for each in converted] == ["ParallelJob"]
    assert render(converted[0]) == rendered


def test_convert_passes_other_documents_through_and_names_what_it_changes():
    job = pytorchjob("j", "i", spec={"elasticPolicy": {"metrics": [{"type": "Resource"}]}, "backoffLimit": 2})
    roles = job["spec"]["pytorchReplicaSpecs"]
    roles["Master"]["template"]["spec"]["containers"][0] |= {
        "image": "other",
        "limits": {"cpu": 1},
        "env": None,
    }
    roles["worker"], roles["Evaluator"] = roles.pop("Worker"), role("i")
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": "010"}}
    text = json.dumps([other, job])
    result = subprocess.run([CLI, "convert", "-"], input=text, text=True, capture_output=True, check=True)
    first, second = yaml.safe_load_all(result.stdout)
    assert first == other
    assert [pod["spec"]["containers"][0]["image"] for pod in pods(second).values()] == ["other", "i"]
    for named in (
        "Did you mean spec.runPolicy.backoffLimit",
        "Evaluator",
        "limits is in",
        "metrics",
        "differs",
    ):
        assert named in result.stderr


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (mpijob("j", MPIRUN, role("i", 0)), "Worker.replicas must be from 1"),
        (mpijob("j", MPIRUN, {"template": MPIRUN["template"]}), "Worker.replicas is required"),
        (mpijob("j", role("i", restart="Always")), "Launcher.restartPolicy must be one of OnFailure, Never"),
        (mpijob("j", MPIRUN, slotsPerWorker=0), "spec.slotsPerWorker must be from 1"),
        (mpijob("j", role("i", resources={"limits": {"cpu": "x"}})), "Launcher.template.spec.containers[0]"),
        (mpijob("a.b", MPIRUN), "metadata.name must"),
        (mpijob("j" * 54, MPIRUN, role("i", 11)), "within 63 characters"),
        (pytorchjob("j", "i", 0, master=False), "needs a Master or at least one Worker"),
        (pytorchjob("j", "i", 0, spec={"elasticPolicy": {}}), "elasticPolicy needs"),
        (
            pytorchjob("j", "i", spec={"elasticPolicy": {"nProcPerNode": 1}, "nprocPerNode": "1"}),
            "cannot go with",
        ),
        (
            pytorchjob("j", "i", spec={"pytorchReplicaSpecs": {"Master": role("i")}}),
            "a container named pytorch",
        ),
        ({**mpijob("j", MPIRUN), "spec": None}, "spec must be a mapping"),
    ],
)
def test_an_invalid_job_names_its_own_field(manifest, words):
    with pytest.raises(InvalidJob, match=re.escape(words)):
        served(manifest)


def test_a_name_as_long_as_kubeflow_allows_is_served():
    assert served(mpijob("j" * 54, MPIRUN, role("i", 10))).members[-1].name == "j" * 54 + "-worker-9"


def test_an_mpijobs_defaults_labels_and_gang():
    manifest = mpijob("j", MPIRUN, role("i", 2, resources={"limits": {"cpu": 2}}))
    manifest["metadata"]["annotations"] = {"scheduling.volcano.sh/queue-name": "q"}
    job = served(manifest)
    assert (job.num_proc_per_node, job.run_policy.backoff_limit, job.kubeflow.keys_path) == (
        1,
        6,
        "/root/.ssh",
    )
    _, service, group, launcher, *workers = objects.for_attempt(
        job, 0, ControllerConfig("a", gang_scheduler="volcano"), {}
    )
    assert (service["metadata"]["name"], service["metadata"]["labels"]["app"]) == ("j", "j")
    assert group["spec"] == {"minMember": 3, "minResources": {"cpu": "4"}, "queue": "q"}
    indexes = [pod["metadata"]["labels"].get(f"{LABEL}/replica-index") for pod in (launcher, *workers)]
    assert indexes == [None, "0", "1"]
    assert {"K_MPI_JOB_ROLE": "launcher", "NVIDIA_VISIBLE_DEVICES": ""}.items() <= variables(launcher).items()
    assert all(pod["spec"]["schedulerName"] == "volcano" for pod in (launcher, *workers))


def test_a_pytorchjobs_variables_stand_in_every_container():
    manifest = pytorchjob("j", "i", 2, spec={"nprocPerNode": "4"}, command=["torchrun", "train.py"])
    roles = manifest["spec"]["pytorchReplicaSpecs"]
    roles["Master"]["template"]["spec"]["containers"][0]["ports"] = [
        {"name": "pytorchjob-port", "containerPort": 99}
    ]
    roles["Worker"]["template"]["spec"]["containers"].insert(0, {"name": "side", "image": "s"})
    pod = pods(manifest)["j-worker-1"]
    assert (pod["spec"]["restartPolicy"], pod["spec"]["containers"][0]["command"][0]) == (
        "OnFailure",
        "torchrun",
    )
    shared = {"MASTER_ADDR": "j-master-0", "MASTER_PORT": "99"}
    assert variables(pod) == variables(pod, 1)
    assert variables(pod) == {
        **shared,
        **{f"PET_{name}": value for name, value in shared.items()},
        "PYTHONUNBUFFERED": "1",
        "WORLD_SIZE": "12",
        "RANK": "2",
        "PET_NODE_RANK": "2",
        "PET_NPROC_PER_NODE": "4",
        "PET_NNODES": "3",
    }


def test_an_elastic_policys_variables():
    policy = {"maxReplicas": 5, "maxRestarts": 0, "nProcPerNode": 2, "rdzvConf": [{"key": "a", "value": "1"}]}
    assert variables(pods(pytorchjob("j", "i", 2, False, {"elasticPolicy": policy}))["j-worker-0"]) == {
        "PYTHONUNBUFFERED": "1",
        "PET_NPROC_PER_NODE": "2",
        "PET_NNODES": "5:5",
        "PET_RDZV_ENDPOINT": "j-worker-0:23456",
        "PET_RDZV_BACKEND": "c10d",
        "PET_MAX_RESTARTS": "0",
        "PET_RDZV_CONF": "a=1",
    }


@pytest.mark.parametrize(
    ("words", "slots"),
    [
        (["mpirun", "-n", "4", "app"], 2),
        (["sh", "-c", "cd /x && /opt/mpi/bin/mpiexec.hydra \\\n  --np=5 app"], 3),
        (["mpirun", "app"], 1),
        (["sh", "-c", "which mpirun; torchrun train.py"], None),
        (
            [
                "bash",
                "-lc",
                "if command -v mpirun; then echo no mpirun needed; fi\ntorchrun a.py >mpirun.log",
            ],
            None,
        ),
        (["sh", "-c", "echo $(which mpirun) && ls -l /usr/bin/mpirun && torchrun a.py"], None),
        (["sh", "-c", "which mpirun && timeout 9 mpirun app"], 1),
        (["sh", "-c", "echo $(mpirun hostname)"], 1),
        (["sh", "-c", "$(which mpirun) app"], 1),
        (["python", "a.py", "--backend", "mpi"], 1),
        (["python", "a.py", "--dist-backend=MPI"], 1),
        (["python", "a.py", "--backend", "gloo", "--out", "/data/mpirun-logs"], None),
        (["sh", "-c", "mpirun --version\n# mpirun was too slow\ntorchrun a.py"], None),
    ],
)
def test_one_world_is_recognised_and_its_ranks_reach_every_pod(words, slots):
    job = manifests.prepare(pytorchjob("j", "i", command=words))[1]
    assert (None if job.independent else job.num_proc_per_node) == slots


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("pip install x && mpirun app", True),
        ("cd /x\nA=1 /usr/bin/mpirun app | tee log; mpiexec other", True),
        ("if true; then exec mpirun app; fi", True),
        ("exec mpirun app", False),
        ("./run.sh", False),
        ("pip install x; mpirun app; su u -c 'mpirun app'", False),
        ("pip install x; timeout 9 mpirun app", False),
    ],
)
def test_a_worker_runs_a_lines_set_up_only_where_no_mpirun_can_start(line, runs):
    held = set_up_only(["bash", "-lc", line])
    assert bool(held) == runs and not re.search("mpirun|mpiexec", " ".join(held))


def theirs(kind, version=None, managed_by=True):
    definition = kubeflow_crd.definition(KUBEFLOW[kind])
    (only,) = definition["spec"]["versions"]
    only["name"] = version or only["name"]
    if not managed_by:
        del only["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["runPolicy"]
    return definition


@pytest.mark.parametrize(
    ("kind", "definition", "operator", "auto", "refused"),
    [
        ("MPIJob", None, "", "all", []),
        ("MPIJob", theirs("MPIJob"), "it", "marked", ["all"]),
        ("MPIJob", theirs("MPIJob", managed_by=False), "it", "off", ["all", "marked"]),
        ("MPIJob", theirs("MPIJob", "v1"), "", "off", ["all", "marked"]),
        ("PyTorchJob", theirs("PyTorchJob"), "it", "off", ["all", "marked"]),
    ],
)
def test_install_takes_nothing_from_an_operator(kind, definition, operator, auto, refused):
    assert kubeflow_detection.decide(KUBEFLOW[kind], "auto", definition, operator)[0] == auto
    for wanted in ("all", "marked"):
        if wanted in refused:
            with pytest.raises(ClusterError):
                kubeflow_detection.decide(KUBEFLOW[kind], wanted, definition, operator)
        else:
            assert kubeflow_detection.decide(KUBEFLOW[kind], wanted, definition, operator)[0] == wanted


def test_the_controller_has_rights_only_to_the_kinds_that_it_serves():
    text = json.dumps(deployment.objects(deployment.Options("i", mpijobs="marked")))
    assert "mpijobs/status" in text and "--mpijobs=marked" in text and "pytorchjobs" not in text


@pytest.mark.parametrize(
    ("version", "restart", "limit", "ignored"),
    [
        ("v1", "Never", 0, False),
        ("v1", "ExitCode", 6, True),
        ("v2beta1", "Never", 6, True),
        ("v2beta1", "OnFailure", 6, False),
    ],
)
def test_a_launchers_restart_policy_is_obeyed_or_named_as_ignored(version, restart, limit, ignored):
    manifest = mpijob("j", {**MPIRUN, "restartPolicy": restart}, role("i"), version)
    job, notes = KUBEFLOW["MPIJob"].convert(manifest)
    assert job["spec"]["runPolicy"]["backoffLimit"] == limit
    assert [f"restartPolicy, {restart}, is ignored" in each for each in notes] == [True] * ignored
