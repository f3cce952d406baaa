"""An init container's work: wait until a Service's name resolves, without getting "no such name" cached.

DNS caches by name and record type. So we ask for another unassigned type each time: the answer is empty
either way, but its code tells whether the name exists. Only then comes the real lookup.
"""

import os
import re
import socket
import struct

from mpibootstrap import sigterm
from mpibootstrap.agent.container import pod, runfolder
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.deadline import Deadline

_PRIVATE_TYPES = range(65280, 65535)
_NO_SUCH_NAME = 3


def question(name: str, record_type: int, number: bytes) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return number + struct.pack("!5H", 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, record_type, 1)


def _is_absent(server: str, name: str, turn: int) -> bool:
    """False also where the server does not say."""
    number = os.urandom(2)
    try:
        with socket.socket(socket.AF_INET6 if ":" in server else socket.AF_INET, socket.SOCK_DGRAM) as wire:
            wire.settimeout(2)
            wire.connect((server, 53))
            wire.send(question(name, _PRIVATE_TYPES[turn % len(_PRIVATE_TYPES)], number))
            answer = wire.recv(4096)
    except OSError:
        return False
    return len(answer) > 3 and answer[:2] == number and answer[3] & 15 == _NO_SUCH_NAME


def _resolves(name: str) -> bool:
    try:
        return bool(socket.getaddrinfo(name, None))
    except OSError:
        return False


def run(service: str, seconds: int) -> int:
    """service is NAME.NAMESPACE.svc."""
    sigterm.handle()
    resolv_conf = runfolder.read("/etc/resolv.conf")
    full = pod.service_domain(service, resolv_conf, runfolder.read("/etc/hosts"))
    server = re.search(r"^nameserver\s+(\S+)", resolv_conf, re.M)
    log(f"waiting for {service} to be ready")
    for turn, _ in enumerate(Deadline(seconds).polls(0.2, 2)):
        absent = full and server and _is_absent(server[1], full, turn)
        if not absent and _resolves(f"{full}." if full else service):
            return 0
    raise AgentError(
        f"{service} did not resolve in {seconds} s. Check that its pod is ready, and the cluster's DNS."
    )
