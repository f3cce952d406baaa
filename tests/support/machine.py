"""What the real-process layer needs from this machine, and how it calls mpibootstrap."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import commands
from tests.support.require import require

CLI = str(Path(sys.executable).with_name("mpibootstrap"))
# The system's Python has the mpi4py that matches the system's MPI.
PYTHON = "/usr/bin/python3"
DESCRIBE = [PYTHON, str(Path(__file__).with_name("ranks") / "describe.py")]
MISBEHAVE = [PYTHON, str(Path(__file__).with_name("ranks") / "misbehave.py")]


def require_local_jobs():
    require(
        shutil.which("mpirun") and Path("/usr/sbin/sshd").exists(), "needs MPI and sshd: run scripts/setup"
    )
    allowed = commands.run("unshare", "--user", "--map-root-user", "--net", "--mount", "true", check=False)
    require(allowed.returncode == 0, f"user namespaces are forbidden here: {allowed.stderr}")


def local(*arguments, nodes=2):
    return [CLI, "run", "--local", "--name", "job", "--nodes", str(nodes), *arguments]


def start(command, **options):
    piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **(piped | options))


def read_until(process, text, count=1):
    """pytest-timeout is the deadline."""
    seen = ""
    while seen.count(text) < count:
        line = process.stdout.readline()
        assert line, f"the output ended before {count} times {text!r}:\n{seen}{process.stderr.read()}"
        seen += line
    return seen
