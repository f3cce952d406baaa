"""Seeded properties of the directive parser. A failure names its seed."""

import random
import string

import pytest

from mpibootstrap.batch import exports, job, lint, paths, reading, report, script, site, sizing, slurm
from mpibootstrap.batch.request import IGNORED, MAPPED, REFUSED, WARNING
from mpibootstrap.client import sitefile
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds import paralleljob
from mpibootstrap.protocol import batch
from tests.support.submitting import EXAMPLES

SEEDS = range(400)
SITE = sitefile.parse((EXAMPLES / "site.yaml").read_bytes())
FOLDER = paths.Folder("/home/me/run", "/workdir", ["/data"], False, "/home/me/run".__eq__, lambda path: None)
LETTER_OF = {name: letter for letter, name in slurm.LETTERS.items()}
NAME_CHARACTERS = string.ascii_letters + string.digits + " #'\"\\$%=,:-_é{}"


def submit(data, known=None, flags=()):
    """Every pure step of sbatch. The manifest is None if anything is refused."""
    text = script.read(data)
    request = reading.read(text, flags)
    partition = site.choose(request, known)
    size = sizing.of(request, partition)
    submission = job.Submission(text, "job.sh", 12345678, "me", "laptop")
    manifest = job.outline(request, submission, partition, size, "image", [], exports.of(request, text, {}))
    job.complete(manifest, request, submission, partition, size, FOLDER)
    request.entries += lint.of(text, FOLDER, size.tasks)
    return request, size, None if request.refused else manifest


def told(manifest):
    return batch.decode(manifest["spec"]["template"]["spec"]["containers"][0]["env"][-1]["value"])


def quoted(rng, value):
    escaped = "".join(f"\\{each}" if each in " #'\"\\" else each for each in value)
    quote = rng.choice("'\"")
    return rng.choice([escaped, quote + value.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote])


def spelt(rng, name, value):
    value = quoted(rng, str(value))
    forms = [f"--{name}={value}", f"--{name} {value}", f"--{name}\t {value}"]
    if name in LETTER_OF:
        forms += [f"-{LETTER_OF[name]} {value}", f"-{LETTER_OF[name]}{value}"]
    return rng.choice(forms)


def saved(rng, prefix, options):
    """In any order, several to a line, among comments, as any editor saves it."""
    options, lines = rng.sample(options, len(options)), rng.choice([["#!/bin/bash"], []])
    while options:
        count = rng.randint(1, 3)
        lines += rng.choice([[], [""], [f"#{prefix} -N 99"], ["  # it's a comment"], [" \t"]])
        comment = rng.choice(["", "  ", " # it's -N 99"])
        lines.append(prefix + rng.choice([" ", "\t", "   "]) + " ".join(options[:count]) + comment)
        del options[:count]
    end = rng.choice(["\n", "\r\n"])
    text = end.join([*lines, "mpirun ./a.out", f"{prefix} -N 99"]) + rng.choice(["", end])
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_every_spelling_of_a_slurm_job_gives_that_job():
    for seed in SEEDS:
        rng = random.Random(seed)
        nodes, each, cpus, gib, gpus = (rng.randint(1, 9) for _ in range(5))
        name = "".join(rng.choices(NAME_CHARACTERS, k=rng.randint(1, 60)))
        minutes = rng.randint(1, 9999)
        hours, rest = divmod(minutes, 60)
        times = [minutes, f"{minutes}:00", f"{hours}:{rest:02}:00", f"{hours // 24}-{hours % 24}:{rest}"]
        counts = [("nodes", nodes), ("ntasks", nodes * each), ("ntasks-per-node", each)]
        per_cpu = gib * 1024
        options = [
            *rng.sample(counts, rng.randint(2, 3)),
            ("cpus-per-task", cpus),
            ("job-name", name),
            ("time", rng.choice(times)),
            rng.choice([("mem-per-cpu", f"{gib}g"), ("mem", f"{per_cpu * each * cpus * 1024}K")]),
            rng.choice([("gres", f"gpu:{gpus}"), ("gpus-per-node", gpus), ("gpus", gpus * nodes)]),
        ]
        _, size, manifest = submit(saved(rng, "#SBATCH", [spelt(rng, *option) for option in options]))
        assert size[:6] == (nodes, nodes * each, each, each * cpus, per_cpu * each * cpus, gpus), seed
        assert (told(manifest).job_name, told(manifest).time_limit) == (name, minutes * 60), seed
        assert "\r" not in told(manifest).script and told(manifest).script[0] in "# \n", seed
        assert paralleljob.to_spec(manifest).name.endswith("-12345678"), seed
        # The same, from the command line, over directives that say something else.
        other = "".join(f"#SBATCH --{key}=77\n" for key, _ in options).encode() + b"true"
        assert submit(other, flags=[(key, str(value)) for key, value in options])[1] == size, seed


