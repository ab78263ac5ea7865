"""What the runs of one invocation share, and the topics that they read."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import config
from .check import check
from .processes import ON_CONTESTANT_CORE, Command, measure, output, say
from .services import Database, fresh_database, setting
from .workloads import Workload


@dataclass(frozen=True)
class Bench:
    folder: Path
    binary: Path
    tool: Path
    shape: str
    seed: int
    pinned: bool
    # Goes before tallyfold's command, such as a profiler.
    wrapper: list[str]
    timeout_s: float

    @property
    def services(self) -> Path:
        return self.folder / "services"

    def recipe(self, workload: Workload) -> list[str]:
        names = ("job", "format", "events", "keys", "partitions")
        flags = [f"--{name}={getattr(workload, name)}" for name in names]
        if workload.elements:
            flags.append(f"--elements={workload.elements}")
        return [*flags, f"--shape={self.shape}", f"--seed={self.seed}", *workload.generator_flags]

    def generator(self, workload: Workload, data: Path) -> Command:
        """The command that fills the topic which is named like the folder `data`."""
        data.mkdir(parents=True, exist_ok=True)
        servers = (f"--brokers={setting('KAFKA')}", f"--registry={setting('REGISTRY')}")
        target = (f"--topic={data.name}", f"--folder={data}")
        return [self.tool, "generate", *servers, *target, *self.recipe(workload)]

    def data(self, workload: Workload) -> Path:
        """The folder that describes a workload's topic. Workloads with equal events share one."""
        digest = hashlib.sha256(str(self.recipe(workload)).encode()).hexdigest()
        link = self.folder / "topics" / digest[:16]
        if not link.exists():
            # A new name each time, so that an interrupted attempt is never added to.
            data, start = link.with_name(unique_topic()), time.monotonic()
            output(*self.generator(workload, data))
            link.symlink_to(data.name)
            say(
                f"{workload.name}: made {workload.events:,} events in {time.monotonic() - start:.0f} s"
            )
        return link.resolve()

    @contextmanager
    def run(self, workload: Workload, database: str) -> Iterator["Run"]:
        """An empty database and scratch folder. The folder stays until the next run."""
        scratch = self.folder / "last-run"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        with fresh_database(database, self.services, scratch) as fresh:
            yield Run(self, workload, fresh, scratch)


@dataclass(frozen=True)
class Run:
    bench: Bench
    workload: Workload
    database: Database
    scratch: Path

    @property
    def data(self) -> Path:
        return self.bench.data(self.workload)

    def config(self, topic: str, interval: str = "1s") -> Path:
        path = self.scratch / "tallyfold.toml"
        url, services = self.database.url, self.bench.services
        path.write_text(config.text(self.workload, topic, url, services, interval))
        return path

    def tallyfold(self, topic: str, *arguments: str | Path, interval: str = "1s") -> Command:
        return [self.bench.binary, *arguments, "-c", self.config(topic, interval)]

    def measure(self, command: Command) -> dict[str, float]:
        pin = ON_CONTESTANT_CORE if self.bench.pinned else []
        before = self.database.cpu_s()
        used = measure([*pin, *command], self.scratch, self.bench.timeout_s)
        return used | {"database_cpu_s": self.database.cpu_s() - before}

    def check_database(self, expected: Path) -> None:
        lines = self.database.lines
        check(expected, lambda table, columns: lines(f"SELECT {', '.join(columns)} FROM {table}"))


def unique_topic() -> str:
    return f"bench-{uuid.uuid4().hex[:12]}"
