"""What #SBATCH and #PBS lines and sbatch's flags make of a job."""

import re

import pytest

from mpibootstrap.batch import slurm as slurm_options
from mpibootstrap.protocol import slurm_syntax
from tests.support.commands import REPO
from tests.support.submitting import EXAMPLES, SITE, dry_run, pbs, slurm


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("script", "size"),
    [
        ("mpirun ./a.out", (1, 1, 1, "1")),
        (slurm("-N2"), (2, 2, 1, "1")),
        (slurm("-n 6"), (1, 6, 6, "6")),
        (slurm("--nodes 2 --ntasks=5 -c 2"), (2, 5, 3, "6")),
        (slurm("--ntasks=10", "--tasks-per-node=4"), (3, 10, 4, "4")),
        (slurm("-N 2-8 -n 12 --ntasks-per-node 4"), (3, 12, 4, "4")),
        (slurm("-N 1-15:4 -n 12 --ntasks-per-node 4"), (5, 12, 3, "3")),
        (slurm("-N 4 -n 2"), (2, 2, 1, "1")),
        (slurm("-w gpu[01-03,07],big1,gpu02"), (5, 5, 1, "1")),
        (slurm("-w a[1-4]", "-N 2"), (2, 2, 1, "1")),
        (slurm("-n 4 -c 2 --mem-per-cpu=1500"), (1, 4, 4, "8", "12000Mi")),
        (slurm("--mem=2GB --tmp=1T"), (1, 1, 1, "1", "2048Mi", "1048576Mi")),
        (slurm("--mem=0"), (1, 1, 1, "1")),
        (slurm("-n 8 -O"), (1, 8, 8, "1")),
        (slurm("-N 2 --sockets-per-node=2 --ntasks-per-socket=3"), (2, 4, 2, "2")),
        (slurm("-N 2 --sockets-per-node=2 --cores-per-socket=8"), (2, 32, 16, "16")),
        (slurm("-B 2:*:2"), (1, 4, 4, "4")),
        (slurm("-N 2 -n 2 -B 2:8 --threads-per-core=1"), (2, 2, 1, "1")),
        (slurm("--cores-per-socket=8"), (1, 1, 1, "1")),
        (slurm("-N 2-4 -B 2:8"), (2, 2, 1, "1")),
        (slurm("--gres=gpu"), (1, 1, 1, "1", "1")),
        (slurm("--gres=gpu:v100,tmp:10G"), (1, 1, 1, "1", "1")),
        (slurm("-N 2 --gres=gpu:a100:4 --cpus-per-gpu=3 --mem-per-gpu=1G"), (2, 24, 12, "12", "4096Mi", "4")),
        (slurm("-N 2 -G 8 --gpus-per-task=1"), (2, 8, 4, "4", "4")),
        (slurm("-G 8 --gpus-per-task=1 --ntasks-per-node=4"), (2, 8, 4, "4", "4")),
        (slurm("-n 8 --gres=gpu:4 --gpus-per-task=1"), (2, 8, 4, "4", "4")),
        (slurm("-N 2 --gres=gpu:4 --gpus-per-task=2"), (2, 4, 2, "2", "4")),
        (slurm("-N 2 --gpus-per-node=2 --ntasks-per-gpu=3"), (2, 12, 6, "6", "2")),
        (slurm("-n 2 --tres-per-task=cpu=3,gres/gpu=2"), (1, 2, 2, "6", "4")),
        (pbs("-l select=3:ncpus=8:mpiprocs=4:mem=2gb:ngpus=1"), (3, 12, 4, "8", "2048Mi", "1")),
        (pbs("-lselect=ncpus=4+2:ncpus=4"), (3, 3, 1, "4")),
        (pbs("-l nodes=2:ppn=4:ib:gpus=2,mem=3gb"), (2, 8, 4, "4", "1536Mi", "2")),
        (pbs("-l nodes=n01:ppn=2+n02:ppn=2, pmem=1000mb"), (2, 4, 2, "2", "2000Mi")),
        (pbs("-l procs=6"), (1, 6, 6, "6")),
        (pbs("-l mppwidth=8,mppnppn=4"), (2, 8, 4, "4")),
        ("#PBS -l select=2:\\\nncpus=3\n  #PBS -l mem=1gw\ntrue", (2, 2, 1, "3", "4096Mi")),
    ],
)
def test_the_size(script, size):
    assert dry_run(script).size == size


