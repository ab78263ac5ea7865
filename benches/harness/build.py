"""Builds and downloads, each made on first use."""

import hashlib
import json
import sys
from functools import cache
from pathlib import Path

from .processes import CACHE, ROOT, output, say

PEERS = ROOT / "benches/peers"
CHDB = "chdb==3.6.0"  # Later releases never run a view on a Kafka table.


def cargo(name: str, *arguments: str) -> Path:
    """Builds one target, and returns its executable."""
    manifest = f"--manifest-path={ROOT}/Cargo.toml"
    lines = output(
        "cargo", "build", manifest, "--message-format=json-render-diagnostics", *arguments
    )
    built = [
        message for message in map(json.loads, lines.splitlines()) if message.get("executable")
    ]
    return next(Path(one["executable"]) for one in built if one["target"]["name"] == name)


@cache
def java_classpath() -> str:
    sources = [PEERS / "pom.xml", *sorted(PEERS.rglob("*.java"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = CACHE / f"peers-{digest[:12]}"
    if not (folder / "done").exists():
        say("building the Java peers")
        goals = ("compile", "dependency:copy-dependencies")
        output("mvn", "-q", "-B", "-f", PEERS / "pom.xml", f"-Dbuild.folder={folder}", *goals)
        (folder / "done").touch()
    return f"{folder}/classes:{folder}/dependency/*"


@cache
def clickhouse_python() -> Path:
    folder = CACHE / CHDB.replace("==", "-")
    if not (folder / "done").exists():
        say("downloading ClickHouse")
        output(sys.executable, "-m", "venv", folder)
        output(folder / "bin/pip", "install", "-q", CHDB)
        (folder / "done").touch()
    return folder / "bin/python"
