"""srun's command line. Pure."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mpibootstrap.agent.errors import Unsupported
from mpibootstrap.agent.srun import gpus
from mpibootstrap.agent.srun.gpus import Wanted
from mpibootstrap.protocol import slurm_syntax

# After a name: = takes a value, ? may take one that is attached. Before it, the short form.
_OBEYED = """
    n:ntasks= N:nodes= ntasks-per-node= tasks-per-node= c:cpus-per-task= w:nodelist= x:exclude= r:relative=
    m:distribution= l:label u:unbuffered o:output= e:error= i:input= open-mode= D:chdir= export= mpi= t:time=
    K:kill-on-bad-exit? W:wait= overlap O:overcommit s:oversubscribe Q:quiet multi-prog gres= G:gpus=
    gpus-per-node= gpus-per-task= ntasks-per-gpu= gpu-bind= pty h:help usage V:version
"""
# The pod has these fixed already, or they concern only a scheduler.
_IGNORED = """
    exclusive? exact whole J:job-name= A:account= p:partition= q:qos= C:constraint= jobid= comment= mem=
    mem-per-cpu= mem-per-gpu= mem-bind= cpu-bind= cpu-freq= hint= threads-per-core= ntasks-per-core=
    ntasks-per-socket= sockets-per-node= cores-per-socket= cpus-per-gpu= gpu-freq= gres-flags= accel-bind=
    network= resv-ports? propagate? v:verbose k:no-kill? X:disable-status E:preserve-env T:threads= nice?
    reservation= profile= acctg-freq= slurmd-debug= msg-timeout= mail-type= mail-user= wckey= I:immediate?
    quit-on-interrupt external-launcher
"""
_FROM_VARIABLES = {
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SLURM_DISTRIBUTION": "distribution",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPU_BIND": "gpu-bind",
    "SLURM_NTASKS_PER_GPU": "ntasks-per-gpu",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_LABELIO": "label",
    "SLURM_MPI_TYPE": "mpi",
    "SLURM_OVERCOMMIT": "overcommit",
    "SLURM_OVERLAP": "overlap",
    "SLURM_UNBUFFEREDIO": "unbuffered",
}
_ADVICE = {
    "container": "The job already runs in a container: give the image to sbatch with --image",
}


def _table(text: str) -> list[tuple[str, ...]]:
    return re.findall(r"(?:(\w):)?([\w-]+)([=?]?)", text)


_FLAGS = _table(_OBEYED + _IGNORED)
_TAKES = {name: takes for _, name, takes in _FLAGS}
_SHORT = {letter: name for letter, name, _ in _FLAGS if letter}
OBEYED = [name for _, name, _ in _table(_OBEYED)]


class Request(NamedTuple):
    """None and empty values were not given."""

    argv: list[str]
    tasks: int | None = None
    # The least and the most.
    nodes: tuple[int, int] | None = None
    tasks_per_node: int | None = None
    cpus_per_task: int | None = None
    gpus: Wanted = Wanted()
    required: Sequence[str] = ()
    excluded: Sequence[str] = ()
    relative: int = 0
    cyclic: bool = False
    overlap: bool = False
    overcommit: bool = False
    label: bool = False
    unbuffered: bool = False
    quiet: bool = False
    output: str = ""
    error: str = ""
    input: str = "all"
    append: bool = False
    chdir: str = ""
    # None for a value: the one that srun has.
    export: Mapping[str, str | None] = {"ALL": None}
    mpi: str = ""
    time_limit: int | None = None
    # Seconds from the first task's end, or its first failure, to the end of the others.
    wait: int = 0
    kill_on_bad_exit: bool = False
    # The first word of argv is then the file of commands.
    multi_prog: bool = False
    pty: bool = False


def split(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The flags by their long names, and the command. Raises ValueError."""
    given: dict[str, str] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            written, equals, value = word[2:].partition("=")
            name, attached = _long_name(written.replace("_", "-")), bool(equals)
        else:
            name, value = _SHORT.get(word[1]) or _refuse(word[:2]), word[2:]
            attached = bool(value)
            if value and not _TAKES[name]:
                rest.insert(0, f"-{value}")
                value = ""
        if _TAKES[name] == "=" and not attached:
            if not rest:
                raise ValueError(f"{word} needs a value")
            value = rest.pop(0)
        given["ntasks-per-node" if name == "tasks-per-node" else name] = value
    return given, rest


def _long_name(written: str) -> str:
    matches = [written] if written in _TAKES else [name for name in _TAKES if name.startswith(written)]
    if len(matches) > 1:
        raise ValueError(f"--{written} could mean --{' or --'.join(matches[:4])}")
    return matches[0] if matches else _refuse(f"--{written}")


