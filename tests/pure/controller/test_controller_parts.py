"""The controller's small pure pieces: digests, refusals and the cluster's domain."""

import base64

import pytest

from mpibootstrap.controller import main
from mpibootstrap.controller.actions import api_errors
from mpibootstrap.controller.plan import pod_failures, pod_state
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.model import keys, objects
from tests.support.planning import CONFIG, job

POD = {"kind": "Pod", "metadata": {"name": "j-0"}}


def stored_pod(**status):
    pod = objects.member_pod(job(), job().members[1], 4, CONFIG)
    pod["metadata"]["uid"] = "u"
    return {**pod, "status": status}


def test_the_jobs_container_is_found_behind_an_injected_sidecar():
    exited = {"name": "main", "state": {"terminated": {"exitCode": 2, "message": "\x1b[2Jlast words"}}}
    obj = stored_pod(containerStatuses=[{"name": "proxy", "state": {"running": {}}}, exited])
    obj["spec"]["containers"].insert(0, {"name": "proxy"})
    pod = pod_state.digest(obj)
    assert (pod.attempt, pod.member, pod.running, pod.exit.code, pod.exit.text) == (
        4,
        1,
        False,
        2,
        "last words",
    )


def test_a_native_sidecar_that_was_killed_is_no_failed_init_container():
    obj = stored_pod(initContainerStatuses=[{"name": "proxy", "state": {"terminated": {"exitCode": 143}}}])
    obj["spec"]["initContainers"].insert(0, {"name": "proxy", "restartPolicy": "Always"})
    assert pod_state.digest(obj).init_exit is None


def test_an_unmet_readiness_gate_is_no_silent_node():
    obj = stored_pod(
        conditions=[{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]
    )
    assert pod_state.digest(obj).node_silent
    obj["spec"]["readinessGates"] = [{"conditionType": "example.test/ready"}]
    assert not pod_state.digest(obj).node_silent


def test_a_strangers_pod_with_our_labels_is_digested():
    meta = {
        "name": "x",
        "uid": "u",
        "labels": {"mpibootstrap.dev/attempt": "a", "mpibootstrap.dev/member": ""},
        "annotations": {pod_state.STOPPED_ANNOTATION: "soon", "mpibootstrap.dev/container": "none"},
    }
    pod = pod_state.digest({"metadata": meta, "spec": {"containers": [{"name": "c"}]}})
    assert (pod.owner, pod.attempt, pod.member, pod.stopped_at) == ("", -1, -1, None)


@pytest.mark.parametrize(
    ("status", "words", "reason", "final"),
    [
        (403, "is forbidden: exceeded quota: q, requested: pods=1", "QuotaExceeded", False),
        (403, "is forbidden: failed quota: q: must specify cpu for: main", "AdmissionRefused", True),
        (403, 'is forbidden: violates PodSecurity "restricted:latest"', "AdmissionRefused", True),
        (400, 'admission webhook "w" denied the request: no', "AdmissionRefused", True),
        (422, "is invalid: spec.volumes[0].name: Required value", "InvalidSpec", True),
        (
            403,
            'error looking up service account ns/default: serviceaccount "default" not found',
            "CreateFailed",
            False,
        ),
        (500, 'Internal error occurred: failed calling webhook "w"', "CreateFailed", False),
    ],
)
def test_refusals_keep_the_servers_words(status, words, reason, final):
    found = api_errors.classify(POD, ApiError(status, words))
    assert (found.reason, found.final, found.pod) == (reason, final, "j-0") and words in found.message


def test_a_webhook_that_quotes_the_secret_leaks_no_key():
    files = keys.generate()
    secret = objects.secret({"name": "j"}, files)
    message = api_errors.classify(secret, ApiError(400, f"denied: {secret['data']} {files}")).message
    for key in (files["client_key"], files["host_key"]):
        pieces = [*key.splitlines()[1:-1], base64.b64encode(key.encode()).decode()[60:100]]
        assert "denied" in message and not any(piece in message for piece in pieces)


@pytest.mark.parametrize(
    ("text", "domain"),
    [
        ("search ns.svc.lab.test svc.lab.test lab.test corp.test\nnameserver 10.0.0.1\n", "lab.test"),
        ("search svc.svc.lab.test svc.lab.test lab.test\n", "lab.test"),
        ("search corp.test\n", ""),
        ("", ""),
    ],
)
def test_the_cluster_domain_comes_from_the_search_list(text, domain):
    assert main.cluster_domain(text) == domain


@pytest.mark.parametrize(("sandbox", "reason"), [("False", "NodeLost"), ("True", None)])
def test_a_container_that_was_made_and_not_started_before_a_reboot_is_lost(sandbox, reason):
    """As kubelet 1.34 reports it after a power cut. With a sandbox, the container is about to start."""
    container = {"name": "main", "containerID": "containerd://82f8", "state": {"waiting": {}}}
    conditions = [{"type": "PodReadyToStartContainers", "status": sandbox}]
    pod = {
        "metadata": {"name": "job-0", "uid": "u"},
        "spec": {"nodeName": "node2", "restartPolicy": "Never", "containers": [{"name": "main"}]},
        "status": {"phase": "Pending", "conditions": conditions, "containerStatuses": [container]},
    }
    failure = pod_failures.disruption(pod_state.digest(pod))
    assert (failure and failure.reason) == reason
