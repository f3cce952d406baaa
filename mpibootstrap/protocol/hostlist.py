"""Host lists such as ``job-launcher,job-[0-3].job``, which keep the settings small at any job size."""

import re

MAX_HOSTS = 10_001

_NAME = re.compile(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]{0,252}")
_RANGE = re.compile(r"([^\[\]]*)\[([0-9]{1,9})-([0-9]{1,9})\]([^\[\]]*)")


def expand(text: str) -> list[str]:
    """Raises ValueError for anything but distinct host names, so that each is safe in any file or command."""
    hosts: list[str] = []
    for item in text.replace(",", " ").split():
        hosts += _expand_item(item, room=MAX_HOSTS - len(hosts))
    if not hosts:
        raise ValueError("it names no host")
    seen: set[str] = set()
    for host in hosts:
        if not _NAME.fullmatch(host):
            raise ValueError(f"{host[:80]!r} is neither a host name nor a range such as job-[0-3].job")
        if host in seen:
            raise ValueError(f"{host} is listed twice")
        seen.add(host)
    return hosts


def _expand_item(item: str, room: int) -> list[str]:
    match = _RANGE.fullmatch(item)
    count = int(match[3]) - int(match[2]) + 1 if match else 1
    if count < 1:
        raise ValueError(f"the range in {item} runs backwards")
    if count > room:
        raise ValueError(f"it names more than {MAX_HOSTS} hosts")
    if not match:
        return [item]
    before, first, last, after = match.groups()
    return [f"{before}{number:0{len(first)}d}{after}" for number in range(int(first), int(last) + 1)]
