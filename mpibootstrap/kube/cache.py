"""A copy of one resource's objects, kept current by a watch. It may lag behind the server at any time."""

import logging
import random
import threading
import time
from collections.abc import Callable

from mpibootstrap.errors import ClusterError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import Json, Resource

log = logging.getLogger(__name__)

Key = tuple[str, str]

_MAX_PAUSE = 5.0


def own_name(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Cache:
    """Objects are filed under a key, such as their job, and on_change gets the key of each that changes."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        namespace: str,
        on_change: Callable[[Key], None],
        labels: str = "",
        key: Callable[[Json], Key] = own_name,
        trim: Callable[[Json], Json] = lambda obj: obj,
    ) -> None:
        self._api, self._resource, self._namespace, self._labels = api, resource, namespace, labels
        self._on_change, self._key, self._trim = on_change, key, trim
        self._groups: dict[Key, dict[Key, Json]] = {}
        self._filed_under: dict[Key, Key] = {}
        self._lock = threading.Lock()
        self.synced = threading.Event()

    def get(self, key: Key) -> list[Json]:
        """The objects are shared: do not change them."""
        with self._lock:
            return list(self._groups.get(key, {}).values())

    def all(self) -> list[Json]:
        with self._lock:
            return [obj for group in self._groups.values() for obj in group.values()]

    def run(self, stop: threading.Event) -> None:
        version, pause = "", 0.0
        while not stop.wait(pause * random.uniform(0.5, 1)):
            began = time.monotonic()
            try:
                version = version or self._list()
                seconds = random.randint(300, 600)
                for kind, obj in self._api.watch(
                    self._resource, self._namespace, version, self._labels, seconds=seconds
                ):
                    version = obj["metadata"]["resourceVersion"]
                    if kind != "BOOKMARK":
                        self._store(own_name(obj), None if kind == "DELETED" else self._trim(obj))
            except ClusterError as error:
                # 410: our version is too old. 504: it is too new, as after a restore of the server's store.
                if isinstance(error, ApiError) and error.status in (410, 504):
                    version = ""
                else:
                    log.warning("cannot watch %s: %s", self._resource.plural, error)
            # By duration, since a proxy that ends every watch at once reports no error.
            pause = 0 if time.monotonic() - began > 10 else min(_MAX_PAUSE, pause * 2 or 0.2)

    def _list(self) -> str:
        listing = self._api.list(self._resource, self._namespace, self._labels, trim=self._trim)
        found = {own_name(obj): obj for obj in listing.items}
        for name in self._filed_under.keys() - found.keys():
            self._store(name, None)
        for name, obj in found.items():
            self._store(name, obj)
        self.synced.set()
        return listing.resource_version

    def _store(self, name: Key, obj: Json | None) -> None:
        changed = set()
        with self._lock:
            if old := self._filed_under.pop(name, None):
                changed.add(old)
                del self._groups[old][name]
                if not self._groups[old]:
                    del self._groups[old]
            if obj is not None:
                key = self._filed_under[name] = self._key(obj)
                self._groups.setdefault(key, {})[name] = obj
                changed.add(key)
        for key in changed:
            self._on_change(key)
