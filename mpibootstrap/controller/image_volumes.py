"""Whether a job's pods should mount the agent's image, going by the nodes and by what has failed lately."""

import logging
import re
import threading

from mpibootstrap.controller.plan.queueing.capacity import Node, requests_of
from mpibootstrap.deadline import Deadline
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.resources import NODES
from mpibootstrap.model.spec import JobSpec, Json

log = logging.getLogger(__name__)

# After this long the nodes are read again, and what failed gets another try.
_KEPT_SECONDS = 1800
# The first versions with image volumes whose files can be run.
_RUNTIMES = {"containerd": (2, 1), "cri-o": (1, 33)}
_KUBELET = (1, 33)


def may_mount(node: Json) -> bool:
    """A kubelet's feature gates cannot be seen, so a pod may fail there all the same."""
    info = node.get("status", {}).get("nodeInfo", {})
    runtime, _, version = info.get("containerRuntimeVersion", "").partition("://")
    return (
        runtime in _RUNTIMES
        and _version(version) >= _RUNTIMES[runtime]
        and _version(info.get("kubeletVersion", "")) >= _KUBELET
    )


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


class ImageVolumes:
    def __init__(self, api: Api) -> None:
        self._api, self._lock, self._fresh = api, threading.Lock(), Deadline(0)
        self._nodes: list[Node] = []
        self._capable: set[str] = set()
        self._refused_in: set[str] = set()

    def usable_for(self, job: JobSpec) -> bool:
        """Whether every node that could get one of its pods can mount an image."""
        with self._lock:
            if self._fresh.passed:
                found = self._api.visible(NODES, "")
                self._nodes, self._fresh, self._refused_in = (
                    [*map(Node.of, found)],
                    Deadline(_KEPT_SECONDS),
                    set(),
                )
                self._capable = {each["metadata"]["name"] for each in found if may_mount(each)}
        if not self._capable or job.namespace in self._refused_in:
            return False
        specs = [(role.template["spec"], requests_of(role.template["spec"])) for role in job.roles]
        possible = {
            node.name for node in self._nodes if any(node.suits(*each, in_time=True) for each in specs)
        }
        return bool(possible) and possible <= self._capable

    def refused(self, namespace: str, words: str) -> None:
        log.info("pods in %s get an init container, since an image volume was refused: %s", namespace, words)
        self._refused_in.add(namespace)

    def failed(self, node: str) -> None:
        log.info("pods that may run on %s get an init container, since an image volume failed there", node)
        self._capable.discard(node)
