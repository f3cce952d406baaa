"""The store: a small pod that holds a job's files while it queues, between attempts, and after its end."""

import copy
import datetime

from mpibootstrap.model import names, pods
from mpibootstrap.model.spec import DEFAULT_GRACE_SECONDS, JobSpec, Json, Site
from mpibootstrap.protocol import layout
from mpibootstrap.protocol import store as protocol

CONTAINER = "store"
COMMAND = [layout.BUNDLE_PROGRAM, "agent", "--files"]
# On the job label. The controller's watch then sees the pod, while the Service and all else that selects the
# job's pods do not. No name of a job can hold it.
LABEL_SUFFIX = "_files"

_IMAGE_ID = 65532
_SIZE = {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
# What lets the job's pods be admitted and placed, and keeps them from preempting their own store.
_INHERITED = ("tolerations", "imagePullSecrets", "serviceAccountName", "priorityClassName")
_IDS = ("runAsUser", "runAsGroup", "fsGroup", "fsGroupChangePolicy", "supplementalGroups", "seLinuxOptions")


def name(job: JobSpec) -> str:
    """Of each of the store's objects. It holds the job's UID."""
    return f"{names.attempt_name(job, 0).removesuffix('-0')}-files"


def selector(job: JobSpec) -> dict[str, str]:
    return {names.JOB_LABEL: job.name + LABEL_SUFFIX}


def new_key() -> str:
    """A private key and its own certificate. Only the key counts, so no clock can make it invalid."""
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = Ed25519PrivateKey.generate()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mpibootstrap-files")])
    since, until = datetime.datetime(1970, 1, 2), datetime.datetime(9999, 12, 31)
    draft = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), since, until
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return (private + draft.sign(key, None).public_bytes(Encoding.PEM)).decode()


def objects(job: JobSpec, site: Site, key: str) -> list[Json]:
    """In the order of creation. None for a job with no files."""
    if not job.files:
        return []
    secret = {"immutable": True, "stringData": {protocol.KEY_FILE: key}}
    found = [_object(job, "v1", "Secret", secret)]
    if job.files.claim_name:
        service = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector(job)}
        found.append(_object(job, "v1", "Service", {"spec": service}))
    if site.isolate if job.isolate is None else job.isolate:
        found.append(_object(job, "networking.k8s.io/v1", "NetworkPolicy", {"spec": _policy(job)}))
    return [*found, _pod(job, site)]


def peers(job: JobSpec) -> list[Json]:
    """Whom an isolated job's pods must reach, besides each other."""
    return [{"podSelector": {"matchLabels": selector(job)}}] if job.files else []


def fit(pod: Json, job: JobSpec) -> None:
    """Gives one of the job's own pods its copy of the folder, and the way to the store."""
    if not job.files:
        return
    spec = pod["spec"]
    container = spec["containers"][0]
    hosts = [job.files.address] if job.files.address else []
    hosts += [f"{name(job)}.{job.namespace}.svc"] if job.files.claim_name else []
    access = protocol.encode(protocol.Access(job.files.path, hosts))
    container.setdefault("env", []).append({"name": protocol.VARIABLE, "value": access.replace("$", "$$")})
    container.setdefault("workingDir", job.files.path)
    _attach(spec, "mpibootstrap-files", {"emptyDir": {}}, job.files.path)
    _attach(spec, "mpibootstrap-files-key", _key_volume(job), protocol.KEY_DIR)
    spec["terminationGracePeriodSeconds"] = (
        spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS) + protocol.SAVE_SECONDS
    )


def _object(job: JobSpec, api_version: str, kind: str, rest: Json) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": names.metadata(job, name(job)), **rest}


def _policy(job: JobSpec) -> Json:
    rule: Json = {"ports": [{"protocol": "TCP", "port": protocol.PORT}]}
    # No selector matches a pod on the host's network.
    if not any(role.template["spec"].get("hostNetwork") for role in job.roles):
        rule["from"] = [{"podSelector": {"matchLabels": {names.JOB_LABEL: job.name}}}]
    return {"podSelector": {"matchLabels": selector(job)}, "policyTypes": ["Ingress"], "ingress": [rule]}


def _pod(job: JobSpec, site: Site) -> Json:
    assert job.files
    theirs, claim = copy.deepcopy(job.roles[0].template["spec"]), job.files.claim_name
    ids = {key: value for key, value in theirs.get("securityContext", {}).items() if key in _IDS and value}
    if claim and not ids.keys() & {"fsGroup", "runAsUser"}:
        # A new volume belongs to root.
        ids |= {"fsGroup": _IMAGE_ID, "fsGroupChangePolicy": "OnRootMismatch"}
    # Several jobs may share a claim.
    folder = f"{protocol.DATA_DIR}/{name(job)}"
    container = {
        "name": CONTAINER,
        "image": site.agent_image,
        "imagePullPolicy": site.agent_pull_policy,
        "command": [*COMMAND, "serve", folder, *(["--durable"] if claim else [])],
        "resources": copy.deepcopy(job.files.resources or _SIZE),
        "securityContext": copy.deepcopy(_RESTRICTED),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        # The port opens once the upload is complete.
        "startupProbe": {
            "tcpSocket": {"port": protocol.PORT},
            "periodSeconds": 1,
            "failureThreshold": 2**31 - 1,
        },
    }
    spec: Json = {
        **{key: theirs[key] for key in _INHERITED if theirs.get(key)},
        "containers": [container],
        "securityContext": ids,
        # A new container finds the files again. It exits 0 only when they have been fetched.
        "restartPolicy": "OnFailure",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 5,
    }
    pods.add_pull_secrets(spec, site)
    data = {"persistentVolumeClaim": {"claimName": claim}} if claim else {"emptyDir": {}}
    _attach(spec, "data", data, protocol.DATA_DIR)
    _attach(spec, "socket", {"emptyDir": {"medium": "Memory"}}, protocol.SOCKET_DIR)
    _attach(spec, "key", _key_volume(job), protocol.KEY_DIR)
    pod = _object(job, "v1", "Pod", {"spec": spec})
    pod["metadata"]["labels"] = {**selector(job), names.ROLE_LABEL: "store"}
    pod["metadata"]["annotations"] = {
        names.CONTAINER_ANNOTATION: CONTAINER,
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" if claim else "false",
        **({} if claim else {"karpenter.sh/do-not-disrupt": "true"}),
    }
    return pod


def _key_volume(job: JobSpec) -> Json:
    return {"secret": {"secretName": name(job), "defaultMode": 0o444}}


def _attach(spec: Json, volume: str, source: Json, path: str) -> None:
    spec.setdefault("volumes", []).append({"name": volume, **source})
    spec["containers"][0].setdefault("volumeMounts", []).append({"name": volume, "mountPath": path})
