"""The handle that PyTorch gets for an operation."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from mpibootstrap.torch.progress import ENGINE, Operation

# A future's callback may wait for another collective, so it must not run on a thread that polls.
_CALLBACKS = ThreadPoolExecutor(max_workers=64, thread_name_prefix="mpi4py-backend-callback")


class Work(dist.Work):
    def __init__(self, operation: Operation, outputs: list[Tensor]) -> None:
        super().__init__()
        self._operation = operation
        self._outputs = outputs
        self._future: torch.futures.Future | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._operation.done or self._operation.error:
            # C++ passes zero for "no timeout of my own".
            ENGINE.wait(self._operation, max(timeout.total_seconds(), 0) if timeout else None)
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        ENGINE.poll()
        return self._operation.done

    def is_success(self) -> bool:
        return self._operation.error is None

    def exception(self) -> Exception | None:
        return self._operation.error

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def source_rank(self) -> int:
        if self._operation.name != "recv":
            raise ValueError(f"mpi4py backend: only a recv has a source rank, not a {self._operation.name}")
        self.wait()
        return int(self._operation.statuses[0].source)

    _source_rank = source_rank

    def get_future(self) -> torch.futures.Future:
        operation, outputs = self._operation, self._outputs

        def outcome(_: object) -> list[Tensor]:
            if operation.error:
                raise operation.error
            return outputs

        def notify() -> None:
            try:
                _CALLBACKS.submit(trigger.set_result, None)
            except RuntimeError:  # Python is exiting, and starts no more threads
                trigger.set_result(None)

        with ENGINE.lock:
            if self._future is None:
                # C++, and so DDP, would take set_exception() for a result. It does see a callback fail.
                trigger = torch.futures.Future()
                self._future = trigger.then(outcome)
                if operation.done:
                    trigger.set_result(None)
                else:
                    operation.on_done = notify
                    if not operation.collective:
                        operation.start_clock()
            return self._future
