"""srun and scontrol on local hosts, given what scripts from another cluster give them."""

import subprocess

import pytest

from tests.support import machine, steps


@pytest.fixture
def run(tmp_path):
    machine.require_local_jobs()

    def steps_of(script, **settings):
        command = steps.local(f"#!/bin/bash\n{steps.STEP}{script}", nodes=1, **settings)
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=180, stdin=subprocess.DEVNULL, cwd=tmp_path
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return steps.parse(result.stdout)

    return steps_of


def test_a_time_limit_may_be_long(run):
    found = run("step month srun -n1 -t 30-0 hostname", time_limit=999_999_999 * 86400)
    assert found["month"] == (0, "job-0\n")


def test_streams_that_are_closed_full_or_have_no_scratch_folder(run):
    found = run("""
echo piped | TMPDIR=/no/such step scratch srun -n1 --mpi=none cat
step closed srun -n1 --mpi=none cat <&-
step full srun -n1 -o /dev/full hostname
step folder srun -n1 --mpi=none -i . cat
""")
    assert (found["scratch"], found["closed"]) == ((0, "piped\n"), (0, ""))
    assert found["full"].code == 1 and "task 0's output to /dev/full: No space" in found["full"].text
    assert found["folder"].code == 1 and "input file .: Is a directory" in found["folder"].text


def test_scontrol_keeps_the_case_of_names_and_misses_a_file(run):
    found = run("step names scontrol show HostNames=Ab[1-2]; step missing scontrol show hostlist /no/such")
    assert found["names"] == (0, "Ab1\nAb2\n")
    assert found["missing"].code == 1 and "/no/such: No such file" in found["missing"].text


def test_tasks_that_succeed_are_not_failed_by_an_mpirun_that_is_slow_to_leave(run):
    freeze = "read -r _ _ _ up _ </proc/$PPID/stat; cat /proc/$up/comm; kill -STOP $up"
    assert run(f"step frozen srun -n1 sh -c '{freeze}'")["frozen"] == (0, "mpirun\n")
