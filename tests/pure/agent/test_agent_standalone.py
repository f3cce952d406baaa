"""The wrapper works out its job from a pod's name and variables."""

import pytest

from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.roles.standalone import derive
from mpibootstrap.protocol import hostlist

NAME = "job-1.svc1.ns.svc.cluster.test"
SIZE = {"MPIBOOTSTRAP_NUM_NODES": "2"}


@pytest.mark.parametrize(
    ("name", "variables", "hosts", "service", "index"),
    [
        (NAME, SIZE, ["job-0", "job-1"], "svc1.ns.svc", 1),
        (
            "js-w-0-1.js.ns.svc.x",
            {"JOB_COMPLETION_INDEX": "1", "PET_NNODES": "2"},
            ["js-w-0-0", "js-w-0-1"],
            "js.ns.svc",
            1,
        ),
        (NAME, {"MPIBOOTSTRAP_HOSTS": "job-[0-1].svc1"}, ["job-0.svc1", "job-1.svc1"], "", 1),
        ("b", {"MPIBOOTSTRAP_HOSTS": " a.x,\r\n b.x, \n"}, ["a.x", "b.x"], "", 1),
        (
            "n",
            {"MPIBOOTSTRAP_HOSTS": "10.0.0.[8-9]", "MPIBOOTSTRAP_INDEX": "0"},
            ["10.0.0.8", "10.0.0.9"],
            "",
            0,
        ),
        (
            "p-worker-0",
            {"MASTER_ADDR": "p-master-0", "RANK": "1", "WORLD_SIZE": "8", "PET_NPROC_PER_NODE": "4"},
            ["p-master-0", "p-worker-0"],
            "",
            1,
        ),
        ("p-worker-1", {"PET_NNODES": "2:2"}, ["p-worker-0", "p-worker-1"], "", 1),
    ],
)
def test_the_job_is_derived(name, variables, hosts, service, index):
    found = derive(variables, name, has_keys=True, gpus=0)
    assert (hostlist.expand(found.hosts), found.service, found.index) == (hosts, service, index)


@pytest.mark.parametrize(
    ("name", "variables"),
    [("laptop", {}), (NAME, {}), (NAME, {"JOB_COMPLETION_INDEX": "1", "MPIBOOTSTRAP_NUM_NODES": "1"})],
)
def test_outside_any_job(name, variables):
    assert derive(variables, name, has_keys=False, gpus=0) is None


@pytest.mark.parametrize(
    ("wanted", "gpus", "slots"), [("4", 0, 4), ("auto", 8, 8), ("auto", 0, None), ("cpu", 8, None)]
)
def test_slots(wanted, gpus, slots):
    assert derive(SIZE | {"MPIBOOTSTRAP_NUM_PROC_PER_NODE": wanted}, NAME, True, gpus).slots == slots


@pytest.mark.parametrize(
    ("name", "variables", "words"),
    [
        (NAME, {"JOB_COMPLETION_INDEX": "1"}, "Set MPIBOOTSTRAP_NUM_NODES"),
        (NAME, {}, "Set MPIBOOTSTRAP_NUM_NODES"),
        ("job-1", SIZE, "subdomain"),
        ("job-2.s.ns.svc.x", SIZE, "MPIBOOTSTRAP_NUM_NODES is 2"),
        (NAME, {"MPIBOOTSTRAP_NUM_NODES": "two"}, "whole number"),
        (NAME, {"MPIBOOTSTRAP_HOSTS": "a,b"}, "MPIBOOTSTRAP_INDEX"),
        (NAME, {"MPIBOOTSTRAP_HOSTS": "job-1,-oProxyCommand=x"}, "neither a host name"),
        (NAME, {"MPIBOOTSTRAP_HOSTS": "job-[0-999999999]"}, "more than"),
        (NAME, SIZE | {"MPIBOOTSTRAP_NUM_PROC_PER_NODE": "gpu"}, "no GPU"),
        (NAME, SIZE | {"MPIBOOTSTRAP_HOST_KEY_CHECKING": "no"}, "pinned or disabled"),
    ],
)
def test_what_cannot_be_derived_is_never_run_alone(name, variables, words):
    with pytest.raises(AgentError, match=words):
        derive(variables, name, has_keys=True, gpus=0)
