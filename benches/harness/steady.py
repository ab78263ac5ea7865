"""tallyfold under a steady rate of events, on PostgreSQL: freshness, idle cost and table size."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .bench import Bench, Run, unique_topic
from .processes import (
    ON_CONTESTANT_CORE,
    ON_SERVICES_CORE,
    Failed,
    group_cpu_s,
    output,
    peak_mib,
    say,
    started,
)
from .workloads import USAGE

SIZE_SAMPLES = 60
TABLE_SIZE_RATE = 5_000


@contextmanager
def service(bench: Bench, interval_ms: int) -> Iterator[tuple[Run, Path, int]]:
    """A running tallyfold that owns every partition of a new, empty topic."""
    with bench.run(USAGE, "postgres") as run:
        data = run.scratch / unique_topic()
        output(*bench.generator(replace(USAGE, events=0), data))
        command = run.tallyfold(data.name, "run", interval=f"{interval_ms}ms")
        with started([*ON_CONTESTANT_CORE, *command], run.scratch) as process:
            wait_until(run, "SELECT count(*) > 0 FROM pg_tables WHERE tablename = 'by_api_key'")
            ready = f"count(caught_up_at) = {USAGE.partitions}"
            wait_until(run, f"SELECT {ready} FROM tallyfold_progress")
            yield run, data, process.pid
            run.check_database(data)


def wait_until(run: Run, query: str) -> None:
    deadline = time.monotonic() + 60
    while run.database.run(query) != "t":
        if time.monotonic() > deadline:
            raise Failed(f"never true: {query}")
        time.sleep(0.1)


def trickle(bench: Bench, interval_ms: int, rate: int, seconds: int) -> dict[str, float]:
    with service(bench, interval_ms) as (run, data, pid):
        generator = bench.generator(replace(USAGE, events=rate * seconds), data)
        pace = (f"--rate={rate}", f"--probe={run.database.url}")
        before = group_cpu_s(pid)
        delays: dict[str, float] = json.loads(output(*ON_SERVICES_CORE, *generator, *pace))
        busy = group_cpu_s(pid)
        time.sleep(seconds / 2)
        return delays | {
            "rate": rate,
            "cpu_percent": 100 * (busy - before) / seconds,
            "idle_cpu_percent": 100 * (group_cpu_s(pid) - busy) / (seconds / 2),
            "peak_mib": peak_mib(pid),
        }


def table_size(bench: Bench, seconds: int) -> list[dict[str, float]]:
    events = TABLE_SIZE_RATE * seconds
    samples = []
    with service(bench, 1_000) as (run, data, _):
        generator = bench.generator(replace(USAGE, events=events), data)
        with started([*generator, f"--rate={TABLE_SIZE_RATE}"], data) as process:
            for sample in range(1, SIZE_SAMPLES + 1):
                time.sleep(seconds / SIZE_SAMPLES)
                mib = int(run.database.run("SELECT pg_total_relation_size('by_api_key')")) / 2**20
                samples.append({"seconds": seconds * sample / SIZE_SAMPLES, "mib": mib})
                say(f"table-size: {mib:.2f} MiB after {samples[-1]['seconds']:.0f} s")
            if process.wait():
                raise Failed("the generator failed")
        wait_until(run, f"SELECT sum(calls) = {events} FROM by_api_key")
    return samples
