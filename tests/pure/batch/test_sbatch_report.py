"""What sbatch takes from this machine and from the site file, and what it says of a script's commands."""

import pytest

from mpibootstrap.client.manifest import private_variables
from tests.support.submitting import SITE, dry_run, pbs, slurm


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


READS = 'run $STEPS "$PATH" $HF_TOKEN\n# $DATABASE'
OWN = {
    "STEPS": "$(5)",
    "GRID": "4",
    "DATA_PATH": "/data",
    "HF_TOKEN": "hunter2",
    "DATABASE": "postgres://me:hunter2@db/x",
    "HUB": "hf_" + "hunter2" * 4,
    "CONDA_PREFIX": "/c",
    "https_proxy": "http://p",
    "BASH_FUNC_f%%": "() { :; }",
    "LATIN": "\udce9",
}
PLAIN = {"STEPS": "$$(5)", "GRID": "4", "DATA_PATH": "/data"}


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        (slurm(body=READS), PLAIN),
        (slurm("--export=NONE", body=READS), {}),
        (slurm("--export=STEPS,A=1", "--export=GRID,PATH,B=2", body=READS), {"GRID": "4", "B": "2"}),
        (slurm("--export=ALL,GRID=2", body=READS), PLAIN | {"GRID": "2"}),
        (pbs("-N a", body=READS), {}),
        (pbs("-V", body=READS), PLAIN),
        (pbs("-v \"A='x,y',GRID\"", "-v B=", body=READS), {"A": "x,y", "GRID": "4", "B": ""}),
    ],
)
def test_variables_are_passed_but_for_the_machines_and_secrets(script, passed):
    result = dry_run(script, variables=OWN)
    assert result.variables == passed
    assert "hunter2" not in f"{result.manifest}{result.stderr}"
    for named in ("--export=ALL,HF_TOKEN", ": DATABASE HF_TOKEN HUB\n", "CONDA_PREFIX HOME", ": LATIN\n"):
        assert (named in result.stderr) == ("STEPS" in passed)
    submitted, _, values = private_variables.split(result.manifest)
    assert values == {name: value.replace("$$", "$") for name, value in passed.items()}
    assert "/data" not in str(submitted)


def test_a_secret_that_is_listed_is_never_shown():
    result = dry_run("true", "--export=HF_TOKEN,MY_KEY=hunter3", variables={"HF_TOKEN": "hunter2"})
    assert result.variables == {"HF_TOKEN": None, "MY_KEY": None}
    assert "hunter" not in f"{result.manifest}{result.stderr}" and "not shown" in result.stderr


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "if true; then\n    {}\nfi",
        'echo "it said $({})"',
        "x=`{}`",
        "run() {{ time {} | tee log; }}",
        "for i in 1 2; do A=1 timeout 5m {} & done",
    ],
)
@pytest.mark.parametrize(
    "command",
    [
        "srun -n 2 --task-prolog=p ./a.out",
        "srun -n $N -m plane=2 ./a.out",
        "srun --container-image=x ./a.out",
        "srun -n1 ./a : -n2 ./b",
        "scontrol requeuehold $SLURM_JOB_ID",
        "sbatch next.sh",
        "aprun -n 4 ./a.out",
        "mpirun -H old1,old2 ./a.out",
    ],
)
def test_what_is_not_supported_is_refused_wherever_it_stands(form, command):
    result = dry_run(slurm(body=form.format(command)))
    assert result.code == 1 and len(result.reported("refused")) == 1, result.stderr


