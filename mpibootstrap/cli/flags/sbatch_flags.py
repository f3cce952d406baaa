"""The flags of mpibootstrap sbatch: Slurm's own, and a few that say where the job runs."""

import argparse
from collections.abc import Collection
from typing import Any

from mpibootstrap.batch import slurm
from mpibootstrap.cli.flags import file_flags, options

# The rest of Slurm's flags are taken too, and reported as a directive would be.
_SHOWN = {
    "job-name": ("NAME", "default: the script's or the command's"),
    "partition": ("NAME", "one of the site file's"),
    **{name: ("NAME", help) for name, help in options.QUEUE_FLAGS.items()},
    "nodes": ("N", "pods"),
    "ntasks": ("N", "tasks in all (default: one in each pod); -n is not the namespace here"),
    "ntasks-per-node": ("N", "tasks in each pod"),
    "cpus-per-task": ("N", "default: 1"),
    "mem": ("SIZE", "each pod's memory, such as 4G"),
    "gres": ("gpu[:TYPE]:N", "each pod's GPUs"),
    "time": ("TIME", "the limit, in minutes or as [D-]H:M:S"),
    "array": ("INDEXES", "run it once for each index: 0-9, 1,3,5, 0-99:4, or 0-99%%8 for 8 at a time"),
    "dependency": (
        "KIND:ID,...",
        "wait for jobs: after, afterok, afternotok, afterany, aftercorr or singleton",
    ),
    "begin": ("TIME", "wait until then, such as 16:00 or now+1hour"),
    "output": ("PATTERN", "default: slurm-%%j.out"),
    "error": ("PATTERN", "default: the output's file"),
    "chdir": ("DIR", "where the job starts, within the current folder"),
    "export": ("LIST", "ALL, NONE, NAME or NAME=VALUE, with commas between"),
    "wait": ("", "show the job's output, bring its files back and exit with its code"),
    "parsable": ("", "print only the job's ID on stdout"),
    "quiet": ("", "report only warnings and refusals"),
}


class Collect(argparse.Action):
    """Keeps Slurm's flags in their order, for the same code that reads directives."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        namespace.options = [*namespace.options, (self.const, values or "")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS] [SCRIPT [ARGUMENT...]]"
    add = parser.add_argument
    add("--local", action="store_true", help="run on this machine, with no cluster; implies --wait")
    add("--wrap", metavar="COMMAND", help="run this shell line in place of a script")
    add("--dry-run", "--test-only", action="store_true", help="print the ParallelJob and submit nothing")
    add_job_flags(parser, "Slurm's flags, which override the script's directives")
    add("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="default: standard input")


def add_job_flags(parser: argparse.ArgumentParser, title: str, without: Collection[str] = ()) -> None:
    """Those that salloc and srun have too."""
    parser.set_defaults(options=[], dry_run=False)
    add = parser.add_argument
    add(
        "--image",
        action=Collect,
        const="image",
        default=argparse.SUPPRESS,
        help="an image that has MPI and a shell (default: the site file's)",
    )
    # To srun, --label is for the output.
    options.add_extras(parser, "--job-label" if "label" in without else "--label")
    group = parser.add_argument_group(title)
    letters = {name: [f"-{letter}"] for letter, name in slurm.LETTERS.items()}
    for name in dict.fromkeys((*_SHOWN, *slurm.NAMES)):
        if name not in ("image", "wrap", "test-only", *without):
            metavar, help = _SHOWN.get(name, ("", argparse.SUPPRESS))
            group.add_argument(
                *letters.get(name, ()),
                f"--{name}",
                action=Collect,
                const=name,
                nargs=0 if name in slurm.SWITCHES else None,
                default=argparse.SUPPRESS,
                metavar=metavar or None,
                help=help,
            )
    file_flags.add_arguments(parser)
    # -n is Slurm's --ntasks here.
    options.add_cluster(parser, short=False)
