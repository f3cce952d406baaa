"""The life of a store and of a workspace's transfer pod, as the planner sees it."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.plan.pod_state import Note, PodState
from mpibootstrap.controller.plan.types import WriteError
from mpibootstrap.model import objects, store, transfer_pod
from mpibootstrap.model.files import Files
from mpibootstrap.model.requests import Requests
from mpibootstrap.model.spec import RunPolicy
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol.report import Report
from mpibootstrap.protocol.store import UNUSABLE_CLAIM
from tests.support.planning import (
    CONFIG,
    T0,
    UID,
    decide,
    ended,
    job,
    live,
    names,
    pending,
    status_of,
    writes,
)

PLAIN = job(2, fields={"files": Files("/w", keep_seconds=100, upload_timeout_seconds=500)})
CLAIMED = replace(PLAIN, files=replace(PLAIN.files, claim_name="c", keep_seconds=1000))
SHARED = replace(PLAIN, files=replace(PLAIN.files, workspace="w"))
EMPTY = PodState(
    transfer_pod.name(PLAIN),
    "s",
    UID,
    -1,
    -1,
    node="n",
    address="10.0.9.9",
    phase="Running",
    running=True,
    running_since=T0,
)
FULL = replace(EMPTY, started=True)
WORKING = [live(0), live(1)]
OVER = [ended(live(0), 0, Report("Completed")), ended(live(1), 0, Report("Released"))]
ASKED = Requests(uploaded=True, transfers="first")


def running(spec):
    return decide(spec, status_of(spec, store="Ready"), [*WORKING, FULL]).status


def finished(spec):
    return decide(spec, running(spec), [*OVER, FULL]).status


def test_no_pod_is_made_before_the_upload_is_complete():
    todo = decide(PLAIN, JobStatus())
    assert (todo.files.create, todo.confirm, todo.create, todo.status.start_time) == (True, True, [], "")
    waiting = decide(PLAIN, todo.status, [EMPTY]).status
    later = decide(PLAIN, waiting, [EMPTY], after=49)
    assert (waiting.message, writes(later, waiting)) == ("Waiting for the upload", [])
    assert later.timers.wake == T0 + 500
    todo = decide(PLAIN, waiting, [FULL], after=49)
    assert (todo.status.store, len(todo.create), todo.files.address) == ("Ready", 2, "10.0.9.9")


@pytest.mark.parametrize("spec", [PLAIN, SHARED])
def test_every_wait_for_the_upload_ends_with_its_cause(spec):
    waiting = replace(decide(spec, JobStatus()).status, store_claim=False)
    failed = decide(spec, waiting, [EMPTY], after=500).status
    assert (failed.phase, failed.failure.reason) == ("Failed", "UploadTimeout")
    assert names(decide(spec, failed, [EMPTY], after=501).deletions.delete) == [EMPTY.name]
    homeless = replace(EMPTY, node="", running=False, unscheduled=Note("Unschedulable", "no room"))
    assert "no room" in decide(spec, waiting, [homeless], after=900).status.failure.message
    quota = WriteError("QuotaExceeded", "full", retry_at=T0 + 5)
    assert [decide(spec, waiting, after=at, files_error=quota).files.create for at in (4, 5)] == [
        False,
        True,
    ]
    assert decide(spec, waiting, after=900, files_error=quota).status.failure.reason == "QuotaExceeded"
    assert decide(spec, waiting, files_error=quota._replace(final=True)).status.phase == "Failed"


@pytest.mark.parametrize("spec", [PLAIN, SHARED])
def test_a_long_upload_gets_a_new_pod_and_time_for_it(spec):
    spec = replace(spec, files=replace(spec.files, upload_timeout_seconds=9000))
    uploading = decide(spec, decide(spec, JobStatus()).status, [EMPTY]).status
    again = decide(spec, uploading, after=1000)
    assert again.files.create and decide(spec, again.status, after=1899).status.phase == "Pending"


@pytest.mark.parametrize("spec", [PLAIN, SHARED])
def test_a_killed_client_leaves_no_waiting_job(spec):
    first, second = Requests(transfers="first"), Requests(transfers="second")
    waiting = decide(spec, JobStatus(), [EMPTY], requests=first).status
    heard = decide(spec, waiting, [EMPTY], after=200, requests=second).status
    assert decide(spec, heard, [EMPTY], after=319, requests=second).status.phase == "Pending"
    assert "client was silent" in decide(spec, heard, [EMPTY], after=320, requests=second).status.message


def test_a_running_job_refills_a_lost_store_and_only_with_no_pod_left_are_its_files_lost():
    again = decide(PLAIN, running(PLAIN), WORKING)
    assert again.status.phase == "Running" and again.files.create and again.files.refill and again.confirm
    assert decide(PLAIN, again.status, [*WORKING, FULL], after=5).status.store == "Ready"
    assert decide(PLAIN, again.status, [*WORKING, EMPTY], after=60).status.store == "Recovering"
    assert decide(PLAIN, again.status, [*WORKING, EMPTY], after=900).status.failure.reason == "StoreLost"
    gone = decide(PLAIN, finished(PLAIN), OVER).status
    assert (gone.phase, gone.store, gone.failure, gone.expiry_time) == ("Succeeded", "Lost", None, "")
    # A store that has only restarted gets time to read its journal.
    states = [decide(PLAIN, finished(PLAIN), [*OVER, EMPTY], after=at).status.store for at in (29, 30)]
    assert states == ["Recovering", "Lost"]


def test_a_store_on_a_claim_is_made_again_and_its_files_never_count_as_lost():
    evicted = decide(CLAIMED, running(CLAIMED), [*WORKING, replace(FULL, phase="Failed")])
    assert (names(evicted.deletions.delete), evicted.files.create) == ([FULL.name], False)
    again = decide(CLAIMED, evicted.status, WORKING)
    assert (again.status.phase, again.files.create, again.files.claim) == ("Running", True, "c")
    assert decide(CLAIMED, again.status, [*WORKING, FULL], after=5000).status.store == "Ready"
    failed = decide(CLAIMED, again.status, WORKING, after=900).status
    assert (failed.failure.reason, decide(CLAIMED, failed, OVER, after=901).status.store) == (
        "StoreLost",
        "Ready",
    )


@pytest.mark.parametrize(
    ("pod", "after", "kept"),
    [
        (FULL, 0, True),
        (replace(EMPTY, node="", running=False), 119, None),
        (replace(EMPTY, node="", running=False), 120, False),
        (ended(EMPTY, UNUSABLE_CLAIM, phase="Running"), 0, False),
    ],
)
def test_a_store_gets_a_claim_where_one_works(pod, after, kept):
    first = decide(PLAIN, JobStatus())
    todo = decide(PLAIN, first.status, [replace(pod, on_claim=True)], after=after)
    assert (first.files.try_claim, todo.status.store_claim, todo.status.failure) == (True, kept, None)
    if kept is False:
        assert (names(todo.deletions.delete), todo.files.delete) == ([pod.name], ("persistentvolumeclaims",))
        step = decide(PLAIN, todo.status, after=after).files
        assert (step.create, step.claim, step.try_claim) == (True, "", False)


@pytest.mark.parametrize("spec", [CLAIMED, SHARED])
def test_a_job_that_waits_or_has_ended_holds_a_pod_only_while_a_client_asks(spec):
    held = replace(spec, run_policy=RunPolicy(suspend=True))
    uploaded, refusal = Requests(uploaded=True), WriteError("AdmissionRefused", "no", final=True)
    for given, status, pods in (
        (spec, status_of(spec, "Pending", store="Ready"), [pending(0), pending(1)]),
        (held, JobStatus("Suspended", store="Ready"), []),
        (spec, finished(spec), OVER),
    ):
        assert decide(given, status, [*pods, FULL], after=5, requests=uploaded).deletions.delete == [FULL]
        assert not decide(given, status, pods, after=5, requests=uploaded).files.create
        asked = decide(given, status, pods, after=5, requests=ASKED)
        assert asked.files.create
        assert decide(given, asked.status, [*pods, FULL], after=124, requests=ASKED).deletions.delete == []
        assert decide(given, asked.status, [*pods, FULL], after=125, requests=ASKED).deletions.delete == [
            FULL
        ]
        refused = decide(given, asked.status, pods, after=6, requests=ASKED, files_error=refusal).status
        assert (refused.phase, refused.store_message) == (status.phase, "Failed: no")


def test_a_queued_job_gets_its_store_back_with_its_first_node_and_a_full_quota_frees_it():
    queued = status_of(CLAIMED, "Pending", store="Ready")
    assert decide(CLAIMED, queued, [pending(0, node="n"), pending(1)], after=600).files.create
    creating = replace(queued, timeline=replace(queued.timeline, created=""))
    quota = WriteError("QuotaExceeded", "full", retry_at=T0)
    todo = decide(CLAIMED, creating, [FULL], create_error=quota)
    assert (names(todo.deletions.delete), todo.create) == ([FULL.name], [])
    assert decide(CLAIMED, todo.status, after=25, create_error=quota).files.create
    assert len(decide(CLAIMED, todo.status, [FULL], after=30, create_error=quota).create) == 2


def test_outputs_are_kept_until_they_are_released_or_expire_on_a_date_that_is_shown():
    assert finished(PLAIN).expiry_time == "2027-01-15T08:01:40Z"
    kept = decide(PLAIN, finished(PLAIN), [*OVER, FULL], after=99)
    assert (kept.status.store, len(kept.deletions), kept.timers.wake) == ("Ready", 0, T0 + 100)
    assert kept.files.delete == ("services",)
    brief = replace(PLAIN, run_policy=RunPolicy(ttl_seconds_after_finished=60))
    assert finished(brief).expiry_time == "2027-01-15T08:01:00Z"
    done = replace(kept.status, store_claim=True)
    for pod, after, state in ((FULL, 100, "Expired"), (ended(FULL, 0), 1, "Released")):
        todo = decide(PLAIN, done, [*OVER, pod], after=after)
        assert (todo.status.store, names(todo.deletions.delete), todo.files.delete) == (
            state,
            [FULL.name],
            (),
        )
        later = decide(PLAIN, todo.status, OVER, after=after)
        assert (later.files.create, later.files.delete) == (False, ("persistentvolumeclaims",))
        assert decide(PLAIN, later.status, OVER, after=after).files.delete == ()


def test_a_cancelled_job_keeps_its_pods_and_files_and_a_success_stays_one():
    cancel = Requests(cancel=True)
    restartable = replace(PLAIN, run_policy=RunPolicy(backoff_limit=3))
    status = decide(restartable, running(PLAIN), [*WORKING, FULL], requests=cancel).status
    assert (status.phase, status.failure.reason, status.store) == ("Failed", "Cancelled", "Ready")
    deletions = decide(restartable, status, [*WORKING, FULL], requests=cancel).deletions
    assert (names(deletions.stop), deletions.delete) == (["j-0", "j-1"], [])
    assert decide(PLAIN, running(PLAIN), [*OVER, FULL], requests=cancel).status.phase == "Succeeded"


def test_the_store_is_outside_the_group_but_within_its_reach():
    spec = replace(PLAIN, isolate=True, labels={"kueue.x-k8s.io/queue-name": "q"})
    closed = {"metadata": {}, "spec": {"podSelector": {}, "policyTypes": ["Egress"]}}
    admits, pod = store.objects(spec, CONFIG, "key")[-1], store.pods(spec, CONFIG, "", [])[0]
    labels, member = pod["metadata"]["labels"], objects.member_pod(spec, spec.members[0], 0, CONFIG)
    assert not objects.service(spec)["spec"]["selector"].items() <= labels.items()
    assert not any("kueue" in label for label in labels)
    (allowed,) = admits["spec"]["ingress"][0]["from"]
    assert allowed["podSelector"]["matchLabels"].items() <= member["metadata"]["labels"].items()
    egress = objects.before_pods(spec, 0, CONFIG, {}, [closed])[-1]["spec"]["egress"][0]["to"]
    assert any(each["podSelector"]["matchLabels"].items() <= labels.items() for each in egress)
    assert member["spec"]["terminationGracePeriodSeconds"] == 60


@pytest.mark.parametrize("spec", [PLAIN, SHARED])
def test_a_pod_that_moves_files_takes_no_room_and_keeps_out_of_the_mesh(spec):
    size = {"requests": {"cpu": "8", "memory": "128Mi"}, "limits": {"memory": "128Mi", "nvidia.com/gpu": "1"}}
    meta = {"labels": {"sidecar.istio.io/inject": "false", "team": "a"}}
    meta["annotations"] = {"linkerd.io/inject": "disabled", "k8s.v1.cni.cncf.io/networks": "rdma"}
    template = {"metadata": meta, "spec": {"containers": [{"name": "m", "image": "i", "resources": size}]}}
    files = replace(spec.files, upload_bytes=500)
    spec = replace(spec, files=files, roles=(replace(spec.roles[0], template=template),))
    forms = transfer_pod.for_workspace(spec, CONFIG) if files.workspace else store.pods(spec, CONFIG, "", [])
    first, second, *_, last = (each["spec"]["containers"][0]["resources"] for each in forms)
    disk = {} if files.workspace else {"ephemeral-storage": "1000"}
    assert first == {"requests": {"cpu": "0", "memory": "0", **disk}}
    assert second["limits"] == {"cpu": "1", "memory": "128Mi"}
    assert last == {"requests": size["requests"], "limits": {"memory": "128Mi"}}
    copied = {key for part in meta for key in forms[0]["metadata"][part] if key in meta[part]}
    assert copied == {"sidecar.istio.io/inject", "linkerd.io/inject"}
