"""What a batch script meets, on local hosts: variables, output files, srun, signals and the time limit."""

import signal
import subprocess

import pytest

from tests.support import machine, steps

pytestmark = pytest.mark.usefixtures("_here")


@pytest.fixture
def _here(tmp_path, monkeypatch):
    machine.require_local_jobs()
    monkeypatch.chdir(tmp_path)


def run(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=180, stdin=subprocess.DEVNULL)


SLURM = f"""#!/bin/bash -l
{steps.STEP}
step job echo "$1|$SLURM_JOB_ID|$SLURM_JOB_NAME|$SLURM_JOB_NODELIST|$SLURM_NTASKS|$SLURM_TASKS_PER_NODE"
step names scontrol show hostnames "$SLURM_JOB_NODELIST"
step head sh -c 'scontrol show hostname | head -n 1'
step ml ml gcc
step plain srun -l sh -c 'echo $SLURM_STEP_ID $(hostname) $RANK; exit $((SLURM_PROCID % 2 * 4))'
# Task 1 can finish only once task 0 has failed and is gone.
step outlives srun -N1 -n2 sh -c 'case $SLURM_PROCID in 0) echo $$ >pid; exit 6 ;; esac
  until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done; echo went on'
step killed srun --mpi=none -K sh -c '[ $SLURM_PROCID = 2 ] && exit 2; exec sleep 987'
seq 200000 | step input srun --mpi=none -o 'out/%x-%2t.txt' sh -c '[ $SLURM_PROCID = 0 ] || wc -l'
step refused srun --task-prolog=x true
step toomany srun -n 5 hostname
# Three steps run only together, and the fourth must wait for them: it needs a whole node.
for i in 1 2 3; do
  srun --mpi=none -n1 sh -c "hostname >together-$i; until [ -e go ]; do sleep 0.05; done" &
  until [ -s together-$i ]; do sleep 0.05; done
done
srun -n1 -c2 hostname >late 2>waits &
until [ -s waits ]; do sleep 0.05; done; touch go; wait
(PATH=/usr/bin:/bin; step reset srun -n1 -w job-1 --export=NONE,A=b sh -c 'echo $A $(hostname)')
printf unfinished >&2
srun -n1 -r1 sh -c 'exit 11'
"""


def test_a_slurm_script(tmp_path):
    result = run(steps.local(SLURM, "a $b", ntasks=3, output="slurm-%j.out"))
    assert result.returncode == 11, result.stdout + result.stderr
    assert (tmp_path / "slurm-7.out").read_text() == result.stdout
    assert "RankFailed" in result.stderr and "exited with code 11" in result.stderr

    found = steps.parse(result.stdout)
    assert found["job"].text == "a $b|7|my job|job-[0-1]|3|2,1\n"
    assert (found["names"], found["head"]) == ((0, "job-0\njob-1\n"), (0, "job-0\n"))
    assert found["ml"].code == 0 and "ignoring 'ml gcc'" in found["ml"].text
    failure = "srun: error: job-0: task 1: Exited with exit code 4"
    assert found["plain"].code == 4
    assert found["plain"].lines == ["0: 0 job-0", "1: 0 job-0", "2: 0 job-1", failure]
    assert found["outlives"].code == 6 and "went on" in found["outlives"].lines
    assert found["killed"] == (2, "srun: error: job-1: task 2: Exited with exit code 2\n")
    counted = [(tmp_path / f"out/my job-0{rank}.txt").read_text() for rank in range(3)]
    assert counted == ["", "200000\n", "200000\n"]
    assert found["refused"].code == 1 and "--task-prolog is not supported" in found["refused"].text
    assert found["toomany"].code == 1 and "2 nodes and 3 CPUs" in found["toomany"].text
    homes = [(tmp_path / f"together-{number}").read_text().strip() for number in (1, 2, 3)]
    assert homes == ["job-0", "job-1", "job-0"]
    assert "waiting for other steps" in (tmp_path / "waits").read_text() and (tmp_path / "late").read_text()
    assert found["reset"] == (0, "b job-1\n")


