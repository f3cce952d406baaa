"""Which jobs wait for which, or for their tasks, so that a change of one gives the others a pass."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping

from mpibootstrap.kube.cache import Key
from mpibootstrap.model.dependencies import ObservedJob


class Dependents:
    def __init__(self, present: Callable[[Key], ObservedJob | None], wake: Callable[[Key], None]) -> None:
        self._present, self._wake, self._lock = present, wake, threading.Lock()
        self._waiting: defaultdict[Key, set[Key]] = defaultdict(set)
        # By the job that waits: each of the others, with its last state if it is deleted.
        self._awaited: dict[Key, dict[str, ObservedJob | None]] = {}

    def follow(self, key: Key, names: Mapping[str, str]) -> dict[str, ObservedJob]:
        """Returns what is known of those jobs. With no names, it forgets the job that waits.

        names: each with the UID of its array, if it must be a task.
        """
        with self._lock:
            before = self._awaited.pop(key, {})
            for name in before:
                self._waiting[key[0], name].discard(key)
                if not self._waiting[key[0], name]:
                    del self._waiting[key[0], name]
            if awaited := {name: _if_meant(before.get(name), array) for name, array in names.items()}:
                self._awaited[key] = awaited
            for name in awaited:
                self._waiting[key[0], name].add(key)
        # The cache first: it tells of a deletion before it drops the job.
        present = {name: self._present((key[0], name)) for name in awaited}
        return {name: seen for name in awaited if (seen := awaited[name] or present[name])}

    def changed(self, other: Key, last: ObservedJob | None = None) -> None:
        """last: it is deleted."""
        with self._lock:
            keys = list(self._waiting.get(other, ()))
            for key in keys:
                self._awaited[key][other[1]] = self._awaited[key][other[1]] or last
        for key in keys:
            self._wake(key)


def _if_meant(last: ObservedJob | None, array: str) -> ObservedJob | None:
    """An earlier array's task of the same name is forgotten once it is gone."""
    return last if not array or (last and last.task and last.task.array == array) else None