@pytest.mark.parametrize(
    ("script", "seconds"),
    [
        *(
            (slurm(f"-t {text}"), seconds)
            for text, seconds in {
                "90": 5400,
                "20:00": 1200,
                "0:05": 60,
                "1:30:00": 5400,
                "2-3": 183600,
                "1-0:30": 88200,
                "1-00:00:01": 86460,
                "0": None,
                "UNLIMITED": None,
            }.items()
        ),
        (pbs("-l walltime=90"), 90),
        (pbs("-l walltime=20:00"), 1200),
        (pbs("-l walltime=1:02:00:05"), 93605),
    ],
)
def test_the_time_limit_is_the_pods_to_enforce(script, seconds):
    result = dry_run(script)
    assert result.told.time_limit == seconds
    assert "runPolicy" not in result.manifest["spec"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (slurm("--array=10-1"), "runs backwards"),
        (slurm("--array=0-999999999"), "10,000 tasks"),
        (slurm("--array=1-4%x"), "after %"),
        (slurm("-d afterburstbuffer:12"), "the kinds are"),
        (slurm("hetjob"), "heterogeneous"),
        (slurm("--begin=soon"), "now+1hour"),
        (slurm("--nodez=2"), "Is --nodes meant?"),
        (slurm("--ntasks-per=2"), "no such option"),
        (slurm("--nodes = 2"), "a number from 1"),
        (slurm("--nodes=$N"), "cannot use variables"),
        (slurm("--nodes=10001"), "10,000"),
        (slurm("-n 5000"), "Give more --nodes"),
        (slurm("-B 100:100"), "Give more --nodes"),
        (slurm("-N"), "a number from 1"),
        (slurm("\u2013N 2"), "U+2013"),
        (slurm("-N\xa02"), "U+00A0"),
        (slurm("-J 'my job"), "never closed"),
        (slurm("-J my job"), "Quote a value"),
        (slurm("--mem=1.5G"), "whole number"),
        (slurm("-t 1h"), "H:M:S"),
        (slurm("-n 9 -N 2 --ntasks-per-node=4"), "only 8 tasks fit"),
        (slurm("--gres=gpu:a:1,gpu:b:1"), "one type"),
        (slurm("--gres=fpga:1,gpu:1"), "only gpu is known"),
        (slurm("--gres=gpu:2 -n 2 --ntasks-per-gpu=2"), "it makes 4 tasks"),
        (slurm("--gpu-bind=nearest"), "map_gpu:LIST"),
        (slurm("--input=/elsewhere/in.dat"), "outside the submit folder"),
        (slurm("-w n[1-999999999]"), "names more than"),
        (slurm("-w n[1-10001]"), "more than 10,000"),
        (slurm("-w $NODES"), "cannot use variables"),
        (slurm("-D /scratch/me"), "outside the submit folder"),
        (slurm("-D missing"), "no such folder"),
        (slurm("-o ."), "it is a folder"),
        (slurm("--container-image=/images/a.sqsh"), "registry"),
        (pbs("-J 1-4:0"), "give indexes"),
        (pbs("-W depend=beforeok:1"), "the kinds are"),
        (pbs("-I"), "alloc"),
        (pbs("-l select=1:ncpus=1+4:ncpus=8"), "alike"),
        (pbs("-l mem=4"), "only 4 bytes"),
        ("#!/bin/sh\n#BSUB -n 4\ntrue", "--ntasks"),
    ],
)
def test_what_would_change_the_result_is_refused_with_its_line(script, words):
    result = dry_run(script, image="")
    assert (result.code, result.manifest) == (1, None)
    assert any(each.startswith("2: ") and words in each for each in result.reported("refused")), result.stderr


