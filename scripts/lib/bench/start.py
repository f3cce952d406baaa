"""Submit to first finished collective, with the arms taking turns."""

import contextlib
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import arms, mpi_operator, rows
from bench.lab import Lab
from bench.rows import Row

# arm, pods, dns_cache, kind, seconds, restarts, phases
Run = dict[str, Any]

FLOOR, IMAGE, VOLUME, INJECT = "Floor", "Agent in the image", "Image volume", "Init container"
REPLAY = ("Replay, defaults", "Replay, WaitForWorkersReady")
OPERATOR = ("Operator, defaults", "Operator, WaitForWorkersReady")
ARMS: dict[str, Callable[[Lab, int], arms.Start]] = {
    FLOOR: arms.floor,
    IMAGE: lambda lab, count: arms.ours(lab, count, "Image"),
    # The same default job, on the new containerd and on the old.
    VOLUME: lambda lab, count: arms.ours(lab, count, "Inject"),
    INJECT: lambda lab, count: arms.ours(lab, count, "Inject"),
    OPERATOR[0]: lambda lab, count: arms.operator(lab, count, wait=False),
    OPERATOR[1]: lambda lab, count: arms.operator(lab, count, wait=True),
    REPLAY[0]: lambda lab, count: arms.replayed(lab, count, wait=False),
    REPLAY[1]: lambda lab, count: arms.replayed(lab, count, wait=True),
}
_CACHED_LIMITS = {4: 0.15, 16: 0.25}


def once(lab: Lab, arm: str, count: int) -> Run:
    # The kubelet looks at its containers once a second, and the last run ended on such a look.
    time.sleep(random.random())
    with lab.trial():
        start = ARMS[arm](lab, count)
    rows.say(f"{count} pods, {arm}: {start.seconds:.2f} s, {start.restarts} restarts")
    return {"arm": arm, "pods": count, "dns_cache": lab.dns_cache, "kind": lab.kind, **start._asdict()}


def _rounds(repeats: int, count: int, dns_cache: int) -> int:
    if dns_cache:
        # The operator's defaults wait for the cache in each, and that hardly varies.
        return max(1, repeats - 1)
    # In a short start, the kubelet's second is most of the noise.
    return 2 * repeats + 1 if count <= 4 else repeats


def measure(lab: Lab, sizes: list[int], repeats: int, operator: Path | None, runs: list[Run]) -> list[Row]:
    ours = [INJECT] if lab.kind == "old" else [VOLUME] if lab.dns_cache else [IMAGE, VOLUME]
    others = OPERATOR if operator else REPLAY
    # One cluster is enough to show how close the replay is.
    beside = REPLAY if operator and IMAGE in ours else ()
    chosen = [FLOOR] * (lab.kind == "new") + [*ours, *others, *beside]
    table = []
    with mpi_operator.running(lab, operator) if operator else contextlib.nullcontext():
        # Not counted: the first containers of an image read it from the disk.
        for arm in [*ours, others[1]]:
            once(lab, arm, 2)
        for count in sizes:
            rounds = _rounds(repeats, count, lab.dns_cache)
            first = len(runs)
            runs.extend(once(lab, arm, count) for arm in rows.interleaved(chosen, rounds))
            table += judge(runs[first:])
    return table


def judge(runs: list[Run]) -> list[Row]:
    """For the runs of one size on one cluster."""
    count, cache = runs[0]["pods"], runs[0]["dns_cache"]
    times = {arm: [run["seconds"] for run in runs if run["arm"] == arm] for arm in ARMS}
    other, names = ("operator", OPERATOR) if times[OPERATOR[0]] else ("replay", REPLAY)
    defaults, waiting = (times[name] for name in names)
    better = min(defaults, waiting, key=statistics.median)
    what = f"Start of {count} pods, {f'DNS cached {cache} s' if cache else 'no DNS cache'}"
    if times[INJECT]:
        return [
            rows.ratio(f"{what}: init container, over the {other}'s better arm", 1.1, times[INJECT], better)
        ]
    table = [
        rows.ratio(f"{what}: image volume, over the {other}'s better arm", 0.75, times[VOLUME], better),
        rows.ratio(f"{what}: image volume, over the floor", 1.3, times[VOLUME], times[FLOOR]),
    ]
    if cache:
        title = f"{what}: image volume, over the {other}'s defaults"
        return [*table, rows.ratio(title, _CACHED_LIMITS.get(count), times[VOLUME], defaults)]
    return [
        *table,
        rows.ratio(f"{what}: agent in the image, over the floor", 1.4, times[IMAGE], times[FLOOR]),
    ]


def grouped(runs: list[Run]) -> dict[tuple[int, int, str], list[Run]]:
    groups: dict[tuple[int, int, str], list[Run]] = {}
    # The others' runs on the old containerd serve only the init container's ratio.
    shown = (run for run in runs if run["kind"] == "new" or run["arm"] == INJECT)
    for run in sorted(shown, key=lambda run: (run["dns_cache"], run["pods"], list(ARMS).index(run["arm"]))):
        groups.setdefault((run["dns_cache"], run["pods"], run["arm"]), []).append(run)
    return groups


def phases(group: list[Run]) -> dict[str, float]:
    """Of the median run, or the mean of the middle two, so that they add up to the median."""
    ordered = sorted(group, key=lambda run: run["seconds"])
    middle = ordered[(len(group) - 1) // 2 : len(group) // 2 + 1]
    return {name: statistics.mean(run["phases"][name] for run in middle) for name in group[0]["phases"] or ()}


def summary(runs: list[Run]) -> str:
    if not runs:
        return ""
    titles = ["DNS cache", "Pods", "Arm", "Runs", "Median (range)", "Restarts", *arms.PHASES]
    lines = [f"| {' | '.join(titles)} |", "|---" * len(titles) + "|"]
    for (cache, count, arm), group in grouped(runs).items():
        parts = phases(group)
        cells = [f"{cache} s", count, arm, len(group), rows.told([run["seconds"] for run in group], "s")]
        cells.append(sum(run["restarts"] for run in group))
        cells += [f"{parts[name]:.2f}" if name in parts else "" for name in arms.PHASES]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)
