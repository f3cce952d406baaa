"""deploy/, from mpibootstrap/client/install/deployment.py.

The chart's templates are that module's objects, built with a marker in place of each setting.
"""

import json
import re
from dataclasses import replace

from mpibootstrap._version import VERSION
from mpibootstrap.cli.output.formats import dump
from mpibootstrap.client.install import deployment
from mpibootstrap.client.install.deployment import Options
from mpibootstrap.kinds.registry import KUBEFLOW

IMAGE = "localhost/mpibootstrap"
SOURCE = "Written by scripts/generate from mpibootstrap/client/install/deployment.py."

# Name: default, JSON schema, meaning.
VALUES = {
    "image": ("", {"type": "string"}, "Required: the mpibootstrap image, where the nodes can pull it."),
    "agentImage": ("", {"type": "string"}, "The image that jobs get the agent from, if not the same."),
    "pullPolicy": (Options.pull_policy, {"enum": ["IfNotPresent", "Always", "Never"]}, "For both images."),
    "pullSecrets": (
        [],
        {"type": "array", "items": {"type": "string"}},
        "Names of Secrets, in the controller's namespace and in each job's.",
    ),
    "watchNamespace": ("", {"type": "string"}, "Serve only this namespace, with rights only there."),
    "isolate": (
        Options.isolate,
        {"type": ["boolean", "null"]},
        "For jobs that do not say. null: ParallelJobs are isolated, and Kubeflow's kinds are not.",
    ),
    "takeTurns": (
        Options.take_turns,
        {"type": "boolean"},
        "Jobs with no queue wait for an older one that cannot be placed whole.",
    ),
    "gangScheduler": (
        "",
        {"type": "string"},
        "volcano, or the name of a scheduler that runs scheduler-plugins' coscheduling.",
    ),
    "qps": (
        0,
        {"type": "integer", "minimum": 0},
        "A limit on requests a second. 0 keeps the controller's own.",
    ),
    "replicas": (Options.replicas, {"type": "integer", "minimum": 1}, "Controller pods, of which one leads."),
    **{
        kind.plural: (
            "off",
            {"enum": ["off", "marked", "all"]},
            f"Which of Kubeflow's {kind.name}s to serve: marked (by managedBy) or all. Their CRD must exist.",
        )
        for kind in KUBEFLOW.values()
    },
    "resources": (deployment.RESOURCES, {"type": "object"}, "The controller's requests and limits."),
    "tolerations": ([], {"type": "array", "items": {"type": "object"}}, "For the controller's pods."),
    "priorityClassName": ("", {"type": "string"}, "For the controller's pods."),
    "serviceMonitor": (False, {"type": "boolean"}, "Have the Prometheus Operator scrape the controller."),
    "alertRules": (False, {"type": "boolean"}, "A PrometheusRule for a lost controller and for stuck jobs."),
    "monitoringLabels": (
        {},
        {"type": "object", "additionalProperties": {"type": "string"}},
        "On those two, for your Prometheus to select them by.",
    ),
    "readCluster": (
        True,
        {"type": "boolean"},
        "A ClusterRole to read nodes, priority classes and Kueue's flavors. Jobs under Kueue need it.",
    ),
    "clusterResources": (
        True,
        {"type": "boolean"},
        "The CRD and the user roles. false where another installation has made them.",
    ),
}

_MARKED = Options(
    image="_image_",
    namespace="_namespace_",
    agent_image="_agentImage_",
    pull_policy="_pullPolicy_",
    pull_secrets=("_pullSecrets_",),
    watch_namespace="_watchNamespace_",
    isolate=True,
    take_turns=False,
    gang_scheduler="_gangScheduler_",
    qps="_qps_",
    replicas="_replicas_",
    mpijobs="_mpijobs_",
    pytorchjobs="_pytorchjobs_",
)
# Lines that match, and the action that leaves them out or repeats them.
_OPTIONAL = {
    r".*--agent-pull-secret=.*": "range .Values.pullSecrets",
    r".*imagePullSecrets:\n.*": "if .Values.pullSecrets",
    r".*name: _pullSecrets_": "range .Values.pullSecrets",
    r".*--watch-namespace=.*": "if .Values.watchNamespace",
    r".*--gang-scheduler=.*": "if .Values.gangScheduler",
    r".*--qps=.*": "if .Values.qps",
    r".*--isolate": 'if kindIs "bool" .Values.isolate',
    r".*--no-take-turns": 'if eq (toString .Values.takeTurns) "false"',
    r".*tolerations: .*": "if .Values.tolerations",
    r".*priorityClassName: .*": "if .Values.priorityClassName",
    **{
        lines: f'if ne .Values.{plural} "off"'
        for plural in ("mpijobs", "pytorchjobs")
        for lines in (rf".*--{plural}=.*", rf"- apiGroups:\n.*\n  resources:\n  - {plural}.*(\n  .*)+")
    },
}
_EXPRESSIONS = {
    "image": 'required "Set image to where you pushed mpibootstrap\'s image." .Values.image',
    "agentImage": ".Values.agentImage | default .Values.image",
    "namespace": ".Release.Namespace",
    "pullSecrets": ".",
}
# These are no text.
_AS_JSON = ("replicas", "resources", "tolerations", "monitoringLabels")
# Name, expression, for how long it must hold, and summary.
ALERTS = (
    (
        "MPIBootstrapNoLeader",
        "absent(mpibootstrap_leader == 1)",
        "5m",
        "No mpibootstrap controller leads, so no job starts or restarts.",
    ),
    (
        "MPIBootstrapReconcileErrors",
        "sum(rate(mpibootstrap_reconcile_errors_total[5m])) > 0.05",
        "15m",
        "The mpibootstrap controller keeps failing to act on a job. See its log.",
    ),
    (
        "MPIBootstrapJobStuck",
        "max by (job_namespace, reason) (mpibootstrap_longest_wait_seconds"
        '{reason=~"DoesNotFit|Misconfigured|ExceedsMaxQuota|NoMatchingFlavor|Starting|Restarting"}) > 1800',
        "5m",
        "A job has not started for 30 minutes, and not because the cluster is busy. See mpibootstrap list.",
    ),
)


