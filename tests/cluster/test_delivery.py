"""Installing from a wheel, a git URL, Helm and kustomize; and what a cluster without all of it says."""

import json
import os
import re
import shutil
import sys

import pytest
import yaml

import mpibootstrap
from mpibootstrap.kinds import crd
from mpibootstrap.kinds.kubeflow import kubeflow_crd
from mpibootstrap.kinds.registry import KUBEFLOW
from tests.support import access, commands, kubeflow, machine, world
from tests.support.bad_jobs import POD, edited
from tests.support.cluster import SCRIPT
from tests.support.commands import REPO
from tests.support.machine import CLI
from tests.support.waiting import until

CHART = REPO / "deploy/chart"
HOME = "mpibootstrap-system"


def by_name(text):
    objects = filter(None, yaml.safe_load_all(text))
    return {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in objects
    }


def installed(*flags):
    return by_name(commands.run(CLI, "install", "--dry-run", *flags).stdout)


def test_helm_gives_the_same_objects_as_install(cluster):
    every_flag = (
        "--image=a/b:1 --agent-image=c/d:2 --pull-policy=Never --pull-secret=one --pull-secret=two "
        "--watch-namespace=team --isolate --gang-scheduler=volcano --qps=50 --replicas=3 --mpijobs=marked"
    )
    every_value = (
        "image=a/b:1,agentImage=c/d:2,pullPolicy=Never,pullSecrets={one,two},"
        "watchNamespace=team,isolate=true,gangScheduler=volcano,qps=50,replicas=3,mpijobs=marked"
    )
    switched_off = ("--image=a/b:1 --no-isolate --no-take-turns", "image=a/b:1,isolate=false,takeTurns=false")
    for flags, values in [("--image=a/b:1", "image=a/b:1"), (every_flag, every_value), switched_off]:
        expected = installed("--namespace=123", *flags.split())
        del expected["Namespace", None, "123"]
        assert (
            by_name(cluster.run("helm", "template", CHART, "-n", "123", "--set", values).stdout) == expected
        )


def test_the_charts_own_values(cluster):
    values = {
        "image": "a/b:1",
        "resources": {"limits": {"memory": "4Gi"}},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "priorityClassName": "system-cluster-critical",
        "serviceMonitor": True,
        "alertRules": True,
        "monitoringLabels": {"release": "prometheus"},
        "readCluster": False,
    }
    text = cluster.run("helm", "template", CHART, "-f", "-", input=json.dumps(values)).stdout
    found = {obj["kind"]: obj for obj in by_name(text).values()}
    pod = found["Deployment"]["spec"]["template"]["spec"]
    assert (pod["tolerations"], pod["priorityClassName"]) == (
        values["tolerations"],
        values["priorityClassName"],
    )
    assert pod["containers"][0]["resources"]["limits"] == {"memory": "4Gi"}
    assert (
        found["ServiceMonitor"]["spec"]["selector"]["matchLabels"] == found["Service"]["metadata"]["labels"]
    )
    assert found["PrometheusRule"]["metadata"]["labels"] == values["monitoringLabels"]
    assert "mpibootstrap-reader" not in text


def test_kustomize_gives_the_same_objects_as_install(cluster, tmp_path):
    plain = cluster.kubectl("kustomize", str(REPO / "deploy")).stdout
    assert by_name(plain) == installed("--image=localhost/mpibootstrap:dev")
    shutil.copytree(REPO / "deploy", tmp_path / "deploy")
    (tmp_path / "mine").mkdir()
    overlay = re.search(r"(?s)```yaml\n(.*?)```", (REPO / "docs/install.md").read_text())[1]
    (tmp_path / "mine/kustomization.yaml").write_text(overlay)
    overlaid = cluster.kubectl("kustomize", str(tmp_path / "mine")).stdout
    assert by_name(overlaid) == installed("--image=registry.example.com/hpc/mpibootstrap:0.2.0")


def test_a_wheel_and_a_git_url_work_outside_the_checkout(cluster, controller, tmp_path, monkeypatch):
    machine.require_local_jobs()
    source, python = tmp_path / "source", tmp_path / "venv/bin/python"
    shutil.copytree(REPO / "mpibootstrap", source / "mpibootstrap")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPO / name, source)
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "-m", "All"]):
        commands.run(*git, *step)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    commands.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    commands.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    for origin in ([wheel], ["--force-reinstall", "--no-deps", f"git+file://{source}"]):
        commands.run(*install, *origin)
        program = python.with_name("mpibootstrap")
        ran = commands.run(program, "run", "--local", "--name=job", "--nodes=2", "--", "mpirun", "hostname")
        assert sorted(ran.stdout.split()) == ["job-0", "job-1"]
        assert (
            "is ready" in commands.run(program, "install", "--image", controller.image, "--kubeflow").stdout
        )


