"""What the API server refuses, with the shipped CRD."""

import re

import pytest

from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from tests.support.bad_jobs import BAD, CONTAINER, GOOD, POD, edited

pytestmark = pytest.mark.usefixtures("controller", "namespace")


def test_it_refuses_what_offline_validation_does(namespace):
    api = Api()
    for changes, field in BAD:
        with pytest.raises(ApiError, match=re.escape(field)):
            api.create(edited({"metadata.namespace": namespace, **changes}), dry_run=True, strict=True)


def test_it_takes_fractions_nulls_and_any_vendors_accelerator(cluster):
    limits = {"cpu": 0.5, "amd.com/gpu": 1}
    changes = {"spec.numProcPerNode": "gpu", f"{CONTAINER}.resources.limits": limits, f"{POD}.volumes": None}
    cluster.apply(edited(changes | {"spec.runPolicy.suspend": True}))
    status = cluster.until(lambda: cluster.get("pjob", "job").get("status"), "a status")
    assert status["phase"] == "Suspended"
    header, row = cluster.kubectl("get", "pjob").stdout.splitlines()
    assert (header.split()[:2], row.split()[:2]) == (["NAME", "PHASE"], ["job", "Suspended"])


def test_only_edits_that_can_take_effect_are_accepted(cluster, namespace):
    api = Api()
    path = f"/apis/{GOOD['apiVersion']}/namespaces/{namespace}/paralleljobs/job"

    def edit(**spec):
        return api.request("PATCH", path, {"spec": spec}, content_type="application/merge-patch+json")

    # It fits no node, so it stays active.
    cluster.apply(edited({f"{POD}.nodeSelector": {"no": "node"}}))
    shape = {
        "numNodes": 1,
        # A field that the CRD does not describe.
        "template": {"spec": {"enableServiceLinks": False}},
        "launcher": {
            "template": {"spec": {**GOOD["spec"]["template"]["spec"], "nodeSelector": {"no": "node"}}}
        },
        "isolate": True,
    }
    for field, value in shape.items():
        with pytest.raises(ApiError, match=rf"spec\.{field}.*only while the job is suspended"):
            edit(**{field: value})
    edit(runPolicy={"backoffLimit": 3, "suspend": True})
    assert edit(**shape, runPolicy={"suspend": False, "activeDeadlineSeconds": 1})["spec"]["numNodes"] == 1
    cluster.kubectl("wait", "pjob/job", "--for=condition=Failed", "--timeout=90s")
    with pytest.raises(ApiError, match="the job has finished"):
        edit(runPolicy={"suspend": True})
