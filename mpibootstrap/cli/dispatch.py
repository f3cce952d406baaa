"""Finds the command, runs it, and turns what it raises into a message and an exit code."""

import argparse
import importlib
import os
import signal
import sys

from mpibootstrap._version import VERSION
from mpibootstrap.errors import Error, describe

# Each is a module in commands with add_arguments(parser) and run(args).
COMMANDS = {
    "run": "run a job, show its output and exit with its code",
    "sbatch": "submit a Slurm, PBS or plain script, with the current folder",
    "alloc": "hold ready pods for a time, for exec",
    "exec": "run a command or a shell in a running job, or in the pods that alloc holds",
    "render": "check a manifest offline and print the objects that it makes",
    "convert": "print a Kubeflow MPIJob, PyTorchJob or TrainJob as a ParallelJob",
    "list": "list jobs",
    "status": "show a job's state and the first cause of its failure",
    "logs": "print a job's output",
    "stacks": "print where each rank of a running job is, with the odd ones first",
    "top": "show each rank's state, CPU and memory, and the GPUs' use",
    "wait": "wait until jobs end, and exit with the code of the first that failed",
    "fetch": "bring a job's outputs back to the folder that was uploaded",
    "workspace": "make, test, list, fetch from or free the storage on which nodes share a folder",
    "cancel": "stop jobs, and keep their record, log and files",
    "delete": "delete jobs and all that they made",
    "suspend": "free a job's pods and keep the job",
    "resume": "start a suspended job again",
    "squeue": "list waiting and running jobs as Slurm does",
    "sacct": "list all jobs as Slurm does, with their time, exit code and peak memory",
    "scancel": "cancel jobs as Slurm does, and return at once",
    "scontrol": "show, hold, release or requeue jobs as Slurm does",
    "sinfo": "list partitions and their nodes as Slurm does",
    "salloc": "open a shell or run a command in new pods, with the current folder, as Slurm does",
    "srun": "run a command as the tasks of a new job as Slurm does, or a shell with --pty",
    "link": "put sbatch, squeue and the others on your PATH under Slurm's names",
    "doctor": "check the cluster, and an image's MPI across two pods",
    "keygen": "print a Secret with fresh keys, for the agent with no controller",
    "install": "install or upgrade the CRD and the controller",
    "uninstall": "remove the controller",
    "controller": "run the controller",
    "agent": "run the agent, as a pod's entrypoint",
}


def dispatch(arguments: list[str]) -> int:
    try:
        code = _run(arguments)
        sys.stdout.flush()
        return code
    except Error as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        return _fail(
            f"this command needs the Python package {error.name}, which is not here. The agent that is "
            "copied into an image has only `mpibootstrap agent`. For the rest, install the package with pip."
        )
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{describe(error)}. A job that was submitted goes on: see mpibootstrap list.")


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpibootstrap",
        description="Run one mpirun across Kubernetes pods.",
        epilog="Try: mpibootstrap run --local --nodes 2 -- mpirun hostname",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mpibootstrap {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        # There -h is Slurm's --noheader.
        conflicts = "resolve" if name in ("squeue", "sinfo") else "error"
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False, conflict_handler=conflicts
        )
        if name == chosen:
            module = importlib.import_module(f"mpibootstrap.cli.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(_run=module.run, _parser=command)
    return parser


def _run(arguments: list[str]) -> int:
    first = arguments[0] if arguments else None
    parser = build_parser(first)
    if first is None:
        parser.print_help(sys.stderr)
        return 2
    if first.startswith("-") and first not in ("-h", "--help", "--version"):
        parser.error(f"the command comes first: mpibootstrap COMMAND {first} ...")
    args, unknown = parser.parse_known_args(arguments)
    if unknown:
        # With the command's own flags.
        args._parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    code: int = args._run(args)
    return code


def _fail(message: str) -> int:
    print(f"mpibootstrap: {message}", file=sys.stderr)
    return 1