class ControlPlane:
    """A second cluster, with no nodes and nothing installed."""

    def __init__(self):
        self.script = ["env", f"MPIBOOTSTRAP_CLUSTER=bare-{os.getpid()}", SCRIPT]
        self.kubeconfig = commands.run(*self.script, "kubeconfig").stdout.strip()

    def run(self, *command, **options):
        return commands.run(*self.script, "exec", *command, **options)

    def kubectl(self, *args, **options):
        return self.run("kubectl", *args, **options)

    def error_of(self, *args):
        result = self.run(CLI, *args, check=False)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        return result.stderr.splitlines()[-1]

    def has_unschedulable(self, image):
        pods = json.loads(self.kubectl("get", "pods", "-n", HOME, "-o", "json").stdout)["items"]
        return any(
            condition.get("reason") == "Unschedulable"
            for pod in pods
            if pod["spec"]["containers"][0]["image"] == image
            for condition in pod["status"].get("conditions", ())
        )

    def ours(self):
        kinds = "crd,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,deployments,svc,pdb"
        text = self.kubectl(
            "get", kinds, "-A", "-l", "app.kubernetes.io/name=mpibootstrap", "-o", "json"
        ).stdout
        return set(by_name(yaml.safe_dump_all(json.loads(text)["items"])))


@pytest.fixture
def bare():
    plane = ControlPlane()
    try:
        commands.run(*plane.script, "up", "0")
        yield plane
    finally:
        commands.run(*plane.script, "down")


def adopt_beside_kubeflow(bare, image):
    """A CRD that is not ours, with its operator, and a kind that has no CRD."""
    theirs = kubeflow_crd.definition(KUBEFLOW["MPIJob"])
    theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Theirs."
    bare.kubectl("create", "-f", "-", input=json.dumps(theirs))
    bare.kubectl("create", "deployment", "any-name", "--image=localhost/mpi-operator:1")
    install = ["install", image, "--kubeflow", "--timeout=0"]
    assert "default/any-name runs, and takes every unmarked MPIJob" in bare.error_of(
        *install, "--mpijobs=all"
    )
    assert "MPIJob: serving those whose runPolicy.managedBy" in bare.run(CLI, *install).stdout
    arguments = bare.kubectl("get", "deployments", "-n", HOME, "-o", "jsonpath={..args}").stdout
    assert "--mpijobs=marked" in arguments and "--pytorchjobs=all" in arguments
    kept = bare.run(CLI, "install", "--qps=7", "--timeout=0").stdout
    assert "Kept from the last install: image=localhost/none, mpijobs=marked, pytorchjobs=all" in kept
    after = json.loads(bare.kubectl("get", "deployments", "-n", HOME, "-o", "jsonpath={..args}").stdout)
    assert set(after) == {*json.loads(arguments), "--qps=7"}
    assert "no longer served" in bare.run(CLI, "install", "--reset", "--timeout=0").stdout
    bare.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")
    marked = {"runPolicy": {"managedBy": "mpibootstrap.dev/controller"}}
    jobs = [
        kubeflow.mpijob("ours", kubeflow.role("image"), **marked),
        kubeflow.mpijob("theirs", kubeflow.role("image")),
        kubeflow.pytorchjob("torch", "image", spec=marked),
    ]
    bare.kubectl("create", "-f", "-", input=yaml.safe_dump_all(jobs))
    live = bare.run(CLI, "uninstall", "--purge").stdout
    assert "mpijob/ours" in live and "pytorchjob/torch" in live and "mpijob/theirs" not in live
    assert bare.kubectl("get", "mpijobs", "-o", "jsonpath={..metadata.name}").stdout == "ours theirs"
    (left,) = json.loads(bare.kubectl("get", "crd", "-o", "json").stdout)["items"]
    assert left["spec"]["versions"] == theirs["spec"]["versions"] and bare.ours() == set()


