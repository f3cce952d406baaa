"""What travels with an ssh, and how the ssh and scp stand-ins read their arguments."""

import pytest

from mpibootstrap.agent.container import pod
from mpibootstrap.agent.control import peers
from mpibootstrap.agent.control.peers import Peer
from mpibootstrap.agent.ssh import client_wrapper, config_files, environment
from mpibootstrap.agent.ssh.environment import ForwardedEnv
from mpibootstrap.protocol import layout


def far_end(now, launcher, worker):
    changes = environment.changes(now, launcher, environment.mpi_settings(launcher))
    return environment.apply(
        worker, environment.unpack(environment.pack(ForwardedEnv(changes, "/", "/a"))), "/b"
    )


def test_only_what_the_script_changed_replaces_the_peers_own_values():
    launcher = {"POD": "0", "SET": "pod", "GONE": "pod", "odd.name": "0", "PATH": "/a/bin:/bin"}
    now = {"POD": "0", "SET": "script", "NEW": "x\n'$(y)\udcff", "PATH": "/opt:/a/bin:/bin"}
    worker = launcher | {"POD": "1", "odd.name": "1", "PATH": "/b/bin:/bin"}
    assert far_end(now, launcher, worker) == now | {"POD": "1", "odd.name": "1", "PATH": "/opt:/b/bin:/bin"}


@pytest.mark.parametrize(
    "name", ["HOSTNAME", "POD_IP", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "MPIBOOTSTRAP_ADDRESS"]
)
def test_a_pods_identity_never_travels(name):
    assert far_end({name: "exported"}, {name: "launcher"}, {name: "worker"}) == {name: "worker"}


def test_mpi_settings_of_a_separate_launcher_reach_the_ranks():
    launcher = {"I_MPI_FABRICS": "ofi", "OTHER": "1"}
    assert far_end(launcher, launcher, {}) == {"I_MPI_FABRICS": "ofi"}


@pytest.mark.parametrize(("rest", "left"), [("", {}), (":libm.so.6", {"LD_PRELOAD": "libm.so.6"})])
def test_the_hook_and_the_settings_do_not_reach_the_user(rest, left):
    assert (
        environment.for_user({"LD_PRELOAD": layout.ENTRY_HOOK + rest, layout.SETTINGS_VARIABLE: "{}"}) == left
    )


@pytest.mark.parametrize(
    ("line", "host"),
    [
        ("job-1 hostname", "job-1"),
        ("-x -o A=b -p22 -l me job-1 -n ls", "job-1"),
        ("-2 -a -tti key root@job-1", "job-1"),
        ("-oA=b -- fd00::1 ls", "fd00::1"),
        ("-V", None),
    ],
)
def test_the_destination_of_an_ssh(line, host):
    assert client_wrapper.destination(line.split()) == host


def test_the_hosts_of_an_scp():
    assert client_wrapper.remote_hosts(["-r", "./a:b", "me@job-1:/x", "[fd00::1]:y", "plain"]) == [
        "job-1",
        "fd00::1",
    ]


@pytest.mark.parametrize(
    ("given", "narrowed"),
    [
        ("1.0;tcp://172.17.0.1,10.0.0.5:4000", "1.0;tcp://10.0.0.5:4000"),
        ("p@0.0;tcp://172.17.0.1,10.0.0.5:4000:16,24", "p@0.0;tcp://10.0.0.5:4000:24"),
        # The user chose other interfaces.
        ("1.0;tcp://172.17.0.1,172.18.0.1:4000", "1.0;tcp://172.17.0.1,172.18.0.1:4000"),
    ],
)
def test_daemons_call_back_to_the_pods_own_address(given, narrowed):
    assert client_wrapper.own_address_only(given, "10.0.0.5") == narrowed


def test_peers_that_share_an_address_keep_their_own_names():
    members = [Peer(n, f"j-{n}.j.ns", "10.0.0.1", 2222 + n, 1, "u") for n in (0, 1)]
    assert peers.aliases(members) == [["j-0.j.ns", "j-0", "j-0.j", "10.0.0.1"], ["j-1.j.ns", "j-1", "j-1.j"]]
    assert "Host j-1.j.ns j-1 j-1.j\n  HostName 10.0.0.1\n  Port 2223\n" in config_files.client(
        "/f", members, True
    )


@pytest.mark.parametrize(
    ("resolv_conf", "etc_hosts", "found"),
    [
        ("search ns.svc.corp.test svc.corp.test\n", "", "j.ns.svc.corp.test"),
        ("nameserver 192.0.2.1\n", "10.0.0.1\tj-0.j.ns.svc.k8s.test\tj-0\n", "j.ns.svc.k8s.test"),
        ("search other-ns.svc.corp.test\n", "", None),
    ],
)
def test_the_clusters_domain_is_found(resolv_conf, etc_hosts, found):
    assert pod.service_domain("j.ns.svc", resolv_conf, etc_hosts) == found


def test_what_intel_mpi_imposes_is_undone_but_flags_stay():
    imposed = {"POD": "0", "LAUNCHERS": "1", "FLAGGED": "old"}
    rank = imposed | {"FLAGGED": "genv", "PMI_RANK": "3", "OWN": "x"}
    own = {"POD": "1", "FLAGGED": "old", "OWN": "x"}
    assert environment.restore(rank, imposed, own) == {
        "POD": "1",
        "FLAGGED": "genv",
        "PMI_RANK": "3",
        "OWN": "x",
    }
