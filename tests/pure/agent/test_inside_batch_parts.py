"""srun's flags and placement, Slurm's notations, and the formats of batch jobs."""

import random
from types import SimpleNamespace

import pytest

from mpibootstrap.agent.batch import node_setup, scontrol, shells, variables
from mpibootstrap.agent.batch.allocation import Allocation, Node
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.srun import flags, launch_commands, multi_prog, placement
from mpibootstrap.agent.srun.placement import Share
from mpibootstrap.protocol import batch, frames, slurm_syntax

NODES = [Node(f"j-{at}", f"j-{at}.j", f"10.0.0.{at}", tasks, 4) for at, tasks in enumerate((2, 2, 1))]


def request(line, **given):
    return flags.request(*flags.split(line.split()), given)


def test_flags_in_every_spelling_and_the_commands_own_stay_its():
    found = request(
        "-lun4 -N 1-2 --cpu_bind=cores --tasks-per-node 2 --cpus-per-t=3 -K -t5 --mpi pmix prog -n 9"
    )
    assert found == flags.Request(["prog", "-n", "9"], 4, (1, 2), 2, 3)._replace(
        label=True,
        unbuffered=True,
        kill_on_bad_exit=True,
        time_limit=300,
        mpi="pmix",
        required=[],
        excluded=[],
    )
    assert not request("-K0 x", SLURM_KILL_BAD_EXIT="1").kill_on_bad_exit
    assert request("--exclusive x", SRUN_CPUS_PER_TASK="2").cpus_per_task == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-n", "needs a value"),
        ("-n 2", "no command"),
        ("-n 0 x", "at least 1"),
        ("-n two x", "whole number"),
        ("-N 3-2 x", "range"),
        ("--ntask 2 x", "could mean"),
        ("--task-prolog=p x", "--task-prolog is not supported"),
        ("-Z x", "-Z is not supported"),
        ("-n2 --pty ./a.out", "only one task"),
        ("-m plane=2 x", "block or cyclic"),
        ("-n1 a : -n2 b", "several parts"),
        ("-w a[1-999999999] x", "more than"),
        ("-w a[1 x", "not a host list"),
        ("--export=A=1,2 x", "Quote a value"),
    ],
)
def test_a_flag_that_cannot_be_obeyed_is_refused(line, message):
    with pytest.raises(ValueError, match=message):
        request(line)


@pytest.mark.parametrize(
    ("line", "busy", "counts"),
    [
        ("x", (0, 0, 0), [2, 2, 1]),
        ("x", (0, 4, 0), None),
        ("-n 7 x", (0, 0, 0), [3, 2, 2]),
        ("-n 13 x", (0, 0, 0), None),
        ("-n 13 -O x", (0, 0, 0), [5, 4, 4]),
        ("--ntasks-per-node 1 x", (0, 0, 0), [1, 1, 1]),
        ("-n 4 --ntasks-per-node 2 x", (0, 0, 0), [2, 2, 0]),
        ("-N 2 x", (0, 0, 0), [2, 2, 0]),
        ("-N 4 x", (0, 0, 0), None),
        ("-N 3 -n 1 x", (1, 0, 0), [0, 1, 0]),
        ("-N 1 -n 4 x", (1, 1, 1), None),
        ("-n 1 -w 10.0.0.2 x", (0, 0, 3), [0, 0, 1]),
        ("-N 2 -n 2 -w j-2 x", (0, 0, 0), [1, 0, 1]),
        ("-N 1 -n 1 -w j-[1-2] x", (0, 0, 0), [0, 1, 0]),
        ("-x j-0 x", (0, 0, 0), [0, 2, 1]),
        ("-n 1 -x 10.0.0.0 x", (0, 0, 0), [0, 1, 0]),
        ("-n 9999999 -O x", (0, 0, 0), None),
        ("-r 2 -n 2 x", (0, 0, 0), [0, 0, 2]),
    ],
)
def test_placement(line, busy, counts):
    assert placement.place(request(line), NODES, busy, 1, (0, 0, 0)) == counts


def test_a_step_waits_for_gpus_unless_it_overlaps_and_then_takes_the_least_used():
    def gpus(line, *busy):
        found = placement.shares(request(line), NODES, [Share(0, 0, each) for each in busy], 1, 2)
        return found and [each.gpus for each in found]

    assert gpus("-n1 -G1 x", [0, 1], [0], [0, 1]) == [[], [1], []]
    assert gpus("-n1 -G2 x", [0, 1], [0], [1]) is None
    assert gpus("-n1 -G1 --overlap x", [0, 1, 0], [], []) == [[1], [], []]
    assert gpus("-n3 --gpus-per-task=1 x", [0, 1], [], [0]) == [[], [0, 1], [1]]
    assert gpus("--gres=gpu:a100 x", [], [0], [1]) == [[0], [1], [0]]
    assert gpus("x", [0, 1], [], []) == [None] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0-2 a", "outside the step's tasks"),
        ("0 a\n0-1 b", "two commands"),
        ("0,1", "not tasks and a command"),
        ("* 'a", "not tasks"),
    ],
)
def test_a_fault_in_a_file_of_commands_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        multi_prog.commands(text, 2, [])


def test_a_node_cannot_be_both_wanted_and_excluded():
    with pytest.raises(ValueError, match="j-1 is in both"):
        placement.place(request("-w j-1 -x j-[0-1] x"), NODES, (0, 0, 0), 1, (0, 0, 0))


