"""The servers, by way of tests/services, and a database of its own for each run."""

import os
import sqlite3
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from .processes import ON_SERVICES_CORE, ROOT, Failed, group_cpu_s, output

SCRIPT = ROOT / "tests/services"


def setting(name: str) -> str:
    return os.environ[f"TALLYFOLD_TEST_{name}"]


def start(folder: Path, databases: list[str], use_running: bool) -> None:
    names = ["kafka", "registry", *(name for name in databases if name != "sqlite")]
    if "mysql" in names:
        output(SCRIPT, "install", "mariadb")  # For its client.
    if use_running:
        names = [name for name in names if f"TALLYFOLD_TEST_{name.upper()}" not in os.environ]
    if names:
        exports = output(*ON_SERVICES_CORE, SCRIPT, "start", "--production", folder, *names)
        for line in exports.splitlines():
            name, _, value = line.removeprefix("export ").partition("=")
            os.environ[name] = value.strip("'")


def stop(folder: Path) -> None:
    if folder.exists():
        output(SCRIPT, "stop", folder)


@dataclass(frozen=True)
class Database:
    kind: str
    url: str
    services: Path

    def lines(self, sql: str) -> Iterator[str]:
        """Runs statements in one session, and yields rows with tabs between their values."""
        url = urlsplit(self.url)
        if self.kind == "sqlite":
            with closing(sqlite3.connect(url.path, isolation_level=None)) as database:
                for statement in sql.split(";"):
                    yield from ("\t".join(map(str, r)) + "\n" for r in database.execute(statement))
            return
        if self.kind == "postgres":
            client = ["psql", "-XAtqF\t", "-vFETCH_COUNT=10000", self.url, "-c", sql]
        else:
            client = ["mariadb", "--no-defaults", "--ssl", "-qNB", f"-h{url.hostname}"]
            client += [f"-P{url.port}", f"-u{url.username}", f"-p{url.password}", "-e", sql]
            client += [url.path[1:]]
        yield from streamed(client)

    def run(self, sql: str) -> str:
        return "".join(self.lines(sql)).strip()

    def cpu_s(self) -> float:
        """Zero for SQLite, which runs in the contestant, and for a server started elsewhere."""
        pid = self.services / self.kind / "pid"
        return group_cpu_s(int(pid.read_text())) if pid.exists() else 0

    def jdbc_url(self) -> str:
        url = urlsplit(self.url)
        login = f"user={url.username}&password={url.password}&sslmode=disable"
        return f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}?{login}"


def streamed(command: list[str]) -> Iterator[str]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield from process.stdout or ()
    if process.returncode:
        raise Failed(f"{Path(command[0]).name} exited with {process.returncode}")


@contextmanager
def fresh_database(kind: str, services: Path, scratch: Path) -> Iterator[Database]:
    if kind == "sqlite":
        yield Database(kind, f"sqlite://{scratch}/totals.db", services)
        return
    server, name = Database(kind, setting(kind.upper()), services), f"bench_{uuid.uuid4().hex}"
    # No contestant encrypts its connection to the database.
    plain = "sslmode=disable" if kind == "postgres" else "ssl-mode=disabled"
    server.run(f"CREATE DATABASE {name}")
    try:
        yield Database(
            kind, urlsplit(server.url)._replace(path=name, query=plain).geturl(), services
        )
    finally:
        server.run(f"DROP DATABASE {name}" + " WITH (FORCE)" * (kind == "postgres"))
