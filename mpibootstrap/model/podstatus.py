"""What a kubelet has reported of a pod's containers."""

from mpibootstrap.model import names
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import layout

# Any other reason to wait is a fault.
ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
HOPELESS_PULLS = ("InvalidImageName", "ErrImageNeverPull")
PULLS = (*HOPELESS_PULLS, "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable")


def main_container(pod: Json) -> str:
    named = pod["metadata"].get("annotations", {}).get(names.CONTAINER_ANNOTATION)
    return str(named or pod["spec"]["containers"][0]["name"])


def container(pod: Json, name: str) -> Json:
    """Its status, which is empty until the first report."""
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == name), {})


def state(pod: Json) -> str:
    """running, terminated, or empty while the job's container has no log."""
    status = container(pod, main_container(pod))
    if not status.get("containerID"):
        return ""
    return next((each for each in ("running", "terminated") if each in status["state"]), "")


def termination_message(pod: Json) -> str:
    return str(container(pod, main_container(pod)).get("state", {}).get("terminated", {}).get("message", ""))


def runs(pod: Json) -> list[Json]:
    """The pod as each run of the job's container shows it, of which a kubelet keeps the last two.

    Only a launcher that restarts in place has several. One that waits for the next attempt is left out.
    """
    status = container(pod, main_container(pod))
    allowed = pod["metadata"].get("annotations", {}).get(layout.RECORDED_ANNOTATION, "").partition(" ")[2]
    if not (allowed.isdecimal() and status.get("lastState")):
        return [pod]
    count, waiting = status["restartCount"], "waiting" in status["state"]
    # One that was stopped as it waited has printed the last attempt's output again.
    has_its_log = waiting or (count > int(allowed) and "terminated" in status["state"])
    ended = status | {
        "state": status["lastState"],
        "restartCount": count - (not waiting),
        "previous": not has_its_log,
    }
    before = pod | {"status": pod["status"] | {"containerStatuses": [ended]}}
    return [before] if waiting or count > int(allowed) else [before, pod]
