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
