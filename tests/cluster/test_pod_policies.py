"""The agent works under any security policy and in any image, and ranks keep the container's rights."""

import pytest

from tests.support import world
from tests.support.world import DESCRIBE, everywhere, placement, worlds

pytestmark = pytest.mark.usefixtures("controller", "namespace")

CAP_IPC_LOCK = 1 << 14
NO_CAPABILITIES = {"capabilities": {"drop": ["ALL"]}, "allowPrivilegeEscalation": False}


def ranks_under(cluster, pod_policy, policy, image=None, **container):
    """Rank 0 is the agent's descendant and rank 1 is sshd's, so any difference is sshd's doing."""
    template = world.template(
        image or world.image(cluster),
        ["mpirun", *DESCRIBE],
        {"securityContext": pod_policy},
        securityContext=policy,
        **container,
    )
    (ranks,) = worlds(world.succeed(cluster, world.job(template)))
    assert placement(ranks) == everywhere(2)
    direct, through_sshd = (
        {key: rank[key] for key in ("uid", "groups", "capabilities", "limits")} for rank in ranks
    )
    assert direct == through_sshd
    return through_sshd


def test_root_keeps_added_capabilities_and_groups(cluster):
    seen = ranks_under(cluster, {"supplementalGroups": [44, 5555]}, {"capabilities": {"add": ["IPC_LOCK"]}})
    assert (seen["uid"], seen["groups"]) == (0, [0, 44, 5555])
    assert seen["capabilities"] & CAP_IPC_LOCK


def test_root_with_no_capabilities_and_a_read_only_root(cluster):
    seen = ranks_under(cluster, {}, NO_CAPABILITIES | {"readOnlyRootFilesystem": True})
    assert (seen["uid"], seen["capabilities"]) == (0, 0)


def test_the_images_own_user_has_no_passwd_entry(cluster):
    seen = ranks_under(cluster, {}, {}, world.image(cluster, user="4321"))
    assert (seen["uid"], seen["groups"]) == (4321, [0])


def test_restricted_namespace_with_fs_group_and_a_quota(cluster, namespace):
    cluster.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    # Exactly the two pods as the user sized them.
    hard = "requests.cpu=1,limits.cpu=1,requests.memory=600Mi,limits.memory=600Mi"
    cluster.kubectl("create", "quota", "exact", f"--hard={hard}")
    cluster.until(lambda: cluster.get("quota", "exact")["status"].get("used"), "the quota to count")
    pod_policy = {
        "runAsNonRoot": True,
        "runAsUser": 1000730000,
        "fsGroup": 2000,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    seen = ranks_under(
        cluster,
        pod_policy,
        NO_CAPABILITIES | {"readOnlyRootFilesystem": True},
        resources={"limits": {"cpu": "500m", "memory": "300Mi"}},
    )
    assert (seen["uid"], seen["capabilities"]) == (1000730000, 0)
    assert 2000 in seen["groups"]
    assert [pod["status"]["qosClass"] for pod in cluster.items("pods")] == ["Guaranteed"] * 2


def test_an_image_with_an_older_glibc_hosts_the_agent(cluster):
    assert ranks_under(cluster, {}, {}, world.image(cluster, "oldglibc"))["uid"] == 0


def test_an_image_with_no_libc_hosts_the_agent(cluster):
    template = world.template(cluster.image("busybox"), ["/bin/sh", "-c", "hostname; ssh job-1 hostname"])
    assert world.succeed(cluster, world.job(template)) == "job-0\njob-1\n"
