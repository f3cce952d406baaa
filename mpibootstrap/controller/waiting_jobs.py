"""The line of jobs that wait for room, and the readings of the cluster that decide their turns.

It is held only in memory. A new leader has it again after one pass over the jobs.
"""

import logging
import threading
import time
from collections.abc import Callable

from mpibootstrap.controller.plan.queueing import capacity
from mpibootstrap.controller.plan.queueing.capacity import Capacity, Node
from mpibootstrap.controller.plan.types import Place
from mpibootstrap.errors import ClusterError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.cache import Key
from mpibootstrap.kube.resources import NODES, PODS

log = logging.getLogger(__name__)

_READ_EVERY_SECONDS = 10


class WaitingJobs:
    def __init__(self, api: Api, namespace: str, wake: Callable[[Key], None]) -> None:
        self._api, self._namespace, self._wake = api, namespace, wake
        self._places: dict[Key, Place] = {}
        self._lock = threading.Lock()
        self.capacity: Capacity | None = None

    def places(self) -> list[Place]:
        with self._lock:
            return list(self._places.values())

    def put(self, key: Key, place: Place | None) -> None:
        with self._lock:
            old = self._places.pop(key, None)
            if place:
                self._places[key] = place
            if _claim(old) == _claim(place):
                return
            gone = old.job if old else None
            affected = [
                each for each, other in self._places.items() if other.behind in ("", gone) and each != key
            ]
        for each in affected:
            self._wake(each)

    def run(self, stop: threading.Event) -> None:
        """Reads only while a job waits, since a reading lists every node and pod."""
        read_at, took = 0.0, 0.0
        # On a large cluster, reading takes no more than a fifth of the time.
        while not stop.wait(max(0.5, 4 * took)):
            places, began, took = self.places(), time.monotonic(), 0
            # A job that lacks nothing that another could free needs no second reading.
            stale = began - read_at > _READ_EVERY_SECONDS and any(each.lacks for each in places)
            if not places:
                self.capacity = None
            elif stale or not self.capacity or not all(each.measured or each.behind for each in places):
                self._read()
                read_at, took = began, time.monotonic() - began

    def _read(self) -> None:
        try:
            nodes = [Node.of(each) for each in self._api.visible(NODES, "")]
            pages = self._api.pages(
                PODS, self._namespace, fields="status.phase!=Succeeded,status.phase!=Failed"
            )
            self.capacity = capacity.read(nodes, (pod for page in pages for pod in page.items))
        except (ClusterError, ValueError) as error:
            log.warning("cannot tell which waiting jobs fit: %s", error)
            return
        with self._lock:
            with_pods = [key for key, place in self._places.items() if not place.behind]
        for key in with_pods:
            self._wake(key)


def _claim(place: Place | None) -> object:
    """What other jobs' turns depend on."""
    if not (place and place.can_fit and place.lacks):
        return None
    return place.job, place.has_turn, place.priority, place.lacks, place.in_quota, place.nodes
