"""On a workspace: what a step of srun costs, and uploads and fetches against tar through kubectl exec."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import rows
from bench.lab import CLI, PLAIN, Lab, now
from bench.rows import Row


@contextlib.contextmanager
def _folder(lab: Lab) -> Iterator[Path]:
    if "workspace" not in lab.run("kubectl", "get", "pvc"):
        lab.run(CLI, "workspace", "create", "--storage-class", "shared")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)
    lab.run("kubectl", "delete", "pjob", "--all", "--cascade=foreground")
    lab.until(lambda pods: not pods, "the pods to go")


def _fill(folder: Path, count: int, size: int) -> None:
    for number in range(count):
        path = folder / str(number // 500) / str(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(size))


def _seconds(lab: Lab, *command: str) -> float:
    began = now()
    lab.run(*command)
    return now() - began


def steps(lab: Lab, repeats: int) -> list[Row]:
    """srun knows that true is no MPI program. For a shell it must start mpirun."""
    runs = 3 * repeats + 1
    loop = f"for n in $(seq {runs}); do time srun $step </dev/null; done"
    line = f"bash -c 'for step in true sh; do {loop}; done' 2>&1"
    times = []
    for count in (10, 20_000):
        with _folder(lab) as folder:
            _fill(folder, count, 100)
            flags = ["--image", PLAIN, "-N2", "--wait", "--wrap", line]
            said = lab.run("env", "-C", str(folder), CLI, "sbatch", *flags)
            times.append([float(each) for each in re.findall(r"real\s+0m([\d.]+)s", said)])
    few, many = times
    return [
        rows.ratio(
            "`srun true` on two nodes: with 20,000 files in the workspace, over 10",
            1.1,
            many[1:runs],
            few[1:runs],
        ),
        rows.ratio("The same for a step that needs `mpirun`", 1.1, many[runs + 1 :], few[runs + 1 :]),
    ]


def transfer(lab: Lab, repeats: int) -> Iterator[Row]:
    """Through an allocation's own pod, so that neither arm starts one."""
    for title, count, size in (("1 GB", 10, 100_000_000), ("50,000 small files", 50_000, 1000)):
        times: dict[str, list[float]] = {each: [] for each in ("Upload", "Fetch", "tar in", "tar out")}
        for _ in range(repeats):
            with _folder(lab) as folder:
                (ours := folder / "ours").mkdir()
                name = lab.run(CLI, "alloc", "--image", PLAIN, "--upload", str(ours)).strip()
                _fill(ours / "in", count, size)
                tar = f"kubectl exec -i {name}-0 -c main -- tar"
                times["Upload"].append(_seconds(lab, CLI, "exec", name, "--", "true"))
                lab.inside(f"{name}-0", "mkdir", "out")
                times["tar in"].append(_seconds(lab, "sh", "-c", f"tar -cC {ours}/in . | {tar} -xC out"))
                times["Fetch"].append(_seconds(lab, CLI, "fetch", name))
                times["tar out"].append(
                    _seconds(lab, "sh", "-c", f"{tar} -c out </dev/null | tar -xC {folder}")
                )
                assert sum(len(names) for _, _, names in os.walk(ours / "out")) == count
                lab.inside(f"{name}-0", "rm", "-r", "in", "out")
        for ours_name, theirs in (("Upload", "tar in"), ("Fetch", "tar out")):
            yield rows.ratio(f"{ours_name} of {title}, over `tar`", 1.3, times[ours_name], times[theirs])
