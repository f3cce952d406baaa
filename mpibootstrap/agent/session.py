"""What sshd runs for every login. It restores the environment that sshd throws away."""

import os
import re

from mpibootstrap.agent import environment, programs, restore, runfolder
from mpibootstrap.agent.failure import AgentFailure
from mpibootstrap.agent.runfolder import RunFolder

CONTROL_COMMAND = "mpibootstrap-control"
SFTP_COMMAND = "mpibootstrap-sftp"

_FROM_SSHD = ("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TERM")


def run(folder: RunFolder) -> int:
    given = environment.original()
    command = given.get("SSH_ORIGINAL_COMMAND", "")
    if command == CONTROL_COMMAND:
        _hand_over(folder)
    state = folder.load()
    if state is None:
        raise AgentFailure("this pod's job has not started yet. Try again when it runs.", code=255)
    if command.strip() == SFTP_COMMAND:
        os.chdir(state.workdir)
        programs.become([programs.openssh("sftp-server")], state.openssh_variables)

    variables = dict(state.variables)
    carried = environment.unpack(given)
    if carried:
        variables = environment.apply(variables, carried, folder.path)
        command = environment.relocate(command, carried, folder.path)
    variables |= {name: given[name] for name in _FROM_SSHD if name in given}
    variables["PWD"] = _enter([carried.folder, state.workdir] if carried else [state.workdir])

    shell = programs.shell()
    # Bash reads ~/.bashrc when sshd starts it, and the launcher's command did not.
    argv = [shell, *(["--norc"] if shell.endswith("bash") else []), "-c", command] if command else [shell]
    if carried and carried.imposed:
        variables |= restore.save(folder, carried.imposed, variables)
    if daemon := re.search(r"\b(hydra_(pmi|bstrap)_proxy|prted)\b", command):
        from mpibootstrap.agent import witness

        return witness.run(daemon[0], argv, variables, folder)
    # Open MPI starts a daemon on every host, even where it places no rank.
    if not re.search(r"\borted\b", command):
        runfolder.append(folder.commands, "")
    return programs.become(argv, variables)


def _enter(folders: list[str]) -> str:
    for folder in folders:
        try:
            os.chdir(folder)
        except OSError:
            continue
        return folder
    os.chdir("/")
    return "/"


def _hand_over(folder: RunFolder) -> None:
    from mpibootstrap.agent import intercom

    connection = intercom.offer_control(folder.socket)
    os.dup2(connection.fileno(), 0)
    # sshd ends the session when this process ends. A shell waits in less memory than Python.
    programs.become(["/bin/sh", "-c", "read _", CONTROL_COMMAND], {})
