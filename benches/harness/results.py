"""The JSON file in which measurements add up, and the figures that follow from them."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

Sample = dict[str, Any]


@dataclass(frozen=True)
class Figures:
    """Medians. Rates come from the large topic less the small one, so that start-up cancels out."""

    events: str
    repeats: int
    cpu_ns: float
    database_ns: float
    events_per_s: float
    wall_s: float
    peak_mib: float
    bulk_upsert_s: float


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def add(self, key: str, version: str, samples: list[Sample]) -> None:
        """Samples of the same program join the earlier ones; those of another replace them."""
        earlier = self.samples(key) if self.entries.get(key, {}).get("version") == version else []
        self.entries[key] = {"version": version, "samples": earlier + samples}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.entries, indent=1))

    def samples(self, key: str) -> list[Sample]:
        return list(self.entries.get(key, {}).get("samples", []))

    def figures(self, key: str) -> Figures | None:
        samples = self.samples(key)
        return figures(samples) if samples else None


def key(workload: str, contestant: str, database: str = "postgres", pinned: bool = True) -> str:
    return f"{workload}/{contestant}/{database}" + ("" if pinned else "/unpinned")


def figures(samples: list[Sample]) -> Figures:
    def of(size: str, name: str) -> float:
        return float(median(sample[size].get(name, math.nan) for sample in samples))

    def per_event(name: str) -> float:
        return (of("large", name) - of("small", name)) / (
            of("large", "events") - of("small", "events")
        )

    def positive(value: float) -> float:
        # On tiny topics, noise can outweigh the difference.
        return value if value > 0 else math.nan

    return Figures(
        events=f"{of('large', 'events') / 1e6:.3g}M − {of('small', 'events') / 1e6:.3g}M",
        repeats=len(samples),
        cpu_ns=positive(per_event("cpu_s")) * 1e9,
        database_ns=max(0, per_event("database_cpu_s")) * 1e9,
        events_per_s=1 / positive(per_event("wall_s")),
        wall_s=of("large", "wall_s"),
        peak_mib=of("large", "peak_mib"),
        bulk_upsert_s=of("large", "bulk_upsert_s"),
    )
