"""The tables of squeue, sacct and sinfo, and the record of scontrol, for a client and inside a job. Pure."""

import functools
import posixpath
import re
import time
from collections.abc import Mapping, Sequence

from mpibootstrap.protocol import slurm_syntax
from mpibootstrap.protocol.batch import Batch
from mpibootstrap.protocol.report import printable

# By sacct's names, and a few that only squeue has.
Fields = dict[str, str]
# By letter: the heading, the field, and the name that --Format takes.
Columns = Mapping[str, tuple[str, str, str]]

STATES = {
    "PENDING": "PD",
    "CONFIGURING": "CF",
    "RUNNING": "R",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
    "NODE_FAIL": "NF",
    "PREEMPTED": "PR",
}
LIVE = ("PENDING", "CONFIGURING", "RUNNING")
# Slurm's default: squeue forgets a job this many seconds after its end.
MIN_JOB_AGE = 300

SQUEUE_FORMAT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
SQUEUE_LONG_FORMAT = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
SQUEUE_START_FORMAT = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %R"
NO_DEPENDENCY = {"Dependency": "(null)"}
SQUEUE: Columns = {
    "i": ("JOBID", "JobID", "jobarrayid"),
    "A": ("JOBID", "JobIDRaw", "jobid"),
    "F": ("ARRAY_JOB_ID", "ArrayJobId", "arrayjobid"),
    "K": ("ARRAY_TASK_ID", "ArrayTaskId", "arraytaskid"),
    "P": ("PARTITION", "Partition", "partition"),
    "j": ("NAME", "JobName", "name"),
    "u": ("USER", "User", "username"),
    "a": ("ACCOUNT", "Account", "account"),
    "t": ("ST", "ShortState", "statecompact"),
    "T": ("STATE", "State", "state"),
    "M": ("TIME", "ShortElapsed", "timeused"),
    "l": ("TIME_LIMIT", "ShortTimelimit", "timelimit"),
    "L": ("TIME_LEFT", "TimeLeft", "timeleft"),
    "D": ("NODES", "NNodes", "numnodes"),
    "C": ("CPUS", "AllocCPUS", "numcpus"),
    "m": ("MIN_MEMORY", "ReqMem", "minmemory"),
    "N": ("NODELIST", "Hosts", "nodelist"),
    "B": ("EXEC_HOST", "BatchHost", "batchhost"),
    "r": ("REASON", "Reason", "reason"),
    "E": ("DEPENDENCY", "Dependency", "dependency"),
    "R": ("NODELIST(REASON)", "HostsOrReason", "reasonlist"),
    "V": ("SUBMIT_TIME", "Submit", "submittime"),
    "S": ("START_TIME", "StartTime", "starttime"),
    "e": ("END_TIME", "EndTime", "endtime"),
    "Z": ("WORK_DIR", "WorkDir", "workdir"),
}
SACCT_FORMAT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
# With their widths. A negative one is aligned to the left.
_SACCT = {
    **dict.fromkeys(("JobID", "JobIDRaw"), -12),
    **dict.fromkeys(
        ("JobName", "Partition", "Account", "State", "AllocCPUS", "NCPUS", "ReqMem", "MaxRSS"), 10
    ),
    **dict.fromkeys(("Elapsed", "ElapsedRaw", "Timelimit", "TotalCPU", "CPUTime"), 10),
    **dict.fromkeys(("NNodes", "ExitCode", "Restarts"), 8),
    **dict.fromkeys(("Submit", "Start", "End"), 19),
    "User": 9,
    "NodeList": 15,
    "Reason": 22,
    "WorkDir": 20,
}
_RECORD = (
    "JobId={JobIDRaw}{array} JobName={JobName}",
    "   UserId={User} Account={Account}",
    "   JobState={State} Reason={Reason} Dependency={Dependency}",
    "   Restarts={Restarts} ExitCode={ExitCode}",
    "   RunTime={Elapsed} TimeLimit={Timelimit}",
    "   StartTime={Start} EndTime={EndTime}",
    "   Partition={Partition}",
    "   NodeList={Hosts}",
    "   BatchHost={BatchHost}",
    "   NumNodes={NNodes} NumCPUs={AllocCPUS} NumTasks={NTasks} CPUs/Task={CPUsPerTask}",
    "   Command={Command}",
    "   WorkDir={WorkDir}",
    "   StdErr={StdErr}",
    "   StdOut={StdOut}",
)


def of_batch(job: Batch) -> Fields:
    output, error = (
        pattern and posixpath.join(job.workdir, slurm_syntax.file_name(pattern, job.pattern_values()))
        for pattern in (job.output, job.error or job.output)
    )
    return {
        "JobID": job.title,
        "JobIDRaw": str(job.job_id),
        "ArrayJobId": str(job.array_id or job.job_id),
        "ArrayTaskId": str(job.array_index) if job.array_id else "N/A",
        "JobName": job.job_name,
        "Partition": job.partition,
        "Account": job.account,
        "User": job.user,
        "ReqMem": f"{job.memory_mb}M" if job.memory_mb else "0",
        "CPUsPerTask": str(job.cpus_per_task or 1),
        "WorkDir": job.workdir,
        "StdOut": output,
        "StdErr": error,
        **NO_DEPENDENCY,
        **dict.fromkeys(("Command", "Submit"), ""),
    }


