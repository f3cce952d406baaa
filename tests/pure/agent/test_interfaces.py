"""Which interface MPI is told to use."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil

from mpibootstrap.agent.container import pod


def test_this_machine_has_its_loopback():
    assert pod.interface("127.0.0.1") == ("lo", False)


def test_only_interfaces_with_an_ip_address_are_rivals(monkeypatch):
    def held(address, family=socket.AF_INET):
        return [SimpleNamespace(family=family, address=address)]

    found = {"lo": held("127.0.0.1"), "eth0": held("10.0.0.2"), "tunl0": held("00:00", psutil.AF_LINK)}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: found)
    monkeypatch.setattr(socket, "if_nameindex", lambda: list(enumerate(found)))
    assert pod.interface("10.0.0.2") == ("eth0", True)
    found["net1"] = held("fd00::2", socket.AF_INET6)
    assert [pod.interface(each) for each in ("10.0.0.2", "fd00::2")] == [("eth0", False), ("net1", False)]


def test_a_pod_with_one_interface_needs_no_look_at_addresses(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    monkeypatch.delattr(psutil, "net_if_addrs")
    assert pod.interface("10.0.0.2") == ("eth0", True)


def test_an_idle_worker_has_not_loaded_psutil():
    line = (
        "import sys, mpibootstrap.agent.main, mpibootstrap.agent.roles.worker; print('psutil' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", line], text=True) == "False\n"
