"""From the pods' labels and the one log, to each rank's own lines."""

import random

import pytest

from mpibootstrap.agent.inspection import stack_readers
from mpibootstrap.agent.output import backlog
from mpibootstrap.client.backends.base import CaughtUp, Labels, Notice, Output
from mpibootstrap.client.logs.selection import Selection, by_rank, last
from mpibootstrap.protocol import labels, stacks, summary


def labelled(pod, rank, lines):
    return Labels(pod, labels.pack(rank, [labels.checksum(line.rstrip(b"\n")) for line in lines]))


def text(events):
    return b"".join(each.data for each in events if isinstance(each, Output))


@pytest.mark.parametrize("seed", range(50))
def test_each_rank_gets_its_own_lines_in_order_however_alike_they_are(seed):
    chance = random.Random(seed)
    written = [[b"%d\n" % chance.randrange(5) for _ in range(30)] for _ in range(4)]
    turns, left = chance.sample([*range(4)] * 30, 120), [*map(iter, written)]
    log = b"script\n" + b"".join(next(left[rank]) for rank in turns)
    events = [
        *(labelled(f"p{rank // 2}", rank, lines) for rank, lines in enumerate(written)),
        Output("p0", log),
    ]
    for rank, lines in enumerate(written):
        assert text(by_rank(events, Selection(rank=rank))) == b"".join(lines)
    tagged = text(by_rank(events, Selection(tag_output=True))).splitlines()
    assert (tagged[0], len(tagged)) == (b"script", 121)


def test_a_rank_with_no_lines_and_labels_that_were_cut_are_told():
    events = [labelled("p", 0, [b"a"])._replace(incomplete=[0]), Output("p", b"old\na\n")]
    assert "only the last lines of rank 0" in next(by_rank(events, Selection(rank=0))).text
    assert list(by_rank(events, Selection(rank=7)))[-1] == Notice(
        "the log has no line of rank 7: it has lines of rank 0"
    )


def test_lines_that_mpirun_mixed_are_counted():
    events = [labelled("p", 0, [b"a", b"bb", b"c"]), labelled("p", 1, [b"x"]), Output("p", b"a\nbx\nb\nc\n")]
    assert list(by_rank(events, Selection(rank=0)))[-1].text.startswith("1 of rank 0's lines are left out")


@pytest.mark.parametrize(("count", "shown"), [(0, b"new\n"), (2, b"two\nthree\nnew\n")])
def test_the_tail_is_of_what_was_there(count, shown):
    events = [Output("p", b"one\ntw"), Output("p", b"o\nthree\n"), CaughtUp("p"), Output("p", b"new\n")]
    assert text(last(events, count, ["p"])) == shown


def test_a_late_reader_learns_what_it_missed(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 4)
    kept = backlog.Backlog()
    kept.add(b"a\nb\nc\n")
    assert (kept.read(0, 9), kept.read(4, 9)) == (((2, 1), b"b\nc\n"), (None, b"c\n"))


def test_a_summary_fits_and_survives_being_cut():
    ranks = {0: summary.RankLines(2, [5, 6]), 1: summary.RankLines(9000, range(800))}
    message = summary.encode(summary.Summary(1, 2, 3, 4, ranks), 1000)
    read = summary.decode(message[:-7])
    assert len(message) <= 1000 and read[:4] == (1, 2, 3, 4) and read.ranks[0] == (2, (5, 6))
    assert len(read.ranks[1].checksums) > 150 and read.ranks[1].checksums[:3] == (0, 1, 2)


def test_ranks_that_are_gone_or_do_not_answer_are_named():
    row = {"world": 4, "stack": [["MPI_Recv", "libmpi.so"], ["main", "/a/b.c:3", True]], "problem": ""}
    first = {"ranks": [{**row, "rank": rank} for rank in (0, 1, 3)]}
    assert [*map(stacks.headline, stacks.merge({"p0": first}))] == [
        "rank 2: not running: exited, or not started yet",
        "ranks 0-1,3 on p0: MPI_Recv in main (b.c:3)",
    ]
    assert stacks.headline(stacks.merge({"p0": first, "p1": None})[0]).startswith("p1: no answer")


def test_a_line_whose_pod_is_unknown_is_not_given_to_the_launcher():
    events = [labelled("p1", 1, [b"a"])._replace(incomplete=[1]), Output("p0", b"old\na\n")]
    assert text(by_rank(events, Selection(all_pods=True))) == b"[?] old\n[p1] a\n"


def test_native_frames_have_the_names_of_the_source():
    said = """PID 7 - process
TID 7:
#0  0x00007f01 opal_progress - /usr/lib/libopen-pal.so.40
#1  0x00007f02 ompi_barrier_f - /usr/lib/libmpi_mpifh.so.40
#2  0x00005501 __io_MOD_read_mesh - /tmp/solver
    /tmp/io.f90:16:3
#3  0x00005502 - /tmp/solver
"""
    assert [frame[:2] for frame in stack_readers.from_eu_stack(said)] == [
        ("MPI_Barrier", "/usr/lib/libmpi_mpifh.so.40"),
        ("read_mesh", "/tmp/io.f90:16"),
        ("??", "/tmp/solver"),
    ]
