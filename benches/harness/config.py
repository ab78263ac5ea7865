"""tallyfold's configuration for each workload."""

import json
import uuid
from pathlib import Path

from .services import setting
from .workloads import Workload

CALL = 'api_key = "text"\nbytes = "int"\n'
FIELDS = {
    "clicks": 'banner_id = "int"\nuser_id = "text"',
    "latest": 'user_id = "text"\ncontent_id = "int"\nposition_s = "float"',
    "sketches": 'api_key = "text"\nevent_id = "text"\nlatency_ms = "int"',
    "retries": CALL + 'event_id = "text"',
    "filters": CALL + 'endpoint = "text"\nstatus = "int"\nlatency_ms = "int"',
    "fat": CALL
    + """endpoint = "text"
country = { type = "text", from = "geo.country" }
os = { type = "text", from = "client.os" }
plan = { type = "text", from = "account.plan" }""",
}

# By workload, where its name says more than its job.
STREAMS = {
    "text-times": 'fields = { ts = "timestamp", api_key = "text", bytes = "int" }',
    "nginx-times": 'fields = { ts = "timestamp", api_key = "text", bytes = "int" }',
    "computed-key": """[streams.events.fields]
ts = "timestamp_ms"
bytes = "int"
endpoint = "text"
owner = { type = "text", from = "api_key" }
api_key = { expr = "split_part(owner || endpoint, '/', 1)" }""",
    "unnested": """unnest = "calls"
[streams.events.fields]
ts = { type = "timestamp_ms", from = "calls[].ts" }
api_key = { type = "text", from = "calls[].api_key" }
bytes = { type = "int", from = "calls[].bytes" }""",
}

TOTALS = """measures.calls = "count(*)"
measures.total_bytes = "sum(bytes)"
measures.max_bytes = "max(bytes)"
"""
ROLLUPS = {
    "seoul": TOTALS + 'time_zone = "Asia/Seoul"',
    "latest": 'measures.position_s = "latest(position_s)"',
    "clicks": """repeats = { by = ["user_id", "banner_id"], window = "10s" }
measures.clicks = "count(*)"
measures.valid_clicks = "count(*) filter (where not is_repeat)"
""",
    "retries": TOTALS
    + 'repeats = { by = ["event_id"], window = "1m", drop = true, partitioned = true }',
    "sketches": """measures.calls = "count(*)"
measures.event_ids = "approx_count_distinct(event_id)"
measures.p99_latency_ms = "approx_percentile(latency_ms, 0.99)"
""",
    "filters": """where = "endpoint like '/v1/%' and endpoint <> '/v1/items/0' and status not in (401, 404)"
measures.calls = "count(*)"
measures.errors = "count(*) filter (where status >= 500)"
measures.slow_bytes = "sum(case when latency_ms between 100 and 999 then bytes else 0 end)"
""",
}

GROUPS = {
    "clicks": [["banner_id"]],
    "latest": [["user_id", "content_id"]],
    "fat": [["api_key"], ["endpoint"], ["country"], ["os"], ["plan"]],
}


def tables(workload: Workload) -> dict[str, list[str]]:
    """Each table's name, and the columns that it groups by."""
    return {f"by_{keys[0]}": keys for keys in GROUPS.get(workload.job, [["api_key"]])}


def connection(workload: Workload, services: Path) -> tuple[str, dict[str, str]]:
    """The brokers to read from, and librdkafka's properties for them."""
    if workload.name != "tls":
        return setting("KAFKA"), {}
    authority = str(services / "certs/ca.pem")
    return setting("KAFKA_TLS"), {"security.protocol": "ssl", "ssl.ca.location": authority}


def text(workload: Workload, topic: str, url: str, services: Path, interval: str = "1s") -> str:
    brokers, properties = connection(workload, services)
    # Avro is not JSON, so every event of that topic is rejected.
    encoding = "json" if workload.name == "rejects" else workload.format
    fields = f'[streams.events.fields]\nts = "timestamp_ms"\n{FIELDS.get(workload.job, CALL)}'
    bucket = "" if workload.job == "latest" else 'bucket = "day"\n'
    head = f"""kafka.brokers = "{brokers}"
kafka.group = "tallyfold-{uuid.uuid4()}"
kafka.properties = {{ {", ".join(f'"{name}" = "{value}"' for name, value in properties.items())} }}
database.url = "{url}"
registry.url = "{setting("REGISTRY")}"
flush.interval = "{interval}"
rejects.max_in_a_row = 1_000_000_000
http.listen = "127.0.0.1:0"

[streams.events]
topic = "{topic}"
format = "{encoding}"
time = "ts"
{STREAMS.get(workload.name, fields)}
"""
    return head + "".join(
        f'\n[rollups.{table}]\nstream = "events"\n{bucket}group_by = {json.dumps(keys)}\n'
        f"{ROLLUPS.get(workload.job, TOTALS)}\n"
        for table, keys in tables(workload).items()
    )
