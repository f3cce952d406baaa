"""The store's life, as the planner sees it."""

from dataclasses import replace

from mpibootstrap.controller import store as planning
from mpibootstrap.controller.observe import Note, Pod
from mpibootstrap.controller.refusal import Refusal
from mpibootstrap.model import objects, store
from mpibootstrap.model.files import Files
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from tests.support.planning import SITE, T0, UID, decide, ended, job, live, names, status_of, writes

PLAIN = job(2, fields={"files": Files("/w", keep_seconds=100, upload_timeout_seconds=50)})
CLAIMED = replace(PLAIN, files=replace(PLAIN.files, claim_name="c"))
EMPTY = Pod(store.name(PLAIN), "s", UID, -1, -1, node="n", address="10.0.9.9", phase="Running", running=True)
FULL = replace(EMPTY, started=True)
WORKING = [live(0), live(1)]


def running(spec):
    return decide(spec, status_of(spec, store="Ready"), [*WORKING, FULL]).status


def test_no_pod_is_made_before_the_upload_is_complete():
    todo = decide(PLAIN, JobStatus())
    assert (todo.files.create, todo.confirm, todo.create, todo.status.start_time) == (True, True, [], "")
    waiting = decide(PLAIN, todo.status, [EMPTY]).status
    later = decide(PLAIN, waiting, [EMPTY], after=49)
    assert (waiting.message, writes(later, waiting), later.sweep.wake) == (
        "Waiting for the upload",
        [],
        T0 + 50,
    )
    todo = decide(PLAIN, waiting, [FULL], after=49)
    assert (todo.status.store, len(todo.create), todo.files.address) == ("Ready", 2, "10.0.9.9")


def test_every_wait_for_the_store_ends_with_its_cause():
    waiting = decide(PLAIN, JobStatus()).status
    failed = decide(PLAIN, waiting, [EMPTY], after=50).status
    assert (failed.phase, failed.failure.reason) == ("Failed", "UploadTimeout")
    assert names(decide(PLAIN, failed, [EMPTY], after=51).sweep.delete) == [EMPTY.name]
    homeless = replace(EMPTY, node="", running=False, unscheduled=Note("Unschedulable", "no room"))
    assert "no room" in decide(PLAIN, waiting, [homeless], after=900).status.failure.message
    quota = Refusal("QuotaExceeded", "full", attempt=planning.ATTEMPT, retry_at=T0 + 5)
    assert [decide(PLAIN, waiting, after=at, refusal=quota).files.create for at in (4, 5)] == [False, True]
    assert decide(PLAIN, waiting, after=900, refusal=quota).status.failure.reason == "QuotaExceeded"
    assert decide(PLAIN, waiting, refusal=quota._replace(final=True)).status.phase == "Failed"


def test_a_lost_store_fails_the_job_unless_it_has_a_claim():
    lost = decide(PLAIN, running(PLAIN), WORKING)
    assert (lost.status.failure.reason, lost.status.phase, lost.confirm) == ("StoreLost", "Failed", True)
    restarting = decide(PLAIN, running(PLAIN), [*WORKING, replace(EMPTY, running=False)]).status
    assert (restarting.phase, restarting.store) == ("Running", "Recovering")
    assert decide(PLAIN, restarting, WORKING).status.failure.reason == "StoreLost"

    evicted = decide(CLAIMED, running(CLAIMED), [*WORKING, replace(FULL, phase="Failed")])
    assert (names(evicted.sweep.delete), evicted.files.create) == ([FULL.name], False)
    again = decide(CLAIMED, evicted.status, WORKING)
    assert (again.status.phase, again.files.create) == ("Running", True)
    assert decide(CLAIMED, again.status, [*WORKING, FULL], after=5000).status.store == "Ready"
    assert decide(CLAIMED, again.status, WORKING, after=900).status.failure.reason == "StoreLost"


def test_outputs_are_kept_until_they_are_released_or_expire():
    over = [ended(live(0), 0, Report("Completed")), ended(live(1), 0, Report("Released"))]
    done = decide(PLAIN, running(PLAIN), [*over, FULL]).status
    kept = decide(PLAIN, done, [*over, FULL], after=99)
    assert (done.phase, kept.status.store, len(kept.sweep), kept.sweep.wake) == (
        "Succeeded",
        "Ready",
        0,
        T0 + 100,
    )
    for pod, after, state in ((FULL, 100, "Expired"), (replace(FULL, phase="Succeeded"), 1, "Released")):
        todo = decide(PLAIN, done, [*over, pod], after=after)
        assert (todo.status.store, names(todo.sweep.delete)) == (state, [FULL.name])
        assert not decide(CLAIMED, todo.status, over, after=after).files.create
    gone = decide(PLAIN, done, over).status
    assert (gone.phase, gone.store, gone.failure) == ("Succeeded", "Lost", None)


def test_the_store_is_outside_the_group_but_within_its_reach():
    spec = replace(PLAIN, isolate=True, kueue_queue="q")
    closed = {"metadata": {}, "spec": {"podSelector": {}, "policyTypes": ["Egress"]}}
    _, admits, pod = store.objects(spec, SITE, "key")
    labels, member = pod["metadata"]["labels"], objects.member_pod(spec, spec.members[0], 0, SITE)
    assert not objects.service(spec)["spec"]["selector"].items() <= labels.items()
    assert not any("kueue" in label for label in labels)
    (allowed,) = admits["spec"]["ingress"][0]["from"]
    assert allowed["podSelector"]["matchLabels"].items() <= member["metadata"]["labels"].items()
    egress = objects.before_pods(spec, 0, SITE, {}, [closed])[-1]["spec"]["egress"][0]["to"]
    assert any(each["podSelector"]["matchLabels"].items() <= labels.items() for each in egress)
    assert member["spec"]["terminationGracePeriodSeconds"] == 60
