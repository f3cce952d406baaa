"""What tests of Client.run and Flyte share, and what lets pods import this checkout's packages."""

import sys
import sysconfig

from tests.support import world
from tests.support.commands import REPO
from tests.support.require import require

FLYTE_HOME = REPO / ".venv/flyte"
FLYTE_PYTHON = FLYTE_HOME / "bin/python"
PACKAGES = sysconfig.get_path("purelib")


def require_flyte():
    require((FLYTE_HOME / ".installed").exists(), "needs flytekit: run scripts/setup")


def image(cluster):
    """One whose Python is the test's own."""
    name = {(3, 11): "openmpi4", (3, 13): "openmpi5"}.get(sys.version_info[:2])
    require(name, "the example images have Python 3.11 and 3.13, and the tests run on neither")
    return cluster.image(name)


def pod(*folders):
    """Pod fields and container fields that mount this machine's folders, each at its own path."""
    volumes = [{"name": f"v{at}", "hostPath": {"path": str(path)}} for at, path in enumerate(folders)]
    mounts = [{"name": f"v{at}", "mountPath": str(path)} for at, path in enumerate(folders)]
    spread = world.template("")["spec"]["topologySpreadConstraints"]
    return {"volumes": volumes, "topologySpreadConstraints": spread}, {"volumeMounts": mounts}


def named(*folders):
    """For customize: the job is called job, and has those folders."""

    def customize(job):
        job["metadata"]["name"] = "job"
        spec, container = pod(*folders)
        job["spec"]["template"]["spec"] |= spec
        job["spec"]["template"]["spec"]["containers"][0] |= container

    return customize
