"""Resuming a log, however its connections break."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from mpibootstrap.client.logs.cursor import Cursor

START = datetime(2030, 1, 1, 0, 0, 58, tzinfo=timezone.utc)


def served(log, since, zone=timezone.utc):
    """As the kubelet serves a log with timestamps and a sinceTime."""
    first = datetime.fromisoformat(since.replace("Z", "+00:00")) if since else START - timedelta(days=1)
    stamped = (
        (at.astimezone(zone).isoformat(timespec="microseconds").replace("+00:00", "Z"), text)
        for at, text in log
        if at >= first
    )
    return b"".join(stamp.encode() + b" " + text for stamp, text in stamped)


@pytest.mark.parametrize("seed", range(40))
def test_output_is_whole_and_never_repeats(seed):
    chance, now, log = random.Random(seed), START, []
    zone = chance.choice([timezone.utc, timezone(timedelta(hours=5, minutes=30))])
    for number in range(120):
        # Equal timestamps, and ones that run a little backwards, as between stdout and stderr.
        now += timedelta(milliseconds=chance.choice([0, 0, -3, 1, 40, 700, 5000]))
        texts = [b"", b"same", b"%d" % number, b"\xff\r", b"2030-01-01T00:00:00Z mine", b"x" * 300]
        log.append((now, chance.choice(texts) + b"\n"))
    log.append((now, b"no newline"))
    cursor, output = Cursor(), b""
    for written in [*sorted(chance.choices(range(len(log)), k=30)), None]:
        stream = served(log[:written], cursor.reconnect(), zone)
        if written is not None:
            stream = stream[: chance.randint(0, len(stream))]
        while stream:
            size = chance.choice([1, 7, 50, 4000])
            output, stream = output + cursor.feed(stream[:size]), stream[size:]
        assert not cursor.take_gap()
    assert output == b"".join(text for _, text in log)


def test_a_rotated_log_is_reported_once():
    log = [(START + timedelta(seconds=n), b"%d\n" % n) for n in range(9)]
    cursor = Cursor()
    assert cursor.feed(served(log[:3], cursor.reconnect())) == b"0\n1\n2\n"
    assert cursor.feed(served(log[7:], cursor.reconnect())) == b"7\n8\n"
    assert [cursor.take_gap(), cursor.take_gap()] == [True, False]


def test_the_kubelets_own_error_is_not_output():
    cursor = Cursor()
    assert cursor.feed(b"unable to retrieve container logs for containerd://0123") == b""
    assert cursor.complaint.startswith("unable to retrieve")
