"""What an installation consists of: the one source of `install`, the Helm chart and deploy/."""

from dataclasses import dataclass

from mpibootstrap.kinds import crd, paralleljob
from mpibootstrap.model.spec import Json

NAMESPACE = "mpibootstrap-system"
NAME = "mpibootstrap-controller"
HTTP_PORT = 8080

LABELS = {"app.kubernetes.io/name": "mpibootstrap"}
_POD_LABELS = {**LABELS, "app.kubernetes.io/component": "controller"}
SELECTOR = ",".join(f"{key}={value}" for key, value in _POD_LABELS.items())

RBAC = "rbac.authorization.k8s.io"
_JOBS = paralleljob.PLURAL

# API group, resource, verbs. Nothing here reads a Secret or enters a pod.
CONTROLLER_RIGHTS = (
    (paralleljob.GROUP, _JOBS, "get list watch delete"),
    (paralleljob.GROUP, f"{_JOBS}/status", "patch"),
    (paralleljob.GROUP, f"{_JOBS}/finalizers", "update"),
    ("", "pods", "create get list watch patch delete"),
    ("", "services", "create get"),
    ("", "secrets", "create"),
    ("", "events", "create"),
    ("networking.k8s.io", "networkpolicies", "create list"),
    ("scheduling.volcano.sh", "podgroups", "create delete"),
    ("scheduling.x-k8s.io", "podgroups", "create delete"),
    ("kueue.x-k8s.io", "workloads", "delete"),
)
_LEASE_RIGHTS = (("coordination.k8s.io", "leases", "create get update"),)
_VIEW_RIGHTS = ((paralleljob.GROUP, _JOBS, "get list watch"), (paralleljob.GROUP, f"{_JOBS}/status", "get"))
_EDIT_RIGHTS = (
    *_VIEW_RIGHTS,
    (paralleljob.GROUP, _JOBS, "create update patch delete deletecollection"),
    (paralleljob.GROUP, f"{_JOBS}/scale", "get update patch"),
)


@dataclass(frozen=True)
class Options:
    image: str
    namespace: str = NAMESPACE
    # The controller's image unless set.
    agent_image: str = ""
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    watch_namespace: str = ""
    isolate: bool = False
    gang_scheduler: str = ""
    # The controller's own default unless set.
    qps: int | None = None
    replicas: int = 2


def objects(options: Options) -> list[Json]:
    """In the order to apply them, without the namespace."""
    return [*shared(), *access(options), controller(options)]


def namespace(name: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def shared() -> list[Json]:
    """What a cluster has once, however many controllers it runs."""
    definition = crd.definition()
    # Deleting the CRD would delete every job, so `helm uninstall` must leave it.
    definition["metadata"] |= {"labels": dict(LABELS), "annotations": {"helm.sh/resource-policy": "keep"}}
    return [
        definition,
        _user_role("view", _VIEW_RIGHTS, ("view",)),
        _user_role("edit", _EDIT_RIGHTS, ("edit", "admin")),
    ]


def access(options: Options) -> list[Json]:
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _metadata(NAME, options.namespace)}
    return [
        account,
        *_grant(NAME, options.watch_namespace, CONTROLLER_RIGHTS, options.namespace),
        *_grant("mpibootstrap-lease", options.namespace, _LEASE_RIGHTS, options.namespace),
    ]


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


def watched_namespace(deployment: Json) -> str:
    """Empty for all."""
    words = " ".join(deployment["spec"]["template"]["spec"]["containers"][0].get("args", ()))
    return "".join(words.replace("=", " ").partition("--watch-namespace ")[2].split()[:1])


def _container(options: Options) -> Json:
    optional = {
        "watch-namespace": options.watch_namespace,
        "gang-scheduler": options.gang_scheduler,
        "qps": options.qps,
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
            *(["--isolate"] if options.isolate else []),
        ],
        # A whole value, so that kustomize's `images` can replace it.
        "env": [{"name": "AGENT_IMAGE", "value": options.agent_image or options.image}],
        "ports": [{"name": "http", "containerPort": HTTP_PORT}],
        "readinessProbe": _probe("/readyz", period=2),
        "livenessProbe": _probe("/healthz", period=15),
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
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


def _role(kind: str, metadata: Json, rights: tuple[tuple[str, str, str], ...]) -> Json:
    rules = [
        {"apiGroups": [group], "resources": [name], "verbs": verbs.split()} for group, name, verbs in rights
    ]
    return {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules}


def _user_role(name: str, rights: tuple[tuple[str, str, str], ...], into: tuple[str, ...]) -> Json:
    labels = LABELS | {f"{RBAC}/aggregate-to-{role}": "true" for role in into}
    return _role("ClusterRole", {"name": f"mpibootstrap-{name}", "labels": labels}, rights)


def _grant(name: str, scope: str, rights: tuple[tuple[str, str, str], ...], home: str) -> list[Json]:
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
