"""A batch script on this machine: from a pipe, and from Python."""

import pytest

import mpibootstrap
from tests.support import commands, machine
from tests.support.cluster import CLI


def test_a_piped_script_takes_flags_and_arguments_and_gives_its_exit_code(tmp_path):
    machine.require_local_jobs()
    script = (
        '#SBATCH -N 5 -o out-%x.txt\r\necho "$1 $SLURM_NTASKS"\r\nmpirun hostname | sort >hosts\r\nexit 7'
    )
    flags = ["--local", "--site", "none", "--parsable", "-N2", "-n3", "-J", "my job"]
    result = commands.run(
        "env", "-C", tmp_path, CLI, "sbatch", *flags, "-", "$(A)", input=script, check=False
    )
    assert result.returncode == 7, result.stderr
    assert (tmp_path / "out-my job.txt").read_text() == "$(A) 3\n"
    name = f"my-job-{int(result.stdout)}"
    assert (tmp_path / "hosts").read_text().split() == [f"{name}-0", f"{name}-0", f"{name}-1"]


def test_the_client_submits_a_script_with_flags_and_arguments(tmp_path, caplog):
    machine.require_local_jobs()
    script = tmp_path / "job.sh"
    script.write_text('#SBATCH -N 5 --mail-type=END\necho "$1 $SLURM_NTASKS"\nsrun hostname | sort\n')
    client = mpibootstrap.Client(local=True)
    name = client.sbatch(
        script, ["a b"], upload=tmp_path, site="none", nodes=2, ntasks_per_node=1, output="out"
    )
    assert client.wait(name, timeout=120).phase == "Succeeded"
    client.delete(name)
    assert (tmp_path / "out").read_text().splitlines() == ["a b 2", f"{name}-0", f"{name}-1"]
    assert "--mail-type" in caplog.text

    for words, given in {
        "no flag --nodez": {"nodez": 2},
        "refused, beginning with --array=3-1": {"array": "3-1"},
        "runs no arrays": {"array": "1-3"},
        "are lists": {"args": "a b"},
    }.items():
        with pytest.raises(mpibootstrap.InvalidJob, match=words):
            client.sbatch(script, upload=tmp_path, site="none", **given)
    assert client.list() == {}
