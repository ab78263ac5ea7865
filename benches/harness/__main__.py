"""Prepares, measures and reports. Exits 1 if a contestant failed or was wrong."""

import hashlib
import os
import shlex
import shutil
import signal
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import build, chart, report, services, steady
from .bench import Bench
from .contestants import CONTESTANTS, bulk_upsert_s
from .options import parse
from .processes import Failed, say
from .results import Results, Sample, figures, key
from .targets import INTERVALS_MS
from .workloads import BY_NAME, ENGINES, JVM_PEERS, Workload, named

TRICKLE_RATE = 50_000


@dataclass(frozen=True)
class Trial:
    key: str
    is_ours: bool
    take: Callable[[], list[Sample]]


def drain_pair(bench: Bench, large: Workload, contestant: str, database: str) -> list[Sample]:
    sample = {}
    for size, workload in (("small", large.quarter()), ("large", large)):
        with bench.run(workload, database) as run:
            sample[size] = CONTESTANTS[contestant](run) | {"events": workload.events}
            if size == "large" and contestant == "tallyfold" and workload.has_drain_target:
                sample[size]["bulk_upsert_s"] = bulk_upsert_s(run)
    return [sample]


def drain_trials(bench: Bench, options: Namespace, workload: Workload) -> Iterator[Trial]:
    """Also makes the topics and peers that the trials need."""
    able = {"tallyfold", *workload.peers} | ({"floor"} if workload.command == "run" else set())
    for name in filter(able.__contains__, options.contestants):
        large = workload
        if name in JVM_PEERS:
            build.java_classpath()
        if name == "clickhouse":
            build.clickhouse_python()
        if name == "clickhouse" or (name in ENGINES and workload.scales_keys):
            # These take minutes at full size. Fewer keys can only favour them.
            large = workload.scaled(0.25)
        bench.data(large)
        bench.data(large.quarter())
        for database in options.databases if name == "tallyfold" else ["postgres"]:
            take = partial(drain_pair, bench, large, name, database)
            yield Trial(key(workload.name, name, database, bench.pinned), name == "tallyfold", take)


def trials(bench: Bench, options: Namespace, name: str) -> Iterator[Trial]:
    def trickle(interval_ms: int) -> list[Sample]:
        rate = 800 if options.smoke else TRICKLE_RATE
        return [steady.trickle(bench, interval_ms, rate, options.seconds)]

    if name in BY_NAME:
        yield from drain_trials(bench, options, BY_NAME[name].scaled(options.scale))
    elif name == "trickle" and "tallyfold" in options.contestants:
        yield from (Trial(f"trickle/{ms}", True, partial(trickle, ms)) for ms in INTERVALS_MS)
    elif "tallyfold" in options.contestants:
        yield Trial(name, True, partial(steady.table_size, bench, options.table_size_seconds))


def turns(bench: Bench, options: Namespace) -> Iterator[Trial]:
    """One workload after another, so that the broker has its topics in memory for everybody."""
    for name in named(options.workloads):
        planned = list(trials(bench, options, name))
        os.sync()
        yield from planned * (min(options.repeats, 1) if name == "table-size" else options.repeats)


def measure_all(bench: Bench, options: Namespace, results: Results) -> list[str]:
    """Returns what failed. Each result is saved at once, so an interrupted run loses little."""
    failed: list[str] = []
    with open(bench.binary, "rb") as binary:
        version = hashlib.file_digest(binary, "sha256").hexdigest()[:16]
    for trial in turns(bench, options):
        if trial.key in failed:
            continue
        try:
            samples = trial.take()
        except Failed as failure:
            say(f"{trial.key} FAILED: {failure}")
            failed.append(trial.key)
            continue
        say(f"{trial.key}: {summary(samples[-1])}")
        if not bench.wrapper:
            results.add(trial.key, version if trial.is_ours else "", samples)
    return failed


def summary(sample: Sample) -> str:
    if "large" not in sample:
        return ", ".join(f"{name} {value:.1f}" for name, value in sample.items())
    found, times = figures([sample]), " + ".join(f"{s['wall_s']:.1f}" for s in sample.values())
    return f"{found.cpu_ns:,.0f} CPU ns/event, {found.peak_mib:.0f} MiB, {times} s"


def prepare(options: Namespace, folder: Path) -> Bench:
    profile = [] if options.smoke else ["--release"]
    tool = options.tool or build.cargo("tool", "--bench=tool", *profile)
    binary = options.binary or build.cargo("tallyfold", "--bin=tallyfold", *profile)
    # Copies, so that a build during the run changes nothing.
    binary, tool = (
        Path(shutil.copy(path, folder / name))
        for path, name in ((binary, "tallyfold"), (tool, "tool"))
    )
    databases = list(dict.fromkeys(["postgres", *options.databases]))
    services.start(folder / "services", databases, use_running=options.smoke)
    pinned, wrapper = not options.unpinned, shlex.split(options.wrap)
    return Bench(
        folder, binary, tool, options.shape, options.seed, pinned, wrapper, options.timeout
    )


def main(options: Namespace, cleanup: ExitStack) -> int:
    if options.stop:
        services.stop(options.keep / "services")
        return 0
    if options.keep:
        folder = options.keep.resolve()
        folder.mkdir(parents=True, exist_ok=True)
    else:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tallyfold-bench.")))
        folder.chmod(0o755)  # Under root, PostgreSQL runs as another user.
        cleanup.callback(services.stop, folder / "services")

    # Only figures that can be compared share a file.
    name = f"{options.shape}-seed{options.seed}-scale{options.scale:g}"
    results = Results((folder if options.smoke else options.out) / f"{name}.json")
    failed = [] if options.report else measure_all(prepare(options, folder), options, results)
    title = f"Shape {options.shape}, seed {options.seed}, scale {options.scale:g}"
    print(text := report.markdown(results, title))
    if results.entries:
        results.path.with_suffix(".md").write_text(text)
        results.path.with_suffix(".svg").write_text(chart.svg(results))
        say(f"wrote {results.path}, .md and .svg")
    if failed:
        say(f"FAILED: {', '.join(failed)}")
    return int(bool(failed))


signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with ExitStack() as stack:
        sys.exit(main(parse(), stack))
except Failed as error:
    sys.exit(f"benches/run: {error}")
except KeyboardInterrupt:
    sys.exit(130)