def test_ranks_go_in_blocks_or_in_turn():
    assert placement.ranks([2, 2, 1], cyclic=False) == [[0, 1], [2, 3], [4]]
    assert placement.ranks([2, 2, 1], cyclic=True) == [[0, 3], [1, 4], [2]]


def test_host_lists_survive_a_round_trip():
    assert (
        slurm_syntax.compress(["j-8", "j-9", "j-10", "j-12", "x", "n01", "n02"]) == "j-[8-10,12],x,n[01-02]"
    )
    assert slurm_syntax.expand("r[1-2]n[08-09],x") == ["r1n08", "r1n09", "r2n08", "r2n09", "x"]
    rng = random.Random(7)
    for _ in range(300):
        prefixes = rng.choices(["a", "a-1-", "b0"], k=rng.randrange(1, 12))
        names = [f"{prefix}{rng.randrange(12):0{rng.randrange(3)}d}" for prefix in prefixes]
        assert slurm_syntax.expand(slurm_syntax.compress(names)) == names


def test_times_counts_and_file_names():
    times = {"5": 300, "20:00": 1200, "1:00:05": 3605, "1-2": 93600, "1-0:1": 86460, "0": None}
    assert {text: slurm_syntax.seconds(text) for text in times} == times
    assert [request(f"-t {text} x").time_limit for text in ("0:05", "1:01", "-1")] == [60, 120, None]
    assert (slurm_syntax.clock(93605), slurm_syntax.counts([2, 2, 2, 1])) == ("1-02:00:05", "2(x3),1")
    assert slurm_syntax.file_name("%x-%4j-%%j-%q%", {"x": "%j", "j": 7}) == "%j-0007-%j-%q%"
    assert slurm_syntax.file_name("a\\%j", {"j": 7}) == "a%j"


def test_the_first_line_names_the_interpreter():
    lines = {
        "#! /bin/bash -l -e # note": ["/bin/bash", "-l", "-e"],
        "#!/usr/bin/env -S python3 -u": ["python3", "-u"],
    }
    for line, words in {**lines, "#SBATCH -n 1": ["default"], "#!": ["default"]}.items():
        assert shells.interpreter(f"{line}\necho\n", "default") == words


def test_what_a_task_is_given():
    assert not launch_commands.needs_mpirun(
        ["/opt/bin/python3", "-u", "-m", "torch.distributed.run", "x"], ""
    )
    assert launch_commands.needs_mpirun(["raytracer"], "")
    assert variables.of_gpus([0, 1], [1], {"CUDA_VISIBLE_DEVICES": "3,5"})["CUDA_VISIBLE_DEVICES"] == "5"
    now = {"A": "1", "B": "2", "SLURM_X": "3"}
    found = flags.exported(request("--export=A,C='4,5' x").export, now, {"PATH": "/"})
    assert found == {"PATH": "/", "SLURM_X": "3", "A": "1", "C": "4,5"}
    assert flags.exported(request("--export=all,B=,D= x").export, now, {}) == {**now, "D": ""}


def test_a_batch_job_of_any_size_is_safe_from_the_kubelet_or_is_refused():
    for script in ("echo $(HOME) $$ é\n", "echo $(HOME)\n" * 50_000):
        text = batch.encode(batch.Batch(script, time_limit=5))
        assert "$" not in text and batch.decode(text) == batch.Batch(script, time_limit=5)
    with pytest.raises(ValueError, match="limit is 120000"):
        batch.encode(batch.Batch(random.Random(1).randbytes(200_000).hex()))
    with pytest.raises(ValueError, match="format 2"):
        batch.decode('{"version": 2}')


def test_frames_arrive_whole_however_they_are_cut():
    sent = [(frames.OUTPUT, b"abc"), (frames.INPUT, b""), (99, bytes(300))]
    unpacker = frames.Unpacker()
    stream = b"".join(frames.pack(*each) for each in sent)
    assert [each for byte in stream for each in unpacker.feed(bytes([byte]))] == sent


def test_scontrol_gives_addresses_where_a_name_leads_elsewhere(capsys):
    def shown(address):
        job = Allocation(
            batch.Batch(), [Node("localhost", "localhost", address, 1, 1)], "localhost", address, 30
        )
        return scontrol._usable(["localhost", "other"], job, 0), "addresses" in capsys.readouterr().err

    assert shown("127.0.0.1") == (["localhost", "other"], False)
    assert shown("127.0.0.9") == (["127.0.0.9", "other"], True)


@pytest.mark.parametrize("scheduler", ["slurm", "pbs"])
@pytest.mark.parametrize(("own", "expected"), [({}, "/tmp"), ({"TMPDIR": "/fast"}, "/fast")])
def test_a_script_always_has_a_tmpdir(scheduler, own, expected, tmp_path):
    for name in ("bin", "private"):
        (tmp_path / name).mkdir()
    given = {"PATH": "/bin", batch.VARIABLE: batch.encode(batch.Batch(scheduler=scheduler)), **own}
    settings = SimpleNamespace(index=0, launcher_runs_ranks=True, grace_period=30, service="", attempt=0)
    peers = [SimpleNamespace(member=0, name="j-0", address="127.0.0.1", slots=1)]
    assert node_setup.prepare(RunFolder(str(tmp_path)), settings, peers, [1], given)["TMPDIR"] == expected
