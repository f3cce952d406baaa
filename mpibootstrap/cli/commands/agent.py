"""mpibootstrap agent. It starts in every pod and for every ssh, so it parses by hand and imports late."""

import sys

from mpibootstrap.agent.errors import AgentError, log

_HELP = """\
usage: mpibootstrap agent [--] COMMAND [ARGUMENT ...]

Turn the same command in every pod of a job into one MPI world. The first pod runs
the command; the others serve its ranks and end when it ends. Outside any job the
command is simply run.

variables:
  MPIBOOTSTRAP_NUM_NODES           the number of pods named PREFIX-0, PREFIX-1, ...
  MPIBOOTSTRAP_HOSTS               or their names: a list, or job-[0-3].job
  MPIBOOTSTRAP_INDEX               this pod's position, where its host name does not show it
  MPIBOOTSTRAP_NUM_PROC_PER_NODE   slots in this pod: a number, auto, cpu or gpu (default 1)
  MPIBOOTSTRAP_KEYS_DIR            the Secret from 'mpibootstrap keygen' (default /etc/mpibootstrap/keys)
  MPIBOOTSTRAP_SSH_PORT            default 2222
  MPIBOOTSTRAP_HOST_KEY_CHECKING   Pinned (default) or Disabled
  MPIBOOTSTRAP_STARTUP_TIMEOUT     seconds to wait for the other pods (default 900)
  MPIBOOTSTRAP_STRICT_PLACEMENT    true: fail when a pod ran nothing
"""
_MODES = {
    "--batch-script": "batch.runner",
    "--batch-scontrol": "batch.scontrol",
    "--batch-command": "batch.job_commands",
    "--batch-sbcast": "batch.sbcast",
    "--batch-srun": "srun.main",
    "--batch-task": "srun.task_proxy",
    "--batch-exec": "remote_exec.exec_socket",
    "--batch-serve": "remote_exec.exec_session",
    "--batch-kill": "remote_exec.kill_leftovers",
    "--serve-exec": "remote_exec.exec_session",
    "--connect": "control.connect",
    "--rank": "output.rank_start",
}


def main(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments)
    except AgentError as failure:
        log(str(failure))
        return failure.code
    except OSError as error:
        log(str(error))
        return 1


def _dispatch(arguments: list[str]) -> int:
    mode, rest = (arguments[0], arguments[1:]) if arguments else ("--", [])
    if mode in ("-h", "--help"):
        sys.stdout.write(_HELP)
        return 0
    # The other flags are private: the controller, sshd and the agent's own scripts use them.
    if mode in ("--ssh", "--scp"):
        from mpibootstrap.agent.ssh import client_wrapper

        if mode == "--ssh" and _starts_a_daemon(rest):
            from mpibootstrap.agent.batch import host_check

            host_check.refuse(rest)
        (client_wrapper.ssh if mode == "--ssh" else client_wrapper.scp)(rest)
    if mode == "--session" and rest:
        from mpibootstrap.agent.container import runfolder
        from mpibootstrap.agent.ssh import forced_command

        return forced_command.run(runfolder.RunFolder(rest[0]))
    if mode == "--restore" and rest:
        from mpibootstrap.agent.mpi import hydra_env

        hydra_env.run(rest)
    if mode in _MODES:
        import importlib

        code: int = importlib.import_module(f"mpibootstrap.agent.{_MODES[mode]}").main(rest)
        return code
    if mode == "--await-start":
        from mpibootstrap.agent.roles import startup_probe

        return startup_probe.await_start()
    if mode == "--await-name" and len(rest) == 2:
        from mpibootstrap.agent.kubeflow import wait_for_dns

        return wait_for_dns.run(rest[0], int(rest[1]))
    if mode == "--files":
        from mpibootstrap.agent.filestore import main as files

        return files.main(rest)
    if mode == "--self-test":
        from mpibootstrap.agent import selftest

        return selftest.run()
    if mode.startswith("-") and mode not in ("--", "--from-entrypoint"):
        raise AgentError(f"unknown flag {mode}. Put -- in front of the command, or see --help.", code=2)
    from mpibootstrap.agent.main import run

    if mode == "--from-entrypoint":
        return run(rest[1:], hooked=True)
    return run(rest if mode == "--" else arguments)


def _starts_a_daemon(arguments: list[str]) -> bool:
    import re

    from mpibootstrap.protocol import mpi_names

    return bool(re.search(rf"\b{mpi_names.DAEMON}\b", " ".join(arguments)))
