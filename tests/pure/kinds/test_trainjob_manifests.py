"""Kubeflow Trainer's TrainJobs as ParallelJobs and as pods."""

import copy
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from mpibootstrap import ClusterError, InvalidJob, NotFound, render
from mpibootstrap.client.manifest import manifests, trainjobs
from mpibootstrap.kinds.trainer import trainjob
from mpibootstrap.kube.errors import ApiError, NoConfig
from mpibootstrap.local import plan
from tests.support.commands import REPO

CLI = Path(sys.executable).with_name("mpibootstrap")
EXAMPLES = REPO / "examples/kubeflow"
TRAINER = "job.spec.trainer"
POLICY = "runtime.spec.mlPolicy"
JOBSET = "runtime.spec.template.spec"
FIRST, SECOND = (f"{JOBSET}.replicatedJobs.{index}.template.spec" for index in (0, 1))
POD = f"{FIRST}.template.spec"
PROCS, SIZE = f"{TRAINER}.numProcPerNode", f"{TRAINER}.resourcesPerNode"
GPUS = {"limits": {"nvidia.com/gpu": 4, "cpu": 8}}


def example(kind, edits=None):
    """The job and its runtime. An edit's key is a dotted path, and None removes the field."""
    job, runtime = yaml.safe_load_all((EXAMPLES / f"trainjob-{kind}.yaml").read_text())
    for path, value in (edits or {}).items():
        *parents, last = path.split(".")
        holder = {"job": job, "runtime": runtime}
        for key in parents:
            holder = holder[int(key)] if isinstance(holder, list) else holder.setdefault(key, {})
        holder[last] = copy.deepcopy(value)
    return job, runtime


def convert(kind, edits=None):
    """The ParallelJob, which is valid, and the notes."""
    given = example(kind, edits)
    manifest, notes = trainjob.convert(*given)
    assert given == example(kind, edits)
    return manifests.prepare(manifest)[0], " ".join(notes)


def main(holder):
    return holder["template"]["spec"]["containers"][0]


def values(container):
    return {each["name"]: each.get("value") for each in container.get("env", ())}


def cli(*args):
    return list(yaml.safe_load_all(subprocess.check_output([CLI, *args], cwd=REPO)))


def test_the_manuals_commands_work_and_converting_changes_no_object():
    lines = re.findall(r"^    mpibootstrap (.*)", (REPO / "docs/trainjob.md").read_text(), re.M)
    run, rendering, converting = map(shlex.split, lines)
    assert cli(*run, "--dry-run")[0]["spec"]["launch"] == "EveryNode"
    (converted,) = cli(*converting)
    assert render(converted) == cli(*rendering) == render(EXAMPLES / "trainjob-mpi.yaml")


def test_the_flags_count_nodes_as_trainer_does():
    flags = ("--nodes", "4", "--nproc-per-node", "3", "--name", "other", "--dry-run")
    (manifest,) = cli("run", "-f", EXAMPLES / "trainjob-mpi.yaml", *flags)
    job = manifests.prepare(manifest)[1]
    assert (job.name, len(job.members), job.num_proc_per_node) == ("other", 4, 3)


@pytest.mark.parametrize(
    ("edits", "wanted"),
    [
        ({}, 1),
        ({PROCS: 3, SIZE: GPUS}, 3),
        ({SIZE: GPUS}, "auto"),
        ({SIZE: GPUS, PROCS: "cpu"}, 8),
        ({SIZE: GPUS, PROCS: "gpu"}, "gpu"),
        ({SIZE: {"requests": {"cpu": "2500m"}, "limits": {"cpu": 8}}}, 3),
        ({SIZE: {"limits": {"nvidia.com/gpu": 0, "google.com/tpu": 4, "cpu": 2}}}, 2),
        ({f"{POD}.containers.0.resources": {"limits": {"cpu": 6}}}, 6),
        ({f"{POD}.containers.0.resources": GPUS, SIZE: {"limits": {"memory": "1Gi"}}}, 1),
        ({f"{POLICY}.torch.numProcPerNode": 5}, 5),
    ],
)
def test_torch_counts_processes_as_trainer_does(edits, wanted):
    spec = convert("torch", {PROCS: None, **edits})[0]["spec"]
    assert values(main(spec)).get("PET_NPROC_PER_NODE", spec["numProcPerNode"]) == wanted


