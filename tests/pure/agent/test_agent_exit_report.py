"""The launcher's judgement of how a job ended."""

import pytest

from mpibootstrap.agent.mpi import faults
from mpibootstrap.agent.roles.exit_report import RunFacts, decide, first_real_failure
from mpibootstrap.protocol.control import Finished, Usage
from mpibootstrap.protocol.report import Report

BUSY = {member: Usage([str(member)], False, False, True) for member in (0, 1)}
ENDING = RunFacts(["j-0", "j-1"], [1, 1], 0, "", BUSY, [])


def judged(**facts):
    code, report = decide(ENDING._replace(**facts))
    return code, report.reason, report.member, report.rank


def died(rank, code):
    return faults.rank_ended(rank, code)._replace(member=rank)


def test_mpiruns_zero_is_not_trusted_after_a_rank_was_killed():
    assert judged(faults=[died(1, -15)], direct=True) == (143, "RankFailed", 1, 1)


def test_a_script_may_deal_with_a_fault():
    assert judged(faults=[died(1, 3)]) == (0, "Completed", None, None)


def test_a_rank_killed_in_the_clear_up_is_not_the_cause():
    assert judged(code=7, faults=[died(0, -9), died(1, 7)]) == (7, "RankFailed", 1, 1)


def test_an_mpirun_that_we_stopped_gets_the_ranks_code():
    assert judged(code=-9, faults=[died(1, 3)], killed_mpirun=True) == (3, "RankFailed", 1, 1)


def test_ranks_that_were_told_to_stop_did_not_finish():
    stop = Report("Terminated", member=0)
    assert judged(interruption=stop, ranks_interrupted=True) == (143, "Terminated", 0, None)
    assert judged(interruption=stop, code=5)[0] == 5


def test_memory_is_the_cause_behind_a_killed_rank():
    usage = BUSY | {1: BUSY[1]._replace(out_of_memory=True)}
    output = "mpirun noticed that process rank 1 with PID 0 on node j-1 exited on signal 9 (Killed).\n"
    assert judged(code=137, usage=usage, output=output) == (137, "OutOfMemory", 1, 1)
    assert judged(usage=usage)[:2] == (0, "Completed")


def test_a_scripts_ssh_check_does_not_count_as_work():
    usage = BUSY | {1: Usage([], True, False, True)}
    assert "ran nothing (j-1)" in decide(ENDING._replace(usage=usage))[1].warning
    assert judged(usage=usage, strict=True)[:2] == (1, "NotDistributed")
    only_ssh = usage | {0: Usage([], False, False, True)}
    assert decide(ENDING._replace(usage=only_ssh))[1].warning == ""


def test_the_programs_last_words_outlast_mpiruns_banner():
    rule = "-" * 74
    output = f"ValueError: bad\n{rule}\nPrimary job  terminated normally, but\nmore\n{rule}\n"
    assert faults.last_lines(output) == "ValueError: bad"
    useful = f"{rule}\nThere are not enough slots\n{rule}"
    assert faults.last_lines(useful + "\n") == useful


def test_open_mpi_5s_zero_after_a_lost_daemon_fools_no_script():
    lost = faults.daemon_ended("prted", -9)._replace(member=1)
    assert judged(faults=[lost]) == (137, "DaemonDied", 1, None)


def test_the_node_that_failed_first_is_not_the_one_that_lost_its_connection():
    echo, origin = Finished(1, "RuntimeError: Connection closed by peer"), Finished(1, "ValueError")
    assert first_real_failure({0: echo, 1: origin}) == 1
    assert first_real_failure({1: Finished(0, ""), 0: Finished(0, "")}) == 0


def test_open_mpi_5s_message_counts_only_for_an_mpirun_of_this_job():
    said = (
        "PRTE has lost communication with a remote daemon.\n\n"
        "  HNP daemon   : [prterun-j-0-31@0,0] on node j-0\n"
        "  Remote daemon: [prterun-j-0-31@0,1] on node j-1\n"
    )
    assert judged(output=said, prte_runs=["prterun-j-0-31@0"]) == (1, "DaemonDied", 1, None)
    for runs in ([], ["prterun-j-0-44@0"]):
        assert judged(output=said, prte_runs=runs) == (0, "Completed", None, None)


@pytest.mark.parametrize(
    ("argv", "script", "ranks", "advice"),
    [
        (["python3", "train.py"], False, [], "Put mpirun in front"),
        (["mpirun", "-np", "1", "prog"], False, ["0"], "Leave out -n"),
        (["mpirun", "-H", "localhost", "prog"], False, ["0"], ""),
        (["su", "-", "me", "-c", "mpirun prog"], False, [], ""),
        (["./job.sh", "-n", "5"], True, [], ""),
        (["./job.sh", "-n", "5"], True, ["0"], ""),
    ],
)
def test_advice_is_given_only_where_the_command_shows_that_it_applies(argv, script, ranks, advice):
    usage = {0: Usage(ranks, False, False, True), 1: Usage([], False, False, True)}
    warning = decide(ENDING._replace(usage=usage, argv=argv, script=script, direct=argv[0] == "mpirun"))[
        1
    ].warning
    assert "ran nothing (j-1)" in warning
    assert "".join(each for each in ("Put mpirun in front", "Leave out -n") if each in warning) == advice
