"""squeue's and sacct's tables."""

import pytest

from mpibootstrap import parallel_job
from mpibootstrap.cli.output import slurm_rows
from mpibootstrap.client.backends.base import Job
from mpibootstrap.model import arrays, times
from mpibootstrap.protocol import slurm_tables
from tests.support.planning import T0


def row(seconds, **status):
    manifest = parallel_job(["x"], image="i", name="a-very-long-name", nodes=2, time_limit=90000)
    manifest["metadata"] |= {"uid": "u", "creationTimestamp": times.stamp(T0)}
    manifest["status"] = {"timeline": {"scheduled": times.stamp(T0)}, **status}
    return slurm_rows.fields(Job(manifest), T0 + seconds)


def test_squeue_cuts_and_aligns_its_columns():
    rows = [row(seconds, phase="Running") for seconds in (5, 725, 3600, 90061)]
    assert slurm_tables.lines(rows, "%.8j|%4t|%.10M|%l|%R", header=True) == [
        "    NAME|ST  |      TIME|TIME_LIMIT|NODELIST(REASON)",
        *(
            f"a-very-l|R   |{time:>10}|1-01:00:00|a-very-long-name-[0-1]"
            for time in ("0:05", "12:05", "1:00:00", "1-01:01:01")
        ),
    ]
    with pytest.raises(ValueError, match="no %q here"):
        slurm_tables.lines([], "%q", header=False)


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("RankFailed", "    FAILED      7:0"),
        ("TimeLimit", "   TIMEOUT      0:0"),
        ("OutOfMemory", "OUT_OF_ME+      0:0"),
    ],
)
def test_sacct_gives_slurms_state_for_each_end(reason, shown):
    ended = row(
        999, phase="Failed", failure={"reason": reason}, exitCode=7, completionTime=times.stamp(T0 + 61)
    )
    assert slurm_tables.sacct([ended], "jobid,State,ExitCode,elapsed", True, None) == [
        "JobID             State ExitCode    Elapsed ",
        "------------ ---------- -------- ---------- ",
        f"a-very-long+ {shown}   00:01:01 ",
    ]


def test_sacct_has_no_state_that_programs_would_take_for_an_end():
    assert slurm_tables.sacct([row(1, phase="Starting")], "State", False, "") == ["RUNNING"]


def test_the_long_format_gives_each_field_twenty_columns_unless_told():
    form = slurm_tables.long_format("StateCompact,TimeLeft:.12,NumNodes:")
    assert slurm_tables.lines([row(60, phase="Running")], form, False) == [f"{'R':20}  1-00:59:002"]


def test_an_arrays_waiting_tasks_share_a_row():
    manifest = parallel_job(["x"], image="i", name="a", array="1-9%2")
    manifest["metadata"] |= {"uid": "u", "creationTimestamp": times.stamp(T0)}
    manifest["status"] = {
        "array": {"waiting": "4-6,8-9", "active": "3", "succeeded": "1-2", "cancelled": "7"}
    }
    rows = [each for _, each in slurm_rows.of([Job(manifest)], 0)]
    assert {(row["JobName"], row["NNodes"]) for row in rows} == {("a", "1")}
    assert slurm_tables.lines(rows, "%i %t %r", False) == [
        "a_1 CD None",
        "a_2 CD None",
        "a_7 CA None",
        "a_[3-6,8-9%2] PD JobArrayTaskLimit",
    ]


def test_squeue_sorts_durations_by_their_length():
    rows = [row(seconds, phase="Running") for seconds in (725, 90061, 5, 3600)]
    shown = slurm_tables.lines(slurm_tables.ordered(rows, "t,-M"), "%M", header=False)
    assert shown == ["1-01:01:01", "1:00:00", "12:05", "0:05"]


def test_a_task_was_submitted_when_its_array_was():
    array = parallel_job(["x"], image="i", name="a", array="1")
    array["metadata"] |= {"uid": "u", "creationTimestamp": times.stamp(T0)}
    task = arrays.held_task(array | {"spec": {**array["spec"], "runPolicy": {}}}, 1)
    task["metadata"] |= {"uid": "t", "creationTimestamp": times.stamp(T0 + 60)}
    rows = [each for _, each in slurm_rows.of([Job(task), Job(array)], 0)]
    assert slurm_tables.lines(rows, "%i %V", False) == [f"a_1 {slurm_tables.local_time(T0)}"]