def test_pbs_pro_and_torque_say_the_same_job():
    for seed in SEEDS:
        rng = random.Random(seed)
        nodes, each, gib, seconds = (
            rng.randint(2, 9),
            rng.randint(1, 9),
            rng.randint(1, 9),
            rng.randint(1, 99999),
        )
        chunk = ":".join(rng.sample([f"ncpus={each}", f"mpiprocs={each}", f"mem={gib * each}GB"], 3))
        first = rng.randint(1, nodes - 1)
        size = rng.choice(
            [
                f"select={nodes}:{chunk}",
                f"select={first}:{chunk}+{nodes - first}:{chunk}",
                f"nodes={nodes}:ppn={each},pmem={gib * 1024}mb",
                f"mem={gib * each * nodes}gb,nodes=" + "+".join(f"n{i}:ppn={each}" for i in range(nodes)),
            ]
        )
        time = rng.choice([seconds, f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"])
        options = rng.choice([[f"-l {size}", f"-lwalltime={time}"], [f'-l "walltime={time},{size}"']])
        _, found, manifest = submit(saved(rng, "#PBS", [*options, "-V", "-m abe"]))
        assert found[:5] == (nodes, nodes * each, each, each, gib * each * 1024), seed
        assert told(manifest).time_limit == seconds, seed


VALUES = [
    "1",
    "2",
    "3",
    "8",
    "0",
    "",
    "-1",
    "2-4",
    "gpu:2",
    "a100:1",
    "4G",
    "n[1-3]",
    "ALL",
    "{0}",
    "/x",
    "gpu",
]
RESOURCES = ["select", "nodes", "mem", "pmem", "ncpus", "procs", "ngpus", "walltime", "place", "x", ""]
CHUNKS = ["", ":ppn=2", ":ncpus=4", ":mpiprocs=0", ":ngpus=1:gpu_type=a100", "+2", ":mem=1gb", ":", "+"]
SIZES = [name for name in slurm.NAMES if any(word in name for word in ("node", "task", "pu", "mem", "excl"))]


def any_directive(rng, prefix):
    value = rng.choice(VALUES[:4] if rng.random() < 0.8 else VALUES)
    if prefix == "#SBATCH":
        name = rng.choice(SIZES if rng.random() < 0.7 else slurm.NAMES)
        return f"--{name}" if name in slurm.SWITCHES else f"--{name}={value}"
    if rng.random() < 0.7:
        return f"-l {rng.choice(RESOURCES)}={value}{rng.choice(CHUNKS)}"
    return f"-{rng.choice(string.ascii_letters)} {value}"


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 1)] = bytes([rng.choice(b"\\'\"#=,:+-[] \t\r\xff\xb2$%{<(;")])
    return bytes(data)


@pytest.mark.parametrize("prefix", ["#SBATCH", "#PBS"])
def test_any_directives_give_a_valid_job_or_a_refusal_and_none_goes_unreported(prefix):
    accepted = 0
    for seed in range(1500):
        rng = random.Random(seed)
        lines = [f"{prefix} {any_directive(rng, prefix)}\n" for _ in range(rng.randint(1, 5))]
        data = "".join([*lines, "mpirun -np 2 -H localhost ./a.out </dev/null\n"]).encode()
        whole = seed % 3 > 0
        try:
            request, size, manifest = submit(data if whole else damaged(rng, data), rng.choice([None, SITE]))
        except InvalidJob:
            assert not whole, seed
            continue
        assert {entry.verdict for entry in request.entries} <= {MAPPED, IGNORED, REFUSED, WARNING}, seed
        assert all(entry.line > 0 and entry.why for entry in request.entries), seed
        shown = {int(line.split(":")[1]) for line in report.lines(request.entries, "job.sh")}
        assert not whole or shown >= set(range(1, len(lines) + 1)), seed
        if manifest:
            accepted += 1
            assert paralleljob.to_spec(manifest).roles[0].count == size.nodes, seed
            assert size.nodes <= size.tasks <= size.nodes * size.slots < size.tasks + size.nodes, seed
            assert size.tasks == request.get("ntasks", size.tasks), seed
            assert size.slots <= request.get("ntasks-per-node", size.slots), seed
            assert size.cpus >= size.slots * request.get("cpus-per-task", 1) or request.has("overcommit"), (
                seed
            )
    assert accepted > 150
