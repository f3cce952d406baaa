"""The agent as an image volume. node2 can mount one, and node1 cannot."""

import pytest

from tests.support import held

pytestmark = pytest.mark.usefixtures("controller", "namespace")

ON_NODE2 = {"nodeSelector": {"kubernetes.io/hostname": "node2"}, "topologySpreadConstraints": []}


def copied(job):
    """The pods that have an init container."""
    return [name for name, pod in job.pods().items() if pod["spec"].get("initContainers")]


def test_it_is_mounted_in_restricted_pods_and_ssh_works_under_exec(cluster, namespace):
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    user = {"runAsNonRoot": True, "runAsUser": 4321, "seccompProfile": {"type": "RuntimeDefault"}}
    rights = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    pod, container = ON_NODE2 | {"securityContext": user}, {"securityContext": rights}
    job = held.submit(cluster, "job", hold=1, pod=pod, container=container).running()
    assert copied(job) == []
    assert cluster.kubectl("exec", "job-0", "--", "ssh", "job-1", "hostname").stdout == "job-1\n"
    assert "rank" in cluster.cli("stacks", "job", check=True).stdout
    job.release()
    job.succeeded()


def test_a_hidden_entrypoint_and_an_old_node_get_the_init_container(cluster):
    body = held.manifest(cluster, "hidden", pod=ON_NODE2)
    container = body["spec"]["template"]["spec"]["containers"][0]
    container["image"] = cluster.derive("openmpi4", entrypoint=container.pop("command"))
    hidden, anywhere = held.Job(cluster, body), held.submit(cluster, "anywhere")
    assert [job.succeeded()["returns"] for job in (hidden, anywhere)] == [0, 0]
    assert (copied(hidden), copied(anywhere)) == (["hidden-0"], ["anywhere-0", "anywhere-1"])


def test_a_policy_that_refuses_image_volumes_costs_the_job_nothing(cluster, namespace):
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = {"expression": "!has(object.spec.volumes) || object.spec.volumes.all(each, !has(each.image))"}
    scope = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    binding = {"policyName": namespace, "validationActions": ["Deny"], "matchResources": scope}
    cluster.apply(
        kind | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        kind | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    volume = '{"spec": {"volumes": [{"name": "v", "image": {"reference": "x"}}]}}'
    trial = ["run", "trial", "--image=x", "--dry-run=server", f"--overrides={volume}"]
    cluster.until(lambda: "denied" in cluster.kubectl(*trial, check=False).stderr, "the policy to hold")
    job = held.submit(cluster, "job", pod=ON_NODE2)
    assert (job.succeeded()["restarts"], copied(job)) == (0, ["job-0", "job-1"])


@pytest.mark.disruptive
def test_a_kubelet_that_cannot_mount_it_uses_up_no_restart(cluster, controller, monkeypatch):
    cluster.image("openmpi4")
    try:
        cluster.stop_node("node2")
        with monkeypatch.context() as patch:
            patch.setenv("MPIBOOTSTRAP_NODE_KINDS", "gated")
            cluster.start_node("node2")
        first = held.submit(cluster, "first", pod=ON_NODE2)
        assert [first.succeeded()[key] for key in ("returns", "restarts", "agentCopied")] == [1, 0, True]
        second = held.submit(cluster, "second", pod=ON_NODE2)
        assert (second.succeeded()["returns"], copied(second)) == (0, ["second-0", "second-1"])
    finally:
        cluster.stop_node("node2")
        cluster.start_node("node2")
        # It would remember that node.
        controller.restart()
