"""Each contestant drains one topic, is measured, and has its result checked."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from . import build, config
from .bench import Run, unique_topic
from .check import check
from .processes import Failed, measure, output
from .services import setting, streamed

Used = dict[str, float]


def floor(run: Run) -> Used:
    records = run.workload.events // (run.workload.elements or 1)
    size = (f"--partitions={run.workload.partitions}", f"--events={records}")
    return run.measure([run.bench.tool, "floor", "--config", run.config(run.data.name), *size])


def drain(run: Run) -> Used:
    command = run.tallyfold(run.data.name, "run", "--until-caught-up")
    used = run.measure([*run.bench.wrapper, *command])
    if run.workload.name != "rejects":
        run.check_database(run.data)
    elif (
        kept := int(run.database.run("SELECT count(*) FROM tallyfold_rejects"))
    ) != run.workload.events:
        raise Failed(f"{kept} of {run.workload.events} rejects were kept")
    return used


def catch_up(run: Run, topic: str) -> None:
    measure(run.tallyfold(topic, "run", "--until-caught-up"), run.scratch, run.bench.timeout_s)


def verify(run: Run) -> Used:
    catch_up(run, run.data.name)
    return run.measure([*run.bench.wrapper, *run.tallyfold(run.data.name, "verify")])


def rebuild(run: Run) -> Used:
    catch_up(run, run.data.name)
    run.database.run("UPDATE by_api_key SET calls = 0")
    used = run.measure([*run.bench.wrapper, *run.tallyfold(run.data.name, "rebuild", "by_api_key")])
    run.check_database(run.data)
    return used


def preview(run: Run) -> Used:
    command = run.tallyfold(run.data.name, "preview", "events", run.data / "events.jsonl", "--json")
    used = run.measure([*run.bench.wrapper, *command])
    rollups = json.loads((run.scratch / "stdout").read_text())["rollups"]
    tables = {rollup["rollup"]: rollup["rows"] for rollup in rollups}

    def rows(table: str, columns: list[str]) -> list[str]:
        return ["\t".join(str(row[name]) for name in columns) + "\n" for row in tables[table]]

    check(run.data, rows)
    return used


def produce(run: Run) -> Used:
    """From JSON Lines to a topic of Avro."""
    lines, topic = run.data, unique_topic()
    run = replace(run, workload=replace(run.workload, format="avro", events=0, generator_flags=()))
    output(*run.bench.generator(run.workload, run.scratch / topic))
    command = run.tallyfold(topic, "produce", "events", lines / "events.jsonl", "--key", "api_key")
    used = run.measure([*run.bench.wrapper, *command])
    catch_up(run, topic)
    run.check_database(lines)
    return used


def tallyfold(run: Run) -> Used:
    others = {"verify": verify, "rebuild": rebuild, "preview": preview, "produce": produce}
    return others.get(run.workload.command, drain)(run)


def bulk_upsert_s(run: Run) -> float:
    """The database's own time to upsert each row of a drained table once, in order of key."""
    [(table, keys)] = config.tables(run.workload).items()
    is_latest = run.workload.job == "latest"
    key = ", ".join(keys if is_latest else ["bucket", *keys])
    value = "position_s" if is_latest else "calls"
    empty = "DELETE FROM" if run.database.kind == "sqlite" else "TRUNCATE"
    run.database.run(
        f"CREATE TABLE staged AS SELECT * FROM {table} ORDER BY {key}; {empty} {table}"
    )
    merge = f"ON CONFLICT ({key}) DO UPDATE SET {value} = excluded.{value}"
    if run.database.kind in ("mysql", "mariadb"):
        merge = f"ON DUPLICATE KEY UPDATE {value} = staged.{value}"
    start = time.perf_counter()
    run.database.run(f"INSERT INTO {table} SELECT * FROM staged WHERE true {merge}")
    return time.perf_counter() - start


def peer_settings(run: Run) -> dict[str, object]:
    return {
        "brokers": setting("KAFKA"),
        "topic": run.data.name,
        "job": run.workload.job,
        "format": run.workload.format,
        "events": run.workload.events,
        "scratch": str(run.scratch),
    }


def jvm(main_class: str, run: Run) -> Used:
    settings = peer_settings(run) | {
        "schema": run.data / "event.avsc",
        "database": run.database.jdbc_url(),
        "java.io.tmpdir": run.scratch,
        "org.slf4j.simpleLogger.defaultLogLevel": "warn",
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    # Or a compiler thread could end, and take the record of its CPU time with it.
    flags.append("-XX:-UseDynamicNumberOfCompilerThreads")
    # A heap that starts small spends its time on collecting and growing.
    flags += ["-Xms3g", "-XX:+UseTransparentHugePages"]
    used = run.measure(["java", *flags, "-cp", build.java_classpath(), main_class])
    run.check_database(run.data)
    jit_cpu_s = int((run.scratch / "stdout").read_text()) / 1e9
    return used | {"cpu_s": used["cpu_s"] - jit_cpu_s, "jit_cpu_s": jit_cpu_s}


def clickhouse(run: Run) -> Used:
    script = [str(build.clickhouse_python()), str(build.PEERS / "clickhouse.py")]
    more = {"registry": setting("REGISTRY"), "tables": list(config.tables(run.workload))}
    settings = json.dumps(peer_settings(run) | more)
    used = run.measure([*script, "drain", settings])
    check(run.data, lambda table, _: streamed([*script, "dump", settings, table]))
    return used


CONTESTANTS: dict[str, Callable[[Run], Used]] = {
    "floor": floor,
    "tallyfold": tallyfold,
    "java": partial(jvm, "HandWritten"),
    "flink": partial(jvm, "FlinkSql"),
    "streams": partial(jvm, "Streams"),
    "clickhouse": clickhouse,
}