@pytest.mark.parametrize(
    ("edits", "hosts", "slots"),
    [
        ({}, 2, 1),
        ({f"{TRAINER}.numNodes": 5, SIZE: GPUS}, 5, 4),
        ({f"{TRAINER}.numNodes": 1}, 2, 1),
        ({f"{TRAINER}.numNodes": None, f"{SECOND}.parallelism": 3}, 4, 1),
        ({f"{TRAINER}.numNodes": 3, f"{POLICY}.mpi.runLauncherAsNode": False}, 3, 1),
        ({SIZE: GPUS, PROCS: 1}, 2, 1),
        ({SIZE: GPUS, f"{POLICY}.mpi.numProcPerNode": 2}, 2, 2),
        ({SIZE: {"limits": {"cpu": 8}}}, 2, 1),
    ],
)
def test_mpi_counts_hosts_and_slots_as_trainer_does(edits, hosts, slots):
    job = manifests.prepare(convert("mpi", {PROCS: None, **edits})[0])[1]
    assert (sum(each.role.runs_ranks for each in job.members), job.num_proc_per_node) == (hosts, slots)


@pytest.mark.parametrize("as_node", [True, False])
def test_mpi_nodes_get_only_what_trainer_gives_them(as_node):
    edits = {f"{TRAINER}.image": "mine", f"{TRAINER}.env": [{"name": "A", "value": "1"}], SIZE: GPUS}
    manifest, notes = convert("mpi", {**edits, f"{POLICY}.mpi.runLauncherAsNode": as_node})
    launcher, node = main(manifest["spec"]["launcher"]), main(manifest["spec"])
    assert (launcher["image"], launcher["resources"], values(launcher)) == ("mine", GPUS, {"A": "1"})
    assert (node["image"], node["command"][0]) == ("localhost/openmpi4:dev", "/usr/sbin/sshd")
    assert (node.get("resources"), values(node)) == ((GPUS, {"A": "1"}) if as_node else (None, {}))
    assert "only the launcher gets spec.trainer.image" in notes


def test_a_torch_command_gets_trainers_variables_and_no_others():
    line = "echo $(PET_NODE_RANK) $(PET_NNODES) $(PET_MASTER_ADDR) "
    line += "$AT $JOB_COMPLETION_INDEX $RANK ${WORLD_SIZE-no}"
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    own = [{"name": "RANK", "value": "mine"}, {"name": "AT", "valueFrom": index}]
    manifest, _ = convert("torch", {f"{TRAINER}.command": ["sh", "-c", line], f"{TRAINER}.env": own})
    job = manifests.prepare(manifest)[1]
    assert plan.check(job) == []
    host = plan.host(job, job.members[1], plan.Machine("/tmp", {"PATH": "/usr/bin:/bin"}, 1, None))
    said = subprocess.check_output(host.command, env=host.variables | {"RANK": "1", "WORLD_SIZE": "2"})
    assert said == b"1 2 ddp-0.ddp 1 1 mine no\n"


def test_env_injection_reaches_only_the_containers_that_it_names():
    edits = {
        f"{POD}.initContainers": [{"name": "check", "image": "i"}, {"name": "other", "image": "i"}],
        f"{POLICY}.torch.envInjection.targets": [{"jobName": "node", "containerNames": ["check"]}],
    }
    check, other = convert("torch", edits)[0]["spec"]["template"]["spec"]["initContainers"]
    assert values(check).items() >= {"PET_NNODES": "2", "PET_MASTER_ADDR": "ddp-0.ddp"}.items()
    assert list(values(other)) == ["JOB_COMPLETION_INDEX"]


