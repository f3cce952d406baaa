"""Finds the cluster and the credentials as kubectl does: the kubeconfig, or else the pod's own account."""

import os
import socket
import threading
from pathlib import Path
from typing import Any

from mpibootstrap.kube.errors import NoConfig

_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECTIONS = 64
# A silent peer is noticed within a minute, also on a stream that is rightly idle.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class Connection:
    """A connection pool to one API server, with the credentials for it."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        # Here, because the import takes longer than commands that need no cluster may.
        from kubernetes.client import Configuration
        from kubernetes.client.rest import RESTClientObject

        self._settings = Configuration()
        self._lock = threading.Lock()
        paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        files = [path for path in map(os.path.expanduser, paths.split(os.pathsep)) if os.path.exists(path)]
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context)
        if not files and not in_pod:
            raise NoConfig(
                f"No Kubernetes cluster is configured: {paths} does not exist. "
                "Set KUBECONFIG or pass --kubeconfig."
            )
        try:
            self.namespace = self._load_files(files, context) if files else self._load_account()
            self._settings.connection_pool_maxsize = _CONNECTIONS
            self.pool: Any = RESTClientObject(self._settings).pool_manager
        except Exception as error:  # The loader lets through whatever a malformed file causes.
            source = os.pathsep.join(files) or "this pod's service account"
            raise NoConfig(
                f"Cannot use {source}: {' '.join(str(error).split())[:300]}. "
                "Check it with kubectl config get-contexts, or pass --kubeconfig and --context."
            ) from error
        self.server: str = self._settings.host
        self.pool.connection_pool_kw["socket_options"] = _socket_options()

    def _load_files(self, files: list[str], context: str | None) -> str:
        from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

        merged = KubeConfigMerger(os.pathsep.join(files))
        # For kubectl the first file's choice wins. The library would take the last, and so another cluster.
        choices = (each.get("current-context") for each in merged.config_files.values())
        context = context or next(filter(None, choices), None)
        if not context:
            raise ValueError("it sets no current context")
        loader = KubeConfigLoader(
            merged.config, context, config_base_path=None, config_persister=merged.save_changes
        )
        loader.load_and_set(self._settings)
        return str(loader.current_context["context"].get("namespace") or "default")

    def _load_account(self) -> str:
        from kubernetes.config import load_incluster_config

        load_incluster_config(self._settings)
        return _ACCOUNT_NAMESPACE.read_text().strip()

    def headers(self) -> dict[str, str]:
        """Renews a token that has expired."""
        with self._lock:
            token = self._settings.auth_settings().get("BearerToken", {}).get("value")
        return {"Authorization": token.strip()} if token else {}


def _socket_options() -> list[tuple[int, int, int]]:
    options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    return options + [
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in _KEEPALIVE.items()
        if hasattr(socket, name)
    ]
