"""`sbatch --local`, from a pipe."""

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