@pytest.mark.parametrize(
    ("body", "refused", "warnings"),
    [
        ("case $1 in aprun) echo sbatch ;; esac; tools=(aprun ibrun)", 0, 0),
        ("echo 'then $(sbatch next.sh)\nsbatch last.sh'", 0, 0),
        ("srun $FLAGS ./a.out --pty; srun -n$N --$MORE ./a.out; srun --multi-prog x.conf", 0, 0),
        ("if command -v aprun; then aprun ./a.out; else srun ./a.out; fi", 0, 1),
        ("squeue -j $SLURM_JOB_ID; scontrol show node; sacct", 0, 2),
        ("left=$(squeue -h -j $SLURM_JOB_ID -o %L); scancel $SLURM_JOB_ID", 0, 0),
        ("qos=$(squeue -h -j $SLURM_JOB_ID -o %q); scancel 12", 2, 0),
        ("left=$(squeue -h -o %L); cpus=$(scontrol show node | grep CPU)", 2, 0),
    ],
)
def test_a_command_that_changes_no_result_is_not_refused(body, refused, warnings):
    result = dry_run(slurm(body=body))
    assert (len(result.reported("refused")), len(result.reported("warning"))) == (refused, warnings)


def test_a_line_that_nearly_is_a_directive_gets_a_warning():
    near = ["#sbatch -N 2", "# SBATCH -N 2", "#SBTACH -N 2", "#!SBATCH -N 2", "#pbs -l x", "SBATCH -N 2"]
    meant = ["##SBATCH -N 2", "# sbatch -N 2 job.sh", "#SBATCH -n 1", "# run -x"]
    result = dry_run("\n".join(["#!/bin/bash", *meant, *near, "true"]))
    assert [each.split(": ")[1] for each in result.reported("warning")] == near


def test_what_belongs_to_the_old_cluster_is_pointed_out(tmp_path):
    script = f"""#!/bin/bash
source ~/.bashrc
cd $SCRATCH/run  # not /comment/only
/usr/bin/time ./a.out --in=/scratch/me/in.dat /data/set {tmp_path}/own https://example.com/a/b >/dev/null
OMP_NUM_THREADS=1 mpirun -genv A b \\
    --mca btl tcp -np 64 ./a.out -x -H 5
cat <<END
aprun /in/a/document
END
seff $SLURM_JOB_ID; echo "see /old/docs"
scontrol show hostnames > made; mpirun -hostfile made -machinefile $PBS_NODEFILE -H localhost ./a.out
if [ -n "$OLD" ]; then
    mpirun $FLAGS --host n1,n2 ./a.out
fi
make\xa0all
"""
    result = dry_run(script, "--volume", "data:/data")
    assert result.code == 0
    assert [tuple(each.split(": ")[:2]) for each in result.reported("warning")] == [
        ("2", "~/.bashrc"),
        ("3", "$SCRATCH/run"),
        ("4", "/scratch/me/in.dat"),
        ("5", "mpirun -genv"),
        ("5", "mpirun --mca"),
        ("5", "mpirun -np 64"),
        ("10", "seff"),
        ("13", "mpirun --host n1,n2"),
        ("15", "U+00A0"),
    ]


@pytest.mark.parametrize(
    "flag", ["-H old1:4,old2:4", "--host=old1", "--hostfile hosts", "-machinefile ./hosts"]
)
def test_the_old_clusters_hosts_are_refused_with_what_to_change(flag, tmp_path):
    (tmp_path / "hosts").write_text("# ours\nold1 slots=4\n")
    result = dry_run(f"#!/bin/sh\n/opt/mpi/bin/mpirun -np 1 {flag} ./a.out\nmpirun {flag} ./b.out\n")
    assert result.code == 1
    assert result.reported("refused")[0].startswith("2: ")
    assert "old1 is a host of the old cluster. Remove -" in result.reported("refused")[0]


@pytest.mark.parametrize(
    ("line", "warnings"),
    [
        ("mpirun -np 1 $EXE -f in.dat -n 50", 0),
        ("mpirun --display-allocation ./a.out -H 5", 0),
        ("mpirun $FLAGS --hostfile in.dat ./a.out", 1),
    ],
)
def test_flags_that_may_be_the_programs_are_never_refused(line, warnings, tmp_path):
    (tmp_path / "in.dat").write_text("steps 100\n")
    result = dry_run(line)
    assert (result.code, len(result.reported("warning"))) == (0, warnings), result.stderr


