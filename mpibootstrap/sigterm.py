"""Keeps a SIGTERM that comes while a container's first process is still starting.

The kernel drops a signal for which PID 1 has no handler, and the pod would then stay for its whole grace
period. The bundle's static program blocks SIGTERM until this module takes over.
"""

import os
import signal
from collections.abc import Callable

_held: list[int] = []


def hold() -> None:
    """Until handle(). Call it before any thread or child starts, since they would inherit the block."""
    signal.signal(signal.SIGTERM, lambda number, _: _held.append(number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def handle(handler: Callable[[], object] = lambda: os._exit(128 + signal.SIGTERM)) -> None:
    signal.signal(signal.SIGTERM, lambda *_: handler())
    if _held:
        _held.clear()
        signal.raise_signal(signal.SIGTERM)
