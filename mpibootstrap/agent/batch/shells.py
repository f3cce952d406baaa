"""How a script is handed to its interpreter, and what a shell reads before it. Pure."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from mpibootstrap.protocol import batch

_READS_THE_PRELUDE = re.compile(r"(da|a|k|mk|z)?sh")
_OURS = "srun | scontrol | sbcast | squeue | scancel | module | ml"

# Stands in where the image has no module system.
MODULE_SCRIPT = """\
case $1 in is-loaded | is-avail) exit 1 ;; esac
echo "mpibootstrap: warning: ignoring '${0##*/} $*': the image has no modules, \
so it must hold these programs itself." >&2
"""


def prelude(bin_dir: str, refusals: str, path: str, modules: str, earlier: str) -> str:
    """Read after a login shell's profile, which on Debian throws the PATH away.

    modules: the file that defines the image's module command, if any. earlier: the image's own BASH_ENV.
    """
    lines = [
        # Quietly, for a script with -x in its first line.
        "{",
        'if [ -z "${BASH_VERSION-}" ] || shopt -q login_shell || shopt -qo posix; then',
        f"  for _folder in {shlex.join(reversed(path.split(':')))}; do",
        '    case ":$PATH:" in *":$_folder:"*) ;; *) PATH=$_folder:$PATH ;; esac',
        "  done",
        "  unset _folder",
        "fi",
        # For a script that sets its PATH from scratch.
        "command_not_found_handle() {",
        f'  case $1 in {_OURS}) {bin_dir}/"$@"; return ;; esac',
        f'  case $1 in {" | ".join(batch.MISSING_COMMANDS)}) echo "$1 is not supported" >>{refusals} ;; esac',
        '  echo "${0##*/}: $1: command not found" >&2',
        "  return 127",
        "}",
    ]
    if modules:
        load = "_load_modules"
        lines += [
            # That file was not written for a script's set -eu.
            f"{load}() {{",
            f"  _flags=$-; set +eu; unset -f module; . {shlex.quote(modules)}",
            "  case $_flags in *e*) set -e ;; esac; case $_flags in *u*) set -u ;; esac",
            "}",
            "case $(command -v module) in module) ;; *)",
            f'  module() {{ {load}; module "$@"; }}',
            # Older module systems define no ml of their own.
            f'  ml() {{ ml() {{ module load "$@"; }}; {load}; ml "$@"; }}',
            "esac",
        ]
    lines.append("} 2>/dev/null")
    if earlier:
        lines.append(f"if [ -r {shlex.quote(earlier)} ]; then . {shlex.quote(earlier)}; fi")
    return "\n".join(lines) + "\n"


def interpreter(script: str, default: str) -> list[str]:
    """The words of the #! line, without env in front."""
    line = script.partition("\n")[0]
    words = line[2:].partition(" #")[0].split() if line.startswith("#!") else []
    if len(words) > 1 and posixpath.basename(words[0]) == "env":
        rest = words[1 + (words[1] == "-S") :]
        if rest and not re.match(r"-|\w+=", rest[0]):
            return rest
    return words or [default]


def command(words: Sequence[str], script: str, arguments: Sequence[str], prelude_file: str) -> list[str]:
    """Bash finds the prelude through BASH_ENV. Its kin have no such variable."""
    if not _READS_THE_PRELUDE.fullmatch(posixpath.basename(words[0])):
        return [*words, script, *arguments]
    flags = [word for word in words[1:] if word not in ("-", "--")]
    return [
        words[0],
        *flags,
        "-c",
        f". {shlex.quote(prelude_file)}; . {shlex.quote(script)}",
        script,
        *arguments,
    ]