def patch(pod, name="node", manager="me"):
    jobs = [{"name": name, "template": {"spec": {"template": {"spec": pod}}}}]
    return [{"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}]


@pytest.mark.parametrize("field", ["runtimePatches", "podTemplateOverrides", "podSpecOverrides"])
def test_each_form_of_patch_is_merged_under_spec_trainer(field):
    def env(**named):
        return [{"name": name, "value": value} for name, value in named.items()]

    mounts = [{"name": "data", "mountPath": "/data"}]
    pod = {
        "tolerations": [{"key": "new"}],
        "volumes": [{"name": "data", "emptyDir": {}}],
        "containers": [{"name": "node", "env": env(B="patch", C="patch"), "volumeMounts": mounts}],
    }
    target = {"targetJobs": [{"name": "node"}]}
    forms = {"podTemplateOverrides": [{**target, "spec": pod}], "podSpecOverrides": [target | pod]}
    edits = {
        f"job.spec.{field}": forms.get(field, patch(pod)),
        f"{TRAINER}.env": env(C="job"),
        f"{POD}.containers.0.env": env(A="runtime", B="runtime", PET_NNODES="9"),
        f"{POD}.tolerations": [{"key": "old"}],
        f"{POD}.volumes": [{"name": "cache", "emptyDir": {}}],
    }
    spec = convert("torch", edits)[0]["spec"]
    assert values(main(spec)) == {"A": "runtime", "B": "patch", "C": "job", "JOB_COMPLETION_INDEX": None}
    assert main(spec)["volumeMounts"] == mounts
    assert spec["template"]["spec"]["tolerations"] == [{"key": "new"}]
    assert [each["name"] for each in spec["template"]["spec"]["volumes"]] == ["data", "cache"]


def test_kueues_labels_stay_and_its_hold_on_the_job_goes():
    labels = {"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/priority-class": "high"}
    admitted = patch({"nodeSelector": {"flavor": "old"}}, manager="kueue.x-k8s.io/manager")
    edits = {"job.metadata.labels": labels, "job.spec.suspend": True, "job.spec.runtimePatches": admitted}
    manifest, notes = convert("mpi", edits)
    pods = [each for each in render(manifest) if each["kind"] == "Pod"]
    assert manifest["metadata"]["labels"] == labels
    assert "suspend" not in manifest["spec"]["runPolicy"] and "nodeSelector" not in pods[1]["spec"]
    assert "spec.suspend is ignored" in notes


@pytest.mark.parametrize(
    ("edits", "wanted", "note"),
    [
        ({"job.spec.suspend": True}, {"suspend": True}, ""),
        ({f"{FIRST}.backoffLimit": None}, {"backoffLimit": 6}, ""),
        ({f"{FIRST}.backoffLimit": 1, f"{JOBSET}.failurePolicy.maxRestarts": 2}, {"backoffLimit": 5}, ""),
        ({f"{JOBSET}.failurePolicy": {"maxRestarts": 2, "rules": [{}]}}, {"backoffLimit": 0}, "rules"),
        ({"job.spec.activeDeadlineSeconds": 60}, {"activeDeadlineSeconds": 60}, ""),
        ({f"{JOBSET}.ttlSecondsAfterFinished": 0}, {"ttlSecondsAfterFinished": 0}, ""),
        (
            {
                "job.spec.annotations": {"scheduling.volcano.sh/queue-name": "q"},
                "runtime.spec.podGroupPolicy.volcano": {},
            },
            {"schedulingPolicy": {"queue": "q"}},
            "podGroupPolicy is ignored",
        ),
    ],
)
def test_the_run_policy(edits, wanted, note):
    manifest, notes = convert("torch", edits)
    assert manifest["spec"]["runPolicy"].items() >= wanted.items()
    assert note in notes if note else notes == ""


JOB_NAME = {"name": "J", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['job-name']"}}}


@pytest.mark.parametrize(
    ("kind", "edits", "message"),
    [
        ("torch", {"job.spec.initializer.dataset.storageUri": "hf://a/b"}, "spec.initializer cannot"),
        ("torch", {f"{JOBSET}.replicatedJobs.0.name": "model-initializer"}, "job model-initializer"),
        ("torch", {f"{JOBSET}.replicatedJobs.0.template.metadata": None}, "ancestor-step: trainer"),
        ("torch", {f"{JOBSET}.volumeClaimPolicies": [{}]}, "Create the claims"),
        ("torch", {POLICY: {"jax": {}}}, "has jax"),
        ("torch", {f"{POLICY}.torch.elasticPolicy": {}}, "elasticPolicy cannot"),
        ("torch", {f"{TRAINER}.command": ["tune", "run"]}, "torchtune"),
        ("torch", {f"{TRAINER}.command": ["mpirun", "app"]}, "Use an MPI runtime"),
        ("torch", {f"{TRAINER}.command": None}, "Repeat the ENTRYPOINT"),
        ("torch", {TRAINER: None, f"{POLICY}.numNodes": 2}, "add spec.trainer"),
        ("torch", {f"{TRAINER}.args": ["--master-addr=ddp-node-0-0.ddp"]}, 'host "ddp-node-0-0"'),
        ("torch", {f"{TRAINER}.env": [JOB_NAME]}, "uses job-name"),
        ("torch", {f"{TRAINER}.env": [{"name": "PET_NNODES"}]}, "PET_NNODES, which Trainer reserves"),
        ("torch", {f"{TRAINER}.numNode": 2}, "Did you mean numNodes"),
        ("torch", {PROCS: "2"}, "without quotes"),
        ("torch", {f"{SIZE}.limits.cpu": "many"}, "resourcesPerNode.limits.cpu must be a quantity"),
        ("torch", {"job.spec.runtimePatches": patch({}, "worker")}, '"worker" in replicatedJobs'),
        ("mpi", {PROCS: "auto"}, "must be a whole number"),
        ("mpi", {PROCS: None, SIZE: {"limits": {"a/gpu": 1, "a/gpumem": 900}}}, "Several resources"),
        ("mpi", {f"{POLICY}.numNodes": 2}, "2 launchers"),
        ("mpi", {f"{SECOND}.template.spec.containers.0.command": None}, "node has no command"),
        ("mpi", {f"{TRAINER}.args": ["$(JOB_COMPLETION_INDEX)"]}, "JOB_COMPLETION_INDEX"),
    ],
)
def test_what_could_change_the_result_is_refused(kind, edits, message):
    with pytest.raises(InvalidJob, match=re.escape(message)):
        convert(kind, edits)


def cluster_with(stored):
    def find(resource, namespace, name):
        return stored.get(resource.path(namespace, name))

    return lambda: SimpleNamespace(namespace="own", find=find)


def test_a_runtime_in_the_file_wins_and_is_left_out():
    job, runtime = example("mpi")
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "openmpi"}}
    result = trainjobs.converted([runtime, other, job], lambda: pytest.fail("it asked the cluster"))
    assert [each["kind"] for each in result] == ["ConfigMap", "ParallelJob"]


@pytest.mark.parametrize(
    ("kind", "namespace", "path"),
    [
        ("torch", "team", "clustertrainingruntimes/torch"),
        ("mpi", "team", "namespaces/team/trainingruntimes/openmpi"),
        ("mpi", None, "namespaces/own/trainingruntimes/openmpi"),
    ],
)
def test_any_other_runtime_is_read_from_the_cluster(kind, namespace, path):
    job, runtime = example(kind)
    connect = cluster_with({f"/apis/trainer.kubeflow.org/v1alpha1/{path}": runtime})
    assert trainjobs.converted([job], connect, namespace) == trainjobs.converted([job, runtime])


def test_a_runtime_of_another_namespace_does_not_count():
    objects = example("mpi", {"job.metadata.namespace": "a", "runtime.metadata.namespace": "b"})
    with pytest.raises(
        NotFound, match="TrainingRuntime openmpi is neither given with the job nor in namespace a"
    ):
        trainjobs.converted(list(objects), cluster_with({}))


@pytest.mark.parametrize(
    ("error", "message"),
    [(NoConfig("No kubeconfig."), "No kubeconfig"), (ApiError(403, "forbidden"), "you may not get")],
)
def test_a_runtime_that_cannot_be_read_is_named(error, message):
    def connect():
        raise error

    with pytest.raises(ClusterError, match=f"ClusterTrainingRuntime torch .*{message}.*in the job's file"):
        trainjobs.converted([example("torch")[0]], connect)
