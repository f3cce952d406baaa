"""One member's pod: the user's template with the agent fitted in."""

import copy
import dataclasses
import posixpath
import re

from mpibootstrap.model import kubeflow_pods, mesh, names, resources
from mpibootstrap.model.spec import MAX_FOLLOWED, ControllerConfig, JobSpec, Json, Member
from mpibootstrap.protocol import layout
from mpibootstrap.protocol.settings import Settings, encode

# More hostNetwork pods than this on one node would find no free ssh port.
HOST_NETWORK_PORTS = 64
# What the Pod Security level "restricted" demands of a container, apart from its UID.
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}

BUNDLE_VOLUME = "mpibootstrap-agent"
# On the default PATH, so that they also work under kubectl exec.
_SHIMS = {
    program: f'#!/bin/sh\nexec {layout.BUNDLE_PROGRAM} agent --{program} "$@"\n' for program in ("ssh", "scp")
}
_SHIM_ANNOTATION = "mpibootstrap.dev/{}-script"
_COPY_TARGET = "/mnt/agent"


def agent_settings(job: JobSpec, member: Member, attempt: int) -> Settings:
    shared_address = any(role.template["spec"].get("hostNetwork") for role in job.roles)
    own_template = member.index == 0 and member.role.template != job.roles[-1].template
    plain = Settings(
        hosts=job.hosts,
        index=member.index,
        service=f"{job.name}.{job.namespace}.svc",
        launcher_runs_ranks=job.roles[0].runs_ranks,
        slots=resources.slots(job, member.role),
        claimed=resources.claimed(job, member.role),
        pod_variables=_from_pod_fields(member.role.container) if own_template else None,
        cpus=resources.cpus(member.role),
        port=job.ssh_port,
        port_count=min(HOST_NETWORK_PORTS, 65536 - job.ssh_port) if shared_address else 1,
        pinned=job.pinned_host_key,
        startup_timeout=job.run_policy.startup_timeout_seconds,
        grace_period=member.role.grace_period,
        strict_placement=job.strict_placement,
        attempt=attempt,
        launch=job.launch,
        master_port=job.master_port,
        backend=job.backend,
        **(dataclasses.asdict(job.elastic) if job.elastic else {}),
        setup=job.setup,
        time_limit=job.run_policy.time_limit_seconds,
        stall_timeout=job.run_policy.stall_timeout_seconds,
        deadline=job.deadline,
        followed=job.followed and member.index < (MAX_FOLLOWED if job.on_every_node else 1),
        # The UID tells apart jobs of one name that ran in one folder.
        log_file=f"{job.files.path}/{layout.LOGS_DIR}/{member.name}.{job.uid[:5]}.attempt-{attempt}.log"
        if job.files and (member.index == 0 or job.on_every_node)
        else "",
        reused=job.reuses_pods,
        summary=True,
        report_file=member.role.container.get("terminationMessagePath", layout.REPORT_FILE),
    )
    return kubeflow_pods.agent_settings(job, member, plain)


def _from_pod_fields(container: Json) -> list[str]:
    sources = ((each["name"], each.get("valueFrom") or {}) for each in container.get("env", ()))
    return [name for name, source in sources if source.keys() & {"fieldRef", "resourceFieldRef"}]


def pod(job: JobSpec, member: Member, attempt: int, config: ControllerConfig) -> Json:
    member = kubeflow_pods.with_kubeflow_conventions(job, member, attempt)
    template = copy.deepcopy(member.role.template)
    spec = template["spec"]
    container = spec["containers"][0]
    _set_identity(spec, job, member, config)
    if job.independent:
        _fit_alone(spec, job, member, config)
    else:
        _fit_agent(spec, job, member, attempt, config)
    # A container that dies before its agent can report still leaves its last lines.
    for each in (container, *spec.get("initContainers", ())):
        each.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    meta = _metadata(template.get("metadata", {}), job, member, attempt)
    if mounts_agent(spec):
        meta["annotations"] |= {_SHIM_ANNOTATION.format(name): text for name, text in _SHIMS.items()}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}


