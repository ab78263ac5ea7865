"""The speed targets, judged on whatever has been measured."""

import math
from collections.abc import Iterator
from statistics import geometric_mean, median

from .results import Results, key
from .workloads import BY_NAME, DRAINED, ENGINES, TENFOLD

DATABASES = ("postgres", "mysql", "mariadb", "sqlite")
INTERVALS_MS = (1_000, 100)
# The default budgets for totals and for repeats, and the allowance for one worker.
TOTALS_MIB, REPEATS_MIB, WORKER_MIB = 256, 256, 128

# What was measured, its value, "≥" or "≤", the target, and their unit.
Target = tuple[str, float, str, float, str]


def against_peers(results: Results) -> Iterator[Target]:
    java_ratios = []
    for name in (workload.name for workload in DRAINED):
        if not (ours := results.figures(key(name, "tallyfold"))):
            continue
        costs = [(f.cpu_ns, peer) for peer in ENGINES if (f := results.figures(key(name, peer)))]
        if costs:
            cost, best = min(costs)
            yield f"{name}: against the best engine, {best}", cost / ours.cpu_ns, "≥", 3, "×"
        if java := results.figures(key(name, "java")):
            java_ratios.append(java.cpu_ns / ours.cpu_ns)
            yield f"{name}: against java", java_ratios[-1], "≥", 1.2, "×"
    if java_ratios:
        what = f"against java, geometric mean of {len(java_ratios)} of {len(DRAINED)} workloads"
        yield what, geometric_mean(java_ratios), "≥", 2, "×"


def against_floor(results: Results) -> Iterator[Target]:
    for name in BY_NAME:
        if not (floor := results.figures(key(name, "floor"))):
            continue
        for database in DATABASES:
            if not (ours := results.figures(key(name, "tallyfold", database))):
                continue
            if (name, database) == ("usage", "postgres"):
                yield "usage: CPU against the floor", ours.cpu_ns / floor.cpu_ns, "≤", 1.5, "×"
            if BY_NAME[name].has_drain_target:
                parts = f"floor {floor.wall_s:.1f} s + 3 × upsert {ours.bulk_upsert_s:.1f} s"
                limit = floor.wall_s + 3 * ours.bulk_upsert_s
                yield f"{name}: drain time on {database} ({parts})", ours.wall_s, "≤", limit, " s"


def memory(results: Results) -> Iterator[Target]:
    peaks: dict[int, list[tuple[float, str]]] = {}
    for name, workload in BY_NAME.items():
        if ours := results.figures(key(name, "tallyfold")):
            budgets = TOTALS_MIB + REPEATS_MIB * (workload.job in ("clicks", "retries"))
            limit = WORKER_MIB + (0 if name == "usage" else budgets)
            peaks.setdefault(limit, []).append((ours.peak_mib, name))
    for limit, under_limit in peaks.items():
        peak, name = max(under_limit)
        yield f"{name}: peak memory, the highest under this limit", peak, "≤", limit, " MiB"


def growth(results: Results) -> Iterator[Target]:
    for what, pair in TENFOLD.items():
        less, more = (results.figures(key(workload.name, "tallyfold")) for workload in pair)
        if less and more:
            yield f"time for ten times the {what}", more.wall_s / less.wall_s, "≤", 11, "×"
    if sizes := [sample["mib"] for sample in results.samples("table-size")]:
        minutes = results.samples("table-size")[-1]["seconds"] / 60
        what = f"table's growth in the second half of {minutes:.0f} min, to {sizes[-1]:.1f} MiB"
        yield what, 100 * (sizes[-1] / sizes[len(sizes) // 2] - 1), "≤", 5, "%"


def freshness(results: Results) -> Iterator[Target]:
    for interval in INTERVALS_MS:
        if samples := results.samples(f"trickle/{interval}"):
            p99, idle = (
                median(s[name] for s in samples) for name in ("p99_ms", "idle_cpu_percent")
            )
            yield f"produce to visible, p99, {interval} ms flush", p99, "≤", interval + 150, " ms"
            yield f"idle CPU, {interval} ms flush", idle, "≤", 1, "%"


def judged(results: Results) -> Iterator[list[str]]:
    for group in (against_peers, against_floor, memory, growth, freshness):
        for what, value, relation, target, unit in group(results):
            if math.isnan(value):
                continue
            is_met = value >= target if relation == "≥" else value <= target
            verdict = "met" if is_met else "**missed**"
            yield [what, f"{value:.4g}{unit}", f"{relation} {target:.4g}{unit}", verdict]