def files() -> dict[str, str]:
    plain = Options(f"{IMAGE}:dev")
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": ["namespace.yaml", "chart/files/cluster.yaml", "access.yaml", "controller.yaml"],
        "configurations": ["image-fields.yaml"],
    }
    # So that an overlay's `images` also replaces the agent's image.
    image_fields = {"images": [{"kind": "Deployment", "path": "spec/template/spec/containers[]/env[]/value"}]}
    chart = {
        "apiVersion": "v2",
        "name": "mpibootstrap",
        "description": "An MPI launcher and pod bootstrap agent for Kubernetes",
        "version": VERSION,
        "appVersion": VERSION,
    }
    # Helm passes `global` to every chart that is a dependency of another.
    properties = {name: schema for name, (_, schema, _) in VALUES.items()} | {"global": {"type": "object"}}
    values_schema = {"type": "object", "additionalProperties": False, "properties": properties}
    yaml_files = {
        "kustomization.yaml": _yaml(kustomization),
        "image-fields.yaml": _yaml(image_fields),
        "namespace.yaml": _yaml(deployment.namespace(plain.namespace)),
        "access.yaml": _yaml(*deployment.access(plain), *deployment.cluster_access(plain)),
        "controller.yaml": _yaml(*deployment.companions(plain), deployment.controller(plain)),
        "kubeflow.yaml": _yaml(
            *(obj for kind in KUBEFLOW.values() for obj in deployment.kubeflow_objects(kind))
        ),
        "chart/Chart.yaml": _yaml(chart),
        "chart/files/cluster.yaml": _yaml(*deployment.shared()),
        "chart/values.yaml": "".join(
            f"\n# {meaning}\n{name}: {json.dumps(default)}\n"
            for name, (default, _, meaning) in VALUES.items()
        ),
    }
    return {
        **{name: f"# {SOURCE}\n{text}" for name, text in yaml_files.items()},
        **{
            f"chart/templates/{name}": f"{{{{- /* {SOURCE} */}}}}\n{text}"
            for name, text in _templates().items()
        },
        "chart/values.schema.json": json.dumps(values_schema, indent=2) + "\n",
    }


def _templates() -> dict[str, str]:
    one = _template(*deployment.access(_MARKED))
    every = _template(*deployment.access(replace(_MARKED, watch_namespace="")))
    controller = deployment.controller(_MARKED)
    pod = controller["spec"]["template"]["spec"]
    pod |= {"tolerations": "_tolerations_", "priorityClassName": "_priorityClassName_"}
    pod["containers"][0]["resources"] = "_resources_"
    selector = {"matchLabels": controller["metadata"]["labels"]}
    rules = [
        {
            "alert": name,
            "expr": expr,
            "for": time,
            "labels": {"severity": "warning"},
            "annotations": {"summary": text},
        }
        for name, expr, time, text in ALERTS
    ]
    return {
        "reader.yaml": '{{- if ne (toString .Values.readCluster) "false" }}\n'
        + _template(*deployment.cluster_access(_MARKED))
        + "{{- end }}\n",
        "service-monitor.yaml": _monitoring(
            "serviceMonitor", "ServiceMonitor", {"selector": selector, "endpoints": [{"port": "http"}]}
        ),
        "alert-rules.yaml": _monitoring(
            "alertRules", "PrometheusRule", {"groups": [{"name": "mpibootstrap", "rules": rules}]}
        ),
        # Not in crds/, which Helm never upgrades.
        "cluster.yaml": "{{- if .Values.clusterResources }}\n"
        '{{ .Files.Get "files/cluster.yaml" }}\n{{- end }}\n',
        "access.yaml": "{{- if .Values.watchNamespace }}\n" + one + "{{- else }}\n" + every + "{{- end }}\n",
        "controller.yaml": _template(*deployment.companions(_MARKED), controller),
    }


def _monitoring(value: str, kind: str, spec: dict) -> str:
    meta = {"name": "mpibootstrap", "namespace": "_namespace_", "labels": "_monitoringLabels_"}
    obj = {"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": meta, "spec": spec}
    return f"{{{{- if .Values.{value} }}}}\n{_template(obj)}{{{{- end }}}}\n"


def _template(*objects: dict) -> str:
    def expression(match: re.Match[str]) -> str:
        # A whole value is quoted, or a namespace named 123 would be a number.
        quote = " | toJson" if match[2] in _AS_JSON else " | quote" if match[1] == ": " else ""
        return f"{match[1]}{{{{ {_EXPRESSIONS.get(match[2], f'.Values.{match[2]}')}{quote} }}}}"

    text = _yaml(*objects)
    for lines, action in _OPTIONAL.items():
        text = re.sub(lines, "{{- " + action + " }}\n\\g<0>\n{{- end }}", text)
    text = text.replace("- --isolate", '- --{{ ternary "" "no-" .Values.isolate }}isolate')
    return re.sub(r"(: |=|-)_([a-zA-Z]+)_", expression, text)


def _yaml(*objects: dict) -> str:
    return "---\n".join(dump(each, "yaml") for each in objects)
