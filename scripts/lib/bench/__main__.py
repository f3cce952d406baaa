"""Runs the chosen measures, each cluster once, and prints their rows."""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import chart, control, files, lab, machine, restart, rows, start, warm
from bench.rows import Row, say

WITH_NO_CACHE = ("start", "restart", "in-place", "srun", "transfer", "worker", "exec", "stacks", "traffic")
MEASURES = ("start-cached", "start-copied", *WITH_NO_CACHE, "hosts", "torch", "control")

Step = tuple[str, Callable[[], list[Row]]]


def parse() -> argparse.Namespace:
    def counts(text: str, least: int) -> list[int]:
        if not re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})*", text) or min(map(int, text.split(","))) < least:
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {least} to 999")
        return [int(each) for each in text.split(",")]

    parser = argparse.ArgumentParser(prog="scripts/bench", add_help=False, allow_abbrev=False)
    parser.add_argument("measures", nargs="*", metavar="MEASURE")
    parser.add_argument("--repeats", type=lambda text: counts(text, 1)[0], default=3)
    parser.add_argument("--pods", type=lambda text: counts(text, 2), default=[4, 16])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--operator", type=lambda text: Path(text).absolute())
    args = parser.parse_intermixed_args()
    args.measures = args.measures or MEASURES
    if unknown := [name for name in args.measures if name not in MEASURES]:
        parser.error(f"there is no measure '{unknown[0]}'; choose from {', '.join(MEASURES)}")
    if args.chart and "start" not in args.measures:
        parser.error("--chart draws the measure 'start', so choose that too")
    if args.chart and not os.access(args.chart.parent, os.W_OK):
        parser.error(f"cannot write {args.chart}; make its folder first")
    if args.operator and not (args.operator.is_file() and os.access(args.operator, os.X_OK)):
        parser.error(f"{args.operator} is not a program; give --operator the path of a built mpi-operator")
    return args


def steps(args: argparse.Namespace, runs: list[start.Run]) -> Iterator[Step]:
    """A cluster is up only while its steps run, so it loads no other measure."""
    chosen, repeats = args.measures, args.repeats
    if "start-cached" in chosen:
        with lab.running(30, "new") as cached:
            yield "start-cached", lambda: start.measure(cached, args.pods, repeats, args.operator, runs)
    if "start-copied" in chosen:
        with lab.running(0, "old") as old:
            yield "start-copied", lambda: start.measure(old, args.pods, repeats, args.operator, runs)
    if set(chosen) & set(WITH_NO_CACHE):
        with lab.running(0, "new") as cluster:
            yield "start", lambda: start.measure(cluster, args.pods, repeats, args.operator, runs)
            yield "restart", lambda: restart.measure(cluster, repeats)
            yield "in-place", lambda: restart.in_place(cluster, repeats)
            yield "srun", lambda: files.steps(cluster, repeats)
            yield "transfer", lambda: [*files.transfer(cluster, repeats)]
            yield "worker", lambda: warm.worker(cluster, repeats)
            yield "exec", lambda: warm.execute(cluster, repeats)
            yield "stacks", lambda: warm.stacks(cluster, repeats)
            yield "traffic", lambda: warm.traffic(cluster, repeats)
    yield "hosts", lambda: machine.hosts(repeats)
    yield "torch", lambda: machine.torch(repeats)
    yield "control", lambda: control.measure(repeats, args.large)


def main() -> int:
    args = parse()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    hardware = machine.describe()
    table: list[Row] = []
    runs: list[start.Run] = []
    code = 0
    try:
        with contextlib.closing(steps(args, runs)) as remaining:
            for name, measure in remaining:
                if name not in args.measures:
                    continue
                say(f"measuring {name}")
                try:
                    table += measure()
                except Exception:
                    # The other measures are still worth their time.
                    say(f"{name} failed:\n{traceback.format_exc()}")
                    code = 1
    except (lab.Failed, subprocess.TimeoutExpired) as error:
        say(str(error))
        code = 1
    except KeyboardInterrupt:
        code = 130
    if args.json:
        print(json.dumps({"version": 1, "hardware": hardware, "rows": table, "runs": runs}, indent=1))
    else:
        print(hardware, rows.markdown(table), start.summary(runs), sep="\n\n")
    if args.chart and (uncached := [run for run in runs if not run["dns_cache"]]):
        args.chart.write_text(chart.svg(uncached))
    return code


sys.exit(main())
