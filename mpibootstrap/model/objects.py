"""The Secret and the Service of a job."""

import base64

from mpibootstrap.model import names
from mpibootstrap.model.spec import JobSpec, Json


def secret(metadata: Json, files: dict[str, str]) -> Json:
    data = {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "data": data}


def attempt_secret(job: JobSpec, attempt: int, files: dict[str, str]) -> Json:
    return secret(names.metadata(job, names.attempt_name(job, attempt)), files)


def service(job: JobSpec) -> Json:
    spec = {
        "clusterIP": "None",
        # Peers must find each other before any of them is ready.
        "publishNotReadyAddresses": True,
        "selector": {names.JOB_LABEL: job.name},
    }
    return {"apiVersion": "v1", "kind": "Service", "metadata": names.metadata(job, job.name), "spec": spec}