def test_a_cluster_from_nothing_installed_to_nothing_left(bare, tmp_path, monkeypatch):
    image, job = "--image=localhost/none", ["run", "--image=localhost/none"]

    def expected(*flags):
        return {key for key in installed(image, *flags) if key[0] != "Namespace"}

    assert "no ParallelJob CRD. An administrator adds it with: mpibootstrap install" in bare.error_of(*job)
    assert "Give --image" in bare.error_of("install")
    assert "FAIL  the ParallelJob CRD is not installed" in bare.run(CLI, "doctor", check=False).stdout

    bare.kubectl("create", "namespace", HOME)
    bare.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")
    bare.kubectl("apply", "-k", str(REPO / "deploy"))
    bare.kubectl("wait", "-n", HOME, "--for=jsonpath={.status.replicas}=2", "deployment", "--all")
    bare.run(CLI, "install", image, "--timeout=0")
    until(lambda: bare.has_unschedulable("localhost/none"), "the scheduler to refuse the new pod")
    assert "not ready after 3 s: Unschedulable" in bare.error_of("install", image, "--timeout=3")
    assert bare.ours() == expected()

    editor = access.as_user(bare.kubectl, bare.kubeconfig, tmp_path / "editor", "default", "edit")
    with machine.start([CLI, *job, "--kubeconfig", editor]) as unprivileged:
        assert re.search("No controller has acted.*has no ready pod.*was removed", bare.error_of(*job))
        assert "administrator's rights" in bare.error_of("install", image, "--kubeconfig", editor)
        assert "already serves every namespace" in bare.error_of("install", image, "-n", "second")
        bare.run(CLI, "install", image, "--watch-namespace=default", "--timeout=0")
        assert bare.ours() == expected("--watch-namespace=default")
        said = unprivileged.communicate(timeout=90)[1]
    assert unprivileged.returncode == 1 and re.search("No controller has acted.*Ask an administrator", said)

    # As if the controller had died, and the launcher had ended since.
    bare.kubectl("create", "-f", "-", input=json.dumps(edited({f"{POD}.terminationGracePeriodSeconds": 0})))
    running = json.dumps({"status": {"phase": "Running", "observedGeneration": 1}})
    bare.kubectl("patch", "pjob/job", "--subresource=status", "--type=merge", "-p", running)
    monkeypatch.setattr("mpibootstrap.client.backends.watch.BUSY_SECONDS", 0)
    with pytest.raises(mpibootstrap.ClusterError, match="No controller has acted on job job"):
        mpibootstrap.Client(kubeconfig=bare.kubeconfig).wait("job", timeout=60)
    launcher = kubeflow.role("i", command=["mpirun", "app"])
    for theirs in (kubeflow.mpijob("mpi", launcher, kubeflow.role("i")), kubeflow.pytorchjob("torch", "i")):
        name = theirs["metadata"]["name"]
        (tmp_path / "theirs.json").write_text(json.dumps(theirs))
        bare.kubectl(
            "create", "-f", "-", input=bare.run(CLI, "convert", str(tmp_path / "theirs.json")).stdout
        )
        bare.kubectl("patch", f"pjob/{name}", "--subresource=status", "--type=merge", "-p", running)
        with pytest.raises(mpibootstrap.ClusterError, match=f"No controller has acted on job {name}"):
            mpibootstrap.Client(kubeconfig=bare.kubeconfig).wait(name, timeout=60)
        bare.kubectl("delete", f"pjob/{name}")

    assert bare.run(CLI, "uninstall").stdout.splitlines()[-1].split() == ["default", "job", "Running"]
    assert {key[2] for key in bare.ours()} == {crd.NAME, "mpibootstrap-view", "mpibootstrap-edit"}
    assert bare.kubectl("get", "pjob", "-o", "name").stdout == "paralleljob.mpibootstrap.dev/job\n"
    bare.run(CLI, "uninstall", "--purge")
    assert bare.ours() == set()

    adopt_beside_kubeflow(bare, image)

    helm = ["helm", "-n", HOME]
    bare.run(*helm, "install", "ours", CHART, "--set", "image=localhost/none")
    assert bare.ours() == expected()
    assert "Use: helm uninstall ours" in bare.error_of("uninstall")
    bare.run(*helm, "uninstall", "ours")
    assert {key[2] for key in bare.ours()} == {crd.NAME}


@pytest.mark.disruptive
def test_helm_installs_a_working_controller(cluster, controller, namespace):
    template = world.template(world.image(cluster), ["mpirun", *world.DESCRIBE])
    assert "cannot start: InvalidImageName" in cluster.cli("install", "--image=Not An Image").stderr
    cluster.cli("uninstall", check=True)
    values = f"image={controller.image},clusterResources=false,replicas=1"
    try:
        cluster.run("helm", "install", "ours", CHART, "-n", HOME, "--set", values, "--wait")
        (ranks,) = world.worlds(world.succeed(cluster, world.job(template)))
        assert world.placement(ranks) == world.everywhere(2)
    finally:
        # Not --wait: Helm 4 takes an object that its watch has not yet shown for deleted, and stops early.
        cluster.run("helm", "uninstall", "ours", "-n", HOME, "--ignore-not-found", "--cascade=foreground")
        until(lambda: not cluster.items("deployments,pods", namespace=HOME), "Helm's controller to go")
