"""What is measured: each workload's events, its size at scale 1, and who can run it."""

from dataclasses import dataclass, replace

MILLION = 1_000_000
JVM_PEERS = ("java", "flink", "streams")
ENGINES = ("flink", "streams", "clickhouse")
PEERS = ("java", *ENGINES)


@dataclass(frozen=True)
class Workload:
    name: str
    job: str = "usage"
    format: str = "avro"
    events: int = 5 * MILLION
    keys: int = 10_000
    partitions: int = 8
    generator_flags: tuple[str, ...] = ()
    # How many events a record holds, as an array.
    elements: int | None = None
    peers: tuple[str, ...] = ()
    command: str = "run"
    # Whether the keys shrink with --scale, so that each keeps its number of events.
    scales_keys: bool = False
    has_drain_target: bool = False

    def scaled(self, scale: float) -> "Workload":
        keys = max(1, round(self.keys * scale)) if self.scales_keys else self.keys
        return replace(self, events=round(self.events * scale), keys=keys)

    def quarter(self) -> "Workload":
        return replace(self, events=self.events // 4)


def keyed(name: str, job: str, encoding: str, events: int, keys: int) -> Workload:
    return Workload(name, job, encoding, events, keys, scales_keys=True)


def with_drain_target(workload: Workload) -> Workload:
    return replace(workload, peers=PEERS, has_drain_target=True)


USAGE = Workload("usage", events=20 * MILLION, peers=PEERS)

DRAINED = [
    USAGE,
    replace(USAGE, name="usage-json", format="json"),
    replace(USAGE, name="usage-proto", format="protobuf", peers=JVM_PEERS),
    Workload("clicks", "clicks", "json", 20 * MILLION, MILLION, peers=("java", "streams")),
    with_drain_target(keyed("many-keys", "usage", "avro", 20 * MILLION, 2 * MILLION)),
    with_drain_target(keyed("latest", "latest", "json", 10 * MILLION, 500_000)),
    Workload("fat", "fat", "json", 2 * MILLION, peers=PEERS),
]

SMALL_BATCHES = ("--property", "batch.num.messages=10")

WIDE = [
    keyed("sketches", "sketches", "avro", 5 * MILLION, 1_000),
    Workload("retries", "retries"),
    Workload("filters", "filters"),
    Workload("time-zone", "seoul"),
    Workload("plain-json", format="json"),
    Workload("text-times", format="json", generator_flags=("--times", "rfc3339")),
    Workload("nginx-times", format="json", generator_flags=("--times", "nginx")),
    Workload("computed-key", format="json"),
    Workload("unnested", format="json", elements=3),
    Workload("shuffled-json", format="json", generator_flags=("--shuffle",)),
    Workload("small-batches", events=MILLION, generator_flags=SMALL_BATCHES),
    Workload("zstd", generator_flags=("--property", "compression.type=zstd")),
    Workload("tls"),
    Workload("rejects", events=400_000),
]

FILE = Workload("", format="json", events=MILLION, generator_flags=("--lines",))

COMMANDS = [
    replace(FILE, name="preview", command="preview"),
    replace(FILE, name="produce", command="produce"),
    Workload("verify", command="verify"),
    Workload("rebuild", command="rebuild"),
]

# Pairs in which the second has ten times as much of one thing.
TENFOLD = {
    "events": (Workload("events-500k", events=500_000), Workload("events-5m")),
    "keys": (
        keyed("keys-200k", "usage", "avro", 5 * MILLION, 200_000),
        keyed("keys-2m", "usage", "avro", 5 * MILLION, 2 * MILLION),
    ),
    "partitions": (
        Workload("partitions-51", partitions=51),
        Workload("partitions-512", partitions=512),
    ),
}

SETS = {
    "drained": DRAINED,
    "wide": WIDE,
    "commands": COMMANDS,
    "tenfold": [workload for pair in TENFOLD.values() for workload in pair],
}
BY_NAME = {workload.name: workload for members in SETS.values() for workload in members}

# These run for a time instead of draining a backlog.
STEADY = ("trickle", "table-size")


def named(names: list[str]) -> list[str]:
    """The workloads that these names and sets stand for."""
    sets = {name: [workload.name for workload in members] for name, members in SETS.items()}
    return list(dict.fromkeys(member for name in names for member in sets.get(name, [name])))
