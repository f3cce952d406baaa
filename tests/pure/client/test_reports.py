"""What the commands say about a job, a rollout and a self-test."""

import json

from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.foreground import exit_code
from mpibootstrap.client.backends import controller_presence
from mpibootstrap.client.backends.base import Output
from mpibootstrap.client.install import deployment, doctor_findings, rollout
from mpibootstrap.client.logs.line_merger import LineMerger
from mpibootstrap.model.status import Failure, JobStatus


def test_a_failed_job_never_exits_zero():
    assert [exit_code(JobStatus("Failed", exit_code=code)) for code in (7, 0, None, 256)] == [7, 1, 1, 1]


def test_a_cause_says_where_and_cannot_steer_the_terminal():
    failure = Failure("RankFailed", "it \x1b[2Jdied", pod="a-1", node="n", rank=0, exit_code=137, signal=9)
    assert formats.cause(failure) == "RankFailed (pod a-1, node n, rank 0, signal SIGKILL): it died"


def test_last_lines_leave_out_what_was_shown():
    failure = Failure("X", output="red\nonly on the worker\n")
    assert formats.last_lines(failure, "\x1b[31mred\x1b[0m\n") == ["  | only on the worker"]


def test_two_pods_lines_never_mix():
    merger = LineMerger(2)
    pieces = [Output("a", b"on"), Output("b", b"two\nthr"), Output("a", b"e\n")]
    assert (b"".join(map(merger.feed, pieces)), merger.rest()) == (b"two\none\n", [Output("b", b"thr\n")])


def test_a_controller_for_another_namespace_is_no_help():
    ready = deployment.controller(deployment.Options("i", watch_namespace="a")) | {
        "status": {"readyReplicas": 1}
    }
    assert controller_presence.fault([ready], "a") == ""
    assert "serves only namespace a" in controller_presence.fault([ready], "b")


def test_a_rollout_blames_only_the_new_pods():
    def crashing(image):
        ended = {"terminated": {"exitCode": 2, "message": "usage\nno such flag\n"}}
        state = {"ready": False, "state": {"waiting": {}}, "lastState": ended}
        template = deployment.controller(deployment.Options(image))["spec"]["template"]
        return template | {"status": {"containerStatuses": [state]}}

    current = deployment.controller(deployment.Options("new"))
    assert rollout.obstacle(current, [crashing("old")])[1] == "0/2 controller pods ready"
    assert rollout.obstacle(current, [crashing("new")])[1] == "exit code 2: no such flag"


def test_an_agent_image_that_cannot_be_pulled_is_named():
    waiting = {"waiting": {"reason": "ErrImagePull", "message": "denied"}}
    pod = {
        "metadata": {"namespace": "team"},
        "spec": {"initContainers": [{"name": "mpibootstrap", "image": "mirror/agent"}]},
        "status": {"initContainerStatuses": [{"name": "mpibootstrap", "state": waiting}]},
    }
    verdict, what, fix = doctor_findings.agent_pull(pod)
    assert (verdict, what) == ("FAIL", "namespace team cannot pull the agent's image mirror/agent: denied")
    assert "--pull-secret" in fix


def test_a_self_test_on_one_pod_fails():
    result = {"mpi": "M", "peers": [], "hosts_ran": ["a", "a"], "latency_us": None, "problems": []}
    found = doctor_findings.self_test(f"noise\n{json.dumps(result)}\n", pods=2)
    assert [each.what for each in found if each.verdict == "FAIL"] == ["mpirun used 1 of 2 pods"]
    assert [each.verdict for each in doctor_findings.self_test("Segmentation fault", pods=2)] == ["FAIL"]
