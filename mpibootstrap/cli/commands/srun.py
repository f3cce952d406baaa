"""mpibootstrap srun"""

import argparse

from mpibootstrap.agent.srun import flags
from mpibootstrap.batch import slurm
from mpibootstrap.cli.commands import salloc
from mpibootstrap.cli.flags import options, sbatch_flags
from mpibootstrap.cli.output import terminal
from mpibootstrap.errors import InvalidJob

# By name: its letter, and how many values it takes.
_OF_STEP: dict[str, tuple[str, int | None]] = {
    "pty": ("", 0),
    "label": ("l", 0),
    "unbuffered": ("u", 0),
    "kill-on-bad-exit": ("K", 0),
    "overlap": ("", 0),
    "multi-prog": ("", 0),
    "mpi": ("", None),
    "open-mode": ("", None),
    "output": ("o", None),
    "error": ("e", None),
    "input": ("i", None),
    "wait": ("W", None),
}
# In a new job these have had their effect, or name the old cluster's hosts.
_NOT_AGAIN = ("chdir", "export", "nodelist", "exclude", "time")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS] COMMAND..."
    add = parser.add_argument
    add("--jobid", metavar="ID", help="run it in this job, and not in a new one")
    for name, (letter, count) in _OF_STEP.items():
        help = "give the command this terminal, as for a shell" if name == "pty" else argparse.SUPPRESS
        spellings = [f"-{letter}"] * bool(letter) + [f"--{name}"]
        add(
            *spellings,
            action=sbatch_flags.Collect,
            const=name,
            nargs=count,
            default=argparse.SUPPRESS,
            help=help,
        )
    sbatch_flags.add_job_flags(parser, "Slurm's flags", (*salloc.ONLY_FOR_SBATCH, *_OF_STEP))
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="what each task runs")


def run(args: argparse.Namespace) -> int:
    if not (command := args.command[args.command[:1] == ["--"] :]):
        raise InvalidJob("Give a command. For a shell, use: srun --pty bash")
    given = [(slurm.ALIASES.get(name, name), value) for name, value in args.options]
    passed = [
        f"--{name}={value}".removesuffix("=")
        for name, value in given
        if name in flags.OBEYED and (args.jobid or name not in _NOT_AGAIN)
    ]
    argv, tty = ["srun", *passed, "--", *command], "--pty" in passed
    if args.jobid:
        job = (cluster := options.connect(args)).get(args.jobid)
        return terminal.run_in(cluster, job, job.launcher, argv, {}, tty)
    of_job = [(name, value) for name, value in given if name not in _OF_STEP]
    return salloc.in_new_allocation(args, [*of_job, ("quiet", "")], argv, command[0], tty)
