"""sbatch's options, in a directive or on the command line."""

import difflib
import re
from collections.abc import Iterator

from mpibootstrap.agent.srun import gpus
from mpibootstrap.batch import arrays, start_after, values
from mpibootstrap.batch.request import IGNORED, MAPPED, OTHER_DEVICES, REFUSED, Entry, Rule
from mpibootstrap.protocol import slurm_syntax

NO_MAIL = "no mail is sent"
PLACEMENT = "Kubernetes places the pods, by the partition's template"
POLICY = "queueing and accounting are the cluster's"
_ONE_SHAPE = "heterogeneous jobs are not supported: all nodes are alike. A ParallelJob can have a launcher"


def _open_mode(text: str) -> bool:
    if text[:1].lower() not in ("a", "t"):
        raise ValueError("it must be append or truncate")
    return text[0].lower() == "a"


def _yes(text: str) -> bool:
    if text.lower() not in ("yes", "no"):
        raise ValueError("it must be yes or no")
    return text.lower() == "yes"


def _image(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:@/#-]*", text.removeprefix("docker://")) or text.endswith(".sqsh"):
        raise ValueError("Kubernetes pulls images from a registry. Name one with --image")
    return text.removeprefix("docker://").replace("#", "/")


def _flag(value: object, why: str, key: str = "") -> Rule:
    return Rule(MAPPED, why, lambda _: value, key)


def _all(verdict: str, why: str, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), Rule(verdict, why))


