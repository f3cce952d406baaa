"""qsub's options, of PBS Pro, OpenPBS and Torque, in Slurm's terms."""

import re
import shlex
from collections.abc import Iterator

from mpibootstrap.batch import pbs_resources, slurm, start_after, values
from mpibootstrap.batch.pbs_resources import like
from mpibootstrap.batch.request import IGNORED, MAPPED, REFUSED, Entry, Rule

OUTPUT, ERROR = "%x.o%j", "%x.e%j"
_EXPANDED = {"PBS_JOBID": "%j", "PBS_JOBNAME": "%x", "PBS_O_WORKDIR": ".", "PBS_ARRAYID": "%a"}


def _pattern(text: str, default: str) -> str:
    """From [HOST:]PATH. Torque expands these variables."""
    path = re.sub(r"^[\w.-]+:", "", values.filled(text)).replace("%", "%%").replace("^array_index^", "%a")
    for name, pattern in _EXPANDED.items():
        path = re.sub(rf"\$(?:{name}\b|\{{{name}\}})", pattern, path)
    return f"{path.rstrip('/')}/{default}" if path.rpartition("/")[2] in ("", ".", "..") and path else path


def of_task(pattern: str, flag: str) -> str:
    """An array's file. Torque's -t appends the index to every name, and PBS Pro's -J only to its default."""
    if flag.startswith("-t"):
        return pattern and re.sub(r"(?<=\.[oe])%j$", "%A", pattern) + "-%a" * (pattern != "/dev/null")
    return re.sub(r"(?<=\.[oe])%j$", "%A.%a", pattern)


def _join(text: str) -> str:
    if text not in ("oe", "eo", "n"):
        raise ValueError("it must be oe, eo or n")
    return text


def _rerun(text: str) -> bool:
    if text not in ("y", "n"):
        raise ValueError("it must be y or n")
    return text == "y"


def _shell(text: str) -> str:
    return values.filled(re.split("[@,]", text)[0])


def _queue(text: str) -> str:
    return text.partition("@")[0]


_RULES = {
    "N": like("job-name"),
    "A": like("account"),
    "q": like("partition", _queue),
    "o": like("output", lambda text: _pattern(text, OUTPUT)),
    "e": like("error", lambda text: _pattern(text, ERROR)),
    "h": like("hold"),
    "n": like("exclusive"),
    **dict.fromkeys("dw", like("chdir")),
    "j": Rule(MAPPED, "whether output and error share a file", _join, "join"),
    "r": Rule(MAPPED, "whether it restarts after eviction or node loss", _rerun, "requeue"),
    "S": Rule(MAPPED, "the shell, for a script with no #! line", _shell, "shell"),
    "F": Rule(MAPPED, "the script's arguments", shlex.split, "arguments"),
    "V": Rule(MAPPED, "passes the variables that the script reads", lambda _: True, "export-all"),
    **dict.fromkeys("mM", Rule(IGNORED, slurm.NO_MAIL)),
    **dict.fromkeys("bcpP", Rule(IGNORED, slurm.POLICY)),
    **dict.fromkeys("kR", Rule(IGNORED, "output and error always come back to the submit folder")),
    **dict.fromkeys("CfuxXz", Rule(IGNORED, "it has no meaning in a pod")),
    "J": like("array"),
    "t": like("array"),
    "a": like("begin", start_after.pbs_begin),
    "I": Rule(REFUSED, "for interactive work, use `mpibootstrap alloc` and `mpibootstrap exec`"),
    "L": Rule(REFUSED, "give the size as -l nodes=N:ppn=M, or with --nodes", key="nodes"),
    **dict.fromkeys("DT", Rule(REFUSED, "a root folder or a prologue belongs in the image")),
}
_SWITCHES = "fhInVxXz"
_ATTRIBUTES = {
    "depend": like("dependency", start_after.pbs_dependency),
    "max_run_subjobs": Rule(MAPPED, "tasks at a time: {}", values.count, "throttle"),
    "block": Rule(MAPPED, "whether to follow the job", lambda text: text.lower() in ("true", "t"), "wait"),
    **dict.fromkeys(
        ("stagein", "stageout"), Rule(REFUSED, "the submit folder is copied in and out. Put the files there")
    ),
}


def read(line: int, words: list[str]) -> Iterator[Entry]:
    """One directive, as getopt reads it."""
    waiting = words[::-1]
    while waiting:
        word = waiting.pop()
        letter, value = word[1:2], word[2:]
        if not word.startswith("-") or letter not in (*_RULES, "l", "v", "W"):
            stray = "this is not an option. Leave out spaces in a list, and put # before a comment"
            why = "qsub has no such option" if word.startswith("-") else stray
            yield Entry(line, " ".join([word, *reversed(waiting)]), REFUSED, why)
            return
        if letter in _SWITCHES:
            waiting += [f"-{value}"] * bool(value)
            value = ""
        elif not value and waiting:
            value = waiting.pop()
        while letter in "lvW" and value.endswith(",") and waiting:
            value += waiting.pop()
        yield from _option(line, letter, value)


def _option(line: int, letter: str, value: str) -> Iterator[Entry]:
    text = f"-{letter} {value}".strip()
    if letter == "l":
        yield from pbs_resources.read(line, value)
    elif letter == "v":
        # Torque adds up several, so none has a key by which to override another.
        yield slurm.RULES["export"].entry(line, slurm.without_values(text), "", value)
    elif letter == "W":
        for item in re.split(r",(?=\w+=)", value):
            name, _, given = item.partition("=")
            rule = _ATTRIBUTES.get(name, Rule(IGNORED, slurm.POLICY))
            if name == "x" and given.lower().startswith("depend"):
                rule, given = _ATTRIBUTES["depend"], given[len("depend") + 1 :]
            yield rule.entry(line, f"-W {item}", "", given)
    else:
        yield _RULES[letter].entry(line, text, "", value)
