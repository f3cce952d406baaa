"""examples/login: submitit and Snakemake run unchanged, and a script submits its own next part."""

import shutil

import pytest
import yaml

from tests.support import claims
from tests.support.claims import run_in
from tests.support.commands import REPO

pytestmark = pytest.mark.usefixtures("controller", "namespace")

EXAMPLE = REPO / "examples/login"


@pytest.fixture
def storage(cluster, new_claim):
    cluster.image("login")
    folder = new_claim("mpibootstrap-workspace", claims.WORKSPACE)
    shutil.copytree(EXAMPLE, folder / "login")
    objects = list(yaml.safe_load_all((EXAMPLE / "login.yaml").read_text()))
    site = yaml.safe_load(objects[2]["data"]["site.yaml"])
    for partition in site["partitions"].values():
        pod = partition.setdefault("template", {}).setdefault("spec", {})
        pod["containers"] = [{"resources": {"requests": {"cpu": "10m"}}}]
    objects[2]["data"]["site.yaml"] = yaml.safe_dump(site)
    cluster.apply(*objects)
    cluster.kubectl("wait", "--for=condition=Ready", "pod/login", "--timeout=300s")
    return folder / "login"


def in_login_pod(cluster, *command):
    return cluster.run("kubectl", "exec", "login", "--", *command, timeout=600).stdout


@pytest.mark.usefixtures("storage")
def test_submitit(cluster):
    assert in_login_pod(cluster, "python", "with_submitit.py").splitlines() == [
        "sum: 12",
        "powers: [8, 27, 64]",
        "ranks and nodes: [(0, 0), (1, 1)]",
    ]


def test_snakemake(cluster, storage):
    in_login_pod(cluster, "snakemake", "--executor", "slurm", "--jobs", "2")
    assert (storage / "total.txt").read_text().split() == ["mpibootstrap", "mpibootstrap", "25"]
    assert in_login_pod(cluster, "sacct", "-nP", "-o", "State").split() == ["COMPLETED"] * 3


@pytest.mark.usefixtures("storage")
def test_a_script_submits_its_next_part_from_a_laptops_folder(cluster, tmp_path):
    shutil.copy(EXAMPLE / "next_part.sh", tmp_path)
    first = run_in(cluster, tmp_path, "sbatch", "--parsable", "next_part.sh").stdout.strip()

    def states():
        return cluster.cli("sacct", "--me", "-nP", "-o", "State", check=True).stdout.split()

    cluster.until(lambda: states() == ["COMPLETED"] * 3 or "FAILED" in states(), "three parts")
    run_in(cluster, tmp_path, "fetch", first)
    lines = (tmp_path / "parts.txt").read_text().splitlines()
    assert (
        lines == [lines[0].replace("part 1", f"part {part}") for part in (1, 2, 3)]
        and str(tmp_path) in lines[0]
    )
