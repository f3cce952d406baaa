"""The part of scontrol that job scripts use to learn their nodes, and to be run again."""

import socket
import sys

from mpibootstrap.agent.batch import allocation, job_commands
from mpibootstrap.agent.batch.allocation import Allocation, Node
from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.control import local_socket
from mpibootstrap.deadline import Deadline
from mpibootstrap.protocol import reasons, slurm_syntax, slurm_tables
from mpibootstrap.protocol.report import Report

UNSUPPORTED = "inside a job it can only show hostnames and hostlist, and show or requeue that job"
# Longer than a cluster's DNS keeps an answer, commonly 30 s.
_DNS_SECONDS = 40


def subject_of(arguments: list[str]) -> tuple[str, str]:
    """What is to be shown, and its argument.

    "other" where we cannot show it. "requeue", or "" for another verb.
    """
    verb, subject, *rest = [*(word for word in arguments if not word.startswith("-")), "", ""]
    subject, _, attached = subject.partition("=")
    subject, text = subject.lower(), attached or (rest[0] if rest else "")
    if verb.lower() == "requeue":
        return "requeue", subject
    if verb.lower() != "show":
        return "", text
    if len(subject) > 4 and "hostnames".startswith(subject):
        return "hostnames", text
    known = {"hostlist": subject, "hostlistsorted": subject, "job": "job", "jobs": "job", "jobid": "job"}
    return known.get(subject, "other"), text


def main(arguments: list[str]) -> int:
    given, folder = runfolder.of_caller()
    job = allocation.load(folder)
    subject, text = subject_of(arguments)
    if not subject:
        return allocation.refuse(folder, f"scontrol {' '.join(arguments[:1])}: {UNSUPPORTED}")
    if subject == "requeue":
        if not job.is_named(text):
            return allocation.refuse(
                folder, f"scontrol requeue {text}: a job can requeue only itself, by $SLURM_JOB_ID"
            )
        local_socket.tell_fault(folder.socket, Report(reasons.REQUEUED, "the job ran scontrol requeue"), None)
        return 0
    try:
        if subject == "hostnames":
            everyone = slurm_syntax.compress([node.name for node in job.nodes])
            lines = _usable(slurm_syntax.expand(text or given.get("SLURM_JOB_NODELIST", everyone)), job)
        elif subject in ("hostlist", "hostlistsorted"):
            lines = [host_list(subject, text)]
        elif subject == "job" and (not text or job.is_named(text)):
            lines = slurm_tables.record(job_commands.fields(job, folder, given))
        else:
            raise ValueError(UNSUPPORTED)
    except ValueError as error:
        print(f"scontrol: error: {error}.", file=sys.stderr)
        return 1
    # In one write: the reader is often head -n 1.
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    return 0


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError as error:
        raise ValueError(f"cannot read the host names in {path}: {error.strerror}") from None


def _usable(names: list[str], job: Allocation, seconds: float = _DNS_SECONDS) -> list[str]:
    """Where we could not write /etc/hosts, a name must wait for DNS. Failing that, addresses serve."""
    ours = {node.name: node for node in job.nodes}
    wrong = [name for name in names if name in ours]
    for _ in Deadline(seconds).polls(0.5):
        if not (wrong := [name for name in wrong if not _resolves(ours[name])]):
            return names
    print(f"scontrol: DNS does not have {wrong[0]}'s address, so these are addresses.", file=sys.stderr)
    return [ours[name].address if name in ours else name for name in names]


def _resolves(node: Node) -> bool:
    try:
        return any(each[4][0] == node.address for each in socket.getaddrinfo(node.name.encode(), None))
    except OSError:
        return False


def host_list(subject: str, text: str) -> str:
    names = slurm_syntax.expand(_read(text) if text.startswith("/") else text)
    in_order = sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name))
    return slurm_syntax.compress(in_order if subject.endswith("sorted") else names)
