"""Slurm's --dependency and --begin, and PBS's -W depend and -a. Each raises ValueError."""

import re
from datetime import datetime, time, timedelta
from typing import NamedTuple

from mpibootstrap.model import times

STATES = {
    "after": "Started",
    "afterok": "Succeeded",
    "afternotok": "Failed",
    "afterany": "Finished",
    "aftercorr": "Corresponding",
}
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_DAYS = {"today": 0, "tomorrow": 1}


class Wanted(NamedTuple):
    # Each job as the user names it, with the state that it must reach.
    jobs: list[tuple[str, str]]
    any_of: bool
    singleton: bool


def dependency(text: str) -> Wanted:
    if "," in text and "?" in text:
        raise ValueError("use either , (all of them) or ? (one of them), not both")
    jobs, items = [], re.split("[,?]", text)
    for item in (each for each in items if each != "singleton"):
        kind, *names = ["afterany", item] if re.fullmatch(r"\d+(_\d+)?", item) else item.split(":")
        if kind not in STATES:
            raise ValueError(f"the kinds are {', '.join(STATES)} and singleton, as in afterok:ID")
        if not names or not all(
            re.fullmatch(r"[A-Za-z0-9][-.A-Za-z0-9]*(_(\d+|\*))?", name) for name in names
        ):
            raise ValueError(f"give each job's ID or name, as in {kind}:ID:ID. +MINUTES is not supported")
        jobs += [(name.removesuffix("_*"), STATES[kind]) for name in names]
    if "?" in text and "singleton" in items:
        raise ValueError("singleton cannot go with ?")
    return Wanted(jobs, "?" in text, "singleton" in items)


def pbs_dependency(text: str) -> Wanted:
    """An ID ends with its server's name. An array is ID[], for which Torque has kinds of their own."""
    plain = re.sub(
        r"(?<=:)(\d+)(?:\[(\d*)\])?(\.[^:,]*)?(?=[:,]|$)",
        lambda at: at[1] + (f"_{at[2]}" if at[2] else ""),
        text,
    )
    return dependency(re.sub(r"\b(after(?:ok|notok|any)?)(start)?array:", r"\1:", plain))


def begin(text: str, now: datetime | None = None) -> str:
    """In UTC, from this machine's local time. A time of day that has passed is tomorrow's."""
    now, text = now or datetime.now(), text.strip().lower()
    if found := re.fullmatch(rf"now(?:\+(\d{{1,9}}) ?(?:({'|'.join(_UNITS)})s?)?)?", text):
        return _stamp(now, int(found[1] or 0) * _UNITS[found[2] or "second"])
    if text in _DAYS:
        return _stamp(datetime.combine(now.date() + timedelta(_DAYS[text]), time()))
    if re.fullmatch(r"\d{4}-\d\d-\d\d(t\d\d:\d\d(:\d\d)?)?", text):
        return _stamp(datetime.fromisoformat(text.upper()))
    if text in _HOURS:
        return _next(now, time(_HOURS[text]))
    if found := re.fullmatch(r"(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?", text):
        hour = int(found[1]) % 12 + 12 * (found[4] == "pm") if found[4] else int(found[1])
        return _next(now, time(hour, int(found[2]), int(found[3] or 0)))
    raise ValueError("give a time such as 16:00, now+1hour, tomorrow or 2027-01-31T16:00")


def pbs_begin(text: str, now: datetime | None = None) -> str:
    if not (found := re.fullmatch(r"(\d{8})?(\d\d)(\d\d)(?:\.(\d\d))?", text)):
        raise ValueError("give the time as hhmm or CCYYMMDDhhmm")
    day = found[1] and f"{found[1][:4]}-{found[1][4:6]}-{found[1][6:]}T"
    return begin(f"{day or ''}{found[2]}:{found[3]}:{found[4] or '00'}", now)


def _next(now: datetime, at: time) -> str:
    today = datetime.combine(now.date(), at)
    return _stamp(today + timedelta(today < now))


def _stamp(local: datetime, later: int = 0) -> str:
    try:
        return times.stamp(local.timestamp() + later)
    except (OverflowError, OSError):
        raise ValueError("it is too far away") from None
