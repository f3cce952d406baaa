"""The rows of the benchmark's table."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

# measure, target, value, unit, spread, met, note
Row = dict[str, Any]
T = TypeVar("T")


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def interleaved(arms: Sequence[T], rounds: int) -> Iterator[T]:
    """Each round starts one arm later, so that no arm always follows the same one."""
    for number in range(rounds):
        first = number % len(arms)
        yield from (*arms[first:], *arms[:first])


def figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(samples: Sequence[float]) -> str:
    return f"{figure(min(samples))} to {figure(max(samples))}"


def told(samples: Sequence[float], unit: str) -> str:
    return f"{figure(statistics.median(samples))} {unit} ({spread(samples)})"


def row(measure: str, target: str, value: float, unit: str, spread: str, met: bool, note: str = "") -> Row:
    return {
        "measure": measure,
        "target": target,
        "value": value,
        "unit": unit,
        "spread": spread,
        "met": met,
        "note": note,
    }


def at_most(measure: str, limit: float, samples: Sequence[float], unit: str, note: str = "") -> Row:
    value = statistics.median(samples)
    return row(measure, f"at most {limit:g} {unit}", value, unit, spread(samples), value <= limit, note)


def ratio(
    measure: str, limit: float | None, ours: Sequence[float], theirs: Sequence[float], unit: str = "s"
) -> Row:
    """Of the medians. Its spread is over the rounds' own ratios."""
    value = statistics.median(ours) / statistics.median(theirs)
    each = [one / other for one, other in zip(ours, theirs, strict=True)]
    note = f"{told(ours, unit)} against {told(theirs, unit)}"
    target = "none" if limit is None else f"at most {limit:g}"
    return row(measure, target, value, "", spread(each), limit is None or value <= limit, note)


def markdown(rows: list[Row]) -> str:
    lines = ["| Measure | Target | Median | Range | Met | Notes |", "|---|---|---|---|---|---|"]
    for each in rows:
        value = figure(each["value"]) if isinstance(each["value"], float) else each["value"]
        met = {True: "Yes", False: "**No**", None: ""}[each["met"]]
        cells = (
            each["measure"],
            each["target"],
            f"{value} {each['unit']}",
            each["spread"],
            met,
            each["note"],
        )
        lines.append("| " + " | ".join(str(cell or "").strip() for cell in cells) + " |")
    return "\n".join(lines)