def test_lines_that_the_scheduler_would_not_read_are_reported_and_change_nothing():
    script = """#!/bin/bash

# SBATCH -N 9
##SBATCH -N 9
#SBATCH --job "my \\"big\\" #1 job" -N3#comment
 #SBATCH -N 9
#SBATCH --mail-user=me@example.com --nice --qos high   # -N 9
#PBS -l nodes=9
true
#SBATCH -N 9
"""
    result = dry_run(script)
    assert (result.size[0], result.told.job_name, result.told.script) == (3, 'my "big" #1 job', script)
    assert [each.split(":")[0] for each in result.reported("ignored")] == ["6", "7", "7", "7", "8", "10"]
    assert "on line 9" in result.reported("ignored")[-1]


def test_flags_override_directives_and_mend_refused_ones():
    script = slurm("-N 8", "--time=<limit>", "--mem-per-cpu=1G", "--gres=gpu:8", "-d singleton", "-J a")
    flags = ["-N2", "-n", "4", "-t5", "--mem=3G", "--gpus=0", "--dependency=", "-J", "b", "--mail-type=END"]
    result = dry_run(script, *flags, "--no-requeue", "-H", "--namespace", "team", arguments=["-N", "$(X)"])
    assert result.size == (2, 4, 2, "2", "3072Mi")
    assert (result.told.time_limit, result.told.job_name) == (300, "b")
    assert len(result.reported("ignored")) == 6
    assert result.container["command"] == ["mpibootstrap-batch", "-N", "$$(X)"]
    assert result.manifest["spec"]["runPolicy"] == {"suspend": True, "disruptionLimit": 0}
    assert result.manifest["metadata"]["namespace"] == "team"


@pytest.mark.parametrize(
    ("script", "output", "error"),
    [
        (slurm(), "slurm-%j.out", ""),
        (slurm("-o %x.out -e logs/%j.err"), "%x.out", "logs/%j.err"),
        (slurm("-o /scratch/me/%j.out -e /dev/null"), "%j.out", "/dev/null"),
        (slurm("-o /data/%j.out -e ~/%j.err"), "/data/%j.out", "%j.err"),
        (pbs("-N a"), "%x.o%j", "%x.e%j"),
        (pbs("-j oe -o login1:logs/ -e unused"), "logs/%x.o%j", ""),
        (pbs("-j eo -e 100%.${PBS_JOBID}"), "100%%.%j", ""),
        (pbs("-j oe -o none"), "none", ""),
        (pbs("-o logs"), "logs/%x.o%j", "%x.e%j"),
        (pbs("-d logs -j oe"), "HERE/%x.o%j", ""),
    ],
)
def test_output_and_error(script, output, error, tmp_path):
    (tmp_path / "logs").mkdir()
    told = dry_run(script, "--volume", "data:/data").told
    assert (told.output, told.error) == (output.replace("HERE", told.submit_dir), error)


@pytest.mark.parametrize("script", [pbs("-d run -o out"), slurm("-D run -o /scratch/out")])
def test_the_submit_folders_name_is_no_pattern(script, tmp_path, monkeypatch):
    (tmp_path / "5%noise/run").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "5%noise")
    told = dry_run(script).told
    assert slurm_syntax.file_name(told.output, {"n": 0}) == f"{told.submit_dir}/out"


def test_the_rest_of_what_the_script_is_told(tmp_path):
    (tmp_path / "run").mkdir()
    told = dry_run(slurm("-D run -t 10 --signal=B:SIGUSR1@90 --open-mode=append -A lab -p big")).told
    assert (told.workdir, told.account, told.partition) == (f"{told.submit_dir}/run", "lab", "big")
    assert (told.signal, told.signal_seconds, told.signal_script, told.append) == (10, 90, True, True)
    handed_down = dry_run(slurm("-n 2 --gpus-per-task=a100:1 --mem-per-cpu=1G -m cyclic:block -O")).variables
    assert handed_down == {
        "SLURM_GPUS_PER_TASK": "a100:1",
        "SLURM_MEM_PER_CPU": "1024",
        "SLURM_DISTRIBUTION": "cyclic",
        "SLURM_OVERCOMMIT": "1",
    }
    result = dry_run("#PBS -S /bin/zsh@mars -F 'a \"b c\"' -l select=1:ncpus=8:ompthreads=2\ntrue")
    assert result.told.script.startswith("#!/bin/zsh\n#PBS")
    assert (result.container["command"][1:], result.variables) == (["a", "b c"], {"OMP_NUM_THREADS": "2"})
    assert result.told.threads == 2


