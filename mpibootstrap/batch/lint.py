"""What in a script's commands belongs to the old cluster. It sees only what is written out in full."""

import posixpath
import re
from collections.abc import Iterator

from mpibootstrap.batch import commands, unsupported
from mpibootstrap.batch.commands import Command
from mpibootstrap.batch.paths import Folder
from mpibootstrap.batch.request import REFUSED, WARNING, Entry
from mpibootstrap.protocol import mpi_names
from mpibootstrap.protocol.batch import NEEDS_CLIENT
from mpibootstrap.protocol.workspace import below

# What any image has, or what is the pod's own.
_IMAGE = re.compile(r"/(bin|sbin|lib|lib64|usr|etc|dev|proc|sys|tmp|var|run)(/|$)")
_ABSOLUTE = re.compile(r"(?:^|[=:,]|^-[IL])(/[A-Za-z][\w.+@-]+/[^\s:,;'\"`)]*|/(?:scratch|home|work|data)$)")
_ELSEWHERE = re.compile(
    r"(?:^|[=:,]|^-[IL])((?:~[\w.-]*(?=/|$)|\.\.(?=/|$)"
    r"|\$\{?(?:PBS_O_)?(?:HOME|\w*SCRATCH|WORK|PROJECT|STORE)\b\}?)[^\s:,;'\"`)]*)"
)
_SHARED = re.compile(r"~(/|$)|\.\.|\$\{?(HOME|SCRATCH)\b")
_NOT_UPLOADED = (
    "it is on the workspace, which has only the folders that you submitted from and what jobs wrote"
)
_LAUNCHER = re.compile(mpi_names.LAUNCHER)

_HOSTS = ("-H", "-host", "--host", "-hosts", "--hosts", "-hostlist")
_HOSTFILES = ("-hostfile", "--hostfile", "-machinefile", "--machinefile", "-f", "-machine", "-rankfile")
_VENDORS = {
    "Open MPI": """-mca --mca --prtemca -x --allow-run-as-root -oversubscribe --oversubscribe -npernode
        --npernode --report-bindings --tag-output --use-hwthread-cpus --rank-by --display-map""",
    "MPICH or Intel MPI": "-genv -genvall -genvlist -envall -prepend-rank -launcher -ppn",
    "Intel MPI": "-perhost -rr -print-rank-map -bootstrap -binding -gtool -check_mpi -grr",
    "HPE's PALS": "--ppn --depth --cpu-bind --env --envall --mem-bind",
    "IBM Spectrum MPI": "-gpu -pami_noib -aff",
}
_VENDOR_OF = {flag: vendor for vendor, flags in _VENDORS.items() for flag in flags.split()}
_NO_VALUE = """--allow-run-as-root -oversubscribe --oversubscribe --report-bindings --tag-output -genvall
--use-hwthread-cpus --display-map -envall --envall -prepend-rank -rr -print-rank-map -check_mpi -gpu -q
-pami_noib --verbose -verbose --bind-to-core --bynode -bynode -v -l"""
_ONE_VALUE = "-n -np --np -c -N -bind-to --bind-to -map-by --map-by -wdir --wdir --prefix -iface"
_TWO_VALUES = ("-mca", "--mca", "--prtemca", "--gmca", "-genv", "-env")
_KNOWN = {*_HOSTS, *_HOSTFILES, *_VENDOR_OF, *_NO_VALUE.split(), *_ONE_VALUE.split(), *_TWO_VALUES}


def needs_client(text: str) -> bool:
    """Whether the script cannot do its work without reaching other jobs."""
    return any(
        entry.why == NEEDS_CLIENT and entry.verdict == REFUSED
        for command in _commands(text)
        for entry in unsupported.of(command, text)
    )


def _commands(text: str) -> list[Command]:
    first = text.partition("\n")[0]
    return [] if first.startswith("#!") and not re.search(r"sh\b", first) else list(commands.of(text))


