"""What an installation consists of: the one source of `install`, the Helm chart and deploy/."""

import argparse
import copy
from dataclasses import dataclass

from mpibootstrap.kinds import crd
from mpibootstrap.kinds.kind import Kind
from mpibootstrap.kinds.kubeflow import kubeflow_crd
from mpibootstrap.kinds.kubeflow.kubeflow_kind import KubeflowKind
from mpibootstrap.kinds.registry import KUBEFLOW, PARALLELJOB
from mpibootstrap.model.spec import Json

NAMESPACE = "mpibootstrap-system"
NAME = "mpibootstrap-controller"
HTTP_PORT = 8080
RESOURCES = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}}

LABELS = {"app.kubernetes.io/name": "mpibootstrap"}
_POD_LABELS = {**LABELS, "app.kubernetes.io/component": "controller"}
SELECTOR = ",".join(f"{key}={value}" for key, value in _POD_LABELS.items())

RBAC = "rbac.authorization.k8s.io"

# API group, resource, verbs.
Rights = tuple[tuple[str, str, str], ...]


def _rights(kind: Kind, **verbs: str) -> Rights:
    """By subresource. itself is the kind's own resource."""
    group = kind.api_version.partition("/")[0]
    return tuple(
        (group, f"{kind.plural}/{part}".removesuffix("/itself"), each) for part, each in verbs.items()
    )


def _to_serve(kind: Kind) -> Rights:
    return _rights(kind, itself="get list watch delete", status="patch", finalizers="update")


# Nothing here reads a Secret or enters a pod.
CONTROLLER_RIGHTS = (
    *_to_serve(PARALLELJOB),
    # For the tasks of arrays.
    *_rights(PARALLELJOB, itself="create patch"),
    ("", "pods", "create get list watch patch delete"),
    ("", "services", "create get delete"),
    ("", "persistentvolumeclaims", "create delete"),
    ("", "secrets", "create"),
    ("", "events", "create list"),
    ("networking.k8s.io", "networkpolicies", "create list"),
    ("scheduling.volcano.sh", "podgroups", "create delete"),
    ("scheduling.x-k8s.io", "podgroups", "create delete"),
    ("kueue.x-k8s.io", "workloads", "create get list watch patch"),
    ("kueue.x-k8s.io", "workloads/status", "patch"),
    ("kueue.x-k8s.io", "localqueues", "list watch"),
)
# These belong to no namespace.
CLUSTER_RIGHTS = (
    ("", "nodes", "list"),
    ("scheduling.k8s.io", "priorityclasses", "list"),
    ("kueue.x-k8s.io", "resourceflavors", "get"),
    ("kueue.x-k8s.io", "workloadpriorityclasses", "get"),
)
_LEASE_RIGHTS = (("coordination.k8s.io", "leases", "create get update"),)


@dataclass(frozen=True)
class Options:
    image: str
    namespace: str = NAMESPACE
    # The controller's image unless set.
    agent_image: str = ""
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    watch_namespace: str = ""
    # None: ParallelJobs are isolated, and Kubeflow's kinds are not.
    isolate: bool | None = None
    take_turns: bool = True
    gang_scheduler: str = ""
    # The controller's own default unless set.
    qps: int | None = None
    replicas: int = 2
    # Which jobs of Kubeflow's kinds to serve: off, marked, all, or auto until the cluster has been seen.
    mpijobs: str = "off"
    pytorchjobs: str = "off"


def objects(options: Options) -> list[Json]:
    """In the order to apply them, without the namespace."""
    return [*shared(), *access(options), *cluster_access(options), *companions(options), controller(options)]


def namespace(name: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def shared() -> list[Json]:
    """What a cluster has once, however many controllers it runs."""
    return _of_kind(PARALLELJOB, crd.definition(), "mpibootstrap")


def kubeflow_objects(kind: KubeflowKind) -> list[Json]:
    """Only for a cluster that lacks Kubeflow's own."""
    return _of_kind(kind, kubeflow_crd.definition(kind), f"mpibootstrap-{kind.plural}")


def _of_kind(kind: Kind, definition: Json, prefix: str) -> list[Json]:
    # Deleting the CRD would delete every job, so `helm uninstall` must leave it.
    definition["metadata"] |= {"labels": dict(LABELS), "annotations": {"helm.sh/resource-policy": "keep"}}
    view = _rights(kind, itself="get list watch", status="get")
    edit = _rights(kind, itself="create update patch delete deletecollection", scale="get update patch")
    return [
        definition,
        _user_role(f"{prefix}-view", view, ("view",)),
        _user_role(f"{prefix}-edit", view + edit, ("edit", "admin")),
    ]


def access(options: Options) -> list[Json]:
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _metadata(NAME, options.namespace)}
    served = (kind for kind in KUBEFLOW.values() if getattr(options, kind.plural) != "off")
    rights = (*CONTROLLER_RIGHTS, *(right for kind in served for right in _to_serve(kind)))
    return [
        account,
        *_grant(NAME, options.watch_namespace, rights, options.namespace),
        *_grant("mpibootstrap-lease", options.namespace, _LEASE_RIGHTS, options.namespace),
    ]


def cluster_access(options: Options) -> list[Json]:
    """Read-only. Each installation has its own, so that removing one leaves the others theirs."""
    return _grant(f"mpibootstrap-reader-{options.namespace}", "", CLUSTER_RIGHTS, options.namespace)