RULES = {
    "job-name": Rule(MAPPED, "the job's name", values.filled),
    "partition": Rule(MAPPED, "the site file's partition", values.filled),
    "account": Rule(MAPPED, "only sets the variable; nothing is charged"),
    "nodes": Rule(MAPPED, "pods: {0[0]}", values.node_counts),
    "nodelist": Rule(MAPPED, "gives only a number of nodes: {}", values.listed_nodes),
    "ntasks": Rule(MAPPED, "tasks: {}", values.count),
    "ntasks-per-node": Rule(MAPPED, "tasks in each pod: {}", values.count),
    "ntasks-per-gpu": Rule(MAPPED, "tasks for each GPU: {}", values.count),
    "ntasks-per-socket": Rule(MAPPED, "as in Slurm, it is a limit and starts no more tasks", values.count),
    "sockets-per-node": Rule(MAPPED, "with no count of tasks, one for each socket", values.count_or_any),
    "cores-per-socket": Rule(MAPPED, "with no count of tasks, one for each core", values.count_or_any),
    "threads-per-core": Rule(MAPPED, "with no count of tasks, one for each thread", values.count_or_any),
    "extra-node-info": Rule(MAPPED, "with no count of tasks, one for each thread", values.topology),
    "cpus-per-task": Rule(MAPPED, "CPUs for each task: {}", values.count),
    "cpus-per-gpu": Rule(MAPPED, "CPUs for each GPU: {}", values.count),
    "mincpus": Rule(MAPPED, "CPUs in each pod: at least {}", values.count),
    "overcommit": _flag(1, "each pod gets the CPUs of one task"),
    "exclusive": _flag(True, "each pod is a whole node"),
    "mem": Rule(MAPPED, "memory in each pod: {} MiB", values.slurm_mebibytes),
    "mem-per-cpu": Rule(MAPPED, "memory for each CPU: {} MiB", values.slurm_mebibytes),
    "mem-per-gpu": Rule(MAPPED, "memory for each GPU: {} MiB", values.slurm_mebibytes),
    "tmp": Rule(MAPPED, "ephemeral storage in each pod: {} MiB", values.slurm_mebibytes),
    "gpus": Rule(MAPPED, "GPUs in all: {}", values.gpus),
    "gpus-per-node": Rule(MAPPED, "GPUs in each pod: {}", values.gpus),
    "gpus-per-task": Rule(MAPPED, "GPUs for each task: {}", values.gpus),
    "gpus-per-socket": Rule(MAPPED, "GPUs for each socket: {}", values.gpus),
    "gpu-bind": Rule(MAPPED, "which GPUs each task of srun sees", gpus.binding_in),
    "time": Rule(MAPPED, "time limit, from the script's start: {}", values.slurm_time),
    "signal": Rule(MAPPED, "signal {0.number}, {0.seconds} s before the time limit", values.signal),
    "output": Rule(MAPPED, "the file for standard output", values.filled),
    "error": Rule(MAPPED, "the file for standard error", values.filled),
    "input": Rule(MAPPED, "the file for standard input", values.filled),
    "open-mode": Rule(MAPPED, "how those files are opened", _open_mode),
    "chdir": Rule(MAPPED, "where the script starts", values.filled),
    "export": Rule(MAPPED, "the variables to pass", slurm_syntax.variables),
    # Ours on the command line, and Shifter's in a directive, where it is docker:NAME:TAG.
    "image": Rule(MAPPED, "the image", lambda text: re.sub("^docker:(?=.*[:/])", "", values.filled(text))),
    "queue": Rule(MAPPED, "the queue of Kueue or Volcano", values.filled),
    "priority-class": Rule(MAPPED, "the job's priority in its queue", values.filled),
    "container-image": Rule(MAPPED, "the image: {}", _image, "image"),
    "hold": _flag(True, "suspended until `mpibootstrap resume`"),
    "requeue": _flag(True, "restarts after eviction or node loss"),
    "no-requeue": _flag(False, "fails on eviction or node loss", "requeue"),
    "wait": _flag(True, "follows the job to its end"),
    "parsable": _flag(True, "prints only the job's ID"),
    "quiet": _flag(True, "reports only warnings and refusals"),
    **_all(IGNORED, NO_MAIL, "mail-type mail-user"),
    **_all(
        IGNORED,
        POLICY,
        """acctg-freq clusters cluster-constraint comment deadline extra licenses
        mcs-label nice priority profile qos reservation time-min wckey""",
    ),
    **_all(
        IGNORED,
        PLACEMENT,
        """batch consolidate-segments constraint contiguous delay-boot exclude network oversubscribe prefer
        reboot segment spread-job spread-segments switches use-min-nodes""",
    ),
    **_all(
        IGNORED,
        "a pod does not choose its cores or how tasks are laid out on them",
        """core-spec cpu-bind cpu-freq distribution gpu-freq gres-flags hint mem-bind
        ntasks-per-core thread-spec tres-bind""",
    ),
    **_all(
        IGNORED,
        "it has no meaning in a pod",
        "get-user-env ignore-pbs mem-update oom-kill-step propagate resv-ports stepmgr verbose",
    ),
    "wait-all-nodes": Rule(IGNORED, "the script always starts when all nodes are ready"),
    "no-kill": Rule(IGNORED, "the loss of a node restarts the whole job"),
    "array": Rule(MAPPED, "tasks of the array: {0.count}", arrays.read),
    "dependency": Rule(MAPPED, "waits for those jobs", start_after.dependency),
    "begin": Rule(MAPPED, "waits until {}", start_after.begin),
    "kill-on-invalid-dep": Rule(MAPPED, "whether it fails if it can never start", _yes),
    "nodefile": Rule(REFUSED, "a file of nodes is not read. Give their number with --nodes", key="nodes"),
    "export-file": Rule(REFUSED, "list the variables with --export", key="export"),
    "container": Rule(REFUSED, "name an image with --image", key="image"),
    **_all(REFUSED, "mount storage with --volume CLAIM:PATH", "bb bbf container-mounts"),
    **_all(REFUSED, "the user is the image's, or the one in the partition's template", "uid gid"),
    "test-only": Rule(REFUSED, "use --dry-run"),
    "wrap": Rule(REFUSED, "it belongs on the command line"),
}
# Each stands for several of those above.
LISTS = ("gres", "tres-per-task")
ALIASES = {
    "tasks-per-node": "ntasks-per-node",
    "workdir": "chdir",
    "cluster": "clusters",
    "share": "oversubscribe",
}
_LETTERS = """A:account a:array B:extra-node-info b:begin C:constraint c:cpus-per-task D:chdir d:dependency
e:error F:nodefile G:gpus H:hold i:input J:job-name k:no-kill L:licenses M:clusters m:distribution N:nodes
n:ntasks O:overcommit o:output p:partition Q:quiet q:qos S:core-spec s:oversubscribe t:time v:verbose W:wait
w:nodelist x:exclude"""
LETTERS = {each[0]: each[2:] for each in _LETTERS.split()}
# These never take the next word as their value.
_SWITCHES = """consolidate-segments contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue
oom-kill-step overcommit oversubscribe parsable propagate quiet reboot requeue resv-ports spread-job
spread-segments stepmgr test-only use-min-nodes verbose wait"""
SWITCHES = frozenset(_SWITCHES.split())
NAMES = (*RULES, *LISTS, *ALIASES)

