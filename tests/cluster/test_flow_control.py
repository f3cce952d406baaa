"""Real refusals from the API server's Priority and Fairness, for an account of the test's own."""

import collections
import threading
from concurrent.futures import ThreadPoolExecutor

from mpibootstrap.kube.api import Api
from mpibootstrap.kube.lease import Lease
from mpibootstrap.kube.resources import Resource
from tests.support.access import as_user
from tests.support.waiting import until


def tight_flow(name):
    """About three requests at a time, and no queue."""
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": name, "name": "*"}}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    rules = [{"subjects": [subject], "resourceRules": [everything]}]
    head = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": name}}
    return [
        head | {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}},
        head | {"kind": "FlowSchema", "spec": {"priorityLevelConfiguration": {"name": name}, "rules": rules}},
    ]


def test_a_throttled_account_loses_no_write_and_keeps_its_lease(cluster, namespace, tmp_path, request):
    cluster.apply(*tight_flow(namespace))
    request.addfinalizer(
        lambda: cluster.kubectl("delete", "flowschema,prioritylevelconfiguration", namespace)
    )
    kubeconfig = as_user(cluster.kubectl, cluster.kubeconfig, tmp_path / "config", namespace, "edit")
    until(lambda: cluster.get("flowschema", namespace).get("status"), "the FlowSchema to be in force")
    api, answers, stop = Api(kubeconfig, timeout=120), [], threading.Event()
    lease, gains = Lease(Api(kubeconfig, timeout=4), namespace, "lease", "me"), []
    api.write_guard, api.on_answer = lease.require, lambda method, status: answers.append(status)

    def create(index):
        meta = {"name": f"c-{index}", "namespace": namespace}
        api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"a": "x" * 50_000}})

    with ThreadPoolExecutor(33) as pool:
        pool.submit(lease.run, stop, lambda: gains.append(True))
        try:
            until(lambda: gains, "the lease")
            made = 0
            # On a busy machine, few requests may overlap.
            while 429 not in answers and made < 960:
                made += len(list(pool.map(create, range(made, made + 64))))
        finally:
            stop.set()
    counts = collections.Counter(answers)
    assert counts.keys() == {201, 429} and counts[201] == made and gains == [True]
    stored = Api(cluster.kubeconfig).list(Resource("v1", "configmaps"), namespace).items
    assert sum(each["metadata"]["name"].startswith("c-") for each in stored) == made
