"""Which pods a restart in place keeps, and which container of the launcher may run the next attempt."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.plan.pod_state import Exit
from mpibootstrap.protocol.report import Report
from tests.support.planning import T0, decide, ended, job, live, names, status_of

SPEC = job(2, restart_mode="InPlace", backoff_limit=3)
REPORTED = Exit("main", 1, "Error", T0, Report("CommandFailed"), "")
KILLED = Exit("main", 137, "Error", T0, None, "")
REBOOTED = Exit("main", 255, "Unknown", T0, None, "")


def after_the_failure(last_exit, restarts):
    pods = [live(0, started=False, last_exit=last_exit, own_restarts=restarts), live(1)]
    status = decide(SPEC, status_of(SPEC), pods).status
    assert status.phase == "Restarting"
    return decide(SPEC, status, pods)


def test_the_container_after_one_that_reported_runs_it():
    todo = after_the_failure(REPORTED, 1)
    assert (todo.status.attempt, todo.status.launcher_restarts, names(todo.deletions.delete)) == (1, 1, [])


@pytest.mark.parametrize(("last_exit", "restarts"), [(KILLED, 1), (REBOOTED, 1), (REPORTED, 2)])
def test_a_launcher_whose_agent_may_have_missed_a_container_is_replaced_alone(last_exit, restarts):
    todo = after_the_failure(last_exit, restarts)
    assert (todo.status.attempt, names(todo.deletions.delete)) == (0, ["j-0"])


def test_a_command_that_completed_after_a_container_died_at_its_start_is_not_run_again():
    launcher = replace(ended(live(0), 0, Report("Completed")), last_exit=KILLED, own_restarts=1)
    status = decide(SPEC, status_of(SPEC), [launcher, live(1)]).status
    assert (status.phase, status.attempt) == ("Succeeded", 0)


def test_a_worker_that_its_kubelet_has_not_yet_reported_as_running_is_kept():
    late = live(1, phase="Pending", running=False, started=False)
    pods = [live(0, started=False, last_exit=REPORTED, own_restarts=1), late]
    todo = decide(SPEC, decide(SPEC, status_of(SPEC), pods).status, pods)
    assert (todo.status.attempt, names(todo.deletions.delete)) == (1, [])
