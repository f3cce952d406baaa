"""The real controller, killed right after its first write that takes effect. Prints what that was."""

import os
import signal
import threading

from mpibootstrap.cli.main import main
from mpibootstrap.kube.transport import Transport

_request = Transport.request
_one_at_a_time = threading.Lock()


def _fatal(self, method, path, *args, **options):
    if method == "GET" or "/leases" in path or "/events" in path:
        return _request(self, method, path, *args, **options)
    with _one_at_a_time:
        _request(self, method, path, *args, **options)
        print(method, path.rpartition("/")[2], flush=True)
        return os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    Transport.request = _fatal
    main()
