"""The objects that schedulers and network plugins read."""

import pytest

from mpibootstrap.controller import main
from mpibootstrap.kinds import paralleljob
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.model import isolation, objects
from mpibootstrap.model.spec import ControllerConfig, SchedulingPolicy
from tests.support import kubeflow
from tests.support.planning import CONFIG, job


def built(spec, config=CONFIG, attempt=0):
    return {obj["kind"]: obj for obj in objects.for_attempt(spec, attempt, config, {})}


def sized(**options):
    spec = job(**options)
    spec.roles[0].container["resources"] = {
        "requests": {"cpu": "500m"},
        "limits": {"memory": "1Ki", "a.b/gpu": 2},
    }
    return spec


def test_a_plain_job_has_no_pod_group():
    assert list(built(job())) == ["Secret", "Service", "NetworkPolicy", "Pod"]


def test_volcano_gets_the_sum_of_the_requests_and_an_annotation():
    spec = sized(scheduling_policy=SchedulingPolicy(queue="q"), pod={"priorityClassName": "high"})
    found = built(spec, ControllerConfig("a", gang_scheduler="volcano"))
    group, pod = found["PodGroup"], found["Pod"]
    resources = {"cpu": "1.5", "memory": "3072", "a.b/gpu": "6"}
    assert group["spec"] == {
        "minMember": 3,
        "minResources": resources,
        "queue": "q",
        "priorityClassName": "high",
    }
    assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == group["metadata"]["name"]
    assert pod["spec"]["schedulerName"] == "volcano"


def test_scheduler_plugins_get_a_label():
    spec = job(scheduling_policy=SchedulingPolicy(min_available=2, schedule_timeout_seconds=9))
    found = built(spec, ControllerConfig("a", gang_scheduler="co"))
    assert found["PodGroup"]["spec"] == {"minMember": 2, "scheduleTimeoutSeconds": 9}
    assert (
        found["Pod"]["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"]
        == found["PodGroup"]["metadata"]["name"]
    )


def test_a_template_with_its_own_scheduler_opts_out():
    found = built(job(pod={"schedulerName": "mine"}), ControllerConfig("a", gang_scheduler="volcano"))
    assert "PodGroup" not in found and found["Pod"]["spec"]["schedulerName"] == "mine"


@pytest.mark.parametrize(
    ("site", "own", "isolated"),
    [
        (None, None, True),
        (None, False, False),
        (False, None, False),
        (False, True, True),
        (True, False, False),
    ],
)
def test_the_job_overrules_the_sites_isolation(site, own, isolated):
    assert (
        "NetworkPolicy" in built(job(fields={"isolate": own}), ControllerConfig("a", isolate=site))
    ) == isolated


def test_kubeflows_own_objects_are_isolated_only_on_request():
    theirs = kubeflow.pytorchjob("j", "image")
    in_place = KUBEFLOW["PyTorchJob"].to_spec(theirs)
    converted = paralleljob.to_spec(KUBEFLOW["PyTorchJob"].convert(theirs).manifest)
    assert "NetworkPolicy" not in built(in_place)
    for found in (built(converted), built(in_place, ControllerConfig("a", isolate=True))):
        # Its pods declare the port of their rendezvous.
        assert [list(rule) for rule in found["NetworkPolicy"]["spec"]["ingress"]] == [["from"]]


@pytest.mark.parametrize(
    "naming",
    [
        {"env": [{"name": "MASTER_PORT", "value": "1234"}]},
        {"command": ["torchrun", "--master_port", "1234", "train.py"]},
        {"args": ["sh", "-c", "torchrun --rdzv-endpoint=$HOST:1234 train.py"]},
        {"args": ["train.py", "--dist-url", "tcp://j-0:1234"]},
    ],
)
def test_declared_ports_stay_open_but_never_the_rendezvous(naming):
    spec = job(fields={"master_port": 4321})
    ports = [{"containerPort": port} for port in (1234, 2222, 4321, 6006, 29500)]
    spec.roles[0].container.update(naming, ports=ports)
    (policy,) = isolation.policies(spec, 0, CONFIG, [])
    assert policy["spec"]["ingress"][1:] == [{"ports": [{"protocol": "TCP", "port": 6006}]}]
    closed = {"metadata": {}, "spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}
    assert not isolation.policies(spec, 0, CONFIG, [closed])[0]["spec"]["ingress"][1:]


def test_dns_is_allowed_on_the_address_that_pods_ask():
    resolv_conf = "search a.svc.lab svc.lab lab\nnameserver 10.96.0.10\nnameserver fd00::a\n"
    config = ControllerConfig("a", cluster_dns=tuple(main.cluster_dns(resolv_conf)))
    closed = {"metadata": {}, "spec": {"podSelector": {}, "policyTypes": ["Egress"]}}
    _, *blocks = isolation.policies(job(), 0, config, [closed])[1]["spec"]["egress"][1]["to"]
    assert [each["ipBlock"]["cidr"] for each in blocks] == [
        "10.96.0.10/32",
        "fd00::a/128",
        "169.254.20.10/32",
    ]
    assert main.cluster_dns("nameserver 192.168.0.1\n") == []


def test_pods_stay_out_of_a_mesh_unless_the_template_chooses():
    spec = job()
    meta = built(spec)["Pod"]["metadata"]
    assert (
        meta["labels"]["sidecar.istio.io/inject"] == "false"
        and meta["labels"]["istio.io/dataplane-mode"] == "none"
    )
    spec.roles[0].template["metadata"] = {"annotations": {"sidecar.istio.io/inject": "true"}}
    meta = built(spec)["Pod"]["metadata"]
    assert not any("istio" in label for label in meta["labels"])
    assert meta["annotations"]["linkerd.io/inject"] == "disabled"


def expression(operator, key="mpibootstrap.dev/member", **more):
    return {"matchExpressions": [{"key": key, "operator": operator, **more}]}


@pytest.mark.parametrize(
    ("selector", "types", "restricted"),
    [
        ({}, ["Ingress", "Egress"], True),
        ({}, ["Ingress"], False),
        ({"matchLabels": {"app": "web"}}, ["Egress"], False),
        (expression("In", values=["2"]), ["Egress"], True),
        (expression("NotIn", "app", values=["web"]), ["Egress"], True),
        (expression("DoesNotExist"), ["Egress"], False),
    ],
)
def test_egress_rules_go_only_to_pods_that_are_restricted_already(selector, types, restricted):
    theirs = {"metadata": {}, "spec": {"podSelector": selector, "policyTypes": types}}
    _, *egress = isolation.policies(job(), 0, CONFIG, [theirs])
    assert len(egress) == restricted
    for policy in egress:
        ours = policy["spec"]["podSelector"]
        assert ours.get("matchExpressions") == selector.get("matchExpressions")
        assert ours["matchLabels"]["mpibootstrap.dev/job"] == "j"