# Values with which an option asks for nothing.
_IDLE = {"array": ("",), "dependency": ("",), "begin": ("now",), "input": ("/dev/null", "none")}
_SOFT_GRES = ("tmp", "tmpspace", "tmpfs", "scratch", "lscratch", "disk", "ssd", "nvme", "craynetwork")


def read(line: int, words: list[str]) -> Iterator[Entry]:
    """One directive, as getopt_long reads it."""
    waiting = words[::-1]
    while waiting:
        word = waiting.pop()
        if word.lower() in ("hetjob", "packjob", ":"):
            yield Entry(line, word, REFUSED, _ONE_SHAPE)
            continue
        if word.startswith("--"):
            typed, equals, value = word[2:].partition("=")
            name, joined = _long_name(typed), bool(equals)
        else:
            name, value = LETTERS.get(word[1:2], "") if word.startswith("-") else "", word[2:]
            joined = bool(value)
            if name in SWITCHES and name != "no-kill" and value:
                waiting.append(f"-{value}")
                word = word[:2]
        if not name:
            yield Entry(line, " ".join([word, *reversed(waiting)]), REFUSED, _unknown(word))
            return
        if name not in SWITCHES and not joined and waiting:
            value = waiting.pop()
            word = f"{word} {value}"
        yield from option(line, word, name, value)


def option(line: int, text: str, name: str, value: str) -> Iterator[Entry]:
    name = ALIASES.get(name, name)
    if name in LISTS:
        yield from _resources(line, name, value)
    elif value in _IDLE.get(name, ()) and (line == 0 or value or text.endswith("=")):
        yield Entry(line, text, MAPPED, "asks for nothing", name)
    elif name == "tres-bind" and "gpu" in value:
        yield Entry(line, text, REFUSED, "give the binding with --gpu-bind")
    elif name == "exclusive" and value:
        yield Entry(line, text, IGNORED, PLACEMENT)
    elif name == "distribution" and value.startswith("arbitrary"):
        yield Entry(line, text, REFUSED, "it follows a list of the old cluster's hosts. Use block", name)
    elif name == "distribution" and value.startswith("cyclic"):
        yield Entry(line, text, MAPPED, "srun deals its tasks to the nodes in turn", name, "cyclic")
    elif name == "distribution" and value.startswith(("block", "*")):
        yield Entry(line, text, MAPPED, "srun gives each node a run of tasks", name, "block")
    elif name == "export":
        yield RULES[name].entry(line, without_values(text), name, value)
    else:
        yield RULES[name].entry(line, text, name, value)


def without_values(text: str) -> str:
    """A list of variables as the report shows it. Reports end up in logs."""
    return re.sub(r"(?s)(?<!^--export)=.*", "=...", text, count=1)


def _resources(line: int, name: str, value: str) -> Iterator[Entry]:
    key = "gpus-per-node" if name == "gres" else "gpus-per-task"
    items = [re.sub("^gres[/:]", "", item).replace("=", ":").partition(":") for item in value.split(",")]
    for (kind, _, rest), item in zip(items, value.split(","), strict=True):
        text = f"--{name}={item}"
        if kind == "gpu" and [each[0] for each in items].count("gpu") > 1:
            yield Entry(line, text, REFUSED, "a job can have one type of GPU", key)
        elif kind == "gpu":
            counted = re.fullmatch(r"(.*:)?[0-9]+", rest) or ":" in rest
            yield RULES[key].entry(line, text, key, rest if counted else f"{rest}:1".lstrip(":"))
        elif kind.lower() == "none":
            yield RULES[key].entry(line, text, key, "0")
        elif kind == "cpu" and name != "gres":
            yield RULES["cpus-per-task"].entry(line, text, "cpus-per-task", rest)
        elif kind in _SOFT_GRES:
            yield Entry(line, text, IGNORED, "a pod has what the partition's template gives it")
        else:
            why = "only gpu is known. Put other devices in a partition's template, and override --gres"
            yield Entry(line, text, REFUSED, why, OTHER_DEVICES)


def _long_name(typed: str) -> str:
    """Any start of a name will do, if it is the start of only one."""
    starts = {ALIASES.get(name, name) for name in NAMES if name.startswith(typed)}
    return typed if typed in NAMES else starts.pop() if len(starts) == 1 else ""


def _unknown(word: str) -> str:
    if not word.startswith("-"):
        return "this is not an option. Quote a value that holds a space, and put # before a comment"
    close = difflib.get_close_matches(word.lstrip("-").partition("=")[0][:50], NAMES, n=1)
    return "sbatch has no such option" + (f". Is --{close[0]} meant?" if close else "")