def _fit_agent(spec: Json, job: JobSpec, member: Member, attempt: int, config: ControllerConfig) -> None:
    container = spec["containers"][0]
    _set_command(spec, job, member)
    _add_variables(container, agent_settings(job, member, attempt))
    _add_volumes(spec, job, member, attempt)
    # Were the volume missing, a hidden ENTRYPOINT would run without the agent, and not fail.
    if job.inject_agent and job.mount_agent and container.get("command"):
        _mount_agent(spec, config)
    elif job.inject_agent:
        inject_agent(spec, config, worker=member.index > 0)
    if member.index == 0:
        container.setdefault("startupProbe", _started_probe(job))


def _fit_alone(spec: Json, job: JobSpec, member: Member, config: ControllerConfig) -> None:
    """Old versions of PyTorch give up at once on a rendezvous host whose name does not resolve."""
    if member.role.restart_policy != "ExitCode":
        spec["restartPolicy"] = member.role.restart_policy
    _add_shared_memory(spec)
    hosts = kubeflow_pods.rendezvous_hosts(job)
    if hosts and member.index > 0:
        service, seconds = f"{hosts[0].name}.{job.namespace}.svc", job.run_policy.startup_timeout_seconds
        waiter = _our_container(spec["containers"][0], config, "--await-name", service, str(seconds))
        spec["initContainers"] = [*spec.get("initContainers", []), waiter]
        add_pull_secrets(spec, config)


def labels(job: JobSpec, member: Member, attempt: int) -> dict[str, str]:
    return {
        **mesh.marks(member.role.template)["labels"],
        **member.role.template.get("metadata", {}).get("labels", {}),
        **kubeflow_pods.labels(job, member),
        names.JOB_LABEL: job.name,
        names.ATTEMPT_LABEL: str(attempt),
        names.ROLE_LABEL: member.role.name,
        names.MEMBER_LABEL: str(member.index),
    }


def _metadata(given: Json, job: JobSpec, member: Member, attempt: int) -> Json:
    meta = names.metadata(job, member.name)
    meta["labels"] = labels(job, member, attempt)
    meta["annotations"] = {
        "kubectl.kubernetes.io/default-container": member.role.container["name"],
        **mesh.marks(member.role.template)["annotations"],
        **given.get("annotations", {}),
        names.CONTAINER_ANNOTATION: member.role.container["name"],
    }
    return meta


def _set_identity(spec: Json, job: JobSpec, member: Member, config: ControllerConfig) -> None:
    # Only the controller restarts a job. A launcher's container that the kubelet starts again waits for it.
    again = "OnFailure" if job.reuses_pods and member.index == 0 else "Never"
    spec |= {"hostname": member.name, "subdomain": job.name, "restartPolicy": again}
    if not (job.kubeflow or spec.get("serviceAccountName") or spec.get("serviceAccount")):
        spec.setdefault("automountServiceAccountToken", False)
    if spec.get("hostNetwork") and spec.get("dnsPolicy", "ClusterFirst") == "ClusterFirst":
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"
    if config.cluster_domain:
        searches = spec.setdefault("dnsConfig", {}).setdefault("searches", [])
        searches.append(f"{job.name}.{job.namespace}.svc.{config.cluster_domain}")


def agent(job: JobSpec) -> list[str]:
    return [layout.BUNDLE_PROGRAM if job.inject_agent else "mpibootstrap", "agent"]


def _set_command(spec: Json, job: JobSpec, member: Member) -> None:
    container = spec["containers"][0]
    front = agent(job)
    own_line = job.on_every_node or (job.kubeflow and kubeflow_pods.words(container))
    if member.index > 0 and not own_line:
        container["command"] = front
        container.pop("args", None)
    elif container.get("command"):
        container["command"] = [*front, "--", *container["command"]]
    elif job.kubeflow and re.fullmatch(r"(.*/)?sshd", "".join(container.get("args", [])[:1])):
        # The runtime could not start an image that lacks it. An ENTRYPOINT still runs first.
        container["args"] = [*front, "--", *container["args"]]
    elif job.inject_agent:
        _hook_entrypoint(spec)


