"""mpibootstrap sacct"""

import argparse
import re
import time
from datetime import date, datetime

from mpibootstrap.cli.flags import options, slurm_filters
from mpibootstrap.protocol import slurm_tables

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, moment = parser.add_argument, options.read_with(_moment)
    slurm_filters.add_jobs(parser, "-j", "--jobs")
    add("-o", "--format", default=slurm_tables.SACCT_FORMAT, help="such as JobID,State%%20,Elapsed,MaxRSS")
    add(
        "-b",
        "--brief",
        action="store_const",
        dest="format",
        const="JobID,State,ExitCode",
        help="only the ID, the state and the exit code",
    )
    add("-n", "--noheader", action="store_true", help="leave out the heading")
    add("-P", "--parsable2", action="store_const", dest="end", const="", help="with | between the fields")
    add("-p", "--parsable", action="store_const", dest="end", const="|", help="with | after each field")
    add("--delimiter", default="|", metavar="TEXT", help="in place of |")
    add(
        "-S",
        "--starttime",
        type=moment,
        default="",
        metavar="TIME",
        help="only jobs that had not ended by then, such as 2027-01-31 or now-2days",
    )
    add(
        "-E",
        "--endtime",
        type=moment,
        default="",
        metavar="TIME",
        help="only jobs that were submitted by then",
    )
    add("-X", "--allocations", action="store_true", help="no effect, since steps are never listed")
    add("-a", "--allusers", action="store_true", help="no effect, since all users' jobs are listed")
    slurm_filters.add_arguments(
        parser,
        name=("--name",),
        partition=("-r", "--partition"),
        state=("-s", "--state"),
        nodes=("-N", "--nodelist"),
    )


def run(args: argparse.Namespace) -> int:
    rows = [
        row
        for _, row in slurm_filters.chosen(options.connect(args), args, [*slurm_tables.STATES])
        # These times sort as text, with Unknown last.
        if row["End"] >= args.starttime.replace("now", "Unknown")
        and (args.endtime in ("", "now") or row["Submit"] <= args.endtime)
    ]
    with slurm_filters.formatting("sacct"):
        lines = slurm_tables.sacct(rows, args.format, not args.noheader, args.end, args.delimiter)
    for line in lines:
        print(line)
    return 0


def _moment(text: str) -> str:
    # As an end, the present must not lose a new job to the difference between our clock and the server's.
    if text in ("", "now"):
        return text
    if found := re.fullmatch(rf"now(?:-(\d{{1,6}})(?:({'|'.join(_UNITS)})s?)?)?", text):
        return slurm_tables.local_time(time.time() - int(found[1] or 0) * _UNITS[found[2] or "second"])
    today = {"today": "00:00", "midnight": "00:00", "noon": "12:00"}.get(text, text)
    try:
        return datetime.fromisoformat(f"{date.today()}T{today}" if today[2:3] == ":" else text).isoformat()
    except ValueError:
        raise ValueError("give a time such as 2027-01-31, 2027-01-31T16:00, 16:00 or now-2days") from None