def of_state(state: str, reason: str, hosts: Sequence[str], cpus: int, code: int = 0) -> Fields:
    """hosts: also those of a job that waits."""
    listed = slurm_syntax.compress(hosts) if state != "PENDING" else ""
    return {
        "State": state,
        "ShortState": STATES[state],
        "Reason": reason,
        "NNodes": str(len(hosts)),
        **dict.fromkeys(("AllocCPUS", "NCPUS"), str(cpus)),
        "Hosts": listed,
        "BatchHost": hosts[0] if listed else "n/a",
        "NodeList": listed or "None assigned",
        "HostsOrReason": listed or f"({reason})",
        "ExitCode": f"{code}:0",
    }


def of_times(start: float, end: float, now: float, limit: int) -> Fields:
    """Each but now is 0 where there is none."""
    elapsed = max(0, int((end or now) - start)) if start else 0
    expected = end or (start and limit and start + limit)
    return {
        "Elapsed": slurm_syntax.clock(elapsed),
        "ElapsedRaw": str(elapsed),
        "ShortElapsed": _short(elapsed),
        "Timelimit": slurm_syntax.clock(limit) if limit else "UNLIMITED",
        "ShortTimelimit": _short(limit) if limit else "UNLIMITED",
        "TimeLeft": _short(max(0, limit - elapsed)) if limit else "UNLIMITED",
        "Start": local_time(start) or "Unknown",
        "StartTime": local_time(start) or "N/A",
        "End": local_time(end) or "Unknown",
        "EndTime": local_time(expected) or ("NONE" if start else "N/A"),
    }


def lines(rows: Sequence[Fields], form: str, header: bool, columns: Columns = SQUEUE) -> list[str]:
    """Raises ValueError."""

    def line(row: Fields | None) -> str:
        def cell(found: re.Match[str]) -> str:
            if found[3] not in columns:
                raise ValueError(f"there is no {found[0]} here, but %{' %'.join(columns)}")
            heading, name, _ = columns[found[3]]
            text, width = printable(row[name]) if row else heading, int(found[2] or 0)
            return (str.rjust if found[1] else str.ljust)(text[: width or None], width)

        return re.sub(r"%(\.?)(\d{0,4})(.?)", cell, form)

    # The heading also checks the format.
    return [line(None), *map(line, rows)][not header :]


def ordered(rows: Sequence[Fields], order: str) -> Sequence[Fields]:
    """By squeue's --sort. Raises ValueError."""
    for item in filter(None, reversed(order.split(","))):
        if (letter := item.lstrip("+-")) not in SQUEUE:
            raise ValueError(f"there is no field {item!r} to sort by, but {' '.join(SQUEUE)}")
        rows = sorted(rows, key=functools.partial(_sort_key, SQUEUE[letter][1]), reverse=item[0] == "-")
    return rows


def _sort_key(name: str, row: Fields) -> tuple[int, str]:
    """Numbers go by their value, and a duration with more parts is longer."""
    text = row[name]
    parts = len(re.split("[-:]", text)) if re.fullmatch(r"[-:\d]+", text) else 9
    return parts, re.sub(r"\d+", lambda found: found[0].zfill(20), text)


def long_format(text: str) -> str:
    """squeue's --Format as a --format. Raises ValueError."""
    letters, form = {name: letter for letter, (_, _, name) in SQUEUE.items()}, ""
    for name, colon, size in (item.partition(":") for item in text.split(",")):
        if name.lower() not in letters:
            raise ValueError(f"there is no field {name!r} here, but {', '.join(letters)}")
        form += re.sub(r"^\.?\d*", rf"%\g<0>{letters[name.lower()]}", size if colon else "20")
    return form


def sacct(rows: Sequence[Fields], form: str, header: bool, end: str | None, between: str = "|") -> list[str]:
    """end: None for columns, or else what follows the last of the fields. Raises ValueError."""
    columns, known = [], {name.lower(): name for name in _SACCT}
    for item in form.split(","):
        found = re.fullmatch(r"(\w+)(?:%(-?\d{1,4}))?", item.strip().lower())
        if not found or found[1] not in known:
            raise ValueError(f"there is no field {item!r} here, but {', '.join(_SACCT)}")
        columns.append((known[found[1]], int(found[2] or 0) or _SACCT[known[found[1]]]))
    names = [name for name, _ in columns]
    # Slurm's accounting has no such state, and programs take one that they do not know for an end.
    rows = [row | {"State": row["State"].replace("CONFIGURING", "RUNNING")} for row in rows]
    table = [names] * header + [[printable(row[name]) for name in names] for row in rows]
    if end is not None:
        return [between.join(cells) + between * bool(end) for cells in table]
    table[1:1] = [["-" * abs(width) for _, width in columns]] * header
    return [
        "".join(f"{_fitted(text, width)} " for text, (_, width) in zip(cells, columns, strict=True))
        for cells in table
    ]


def record(row: Fields) -> list[str]:
    """As scontrol show job prints it."""
    array = f" ArrayJobId={row['ArrayJobId']} ArrayTaskId={row['ArrayTaskId']}" * (
        row["ArrayTaskId"] != "N/A"
    )
    shown = {name: printable(text) or "(null)" for name, text in row.items()}
    return [line.format(**shown, array=array) for line in _RECORD]


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds)) if seconds else ""


def _fitted(text: str, width: int) -> str:
    text = f"{text[: abs(width) - 1]}+" if len(text) > abs(width) else text
    return text.rjust(width) if width > 0 else text.ljust(-width)


def _short(seconds: int) -> str:
    return re.sub(r"^00:0?|^0(?=\d:)", "", slurm_syntax.clock(seconds))