def _hook_entrypoint(spec: Json) -> None:
    """Only the image knows its ENTRYPOINT. The loader hook hands it to the agent before it runs."""
    variables = spec["containers"][0].setdefault("env", [])
    own = [each for each in variables if each["name"] == "LD_PRELOAD"]
    if own:
        # Through a reference, so that a valueFrom works too.
        own[-1]["name"] = "MPIBOOTSTRAP_USER_PRELOAD"
    value = layout.ENTRY_HOOK + (":$(MPIBOOTSTRAP_USER_PRELOAD)" if own else "")
    variables.append({"name": "LD_PRELOAD", "value": value})
    if spec.get("shareProcessNamespace") or spec.get("hostPID"):
        variables.append({"name": layout.SHARED_PIDS_VARIABLE, "value": "1"})


def _add_variables(container: Json, settings: Settings) -> None:
    cpu_request = {"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}}
    container["env"] = [
        # First, so that the user's variables and arguments can refer to it.
        {"name": layout.ATTEMPT_VARIABLE, "value": str(settings.attempt)},
        *container.get("env", []),
        {"name": layout.SETTINGS_VARIABLE, "value": encode(settings).replace("$", "$$")},
        {"name": layout.ADDRESS_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": layout.CPU_REQUEST_VARIABLE, "valueFrom": cpu_request},
    ]


def _add_volumes(spec: Json, job: JobSpec, member: Member, attempt: int) -> None:
    sources: list[Json] = [{"secret": {"name": names.attempt_name(job, attempt)}}]
    if member.index == 0:
        items = [
            _annotation_file(posixpath.basename(layout.ADDRESSES_FILE), layout.ADDRESSES_ANNOTATION),
            _annotation_file(layout.RECORDED_FILE, layout.RECORDED_ANNOTATION),
        ]
        sources.append({"downwardAPI": {"items": items}})
    # Readable by any UID, because the image's USER is unknown. The agent makes the private copies.
    keys = {"projected": {"sources": sources, "defaultMode": 0o444}}
    _add_volume(spec, "mpibootstrap-keys", keys, layout.KEYS_DIR)
    _add_volume(spec, "mpibootstrap-run", {"emptyDir": {"medium": "Memory"}}, layout.RUN_DIR)
    if job.reuses_pods and member.index == 0:
        _add_volume(spec, "mpibootstrap-starts", {"emptyDir": {}}, posixpath.dirname(layout.STARTS_FILE))
    _add_volume(spec, "mpibootstrap-hostfile", {"emptyDir": {}}, posixpath.dirname(layout.HOSTFILE))
    _add_shared_memory(spec)


def _add_shared_memory(spec: Json) -> None:
    if not spec.get("hostIPC"):
        # The runtime's 64 MiB ends in bus errors.
        _add_volume(spec, "mpibootstrap-shm", {"emptyDir": {"medium": "Memory"}}, "/dev/shm")


def _add_volume(spec: Json, name: str, source: Json, path: str) -> None:
    if _mount(spec["containers"][0], {"name": name, "mountPath": path}):
        spec.setdefault("volumes", []).append({"name": name, **source})


def _mount(container: Json, mount: Json) -> bool:
    """The user's own mount at the same path wins."""
    mounts = container.setdefault("volumeMounts", [])
    if any(each.get("mountPath", "").rstrip("/") == mount["mountPath"] for each in mounts):
        return False
    mounts.append(mount)
    return True


def _mount_agent(spec: Json, config: ControllerConfig) -> None:
    image = {"reference": config.agent_image, "pullPolicy": config.agent_pull_policy}
    spec["volumes"] = [*spec.get("volumes", []), {"name": BUNDLE_VOLUME, "image": image}]
    container, shims = spec["containers"][0], "mpibootstrap-shims"
    _mount(container, {"name": BUNDLE_VOLUME, "mountPath": layout.BUNDLE_DIR, "readOnly": True})
    # No runtime mounts a single file of an image.
    items = [_annotation_file(name, _SHIM_ANNOTATION.format(name)) for name in _SHIMS]
    spec["volumes"].append({"name": shims, "downwardAPI": {"items": items, "defaultMode": 0o555}})
    for name in _SHIMS:
        _mount(
            container,
            {"name": shims, "mountPath": f"/usr/local/bin/{name}", "subPath": name, "readOnly": True},
        )
    add_pull_secrets(spec, config)


def mounts_agent(spec: Json) -> bool:
    """Also where admission has changed that volume into another kind."""
    has_volume = any(each.get("name") == BUNDLE_VOLUME for each in spec.get("volumes", ()))
    return has_volume and all(each["name"] != names.INIT_CONTAINER for each in spec.get("initContainers", ()))


def _annotation_file(path: str, annotation: str) -> Json:
    return {"path": path, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}


def inject_agent(spec: Json, config: ControllerConfig, worker: bool) -> None:
    container = spec["containers"][0]
    spec["volumes"] = [*spec.get("volumes", []), {"name": BUNDLE_VOLUME, "emptyDir": {}}]
    _mount(container, {"name": BUNDLE_VOLUME, "mountPath": layout.BUNDLE_DIR, "readOnly": True})
    for program in _SHIMS:
        shim = {"mountPath": f"/usr/local/bin/{program}", "subPath": f"shims/{program}", "readOnly": True}
        _mount(container, {"name": BUNDLE_VOLUME, **shim})
    spec["initContainers"] = [*spec.get("initContainers", []), _copier(container, config, worker)]
    add_pull_secrets(spec, config)


def add_pull_secrets(spec: Json, config: ControllerConfig) -> None:
    secrets = spec.get("imagePullSecrets", [])
    missing = [{"name": name} for name in config.agent_pull_secrets if {"name": name} not in secrets]
    if missing:
        spec["imagePullSecrets"] = secrets + missing


def _copier(container: Json, config: ControllerConfig, worker: bool) -> Json:
    copier = _our_container(container, config, "--copy-to", _COPY_TARGET, *["--worker"] * worker)
    return {**copier, "volumeMounts": [{"name": BUNDLE_VOLUME, "mountPath": _COPY_TARGET}]}


def _our_container(container: Json, config: ControllerConfig, *arguments: str) -> Json:
    ours: Json = {
        "name": names.INIT_CONTAINER,
        "image": config.agent_image,
        "imagePullPolicy": config.agent_pull_policy,
        "command": [layout.BUNDLE_PROGRAM, "agent", *arguments],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    # The same size and rights as the job's container: the pod's QoS class, its scheduling size and
    # the verdict of any quota or security policy stay as they were.
    sizes = {
        side: kept
        for side in ("requests", "limits")
        if (kept := compute_only(container.get("resources", {}).get(side, {})))
    }
    if sizes:
        ours["resources"] = sizes
    if "securityContext" in container:
        ours["securityContext"] = copy.deepcopy(container["securityContext"])
    return ours


def compute_only(amounts: Json) -> Json:
    return {
        name: amount for name, amount in amounts.items() if name in ("cpu", "memory", "ephemeral-storage")
    }


def _started_probe(job: JobSpec) -> Json:
    # It only tells the controller that the command has begun. Deadlines are the controller's.
    return {
        "exec": {"command": [*agent(job), "--await-start"]},
        "periodSeconds": 1,
        "timeoutSeconds": layout.PROBE_SECONDS + 30,
        "failureThreshold": 2**31 - 1,
    }
