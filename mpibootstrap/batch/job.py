"""A request to a ParallelJob manifest."""

import copy
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mpibootstrap.batch import lint, paths
from mpibootstrap.batch.request import IGNORED, Request
from mpibootstrap.batch.site import Partition
from mpibootstrap.batch.sizing import Shape
from mpibootstrap.errors import InvalidJob
from mpibootstrap.model import names, resources
from mpibootstrap.model.spec import MAX_NAME_LENGTH, Json
from mpibootstrap.model.text import escaped_for_kubelet
from mpibootstrap.protocol import batch, indexes

ID_LABEL = "mpibootstrap.dev/batch-id"
NAME_ANNOTATION = "mpibootstrap.dev/batch-name"
# No counter is shared, so an ID is drawn from these. They are within what Slurm itself gives.
IDS = range(10_000_000, 67_000_000)

# Options that the script, and its srun, learn of only by a variable.
_VARIABLES = {
    "threads": "OMP_NUM_THREADS",
    **{
        key: f"SLURM_{key.upper().replace('-', '_')}"
        for key in (
            "gpus",
            "gpus-per-task",
            "gpu-bind",
            "ntasks-per-gpu",
            "ntasks-per-socket",
            "cpus-per-gpu",
            "mem-per-cpu",
            "mem-per-gpu",
            "distribution",
            "overcommit",
        )
    },
}


class Submission(NamedTuple):
    script: str
    # The job's name, unless a directive gives one.
    name: str
    job_id: int
    user: str
    host: str
    # What the report calls the script.
    source: str = ""
    arguments: Sequence[str] = ()


def object_name(name: str, job_id: int, spare: int = 0) -> str:
    """Any job name, as one that Kubernetes takes. spare: the room to leave for a task's index."""
    plain = unicodedata.normalize("NFKD", name[:1000]).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", plain))
    stem = stem if stem[:1].isalpha() else f"job-{stem}"
    return f"{stem[: MAX_NAME_LENGTH - len(str(job_id)) - 1 - spare].rstrip('-')}-{job_id}"


def id_in(name: str) -> str:
    """The ID in an object_name. Any other job has its name for an ID."""
    end = name.rpartition("-")[2]
    return end if end.isdecimal() and int(end) in IDS else name


def outline(
    request: Request,
    submission: Submission,
    partition: Partition,
    shape: Shape,
    image: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
) -> Json:
    """The manifest's metadata and spec, short of what complete() adds once the folder's path is known."""
    template = copy.deepcopy(partition.template)
    container = template["spec"]["containers"][0]
    container.pop("args", None)
    container["image"] = image
    container["command"] = [batch.PROGRAM, *map(_literal, arguments or request.get("arguments", ()))]
    handed_down = {name: str(request.get(key)) for key, name in _VARIABLES.items() if request.has(key)}
    # --gres sets the same key, but not this variable.
    if request.text("gpus-per-node").startswith("--gpus"):
        handed_down["SLURM_GPUS_PER_NODE"] = str(request.get("gpus-per-node"))
    variables = {**variables, **handed_down}
    kept = [each for each in container.get("env", ()) if each["name"] not in variables]
    container["env"] = kept + [{"name": key, "value": _literal(value)} for key, value in variables.items()]
    container["resources"] = _resources(container.get("resources", {}), request, shape)
    if shape.gpus and shape.gpu_type.node_selector:
        template["spec"].setdefault("nodeSelector", {}).update(shape.gpu_type.node_selector)
    if shape.whole_node:
        _keep_apart(template["spec"], strictly=not shape.counted and shape.cpus == 1)
    policy = {
        **({"suspend": True} if request.has("hold") else {}),
        **({} if request.get("requeue", True) else {"disruptionLimit": 0}),
    }
    name, array = _name(request, submission), request.get("array")
    if array and request.has("throttle"):
        array = array._replace(throttle=request.get("throttle"))
    spare = len(f"-{max(indexes.parse(array.indexes))}") if array else 0
    return {
        "metadata": {
            "name": object_name(name, submission.job_id, spare),
            "labels": {**partition.labels, ID_LABEL: str(submission.job_id)},
            "annotations": {NAME_ANNOTATION: name},
        },
        "spec": {
            "numNodes": shape.nodes,
            "numProcPerNode": shape.slots,
            **({"runPolicy": policy} if policy else {}),
            **({"array": array.spec()} if array else {}),
            "template": template,
        },
    }


