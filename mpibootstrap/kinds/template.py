"""Pod templates: a schema for only the parts that we read, and checks for the slips that it lets through.

Kubernetes keeps adding pod fields, so an unknown one is refused only if it is plainly a known one
misspelt or misplaced.
"""

from collections.abc import Iterator

from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.openapi import (
    LABEL,
    OPEN,
    RULES,
    array,
    field,
    integer,
    join,
    open_record,
    record,
    show,
)
from mpibootstrap.model import names, resources
from mpibootstrap.model.spec import Json

# The mapping that holds the field, its name, and what is wrong.
_Slip = tuple[Json, str, str]

_VOLUME_PREFIX = "mpibootstrap-"
_CONTAINER_RULE = f"the name {names.INIT_CONTAINER} is taken by the agent's init container"
_VOLUME_RULE = f"names that start with {_VOLUME_PREFIX} are taken by the agent's volumes"

_TEXT = field("string")
_FLAG = field("boolean")
_TEXT_MAP = field("object", additionalProperties=_TEXT)
# Untyped, because int-or-string would refuse `cpu: 0.5`, which a pod accepts.
AMOUNTS = open_record({name: {OPEN: True} for name in ("cpu", "memory", "ephemeral-storage")})
_RESOURCES = open_record({"limits": AMOUNTS, "requests": AMOUNTS})


def _name(rule: str, message: str) -> Json:
    return field("string", pattern=LABEL, maxLength=63, **{RULES: [{"rule": rule, "message": message}]})


_CONTAINER = open_record(
    {
        "name": _name(f"self != '{names.INIT_CONTAINER}'", _CONTAINER_RULE),
        "image": field("string", minLength=1),
        "command": array(_TEXT),
        "args": array(_TEXT),
        "workingDir": _TEXT,
        "env": array(open_record({"name": _TEXT, "value": _TEXT}, required=["name"])),
        "resources": _RESOURCES,
        "volumeMounts": array(
            open_record({"name": _TEXT, "mountPath": _TEXT}, required=["name", "mountPath"])
        ),
        "terminationMessagePath": _TEXT,
    },
    required=["name", "image"],
)
_VOLUME = open_record(
    {"name": _name(f"!self.startsWith('{_VOLUME_PREFIX}')", _VOLUME_RULE)}, required=["name"]
)
_POD = open_record(
    {
        "containers": array(_CONTAINER, minItems=1, maxItems=256),
        "initContainers": array(_CONTAINER, maxItems=256),
        "volumes": array(_VOLUME, maxItems=1024),
        "imagePullSecrets": array(open_record({"name": _TEXT})),
        "dnsConfig": open_record({"searches": array(_TEXT)}),
        "nodeSelector": _TEXT_MAP,
        "resources": _RESOURCES,
        "hostNetwork": _FLAG,
        "hostIPC": _FLAG,
        "hostPID": _FLAG,
        "shareProcessNamespace": _FLAG,
        "terminationGracePeriodSeconds": integer("", 0),
    },
    required=["containers"],
)

_POD_FIELDS = """activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname
hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority
priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName schedulerName
schedulingGates securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace
subdomain terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes"""
_CONTAINER_FIELDS = """args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports
readinessProbe resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin
stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir"""
_RESOURCE_FIELDS = "limits requests claims"
_MOUNT_FIELDS = "mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr"

_NOT_IN_POD = dict.fromkeys(("image", "command", "args", "volumeMounts", "workingDir"), "in a container")
_NOT_IN_CONTAINER = {
    **dict.fromkeys(("volumes", "nodeSelector", "tolerations", "affinity"), "beside containers"),
    **dict.fromkeys(("imagePullSecrets", "serviceAccountName"), "beside containers"),
    **dict.fromkeys(("limits", "requests"), "under resources"),
}
_NOT_IN_RESOURCES = dict.fromkeys(("cpu", "memory", "nvidia.com/gpu"), "under limits or requests")


