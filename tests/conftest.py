"""Set-up for every layer: keep tests away from the user's own cluster, and clean up after the run."""

import os
import shutil
import tempfile

import pytest

from tests.support import cluster
from tests.support.locks import RUN_FOLDER_VARIABLE, run_folder


def _is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def pytest_addoption(parser: pytest.Parser) -> None:
    # An option of its own leaves -m free for whoever calls scripts/test.
    parser.addoption(
        "--disruptive", choices=["skip", "only"], help="leave out disruptive tests, or all others"
    )


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if choice := config.getoption("disruptive"):
        items[:] = [
            item for item in items if bool(item.get_closest_marker("disruptive")) == (choice == "only")
        ]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "disruptive: stops a node, the API server or the controller, so runs alone"
    )
    if _is_worker(config):
        return
    # Workers start later, and inherit all of this.
    os.environ[RUN_FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="mpibootstrap-tests-")
    os.environ.setdefault("MPIBOOTSTRAP_CLUSTER", f"test-{os.getpid()}")
    nowhere = run_folder() / "kubeconfig"
    nowhere.write_text("{apiVersion: v1, kind: Config, clusters: [], contexts: [], users: []}\n")
    os.environ["KUBECONFIG"] = str(nowhere)
    os.environ["XDG_STATE_HOME"] = str(run_folder() / "state")
    for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        os.environ.pop(name, None)


def pytest_unconfigure(config: pytest.Config) -> None:
    if _is_worker(config) or RUN_FOLDER_VARIABLE not in os.environ:
        return
    if not os.environ.get("MPIBOOTSTRAP_KEEP_CLUSTER"):
        cluster.stop_if_started_here()
    shutil.rmtree(run_folder())