def complete(
    manifest: Json,
    request: Request,
    submission: Submission,
    partition: Partition,
    shape: Shape,
    folder: paths.Folder,
    site: str = "",
) -> None:
    """Adds the script, and all that it is told about its job. site: the text of the site file."""
    workdir = paths.start(request, folder)
    output, error = paths.output_and_error(request, folder, workdir)
    script = submission.script
    if script.startswith("#!"):
        request.judge("shell", IGNORED, "the script's #! line names the shell")
    elif request.has("shell"):
        script = f"#!{request.get('shell')}\n{script}"
    if not request.get("time"):
        request.judge("signal", IGNORED, "the job has no time limit")
    told = batch.Batch(
        script=script,
        scheduler=request.scheduler,
        job_id=submission.job_id,
        job_name=_name(request, submission),
        submit_dir=folder.in_pods,
        workdir=folder.translate(workdir) or folder.in_pods,
        nodes=shape.nodes,
        ntasks=shape.tasks,
        counted=shape.counted,
        whole_node=shape.whole_node,
        threads=request.get("threads", 0),
        ntasks_per_node=min(request.get("ntasks-per-node", 0), shape.tasks) or None,
        cpus_per_task=request.get("cpus-per-task"),
        gpus_per_node=shape.gpus,
        memory_mb=shape.memory_mb,
        partition=partition.name,
        account=request.get("account", ""),
        user=submission.user,
        submit_host=submission.host,
        time_limit=int(request.get("time", 0)) or None,
        output=output,
        error=error,
        input=paths.input_file(request, folder, workdir),
        append=request.get("open-mode", False),
        array=request.get("array").indexes if request.get("array") else "",
    )
    told = told._replace(single_use=not script)
    if partition.account and not folder.local:
        image = _container(manifest)["image"]
        told = told._replace(
            site=site, image="" if image == partition.image else image, needs_client=lint.needs_client(script)
        )
    if signal := request.get("signal"):
        told = told._replace(
            signal=signal.number, signal_seconds=signal.seconds, signal_script=signal.to_script
        )
    try:
        _container(manifest)["env"].append({"name": batch.VARIABLE, "value": batch.encode(told)})
    except ValueError as problem:
        raise InvalidJob(f"{problem}.") from None


def _name(request: Request, submission: Submission) -> str:
    return str(request.get("job-name", submission.name)).encode(errors="replace").decode()[:1024]


def _container(manifest: Json) -> Json:
    container: Json = manifest["spec"]["template"]["spec"]["containers"][0]
    return container


def _keep_apart(pod: Json, strictly: bool) -> None:
    """From other jobs' pods and the job's own. A job that gives its own size also runs on too few nodes."""
    others = {"matchExpressions": [{"key": names.MEMBER_LABEL, "operator": "Exists"}]}
    term = {"labelSelector": others, "topologyKey": "kubernetes.io/hostname"}
    rules = pod.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
    kind, rule = ("required", term) if strictly else ("preferred", {"weight": 100, "podAffinityTerm": term})
    rules.setdefault(f"{kind}DuringSchedulingIgnoredDuringExecution", []).append(rule)


def _resources(given: Json, request: Request, shape: Shape) -> Json:
    amounts = {"cpu": str(shape.cpus)}
    if shape.memory_mb:
        amounts["memory"] = f"{shape.memory_mb}Mi"
    if request.get("tmp"):
        amounts["ephemeral-storage"] = f"{request.get('tmp')}Mi"
    if shape.gpus:
        amounts[shape.gpu_type.resource] = str(shape.gpus)
    requests = given.get("requests", {})
    # This is how a site lets more jobs share a node than it has CPUs for.
    lower = "cpu" in requests and resources.quantity(requests["cpu"]) < shape.cpus
    limits = {name: amount for name, amount in amounts.items() if name != "cpu" or not shape.whole_node}
    return {
        **given,
        "requests": {**requests, **amounts, **({"cpu": requests["cpu"]} if lower else {})},
        "limits": {**given.get("limits", {}), **limits},
    }


def _literal(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise InvalidJob("its arguments must be UTF-8 text, which is all that a pod can be given.")
    return escaped_for_kubelet(text)
