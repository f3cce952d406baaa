"""When a client may hold a job's standstill against the controller."""

import pytest

from mpibootstrap.client.backends.watch import run_out


@pytest.mark.parametrize(
    ("phase", "pods", "expected"),
    [
        ("Running", ["Succeeded"], True),
        ("Starting", ["Failed"], True),
        ("Running", ["Succeeded", "Failed"], True),
        ("Running", [], True),
        ("Running", ["Running"], False),
        ("Running", ["Failed", "Running"], False),
        ("Pending", [], False),
        ("Restarting", ["Failed"], False),
        ("Suspended", [], False),
    ],
)
def test_a_job_has_run_out_when_no_pod_can_move_it_on(phase, pods, expected):
    assert run_out(phase, [{"status": {"phase": each}} for each in pods]) is expected
