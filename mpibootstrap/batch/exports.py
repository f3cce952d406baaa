"""Which of the submitter's variables reach the job.

Slurm passes all of them. Here they would be stored in a manifest that others can read, and would describe
another machine than the pod. So "all" means those that the script reads, less the two kinds below.
"""

import re
from collections.abc import Mapping

from mpibootstrap.batch.request import MAPPED, REFUSED, WARNING, Entry, Request

_MACHINE = re.compile(
    r"""(HOME|USER|USERNAME|LOGNAME|SHELL|SHLVL|PWD|OLDPWD|HOST|HOSTNAME|HOSTTYPE|OSTYPE|UID|TERM|DISPLAY|MAIL
    |TMP|TEMP|TMPDIR|LANG|LANGUAGE|IFS|PS[0-4]|_|KUBECONFIG|VIRTUAL_ENV|LOADEDMODULES|MODULESHOME|NCPUS
    |(LD|DYLD|LC|XDG|SSH|BASH|CONDA|MAMBA|LMOD|SLURM|SLURMD|SBATCH|PBS|KUBERNETES|MPIBOOTSTRAP)_.*
    |(|C|MAN|INFO|MODULE|PYTHON|CLASS|LIBRARY_|PKG_CONFIG_|.*INCLUDE_)PATH|(CUDA|MPI|JAVA|PYTHON)_?HOME
    |.*_VISIBLE_DEVICES)""",
    re.VERBOSE,
)
_SECRET_NAME = re.compile(
    r"(?i)TOKEN(?!S|IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK|KEY(?![A-Z])"
    r"|(?<![A-Z])(PASS|PWD|PW|PAT|AUTH|CREDS?|DSN)(?![A-Z])"
)
_SECRET_VALUE = re.compile(r"://[^/\s]*@|PRIVATE KEY")
# A reference, or an assignment, in the order in which a shell meets them on a line.
_READ = re.compile(r"\$\{?[#!]?([A-Za-z_]\w*)", re.ASCII)
_SET = re.compile(r"^(?:export +)?([A-Za-z_]\w*)=", re.ASCII)


def of(request: Request, text: str, own: Mapping[str, str]) -> dict[str, str]:
    """The variables for the job. What was passed or held back is added to the request's report."""
    lists = [
        entry
        for entry in request.entries
        if entry.verdict == MAPPED and entry.key in ("export", "") and isinstance(entry.value, dict)
    ]
    everything = request.has("export-all") or (request.scheduler != "pbs" and not lists)
    listed: dict[str, str] = {}
    for entry in lists:
        for name, value in entry.value.items():
            if value is None and name.upper() in ("ALL", "NONE", "NIL"):
                everything = name.upper() == "ALL"
            elif value is None and name not in own:
                request.entries.append(Entry(entry.line, name, WARNING, "it is not set here"))
            elif value is None and entry.line and _MACHINE.fullmatch(name):
                why = f"not passed, since it describes this machine. To set it, give --export={name}=VALUE"
                request.entries.append(Entry(entry.line, name, WARNING, why))
            elif name.startswith("MPIBOOTSTRAP_") or not _is_text(own[name] if value is None else value):
                entry.verdict, entry.why = REFUSED, f"{name} is reserved, or its value is not UTF-8 text"
            else:
                listed[name] = own[name] if value is None else value
    passed = {}
    for name, line in _inherited(text).items() if everything else ():
        if name not in own or name in listed or _MACHINE.fullmatch(name):
            continue
        if _SECRET_NAME.search(name) or _SECRET_VALUE.search(own[name]) or not _is_text(own[name]):
            why = (
                "not passed, since it may be a secret and others can read the job. "
                f"Use a Secret in the partition's template, or give --export=ALL,{name}"
            )
            request.entries.append(Entry(line, f"${name}", WARNING, why))
        else:
            passed[name] = own[name]
            request.entries.append(Entry(line, f"${name}", MAPPED, "passed from your environment"))
    return passed | listed


def _inherited(text: str) -> dict[str, int]:
    """The variables that the script may read before it sets them, each with its first line."""
    found: dict[str, int] = {}
    assigned = set()
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#"):
            continue
        for name in _READ.findall(line):
            if name not in assigned:
                found.setdefault(name, number)
        # Only a whole line at the margin is sure to run: not one in an `if`, nor `A=1 command`.
        if (match := _SET.match(line)) and (line.startswith("export") or len(line.split()) == 1):
            assigned.add(match[1])
    return found


def _is_text(value: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", value)
