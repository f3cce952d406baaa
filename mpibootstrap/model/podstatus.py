"""What a kubelet has reported of a pod's containers."""

from mpibootstrap.model.spec import Json

# Any other reason to wait is a fault.
ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def container(pod: Json, name: str) -> Json:
    """Its status, which is empty until the first report."""
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == name), {})
