"""What an administrator relies on: settings that outlast an upgrade, metrics, alerts and doctor's checks."""

import re
from dataclasses import replace

import pytest
from prometheus_client import generate_latest

from mpibootstrap._version import VERSION
from mpibootstrap.client.install import deployment, doctor_findings, installation
from mpibootstrap.client.install.deployment import Options
from mpibootstrap.controller.telemetry.metrics import Metrics, Usage, Wait
from mpibootstrap.model import kueue
from mpibootstrap.model.status import JobStatus
from scripts.lib.generate_deploy import ALERTS
from tests.support.planning import T0, decide, ended, job, live, pending

EVERY = Options(
    "a:1", "ns", "b:2", "Never", ("x", "y"), "team", False, False, "volcano", 50, 3, "marked", "all"
)


@pytest.mark.parametrize("options", [Options("a:1"), EVERY, replace(EVERY, isolate=True)])
def test_an_upgrade_changes_only_what_it_is_given(options):
    installed = deployment.settings_of(deployment.controller(options))
    assert installed == options
    given = {"image": "a:2", "watch_namespace": "", "qps": None, "mpijobs": None}
    assert installation.settings(installed, "ns", given) == replace(options, image="a:2", watch_namespace="")


def test_resource_seconds_count_pods_that_have_a_node_and_have_not_ended():
    clock = [0]
    usage, gpus = Usage(lambda: clock[0]), {"requests": (("nvidia.com/gpu", 2),)}
    usage.set(("team", "j"), [live(0, **gpus), live(1, **gpus), pending(2, **gpus)])
    clock[0] = 10
    usage.set(("team", "j"), [ended(live(0, **gpus), 0), live(1, **gpus)])
    clock[0] = 15
    usage.set(("team", "j"), [])
    clock[0] = 99
    (sample,) = next(usage.collect()).samples
    assert (sample.labels, sample.value) == ({"job_namespace": "team", "resource": "nvidia.com/gpu"}, 50)


def test_waiting_jobs_are_counted_by_reason_and_the_alerts_use_metrics_that_exist():
    queued = decide(job(fields={"labels": {kueue.QUEUE_LABEL: "q"}}), JobStatus()).status
    wait = Wait.of({"namespace": "team"}, queued)
    assert wait == ("team", "Queued", T0)
    metrics = Metrics()
    metrics.count_jobs(lambda: [("Pending", wait), ("Pending", wait), ("Running", None)])
    text = generate_latest(metrics.registry).decode()
    assert 'mpibootstrap_jobs_waiting{job_namespace="team",reason="Queued"} 2.0' in text
    assert 'mpibootstrap_jobs{phase="Running"} 1.0' in text
    for name in re.findall(r"mpibootstrap_\w+", " ".join(expression for _, expression, _, _ in ALERTS)):
        assert re.search(rf"(?m)^{name}\b", text), name


def test_doctor_warns_of_another_version():
    assert decide(job(), JobStatus()).status.controller_version == VERSION
    assert doctor_findings.controller(VERSION, "ns").verdict == "ok"
    old = doctor_findings.controller("", "ns")
    assert old.verdict == "warn" and f"at version 0.1.0, but this client is {VERSION}" in old.what


def test_doctor_checks_each_queue_and_those_that_the_site_file_names():
    def queue(name, status):
        active = {"type": "Active", "status": status, "message": "Can't submit new workloads to clusterQueue"}
        return {"metadata": {"name": name}, "status": {"conditions": [active]}}

    queues = [queue("team", "True"), queue("old", "False"), queue("default", "False")]
    found = list(doctor_findings.queues(queues, {"a": "team", "b": "", "c": "taem"}, "ns"))
    assert [each.verdict for each in found] == ["ok", "warn", "FAIL", "FAIL"]
    assert "Can't submit" in found[1].what and "names the queue taem" in found[3].what
