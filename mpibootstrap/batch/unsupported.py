"""The commands of a script that could not do here what they did on the old cluster."""

import re
from collections.abc import Iterator

from mpibootstrap.agent.batch import job_commands, scontrol
from mpibootstrap.agent.errors import Unsupported
from mpibootstrap.agent.srun import flags
from mpibootstrap.batch.commands import Command
from mpibootstrap.batch.request import REFUSED, WARNING, Entry
from mpibootstrap.protocol.batch import CLIENT_COMMANDS, MISSING_COMMANDS, NEEDS_CLIENT

_QUERIES = ("sstat", "seff", "qstat")


def of(command: Command, text: str) -> Iterator[Entry]:
    """A query whose answer is only printed changes no result, so it gets a warning."""
    program, line = command.program, command.line
    query = REFUSED if command.captured else WARNING
    if program == "srun":
        yield from _srun(command)
    elif program == "scontrol" and not any("$" in word for word in command.arguments[:1]):
        subject, _ = scontrol.subject_of(command.arguments)
        if subject in ("", "other"):
            what = " ".join([program, *command.arguments[:2]])
            yield Entry(line, what, query if subject else REFUSED, scontrol.UNSUPPORTED)
    elif program in ("squeue", "scancel") and _is_about_itself(command):
        return
    elif program in CLIENT_COMMANDS:
        verdict = REFUSED if program in ("sbatch", "scancel") else query
        yield Entry(line, program, WARNING if _provided_for(program, text) else verdict, NEEDS_CLIENT)
    elif program in _QUERIES:
        why = "a job has no scheduler to ask, so this command will not be found. Use the job's variables"
        yield Entry(line, program, WARNING if _provided_for(program, text) else query, why)
    elif program in MISSING_COMMANDS:
        yield Entry(
            line, program, WARNING if _provided_for(program, text) else REFUSED, MISSING_COMMANDS[program]
        )


def _is_about_itself(command: Command) -> bool:
    """The agent answers for the job itself."""
    try:
        if command.program == "squeue":
            job_commands.squeue_flags(command.arguments)
    except ValueError:
        return False
    return bool(re.search(r"SLURM_JOB_?ID", " ".join(command.arguments)))


def _srun(command: Command) -> Iterator[Entry]:
    try:
        given, argv = flags.split(command.arguments)
        flags.request(
            {name: value for name, value in given.items() if not re.search("[$`]", value)}, argv, {}
        )
    except Unsupported as error:
        # A variable may be any flag.
        if not re.match(r"\S*[$`]", str(error)):
            yield Entry(command.line, f"srun {str(error).split()[0]}", REFUSED, str(error))
    except ValueError:
        return


def _provided_for(program: str, text: str) -> bool:
    """The script tests whether the command exists, or defines it."""
    return bool(
        re.search(rf"(command -v|which|type|hash|function)( -\w)? +{program}\b|\b{program} *\(\)", text)
    )
