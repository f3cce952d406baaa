"""Leader election on a Lease. Only durations on the local clock count, so clocks need not agree."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime, timezone

from mpibootstrap.errors import ClusterError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import LEASES, Json

log = logging.getLogger(__name__)

DURATION = 15
# The holder stops writing this long after it sent its last good renewal: well before another may take over.
VALID = 10
_PERIOD = 2


class NotLeader(ClusterError):
    """A write was held back because this replica does not hold the lease."""


class Lease:
    def __init__(self, api: Api, namespace: str, name: str, identity: str) -> None:
        self._api, self._namespace, self._name, self._identity = api, namespace, name, identity
        self._valid_until = float("-inf")
        self._seen: Json | None = None
        self._seen_at = 0.0
        # As our last renewal left it.
        self._written: Json | None = None

    @property
    def held(self) -> bool:
        return time.monotonic() < self._valid_until

    def require(self) -> None:
        if not self.held:
            raise NotLeader("this replica does not hold the lease")

    def run(self, stop: threading.Event, on_gain: Callable[[], None]) -> None:
        """Takes the lease when it is free and renews it, until told to stop. Then gives it up."""
        leading = False
        while not stop.is_set():
            try:
                # Also after a lapse that nobody else used, since work was dropped meanwhile.
                if self._step():
                    on_gain()
            except ClusterError as error:
                if not (isinstance(error, ApiError) and error.status == 409):
                    log.warning("cannot take or renew lease %s/%s: %s", self._namespace, self._name, error)
            if leading != self.held:
                leading = not leading
                log.info("leading" if leading else "no longer leading")
            stop.wait(_PERIOD)
        self._release()

    def _step(self) -> bool:
        """Returns whether the lease is held now and was not a moment ago."""
        if self._written:
            # One request has a better chance than two on a server that turns some away.
            try:
                return self._claim(self._written)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                self._written = None
        return self._claim(self._api.find(LEASES, self._namespace, self._name))

    def _claim(self, lease: Json | None) -> bool:
        spec = lease.get("spec", {}) if lease else {}
        now = time.monotonic()
        if lease and spec != self._seen:
            self._seen, self._seen_at = spec, now
        if spec.get("holderIdentity") != self._identity:
            self._valid_until = float("-inf")
            # A deleted Lease proves nothing about its holder, so the last one seen still has to run out.
            holder = (self._seen or {}).get("holderIdentity")
            duration = (self._seen or {}).get("leaseDurationSeconds", DURATION)
            if holder and holder != self._identity and now < self._seen_at + duration:
                return False
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {
                "holderIdentity": self._identity,
                "acquireTime": _stamp(),
                "leaseTransitions": transitions,
            }
        spec = {**spec, "renewTime": _stamp(), "leaseDurationSeconds": DURATION}
        if lease:
            self._written = self._api.replace({**lease, "spec": spec})
        else:
            meta = {"namespace": self._namespace, "name": self._name}
            self._written = self._api.create(
                {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": meta, "spec": spec}
            )
        before, self._valid_until = self._valid_until, now + VALID
        return time.monotonic() >= before

    def _release(self) -> None:
        self._valid_until = float("-inf")
        try:
            lease = self._api.find(LEASES, self._namespace, self._name)
            if lease and lease.get("spec", {}).get("holderIdentity") == self._identity:
                self._api.replace({**lease, "spec": {**lease["spec"], "holderIdentity": ""}})
        except ClusterError as error:
            log.warning("cannot release the lease, so it runs out in %d s: %s", DURATION, error)


def _stamp() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