def test_a_pbs_script_with_the_images_own_modules(tmp_path, monkeypatch):
    (tmp_path / "init").mkdir()
    (tmp_path / "init/sh").write_text('LOADED=$UNSET; module() { export LOADED="$LOADED$2"; }\n')
    monkeypatch.setenv("MODULESHOME", str(tmp_path))
    (tmp_path / "job.o7").write_text("earlier\n")
    script = """set -eu; ml a; module load b
echo $PBS_JOBID $PBS_O_WORKDIR $PBS_NP ${SLURM_JOB_ID-none} $(cat $PBS_NODEFILE)
mpirun -np $(wc -l <$PBS_NODEFILE) -machinefile $PBS_NODEFILE sh -c 'echo $(hostname) $LOADED' | sort
mpirun -H old-node hostname"""
    result = run(steps.local(script, scheduler="pbs", output="job.o%j", error="job.e%j", append=True))
    assert (tmp_path / "job.o7").read_text().splitlines() == [
        "earlier",
        f"7.mpibootstrap {tmp_path} 4 none job-0 job-0 job-1 job-1",
        *["job-0 ab"] * 2,
        *["job-1 ab"] * 2,
    ]
    assert "CommandFailed" in result.stderr and "mpirun names the host old-node" in result.stderr
    assert result.returncode and "old-node, which is not in this job" in (tmp_path / "job.e7").read_text()


@pytest.mark.parametrize("line", ["srun $FLAG true", "$OLD true", "scontrol requeue 8", "mpirun -H old true"])
def test_a_script_that_goes_on_without_what_it_asked_for_does_not_succeed(line, tmp_path):
    script = f"FLAG=--task-prolog=x OLD=aprun\n{line}\necho went on"
    result = run(steps.local(script, scheduler="pbs", output="out"))
    assert result.returncode == 1 and "went on\n" in result.stdout
    assert "exited 0, but went on without" in (tmp_path / "out").read_text()
    assert "CommandFailed" in result.stderr.splitlines()[-1]


def test_pbs_own_nodefile_bounds_mpirun_and_ncpus_is_the_thread_count():
    script = "mpirun -machinefile $PBS_NODEFILE hostname | sort | xargs; echo $NCPUS"
    assert run(steps.local(script, scheduler="pbs", slots=1, threads=3)).stdout == "job-0 job-1\n3\n"
    assert run(steps.local(script, scheduler="pbs", ntasks=3)).stdout == "job-0 job-0 job-1\n2\n"


def test_sigterm_gives_tasks_their_time_and_keeps_their_last_lines(tmp_path):
    # No task can finish until all have been told, and the first to finish dies of the signal.
    task = """trap 'touch told-$SLURM_PROCID; until [ $(ls told-* | wc -l) = 4 ]; do sleep 0.05; done
  echo saved $(hostname); trap - TERM; kill $$' TERM; echo up; while :; do sleep 0.1; done 2>/dev/null"""
    (tmp_path / "task").write_text(task)
    with machine.start(steps.local("srun sh task | cat\necho went on\n", output="out")) as client:
        machine.read_until(client, "up", 4)
        client.send_signal(signal.SIGTERM)
        client.communicate(timeout=120)
    said = (tmp_path / "out").read_text()
    assert (said.count("saved job-0"), said.count("saved job-1"), "went on" in said) == (2, 2, False)


def test_the_time_limit_warns_first_and_fails_a_script_that_exits_0(tmp_path):
    script = "#!/bin/sh\ntrap 'echo warned' USR1; trap 'echo ended; exit 0' TERM; sleep 987 & wait; sleep 987"
    warning = {"signal": signal.SIGUSR1, "signal_seconds": 2, "signal_script": True}
    result = run(steps.local(script, nodes=1, output="out", time_limit=5, **warning))
    assert result.returncode == 124
    assert "TimeLimit" in result.stderr and "time limit of 00:00:05" in result.stderr
    said = (tmp_path / "out").read_text()
    assert said.index("warned") < said.index("CANCELLED DUE TO TIME LIMIT") < said.index("ended")
