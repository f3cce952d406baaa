"""Each console block of the tutorial prints what the page says."""

import re
import shutil

import pytest

from tests.support.cluster import CLI
from tests.support.commands import REPO

pytestmark = pytest.mark.usefixtures("controller", "namespace")

BLOCKS = "".join(re.findall(r"(?s)```console\n(.*?)```", (REPO / "docs/tutorial.md").read_text()))
STEPS = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", BLOCKS)
# These come only where a step takes several seconds.
PROGRESS = r"(?m)^(\S+: (Pending|Starting|Running|fetching).*|Waiting .*|uploading .*)\n"


def test_the_whole_story(cluster, tmp_path):
    cluster.image("openmpi4")
    shutil.copytree(REPO / "examples/tutorial", tmp_path / "examples/tutorial")
    folder = tmp_path

    def run(line):
        done = cluster.run(
            "env",
            "-C",
            folder,
            f"PATH={CLI.parent}:/usr/bin",
            "bash",
            "-c",
            f"exec 2>&1; {line}",
            check=False,
            timeout=600,
        )
        return done.returncode, done.stdout if " wait " in line else re.sub(PROGRESS, "", done.stdout)

    for line, shown in STEPS:
        pattern = "(?s)" + re.escape(shown).replace(re.escape("...\n"), ".*").replace(re.escape("..."), ".*")
        if " stacks " in line:
            # A reader takes longer to type it than the ranks take to get there.
            cluster.until(
                lambda line=line, pattern=pattern: re.fullmatch(pattern, run(line)[1]), "the stacks"
            )
        code, said = run(line)
        assert re.fullmatch(pattern, said) and bool(code) == ("Failed" in shown), f"{line}\n{said}"
        folder = folder / line.rpartition(" cd ")[2] if " cd " in line else folder
    assert len(STEPS) > 10
    # `workspace free` does not wait for its helper job to go.
    cluster.until(lambda: not cluster.items("pjob"), "every job to be gone")


def test_a_forgotten_upload_gets_a_hint(cluster):
    flags = ["--image", cluster.image("openmpi4"), "--", "python3", "total.py"]
    done = cluster.run("env", "-C", REPO / "examples/tutorial", CLI, "run", *flags, check=False)
    assert done.returncode == 2
    assert done.stderr.endswith("total.py is on this machine. If the image lacks it, give --upload .\n")


def test_the_readme_shows_the_first_job():
    (first,) = re.findall(r"(?s)```console\n(.*?)```", (REPO / "README.md").read_text())
    assert BLOCKS.startswith(first)
