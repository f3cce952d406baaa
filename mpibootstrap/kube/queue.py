"""Keys that need work. A key is queued at most once, and never handed to two workers at a time."""

import heapq
import math
import threading
import time
from collections.abc import Callable

Key = tuple[str, str]

_FIRST_RETRY = 0.1
_LAST_RETRY = 15.0


class WorkQueue:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._due: dict[Key, float] = {}
        # May hold entries that _due has since overruled.
        self._heap: list[tuple[float, Key]] = []
        self._busy: set[Key] = set()
        self._rests_until: dict[Key, float] = {}
        self._failures: dict[Key, int] = {}
        self._changed = threading.Condition()
        self._closed = False

    def add(self, key: Key, delay: float = 0) -> None:
        """Of several times for one key, the earliest counts."""
        with self._changed:
            due = max(self._clock() + delay, self._rests_until.get(key, -math.inf))
            if due < self._due.get(key, math.inf):
                self._due[key] = due
                self._push(key)

    def retry(self, key: Key) -> None:
        """After a pause that doubles with each failure in a row."""
        with self._changed:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            self.add(key, min(_LAST_RETRY, _FIRST_RETRY * 2 ** min(failures - 1, 20)))

    def forget(self, key: Key) -> None:
        with self._changed:
            self._failures.pop(key, None)

    def take(self, timeout: float = math.inf) -> Key | None:
        """None once the queue is closed or the time is up. The caller must call done."""
        with self._changed:
            deadline = self._clock() + timeout
            while not self._closed:
                now = self._clock()
                while self._heap and self._heap[0][0] <= now:
                    due, key = heapq.heappop(self._heap)
                    if self._due.get(key) == due and key not in self._busy:
                        del self._due[key]
                        self._rests_until.pop(key, None)
                        self._busy.add(key)
                        # This may have been the only worker that knew the next entry's time.
                        self._changed.notify()
                        return key
                if now >= deadline:
                    break
                until = min(deadline, self._heap[0][0] if self._heap else math.inf)
                self._changed.wait(min(until - now, 3600))
            return None

    def done(self, key: Key, rest: float = 0) -> None:
        """For `rest` seconds the key is not handed out again, so that a burst of changes is seen as one."""
        with self._changed:
            self._busy.discard(key)
            if rest:
                until = self._rests_until[key] = self._clock() + rest
                if key in self._due:
                    self._due[key] = max(self._due[key], until)
            if key in self._due:
                self._push(key)

    def depth(self) -> int:
        """Keys that are due and wait for a worker."""
        with self._changed:
            now = self._clock()
            return sum(due <= now for due in self._due.values())

    def longest_wait(self) -> float:
        with self._changed:
            now = self._clock()
            return now - min(now, min(self._due.values(), default=now))

    def busy(self) -> int:
        with self._changed:
            return len(self._busy)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _push(self, key: Key) -> None:
        heapq.heappush(self._heap, (self._due[key], key))
        if len(self._heap) > 4 * len(self._due) + 64:
            self._heap = sorted((due, each) for each, due in self._due.items())
        self._changed.notify()
