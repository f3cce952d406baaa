"""The controller process: its threads, its lease and its end."""

import argparse
import functools
import logging
import os
import re
import signal
import socket
import threading
import uuid
from collections.abc import Callable, Sequence

from mpibootstrap import sigterm
from mpibootstrap._version import VERSION
from mpibootstrap.controller.dispatcher import Dispatcher
from mpibootstrap.controller.reconcile import Reconciler
from mpibootstrap.controller.telemetry import endpoints
from mpibootstrap.controller.telemetry.events import Recorder
from mpibootstrap.controller.telemetry.metrics import Metrics
from mpibootstrap.deadline import until
from mpibootstrap.kinds.kind import Kind
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.lease import Lease
from mpibootstrap.model.spec import ControllerConfig

log = logging.getLogger(__name__)

LEASE_NAME = "mpibootstrap-controller"


def cluster_domain(resolv_conf: str) -> str:
    """From a pod's search list: NAMESPACE.svc.DOMAIN, svc.DOMAIN, DOMAIN. Empty outside a pod."""
    lines = re.findall(r"(?m)^search\s+(.*)", resolv_conf)
    searches = [each.rstrip(".") for line in lines for each in line.split()]
    domains = (each.removeprefix("svc.") for each in searches if each.startswith("svc."))
    return next((each for each in domains if each in searches and not each.startswith("svc.")), "")


def cluster_dns(resolv_conf: str) -> list[str]:
    """The kubelet gives every pod the same. Empty outside a pod."""
    return (
        re.findall(r"(?m)^nameserver\s+([0-9a-f.:]+)\s*$", resolv_conf) if cluster_domain(resolv_conf) else []
    )


class ControllerProcess:
    def __init__(
        self, options: argparse.Namespace, config: ControllerConfig, other_kinds: Sequence[Kind]
    ) -> None:
        """options: the flags of mpibootstrap controller."""
        self._options = options
        self._stop = threading.Event()
        self._api = Api(options.kubeconfig, options.context, timeout=30, qps=options.qps)
        # A connection of its own, so that no burst of work can make a renewal late.
        lease_api = Api(options.kubeconfig, options.context, timeout=4)
        identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._lease = Lease(lease_api, options.lease_namespace or lease_api.namespace, LEASE_NAME, identity)
        self._api.write_guard = self._lease.require
        self._metrics = Metrics()
        self._events = Recorder(self._api)
        reconciler = Reconciler(self._api, config, self._events, self._metrics)
        self._dispatcher = Dispatcher(
            self._api,
            options.watch_namespace,
            reconciler,
            self._metrics,
            options.workers,
            lambda: self._lease.held,
            other_kinds,
        )

    def run(self) -> int:
        """Until SIGTERM or SIGINT."""
        sigterm.handle(self._stop.set)
        signal.signal(signal.SIGINT, lambda *_: self._stop.set())
        dispatcher, stop = self._dispatcher, self._stop
        self._expose()
        log.info("mpibootstrap %s, watching %s", VERSION, self._options.watch_namespace or "all namespaces")
        for cache in dispatcher.jobs:
            self._spawn("jobs", functools.partial(cache.run, stop))
        self._spawn("pods", lambda: dispatcher.pods.run(stop))
        self._spawn("workloads", lambda: dispatcher.workloads.run(stop))
        self._spawn("queues", lambda: dispatcher.local_queues.run(stop))
        self._spawn("waiting jobs", lambda: dispatcher.waiting.run(stop))
        self._spawn("events", self._events.run)
        for _ in range(self._options.workers):
            self._spawn("worker", dispatcher.work)
        # A replica that cannot see the jobs must not take the lease from one that can.
        while not dispatcher.synced and not stop.wait(0.05):
            pass
        resign = threading.Event()
        election = self._spawn("lease", lambda: self._lease.run(resign, dispatcher.revisit_all))
        stop.wait()
        log.info("stopping")
        dispatcher.close()
        # Writes under way land before the next leader starts.
        until(lambda: not dispatcher.queue.busy(), 5)
        resign.set()
        election.join(10)
        return 0

    def _expose(self) -> None:
        metrics, dispatcher = self._metrics, self._dispatcher
        self._api.on_answer = metrics.answer
        metrics.leader.set_function(lambda: self._lease.held)
        metrics.queue_depth.set_function(dispatcher.queue.depth)
        metrics.count_jobs(dispatcher.states)
        if self._options.http_port:
            checks = {"/healthz": self._unhealthy, "/readyz": self._unready}
            self._spawn(
                "http", endpoints.server(self._options.http_port, metrics.registry, checks).serve_forever
            )

    def _spawn(self, name: str, target: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                target()
            except Exception:
                # Half a controller would hold the lease and leave jobs hanging.
                log.exception("the %s thread failed", name)
                os._exit(1)

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def _unhealthy(self) -> str:
        """Not the API server's health: a restart would not mend that."""
        stuck = self._dispatcher.queue.longest_wait()
        return f"a job has waited {stuck:.0f} s for a worker" if stuck > 600 else ""

    def _unready(self) -> str:
        return "" if self._dispatcher.synced else "cannot list jobs and pods yet; see the log"
