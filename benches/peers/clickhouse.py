"""ClickHouse, embedded: the Kafka engine, and a materialized view into a table of its own.

`drain` is what is measured. `dump` then prints a table for the check.
"""

import json
import sys
import time
import uuid

from chdb import session

step, settings = sys.argv[1], json.loads(sys.argv[2])
clickhouse = session.Session(f"{settings['scratch']}/clickhouse")

CALL = "ts Int64, api_key String, bytes Int64"
EVENT_COLUMNS = {
    "usage": CALL,
    "latest": "ts Int64, user_id String, content_id Int64, position_s Float64",
    "fat": f"""{CALL}, endpoint String,
        geo Tuple(country String), client Tuple(os String), account Tuple(plan String)""",
}
NESTED = {"country": "geo.country", "os": "client.os", "plan": "account.plan"}


def sql(text: str) -> str:
    return str(clickhouse.query(text, "TSV").data())


def create_rollup(table: str) -> None:
    column = table.removeprefix("by_")
    if settings["job"] == "latest":
        keys = "user_id, content_id"
        columns = """user_id String, content_id Int64,
            newest SimpleAggregateFunction(max, Tuple(Int64, Float64))"""
        select = f"{keys}, max((ts, position_s)) AS newest"
    else:
        keys = f"bucket, {column}"
        columns = f"""bucket Date, {column} String, total_bytes SimpleAggregateFunction(sum, Int64),
            max_bytes SimpleAggregateFunction(max, Int64)"""
        select = f"""toDate(intDiv(ts, 86400000)) AS bucket, {NESTED.get(column, column)} AS {column},
            sum(bytes) AS total_bytes, max(bytes) AS max_bytes"""
    sql(f"""CREATE TABLE bench.{table} ({columns}, calls SimpleAggregateFunction(sum, UInt64))
        ENGINE = AggregatingMergeTree ORDER BY ({keys}) SETTINGS fsync_after_insert = 1""")
    sql(f"""CREATE MATERIALIZED VIEW bench.to_{table} TO bench.{table}
        AS SELECT {select}, count() AS calls FROM bench.events GROUP BY {keys}""")


def drain() -> None:
    event_format = "kafka_format = 'JSONEachRow'"
    if settings["format"] == "avro":
        event_format = f"""kafka_format = 'AvroConfluent',
            format_avro_schema_registry_url = '{settings["registry"]}'"""
    sql("CREATE DATABASE bench")
    sql(f"""CREATE TABLE bench.events ({EVENT_COLUMNS[settings["job"]]}) ENGINE = Kafka SETTINGS
        kafka_broker_list = '{settings["brokers"]}', kafka_topic_list = '{settings["topic"]}',
        kafka_group_name = 'clickhouse-{uuid.uuid4()}', kafka_flush_interval_ms = 1000,
        kafka_max_block_size = 1048576, {event_format}""")
    for table in settings["tables"]:
        create_rollup(table)
    for table in settings["tables"]:
        while int(sql(f"SELECT sum(calls) FROM bench.{table}")) < settings["events"]:
            time.sleep(0.5)
    sql("DROP TABLE bench.events")


def dump(table: str) -> None:
    columns = f"bucket, {table.removeprefix('by_')}, calls, total_bytes, max_bytes"
    if settings["job"] == "latest":
        columns = "user_id, content_id, newest.2"
    sys.stdout.write(sql(f"SELECT {columns} FROM bench.{table} FINAL"))


if step == "drain":
    drain()
else:
    dump(sys.argv[3])
