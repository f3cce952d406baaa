"""Objects, tables and failures as text."""

import itertools
import json
import re
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from mpibootstrap.model import times
from mpibootstrap.model.spec import Json
from mpibootstrap.model.status import Failure, JobStatus
from mpibootstrap.protocol import reasons
from mpibootstrap.protocol.report import printable

# Text to PyYAML, but a number or a boolean to kubectl.
_AMBIGUOUS = re.compile(r"[yYnN]|[-+]?[0-9.][0-9a-fA-FoOxX_.+-]*")
TRACEBACK = "Traceback (most recent call last)"


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def dump(obj: Json, style: str) -> str:
    if "managedFields" in obj.get("metadata", {}):
        obj = {**obj, "metadata": {k: v for k, v in obj["metadata"].items() if k != "managedFields"}}
    if style == "json":
        return json.dumps(obj, indent=2) + "\n"

    import yaml

    class Dumper(yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper):  # type: ignore[misc]
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Any, value: str) -> Any:
        return dumper.represent_scalar(
            "tag:yaml.org,2002:str", value, "'" if _AMBIGUOUS.fullmatch(value) else None
        )

    Dumper.add_representer(str, text)
    return yaml.dump(obj, Dumper=Dumper, sort_keys=False, width=1 << 30)


def print_all(objects: Iterable[Json], style: str) -> None:
    """As YAML documents, or as one JSON List."""
    if style == "json":
        items = [json.loads(dump(each, style)) for each in objects]
        sys.stdout.write(dump({"apiVersion": "v1", "kind": "List", "items": items}, style))
    else:
        for index, each in enumerate(objects):
            sys.stdout.write(("---\n" if index else "") + dump(each, style))


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def age(since: str, until: str = "") -> str:
    return duration((times.seconds(until) if until else time.time()) - times.seconds(since))


def duration(length: float) -> str:
    seconds = max(0, int(length))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def cause(failure: Failure) -> str:
    """One line: what happened, and where."""
    facts = {
        "pod": failure.pod or None,
        "node": failure.node or None,
        "rank": failure.rank,
        "exit code": None if failure.signal else failure.exit_code,
        "signal": _signal_name(failure.signal) if failure.signal else None,
    }
    where = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
    return printable(failure.reason + (f" ({where})" if where else "") + f": {failure.message}".rstrip(": "))


def ending(failure: Failure) -> str:
    """The verb for an attempt that had it."""
    return "ended" if failure.reason == reasons.REQUEUED else "failed"


def outputs(status: JobStatus) -> str:
    """What became of the outputs in a job's store, or when they will go. Empty if there is nothing to say."""
    if status.store == "Lost":
        return "lost" if status.timeline.began else ""
    if status.store in ("Released", "Expired"):
        return "fetched" if status.store == "Released" else f"expired {status.expiry_time}".strip()
    return status.expiry_time and f"until {status.expiry_time}"


def last_lines(failure: Failure, shown: str = "", traceback: bool = False) -> list[str]:
    """The failure's output, indented: its traceback, or the lines that are not in what was shown already."""
    shown, lines = printable(shown), printable(failure.output).splitlines()
    if traceback:
        shown, lines = "", list(itertools.dropwhile(lambda line: TRACEBACK not in line, lines))
    return [f"  | {line}" for line in lines if line.strip() and line.strip() not in shown]


def _signal_name(number: int) -> str:
    # Pods run Linux, whose numbers differ from other systems' apart from these.
    same_everywhere = (1, 2, 3, 4, 6, 8, 9, 11, 13, 14, 15)
    return (
        signal.Signals(number).name if number in same_everywhere and sys.platform != "win32" else str(number)
    )
