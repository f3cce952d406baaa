"""Flags and arguments to a manifest."""

import itertools

import pytest

import mpibootstrap
from mpibootstrap import InvalidJob, parallel_job
from mpibootstrap.client.manifest import manifests
from mpibootstrap.local.plan import expand


def container(job):
    return job["spec"]["template"]["spec"]["containers"][0]


def test_any_text_survives_the_kubelets_expansion():
    for length in range(6):
        for text in map("".join, itertools.product("$(A)", repeat=length)):
            built = container(parallel_job([text], env={"B": text}))
            assert (
                expand(built["command"][0], {"A": "!"})
                == expand(built["env"][0]["value"], {"A": "!"})
                == text
            )


def test_resources_are_both_requested_and_limited():
    amounts = {"cpu": "0.5", "memory": "1Gi", "amd.com/gpu": "2"}
    job = parallel_job(image="i", cpu=0.5, memory="1Gi", gpu="amd.com/gpu=2", nproc_per_node="gpu")
    assert container(job) == {
        "name": "main",
        "image": "i",
        "resources": {"requests": amounts, "limits": amounts},
    }
    assert container(parallel_job(gpu=4))["resources"]["limits"] == {"nvidia.com/gpu": "4"}


def test_a_job_with_no_name_gets_a_new_one_each_time():
    job = parallel_job(["a"])
    assert len({manifests.prepare(job)[1].name for _ in range(5)}) > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": "mpirun a.out"}, "must be a list"),
        ({"command": ["mpirun", "-n", 4]}, r"command\[2\] must be text"),
        ({"command": ["caf\udce9"]}, "must be UTF-8"),
        ({"env": {"A B": "c"}}, "cannot be the name of a variable"),
        ({"gpu": "many"}, "gpu must be a count"),
        ({"memory": "4 GB"}, "memory must be a quantity"),
        ({"nproc_per_node": "gpu"}, "no accelerator"),
        ({"name": "My_Job"}, "lower-case letters"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InvalidJob, match=message):
        parallel_job(**arguments)


def test_every_public_name_exists_and_no_other():
    assert all(getattr(mpibootstrap, name) for name in mpibootstrap.__all__)
    assert not hasattr(mpibootstrap, "Job")


def test_a_misspelt_setting_is_named():
    with pytest.raises(InvalidJob, match="no setting memroy"):
        parallel_job(["x"], memroy="1Gi")