def of(text: str, folder: Folder, slots: int, has_account: bool = False) -> list[Entry]:
    """Each finding once, at its first line."""
    found: dict[tuple[str, str], Entry] = {}
    every = _commands(text)
    # A hostfile that another command names may be written by it.
    others = [each.words for each in every if not _LAUNCHER.fullmatch(each.program)]
    mentions = {posixpath.basename(word.rpartition("=")[2]) for words in others for word in words}
    slots = 0 if "oversubscribe" in text.lower() else slots
    moved = False
    for command in every:
        line, words = command.line, command.words
        lacking = (
            each for each in unsupported.of(command, text) if not has_account or each.why != NEEDS_CLIENT
        )
        entries = [*_paths(command, folder, moved), *lacking]
        for program, flag, value, its_own in _launcher_flags(command):
            entries += _flag(line, program, flag, value, slots)
            entries += _old_hosts(line, program, flag, value, folder, mentions, its_own)
        if any("\xa0" in word for word in words):
            why = "to a shell, a no-break space is part of a word. Type a plain one"
            entries.append(Entry(line, "U+00A0", WARNING, why))
        for entry in entries:
            found.setdefault((entry.text, entry.verdict), entry)
        moved |= words[0] in ("cd", "pushd") and not re.search(r"_O_WORKDIR|_SUBMIT_DIR", words[-1])
    return list(found.values())


def _paths(command: Command, folder: Folder, moved: bool) -> Iterator[Entry]:
    line, words = command.line, command.words
    if (
        folder.local
        or words[0] in ("module", "ml")
        or (words[0] in ("echo", "printf") and not command.redirected)
    ):
        return
    outside = "outside the submit folder: the pods have it only if the image or a --volume does"
    for word in words:
        for path in _ELSEWHERE.findall(word):
            shared = folder.on_workspace and _SHARED.match(path)
            if not (moved and path.startswith("..")) and not (shared and "SCRATCH" in shared[0]):
                yield Entry(line, path, WARNING, _NOT_UPLOADED if shared else outside)
        for path in _ABSOLUTE.findall(word):
            if below(path, folder.path):
                if not folder.keeps_path:
                    yield Entry(line, path, WARNING, f"in the pods, the submit folder is {folder.in_pods}")
            elif not _IMAGE.match(path) and folder.translate(path) is None:
                yield Entry(line, path, WARNING, outside)


def _launcher_flags(command: Command) -> Iterator[tuple[str, str, str, bool]]:
    """Up to the user's program: the launcher, a flag, its value, and whether it is surely the launcher's.

    A variable may be the program, and so may the word after a flag that we do not know.
    """
    program, rest = command.program, command.arguments[::-1]
    its_own = True
    while _LAUNCHER.fullmatch(program) and rest and rest[-1].startswith(("-", "$")):
        flag, equals, value = rest.pop().partition("=")
        if flag.startswith("$"):
            its_own = False
            continue
        if not equals and flag not in _NO_VALUE.split():
            for _ in range(2 if flag in _TWO_VALUES else 1):
                value = rest.pop() if rest and not rest[-1].startswith("-") else ""
        # Any program may have a flag of one letter.
        if its_own or len(flag) > 2:
            yield program, flag, value, its_own
        its_own &= flag in _KNOWN or bool(equals) or not value


def _flag(line: int, program: str, flag: str, value: str, slots: int) -> Iterator[Entry]:
    if vendor := _VENDOR_OF.get(flag):
        yield Entry(line, f"{program} {flag}", WARNING, f"only {vendor} has this flag. Check the image's MPI")
    elif flag in ("-n", "-np", "--np") and re.fullmatch("[0-9]{1,9}", value) and 0 < slots < int(value):
        why = f"that is more than the job's tasks: {slots}. Give --ntasks={value}, and --nodes"
        yield Entry(line, f"{program} {flag} {value}", WARNING, why)


def _old_hosts(
    line: int, program: str, flag: str, value: str, folder: Folder, mentions: set[str], sure: bool
) -> Iterator[Entry]:
    if flag not in (*_HOSTS, *_HOSTFILES) or not value or re.search("[$`\0]", value):
        return
    text, fix = f"{program} {flag} {value}", f"Remove {flag}: {program} knows the job's pods"
    if flag in _HOSTS:
        hosts = value.split(",")
    elif value == "/etc/mpi/hostfile" or posixpath.basename(value) in mentions:
        return
    elif (content := folder.read(posixpath.join(folder.path, value))) is None:
        yield Entry(line, text, WARNING, f"there is no such file here. {fix}")
        return
    else:
        hosts = re.findall(r"(?m)^[ \t]*(?:rank +[0-9]+=)?([\w.-]+)", content)
    names = (host.partition(":")[0] for host in hosts)
    old = [name for name in names if name not in ("localhost", "127.0.0.1", "") and not name.startswith("+")]
    if old:
        yield Entry(line, text, REFUSED if sure else WARNING, f"{old[0]} is a host of the old cluster. {fix}")
