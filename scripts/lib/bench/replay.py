"""The objects that mpi-operator v0.8.2 makes for an Open MPI job, in its order.

A replay is a little faster than the operator: it has no client rate limit, waits for no MPIJob to be
stored and seen, writes no status and never rewrites the ConfigMap.
"""

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bench.lab import NAMESPACE, SSHD
from mpibootstrap.kube.resources import Json

_LABEL = "training.kubeflow.org"
SSHD_COMMAND = ["/usr/sbin/sshd", "-De"]


def _object(kind: str, name: str, labels: Json, **fields: object) -> Json:
    version = "batch/v1" if kind == "Job" else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}, **fields}


def _labels(name: str, **more: str) -> Json:
    own = {"operator-name": "mpi-operator", "job-name": name}
    return {f"{_LABEL}/{key.replace('_', '-')}": value for key, value in (own | more).items()}


def secret(name: str) -> Json:
    key = ec.generate_private_key(ec.SECP521R1())
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    data = {"ssh-privatekey": private.decode(), "ssh-publickey": public.decode()}
    return _object("Secret", f"{name}-ssh", {"app": name}, type="kubernetes.io/ssh-auth", stringData=data)


def before_pods(name: str, count: int) -> list[Json]:
    hosts = "".join(f"{name}-worker-{index}.{name}.{NAMESPACE}.svc slots=1\n" for index in range(count))
    files = {"hostfile": hosts, "discover_hosts.sh": "#!/bin/sh\n"}
    return [
        _object("Service", name, {"app": name}, spec={"clusterIP": "None", "selector": _labels(name)}),
        _object("ConfigMap", f"{name}-config", {"app": name}, data=files),
        secret(name),
    ]


def _spec(name: str, hostname: str, command: list[str], variables: dict[str, str]) -> Json:
    files = {"id_rsa": "ssh-privatekey", "id_rsa.pub": "ssh-publickey", "authorized_keys": "ssh-publickey"}
    items = [{"key": key, "path": path} for path, key in files.items()]
    container = {
        "name": "main",
        "image": SSHD,
        "command": command,
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "volumeMounts": [{"name": "ssh-auth", "mountPath": "/root/.ssh"}],
    }
    keys = {"secretName": f"{name}-ssh", "defaultMode": 0o600, "items": items}
    return {
        "hostname": hostname,
        "subdomain": name,
        "containers": [container],
        "volumes": [{"name": "ssh-auth", "secret": keys}],
    }


def worker(name: str, index: int) -> Json:
    spec = _spec(name, f"{name}-worker-{index}", SSHD_COMMAND, {"K_MPI_JOB_ROLE": "worker"})
    spec |= {"restartPolicy": "Never", "dnsConfig": {"searches": [f"{name}.{NAMESPACE}.svc.cluster.local"]}}
    labels = _labels(name, job_role="worker", replica_index=str(index))
    return _object("Pod", f"{name}-worker-{index}", labels, spec=spec)


def launcher(name: str, command: list[str]) -> Json:
    variables = {
        "K_MPI_JOB_ROLE": "launcher",
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
        "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
        "OMPI_MCA_orte_set_default_slots": "1",
        "NVIDIA_VISIBLE_DEVICES": "",
        "NVIDIA_DRIVER_CAPABILITIES": "",
    }
    spec = _spec(name, f"{name}-launcher", command, variables) | {"restartPolicy": "OnFailure"}
    spec["volumes"].append({"name": "mpi-job-config", "configMap": {"name": f"{name}-config"}})
    spec["containers"][0]["volumeMounts"].append({"name": "mpi-job-config", "mountPath": "/etc/mpi"})
    template = {"metadata": {"labels": _labels(name, job_role="launcher")}, "spec": spec}
    job = {"podReplacementPolicy": "Failed", "template": template}
    return _object("Job", f"{name}-launcher", {"app": name}, spec=job)
