"""mpibootstrap link"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from mpibootstrap.cli.output import formats
from mpibootstrap.errors import Error

_MARK = "# Written by mpibootstrap link."
_COMMANDS = ("sbatch", "salloc", "srun", "squeue", "scancel", "sacct", "sinfo", "scontrol")
# Programs check an account with these, and go on if they list none.
_NO_ACCOUNTS = {
    "sacctmgr": 'case " $* " in *" list "* | *" show "*) exit ;; esac\n'
    "echo 'sacctmgr: mpibootstrap has no accounts' >&2; exit 1",
    "sshare": "exit",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="default: ~/.local/bin")
    parser.add_argument("--remove", action="store_true", help="take them away again")


def run(args: argparse.Namespace) -> int:
    folder = (args.folder or Path.home() / ".local/bin").absolute()
    ours = shlex.quote(os.path.abspath(sys.argv[0]))
    ours = f"{shlex.quote(sys.executable)} -m mpibootstrap" if sys.argv[0].endswith(".py") else ours
    bodies = {name: f'exec {ours} {name} "$@"' for name in _COMMANDS}
    bodies |= _NO_ACCOUNTS
    if args.remove:
        for path in filter(_is_ours, (folder / name for name in bodies)):
            path.unlink()
        return 0
    places = [folder, *map(Path, os.get_exec_path())]
    found = (place / name for place in places for name in bodies)
    if other := next((path for path in found if os.path.lexists(path) and not _is_ours(path)), None):
        raise Error(
            f"Nothing was linked: {other} is there, and may be a real Slurm's. Use mpibootstrap sbatch."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/sh\n{_MARK}\n{body}\n")
        (folder / name).chmod(0o755)
    formats.note(f"{', '.join(_COMMANDS)} are in {folder}")
    if folder not in places[1:]:
        formats.note(
            f"that folder is not on your PATH. Add it with: export PATH={shlex.quote(str(folder))}:$PATH"
        )
    return 0


def _is_ours(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(100)