def schema(description: str) -> Json:
    metadata = open_record({"labels": _TEXT_MAP, "annotations": _TEXT_MAP})
    return record(description, {"metadata": metadata, "spec": _POD}, required=["spec"])


def check(template: Json, path: str, notes: list[str] | None = None) -> None:
    """For a template that conforms to the schema. Raises InvalidJob.

    With notes, a misspelt or misplaced field is noted and removed, as a CRD with a full schema prunes it.
    """
    for holder, key, message in list(_slips(template, path)):
        if notes is None:
            raise InvalidJob(message)
        notes.append(f"{message} It is ignored.")
        del holder[key]
    pod, path = template["spec"], f"{path}.spec"
    _check_resources(pod.get("resources", {}), f"{path}.resources")
    for container, place in _containers(pod, path):
        if container["name"] == names.INIT_CONTAINER:
            raise InvalidJob(f"{place}.name: {_CONTAINER_RULE}. Choose another.")
        _check_resources(container.get("resources", {}), f"{place}.resources")
    for index, volume in enumerate(pod.get("volumes", ())):
        if volume["name"].startswith(_VOLUME_PREFIX):
            raise InvalidJob(f"{path}.volumes[{index}].name: {_VOLUME_RULE}. Choose another.")


def check_amounts(amounts: Json, path: str) -> None:
    for name, amount in amounts.items():
        try:
            resources.quantity(amount)
        except ValueError:
            raise InvalidJob(
                f"{join(path, name)} must be a quantity such as 2, 500m or 4Gi, not {show(amount)}."
            ) from None


def _containers(pod: Json, path: str) -> Iterator[tuple[Json, str]]:
    for group in ("containers", "initContainers"):
        for index, container in enumerate(pod.get(group, ())):
            yield container, f"{path}.{group}[{index}]"


def _check_resources(given: Json, path: str) -> None:
    for side in ("limits", "requests"):
        check_amounts(given.get(side, {}), f"{path}.{side}")


def _slips(template: Json, path: str) -> Iterator[_Slip]:
    yield from _slips_in(template.get("metadata", {}), f"{path}.metadata", "labels annotations")
    pod, path = template["spec"], f"{path}.spec"
    yield from _slips_in(pod, path, _POD_FIELDS, _NOT_IN_POD)
    yield from _slips_in(pod.get("resources", {}), f"{path}.resources", _RESOURCE_FIELDS, _NOT_IN_RESOURCES)
    for container, place in _containers(pod, path):
        yield from _slips_in(container, place, _CONTAINER_FIELDS, _NOT_IN_CONTAINER)
        amounts = container.get("resources", {})
        yield from _slips_in(amounts, f"{place}.resources", _RESOURCE_FIELDS, _NOT_IN_RESOURCES)
        for group, known in (("env", "name value valueFrom"), ("volumeMounts", _MOUNT_FIELDS)):
            for index, item in enumerate(container.get(group, ())):
                yield from _slips_in(item, f"{place}.{group}[{index}]", known)


def _slips_in(
    value: Json, path: str, fields: str, misplaced: dict[str, str] | None = None
) -> Iterator[_Slip]:
    known = fields.split()
    for key in (key for key in value if key not in known):
        plain = str(key).lower().replace("_", "").replace("-", "")
        if misplaced and key in misplaced:
            yield value, key, f"{join(path, key)} is in the wrong place. It belongs {misplaced[key]}."
        elif meant := next(
            (each for each in known if len(each) > 2 and _one_slip_apart(plain, each.lower())), ""
        ):
            yield value, key, f"{join(path, key)} is not a known field. Did you mean {meant}?"


def _one_slip_apart(typed: str, known: str) -> bool:
    """The same but for one letter added, one left out or two swapped.

    A changed letter does not count: hostPID and a future hostUID would be that close.
    """
    pairs = enumerate(zip(typed, known, strict=False))
    same = next((index for index, (a, b) in pairs if a != b), min(len(typed), len(known)))
    typed, known = typed[same:], known[same:]
    return typed[1:] == known or typed == known[1:] or typed == known[:2][::-1] + known[2:]
