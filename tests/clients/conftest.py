"""These tests need the large image login, so they run only with MPIBOOTSTRAP_TEST_CLIENTS=1."""

import os

from tests.cluster.conftest import *  # noqa: F403
from tests.cluster.conftest import _turn  # noqa: F401

collect_ignore_glob = [] if os.environ.get("MPIBOOTSTRAP_TEST_CLIENTS") else ["*"]
