"""The measurements as Markdown."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

from . import targets
from .contestants import CONTESTANTS
from .results import Results, key
from .workloads import BY_NAME

DRAINED_HEADER = [
    *("Workload", "Contestant", "Events", "Runs", "M events/CPU-s", "CPU ns/event"),
    *("CPU ÷ tallyfold's", "CPU ÷ floor's", "M events/s", "M events/s unpinned"),
    *("Database ns/event", "Peak MiB"),
]
TRICKLE_COLUMNS = {
    "rate": "Events/s",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "max_ms": "Max ms",
    "cpu_percent": "CPU %",
    "idle_cpu_percent": "Idle CPU %",
    "peak_mib": "Peak MiB",
}


def markdown(results: Results, title: str) -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    sections = [
        f"{title}; {os.cpu_count()} cores of {cpu.strip(': ' + chr(9)) or os.uname().machine}.\n",
        table(DRAINED_HEADER, drained(results)),
        table(["Trickle's flush", *TRICKLE_COLUMNS.values()], trickle(results)),
        table(["Measure", "Found", "Target", "Result"], targets.judged(results)),
    ]
    return "\n".join(filter(None, sections))


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    body = list(rows)
    # A column that nothing was measured for is left out.
    columns = [column for column in zip(header, *body) if any(column[1:])]
    lines = list(
        zip(*([cell.ljust(max(map(len, column))) for cell in column] for column in columns))
    )
    if lines:
        lines.insert(1, tuple("-" * len(cell) for cell in lines[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def number(value: float, decimals: int = 0) -> str:
    return "" if math.isnan(value) else f"{value:,.{decimals}f}"


def drained(results: Results) -> Iterator[list[str]]:
    entrants = [(name, database) for name in CONTESTANTS for database in targets.DATABASES]
    for workload in BY_NAME:
        ours, floor = (results.figures(key(workload, name)) for name in ("tallyfold", "floor"))
        for name, database in entrants:
            if not (found := results.figures(key(workload, name, database))):
                continue
            unpinned = results.figures(key(workload, name, database, pinned=False))
            has_server = name not in ("floor", "clickhouse") and database != "sqlite"
            yield [
                workload,
                name if database == "postgres" else f"{name} on {database}",
                found.events,
                str(found.repeats),
                number(1e3 / found.cpu_ns, 2),
                number(found.cpu_ns),
                *(number(found.cpu_ns / base.cpu_ns, 2) if base else "" for base in (ours, floor)),
                number(found.events_per_s / 1e6, 2),
                number(unpinned.events_per_s / 1e6, 2) if unpinned else "",
                number(found.database_ns) if has_server else "",
                number(found.peak_mib),
            ]


def trickle(results: Results) -> Iterator[list[str]]:
    for interval in targets.INTERVALS_MS:
        if samples := results.samples(f"trickle/{interval}"):
            medians = {name: median(sample[name] for sample in samples) for name in TRICKLE_COLUMNS}
            yield [
                f"{interval} ms",
                *(number(v, int("cpu" in name)) for name, v in medians.items()),
            ]
