"""runPolicy on real pods. Jobs in one test run side by side, so that their waits overlap."""

import pytest

from mpibootstrap.kube.errors import ApiError
from tests.support import held
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("controller", "namespace")


def sidecar(cluster):
    forever = ["sh", "-c", "trap 'sleep 2; echo saved; exit 0' TERM; sleep 999 & wait"]
    proxy = {"name": "proxy", "image": cluster.image("openmpi4"), "command": forever}
    return {"containers": [proxy], "terminationGracePeriodSeconds": 20}


def test_backoff_limit_and_listed_exit_codes(cluster):
    heals = held.submit(cluster, "heals", then='[ "$MPIBOOTSTRAP_ATTEMPT" = 1 ] || exit 3', backoffLimit=2)
    hopeless = held.submit(cluster, "hopeless", then="echo broken; exit 4", nodes=1, backoffLimit=1)
    listed = held.submit(cluster, "listed", then="exit 42", nodes=1, backoffLimit=5, failOnExitCodes=[42])

    status = heals.succeeded(attempt=1)
    assert (status["restarts"], status["failure"]["attempt"], status["failure"]["exitCode"]) == (1, 0, 3)
    cluster.kubectl("wait", "--for=condition=Succeeded", "pjob/heals", "--timeout=30s")
    until(lambda: "Succeeded" in heals.events(), "the last event")
    assert [each for each in heals.events() if each != "Running"].count("CommandFailed") == 1

    status = hopeless.failed("CommandFailed")
    assert (status["restarts"], status["exitCode"], hopeless.ranks()) == (1, 4, hopeless.spread(1))
    assert "broken" in status["failure"]["output"] and status["failure"]["node"] in cluster.nodes
    cluster.kubectl("wait", "--for=condition=Failed", "pjob/hopeless", "--timeout=30s")

    status = listed.failed("CommandFailed")
    assert (status["restarts"], status["exitCode"], listed.ranks()) == (0, 42, listed.spread())


def test_what_is_left_after_the_end(cluster):
    kept = held.submit(cluster, "kept", pod=sidecar(cluster))
    # The logs of these go 10 s after their end, so each ends only when the test is there to read them.
    running = held.submit(cluster, "running", hold=1, nodes=1, pod=sidecar(cluster), cleanPodPolicy="Running")
    cleaned = held.submit(cluster, "cleaned", hold=1, nodes=1, cleanPodPolicy="All")
    expiring = held.submit(cluster, "expiring", hold=1, nodes=1, ttlSecondsAfterFinished=0)
    for job in (expiring, cleaned, running):
        job.running().release()
        job.succeeded()
    kept.succeeded()

    # The sidecars never exit by themselves. They are stopped, with their grace period, and logs stay.
    assert set(kept.at_rest()) == {"kept-0", "kept-1"} and kept.ranks() == kept.spread()
    assert cluster.logs("kept-1", "proxy") == "saved\n"
    until(lambda: not running.pods() and not cleaned.pods(), "cleanPodPolicy to delete the pods")
    until(lambda: not expiring.get() and not expiring.pods(), "the TTL to delete the job")
    assert [job.status()["phase"] for job in (kept, running, cleaned)] == ["Succeeded"] * 3


def test_suspend_edit_resume_and_a_deadline(cluster):
    job = held.submit(cluster, "job", hold=9).running()
    template = job.get()["spec"]["template"]
    template["spec"]["dnsConfig"] = {"options": [{"name": "ndots", "value": "3"}]}
    for edit in ({"numNodes": 1}, {"template": template}):
        with pytest.raises(ApiError, match="only while the job is suspended"):
            job.edit(edit)

    job.edit({"runPolicy": {"suspend": True}})
    job.phase("Suspended")
    until(lambda: not job.pods(), "suspend to free every pod")
    job.edit({"numNodes": 3, "runPolicy": {"suspend": False}})
    job.running(attempt=1)

    job.edit({"runPolicy": {"activeDeadlineSeconds": 1}})
    assert job.failed("DeadlineExceeded")["restarts"] == 0
    assert len(job.at_rest()) == 3 and job.ranks() == job.spread(1)