@pytest.mark.parametrize(
    ("script", "size"),
    [
        (slurm("-n 100"), (2, 100, 50, "50", "102400Mi")),
        (slurm("-n 60 --mem-per-cpu=8G"), (2, 60, 30, "30", "245760Mi")),
        (pbs("-l procs=60,pmem=8gb"), (2, 60, 30, "30", "245760Mi")),
        (slurm("-p gpu -n 32 --ntasks-per-gpu=2"), (2, 32, 16, "16", "8")),
        (slurm("-N 2 --exclusive"), (2, 124, 62, "62", "126976Mi")),
        (slurm("-N 2 -c 2 --exclusive", body="mpirun ./a.out"), (2, 62, 31, "62", "126976Mi")),
        (slurm("-p other,gpu --exclusive --mem=0"), (1, 94, 94, "94", "921600Mi", "8")),
        (slurm("-p gpu -G 16"), (2, 2, 1, "1", "8")),
        (slurm("-p gpu -n 16 --gpus-per-task=1"), (2, 16, 8, "8", "8")),
        (pbs("-q gpu@server -l select=2,place=scatter:excl"), (2, 2, 1, "94", "8")),
    ],
)
def test_a_partition_gives_the_size_of_a_node(script, size):
    assert dry_run(script, site=SITE).size == size


def test_a_partition_gives_the_template_the_image_and_the_gpu_types():
    result = dry_run(slurm("-p gpu --gres=gpu:A100:2"), site=SITE, image="")
    pod = result.manifest["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}
    assert (pod["tolerations"][0]["key"], result.container["image"]) == (
        "nvidia.com/gpu",
        "localhost/pytorch:dev",
    )
    assert result.manifest["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "gpu"
    slices = dry_run(slurm("-p gpu --gpus=1g.10gb:1"), site=SITE).container
    assert (slices["image"], slices["resources"]["limits"]["nvidia.com/mig-1g.10gb"]) == ("some-image", "1")
    shared = dry_run(slurm("-p debug -n 4"), site=SITE).container["resources"]
    assert shared == {"requests": {"cpu": "10m"}, "limits": {"cpu": "4"}}


@pytest.mark.parametrize(
    ("directive", "words"),
    [
        ("-p long", "has only cpu, gpu, debug"),
        ("-p gpu --gres=gpu:k80:1", "are a100, 1g.10gb"),
        ("-N 1 -n 63", "63 CPUs, and a node of cpu has 62"),
        ("-B 2:32", "64 CPUs, and a node of cpu has 62"),
        ("--mem=1T", "a node of cpu has 245,760"),
    ],
)
def test_what_the_site_does_not_have_is_refused(directive, words):
    assert words in dry_run(slurm(directive), site=SITE).reported("refused")[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "one YAML mapping"),
        ("partitions: {a: }", "version is required"),
        ("{version: 2, queues: 1}", "reads only 1"),
        ("{version: 1, partitions: {}}", "at least one"),
        ("{version: 1, partitions: {a: }, defaultPartition: b}", "must be one of a"),
        ("{version: 1, partitions: {a: {imgae: x}}}", "Did you mean image?"),
        ("{version: 1, partitions: {a: {memoryPerCpu: 2048}}}", "partitions.a.memoryPerCpu must be a size"),
        ("{version: 1, partitions: {a: {node: {memory: 4GB}}}}", "partitions.a.node.memory must be a size"),
        ("{version: 1, partitions: {a: {template: {spec: {image: x}}}}}", "It belongs in a container"),
        ("{version: 1, partitions: {a: {template: {spec: {containers: 3}}}}}", "must be a list"),
    ],
)
def test_a_fault_in_the_site_file_is_named(text, words, tmp_path):
    (tmp_path / "site.yaml").write_text(text)
    result = dry_run("true", site="site.yaml")
    assert (
        result.code == 1 and result.stderr.startswith("mpibootstrap: site.yaml: ") and words in result.stderr
    )