def _refuse(flag: str) -> str:
    advice = _ADVICE.get(flag[2:].partition("-")[0], "Leave it out; srun --help lists the flags that work")
    raise Unsupported(f"{flag} is not supported here, and ignoring it could change the result. {advice}")


def request(flags: Mapping[str, str], argv: list[str], variables: Mapping[str, str]) -> Request:
    """Raises ValueError."""
    given = {name: variables[key] for key, name in _FROM_VARIABLES.items() if variables.get(key)} | {**flags}
    if not argv:
        raise ValueError("no command was given")
    if ":" in argv and any(word.startswith("-") for word in argv[argv.index(":") + 1 :][:1]):
        raise Unsupported("steps of several parts (:) are not supported. Use --multi-prog")

    def number(name: str, least: int = 1) -> int | None:
        if name in given and not (re.fullmatch(r"[0-9]{1,7}", given[name]) and int(given[name]) >= least):
            raise ValueError(f"--{name} needs a whole number of at least {least}, not {given[name]!r}")
        return int(given[name]) if name in given else None

    def on(name: str) -> bool:
        return given.get(name, "0") != "0"

    order = re.split("[:,]", given.get("distribution", "block"))[0]
    if order not in ("block", "cyclic", "*"):
        raise Unsupported(f"--distribution={order} is not supported. Use block or cyclic")
    if given.get("open-mode", "append") not in ("append", "truncate"):
        raise ValueError("--open-mode is append or truncate")
    one_task = given.get("ntasks", variables.get("SLURM_NTASKS", variables.get("SLURM_NNODES", "1"))) == "1"
    if on("pty") and not one_task and not _is_interactive_shell(argv):
        raise Unsupported("--pty runs only one task here. Give -n1, or use it for a shell")
    if flags.keys() & {"gres", "gpus", "gpus-per-node"} and "gpus-per-task" not in flags:
        given.pop("gpus-per-task", None)
    return Request(
        argv,
        tasks=number("ntasks"),
        nodes=_node_range(given["nodes"]) if "nodes" in given else None,
        tasks_per_node=number("ntasks-per-node"),
        cpus_per_task=number("cpus-per-task"),
        gpus=gpus.wanted(given),
        required=slurm_syntax.expand(given.get("nodelist", "")),
        excluded=slurm_syntax.expand(given.get("exclude", "")),
        relative=number("relative", 0) or 0,
        cyclic=order == "cyclic",
        overlap=on("overlap") or on("oversubscribe") or on("overcommit"),
        overcommit=on("overcommit"),
        label=on("label"),
        unbuffered=on("unbuffered"),
        quiet=on("quiet"),
        output=given.get("output", ""),
        error=given.get("error", ""),
        input=given.get("input", "all"),
        append=given.get("open-mode") == "append",
        chdir=given.get("chdir", ""),
        export=_export(given.get("export", "ALL")),
        mpi=given.get("mpi", ""),
        time_limit=slurm_syntax.time_limit(given.get("time", "0")),
        wait=number("wait", 0) or 0,
        kill_on_bad_exit=on("kill-on-bad-exit"),
        multi_prog=on("multi-prog"),
        pty=on("pty"),
    )


def _is_interactive_shell(argv: list[str]) -> bool:
    """In Slurm, the other tasks' shells have no input and end at once."""
    return bool(re.fullmatch(r"(\S*/)?\w*sh( (-[il]+|--\w+))*", " ".join(argv)))


def _node_range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,7})(?:-([0-9]{1,7}))?", text)
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]):
        raise ValueError(f"--nodes needs a count or a range such as 2-4, not {text!r}")
    return int(found[1]), int(found[2] or found[1])


def _export(text: str) -> dict[str, str | None]:
    try:
        return slurm_syntax.variables(text)
    except ValueError as error:
        raise ValueError(f"--export: {error}") from None


def exported(
    listed: Mapping[str, str | None], now: Mapping[str, str], of_pod: Mapping[str, str]
) -> dict[str, str]:
    """For --export. Without ALL, the pod's own variables stay, as the image's programs need them."""
    kept = {name: value for name, value in now.items() if name.startswith(("SLURM_", "MPIBOOTSTRAP_"))}
    everything = any(name.upper() == "ALL" and value is None for name, value in listed.items())
    named = {name: now.get(name) if value is None else value for name, value in listed.items()}
    stated = {name: value for name, value in named.items() if value is not None}
    # With ALL, Slurm's srun lets the caller's value win, unlike its sbatch.
    return {**stated, **now} if everything else {**of_pod, **kept, **stated}