@pytest.mark.parametrize(("size", "kind"), [("-N 2", "required"), ("-N 2 -n 8", "preferred")])
def test_exclusive_with_no_site_file_keeps_pods_apart_and_sets_no_cpu_limit(size, kind):
    result = dry_run(slurm(f"{size} --exclusive"))
    assert result.told.whole_node and "cpu" not in result.container["resources"]["limits"]
    rules = result.manifest["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"]
    assert [*rules] == [f"{kind}DuringSchedulingIgnoredDuringExecution"]


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("My_Job.v2", "my-job-v2"),
        ("3d", "job-3d"),
        ("Müller", "muller"),
        ("计算", "job"),
        ("a" * 99, "a" * 38),
    ],
)
def test_any_job_name_becomes_one_that_kubernetes_takes(name, stem):
    result = dry_run(slurm(f"-J {name}"))
    assert (result.manifest["metadata"]["name"], result.told.job_name) == (
        f"{stem}-{result.told.job_id}",
        name,
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_how_a_script_was_saved_changes_nothing(save):
    text = (EXAMPLES / "pi/job.sh").read_text()
    assert dry_run(save(text)).told._replace(job_id=0) == dry_run(text).told._replace(job_id=0)


def test_bytes_that_are_not_utf8_stay_and_what_is_no_script_is_refused():
    assert dry_run(b"echo caf\xe9\n").told.script.encode(errors="surrogateescape") == b"echo caf\xe9\n"
    for data, words in (
        (b" \n", "is empty"),
        (b"\x7fELF\0", "--wrap"),
        (b"#" * (5 << 20), "4 MiB"),
        (b"#SBATCH -N1\n" * 1001, "line 1001"),
    ):
        result = dry_run(data)
        assert result.code == 1 and words in result.stderr


def test_the_guide_shows_real_examples_and_real_options():
    guide = (REPO / "docs/batch.md").read_text()
    assert re.search(r"(?s)```bash\n(.*?)```", guide)[1] == (EXAMPLES / "pi/job.sh").read_text()
    for line in dry_run((EXAMPLES / "pi/job.sh").read_text()).stderr.splitlines()[:5]:
        assert line in guide
    table = guide.partition("## Directives")[2].partition("\n## ")[0]
    named = {
        name for row in re.findall(r"(?m)^\| (.*?) \|", table) for name in re.findall(r"--([\w-]+)", row)
    }
    assert len(named) > 20 and named <= set(slurm_options.NAMES)
    with open(SITE) as file:
        assert f"```yaml\n{file.read()}```" in (REPO / "docs/site-file.md").read_text()


@pytest.mark.parametrize("directive", ["-m cyclic", "-m arbitrary"])
def test_a_flag_brings_back_the_default_distribution(directive):
    assert dry_run(slurm(directive), "-m", "block:cyclic").variables == {"SLURM_DISTRIBUTION": "block"}


def test_a_dry_run_of_an_array_needs_no_cluster():
    result = dry_run(slurm("--array=1-4%2"))
    assert result.code == 0, result.stderr
    assert result.manifest["spec"]["array"] == {"indexes": "1-4", "parallelism": 2}
    assert result.manifest["spec"]["files"]["workspace"] == "mpibootstrap-workspace"
    assert "no cluster answers, so the workspace and your folder on it are examples" in result.stderr


def test_that_dry_run_knows_the_jobs_volumes():
    result = dry_run(slurm("--array=1-4", "--input=/data/in"), "--volume", "data:/data")
    assert (result.code, result.reported("refused")) == (0, []), result.stderr
    assert result.told.input == "/data/in"