def companions(options: Options) -> list[Json]:
    """The Service for metrics, and what keeps a drain from taking every replica at once."""
    scrape = {"prometheus.io/scrape": "true", "prometheus.io/port": str(HTTP_PORT)}
    ports = [{"name": "http", "port": HTTP_PORT, "targetPort": "http"}]
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {**_metadata("mpibootstrap-metrics", options.namespace), "annotations": scrape},
        "spec": {"clusterIP": "None", "selector": dict(_POD_LABELS), "ports": ports},
    }
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": _metadata(NAME, options.namespace),
        "spec": {
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": {"matchLabels": dict(_POD_LABELS)},
        },
    }
    return [service, budget]


def controller(options: Options) -> Json:
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": dict(_POD_LABELS)},
    }
    pod: Json = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "topologySpreadConstraints": [spread],
        # No UID: the image has a numeric one, and OpenShift assigns its own.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [_container(options)],
    }
    if options.pull_secrets:
        pod["imagePullSecrets"] = [{"name": name} for name in options.pull_secrets]
    spec = {
        "replicas": options.replicas,
        "selector": {"matchLabels": dict(_POD_LABELS)},
        "template": {"metadata": {"labels": dict(_POD_LABELS)}, "spec": pod},
    }
    meta = _metadata(NAME, options.namespace)
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": meta, "spec": spec}


def settings_of(deployment: Json) -> Options:
    """What an installed controller was given, by install of any release or by hand."""
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("agent-image", "agent-pull-policy", "watch-namespace", "gang-scheduler", "qps"):
        parser.add_argument(f"--{flag}", default="", nargs="?")
    for kind in KUBEFLOW.values():
        parser.add_argument(f"--{kind.plural}", default="off", nargs="?")
    parser.add_argument("--agent-pull-secret", action="append", default=[], nargs="?")
    parser.add_argument("--isolate", action=argparse.BooleanOptionalAction)
    parser.add_argument("--no-take-turns", action="store_true")
    args, _ = parser.parse_known_args(container.get("args", []))
    variables = {f"$({each['name']})": each.get("value", "") for each in container.get("env", ())}
    agent_image = variables.get(args.agent_image, args.agent_image)
    return Options(
        container["image"],
        deployment["metadata"]["namespace"],
        agent_image="" if agent_image == container["image"] else agent_image,
        pull_policy=args.agent_pull_policy or Options.pull_policy,
        pull_secrets=tuple(args.agent_pull_secret),
        watch_namespace=args.watch_namespace or "",
        isolate=args.isolate,
        take_turns=not args.no_take_turns,
        gang_scheduler=args.gang_scheduler,
        qps=int(args.qps) if (args.qps or "").isdecimal() else None,
        replicas=deployment["spec"].get("replicas") or Options.replicas,
        mpijobs=args.mpijobs,
        pytorchjobs=args.pytorchjobs,
    )


def watched_namespace(deployment: Json) -> str:
    """Empty for all."""
    return settings_of(deployment).watch_namespace


def _container(options: Options) -> Json:
    optional = {
        "watch-namespace": options.watch_namespace,
        "gang-scheduler": options.gang_scheduler,
        "qps": options.qps,
        "mpijobs": options.mpijobs != "off" and options.mpijobs,
        "pytorchjobs": options.pytorchjobs != "off" and options.pytorchjobs,
    }
    return {
        "name": "controller",
        "image": options.image,
        "imagePullPolicy": options.pull_policy,
        "args": [
            "controller",
            "--agent-image=$(AGENT_IMAGE)",
            f"--agent-pull-policy={options.pull_policy}",
            *(f"--agent-pull-secret={name}" for name in options.pull_secrets),
            *(f"--{flag}={value}" for flag, value in optional.items() if value),
            *{True: ["--isolate"], False: ["--no-isolate"], None: []}[options.isolate],
            *([] if options.take_turns else ["--no-take-turns"]),
        ],
        # A whole value, so that kustomize's `images` can replace it.
        "env": [{"name": "AGENT_IMAGE", "value": options.agent_image or options.image}],
        "ports": [{"name": "http", "containerPort": HTTP_PORT}],
        "readinessProbe": _probe("/readyz", period=2),
        "livenessProbe": _probe("/healthz", period=15),
        "resources": copy.deepcopy(RESOURCES),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _probe(path: str, period: int) -> Json:
    get = {"path": path, "port": "http"}
    return {"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 6}


def _metadata(name: str, namespace: str) -> Json:
    return {"name": name, **({"namespace": namespace} if namespace else {}), "labels": dict(_POD_LABELS)}


def _role(kind: str, metadata: Json, rights: Rights) -> Json:
    rules = [
        {"apiGroups": [group], "resources": [name], "verbs": verbs.split()} for group, name, verbs in rights
    ]
    return {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules}


def _user_role(name: str, rights: Rights, into: tuple[str, ...]) -> Json:
    labels = LABELS | {f"{RBAC}/aggregate-to-{role}": "true" for role in into}
    return _role("ClusterRole", {"name": name, "labels": labels}, rights)


def _grant(name: str, scope: str, rights: Rights, home: str) -> list[Json]:
    """A role and its binding to the controller's account. An empty scope is the whole cluster."""
    kind = "Role" if scope else "ClusterRole"
    binding = {
        "apiVersion": f"{RBAC}/v1",
        "kind": f"{kind}Binding",
        "metadata": _metadata(name, scope),
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": home}],
    }
    return [_role(kind, _metadata(name, scope), rights), binding]
