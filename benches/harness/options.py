"""The command line."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

from .contestants import CONTESTANTS
from .processes import ROOT
from .targets import DATABASES
from .workloads import BY_NAME, SETS, STEADY

WORKLOADS = [*SETS, *BY_NAME, *STEADY]
SMOKE = {
    "workloads": "usage,usage-json,usage-proto,clicks,many-keys,latest,fat,trickle",
    "contestants": "floor,tallyfold",
    "scale": 0.001,
    "repeats": 1,
    "seconds": 2,
    "timeout": 120,
}


def some_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse_names(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    return parse_names


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Benchmarks tallyfold beside its peers, on real Kafka and a real database.",
        epilog=f"Workloads and their sets: {', '.join(WORKLOADS)}.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("-w", "--workloads", type=some_of(WORKLOADS), default="drained,trickle", help="a list")
    add(
        "-c",
        "--contestants",
        type=some_of(CONTESTANTS),
        default=",".join(CONTESTANTS),
        help="a list",
    )
    add("-d", "--databases", type=some_of(DATABASES), default="postgres", help="for tallyfold")
    add("--shape", choices=("tune", "report"), default="tune", help="the events' schema")
    add("--seed", type=int, default=1, help="of the events")
    add("--scale", type=float, default=1, help="multiplies each workload's events")
    add("--repeats", type=int, default=3, help="runs of each; 0 only prepares, and reports")
    add("--unpinned", action="store_true", help="give the contestant every core, for events/s")
    add("--seconds", type=int, default=20, help="of each trickle")
    add("--table-size-seconds", type=int, default=3_600, help="of table-size")
    add("--timeout", type=float, default=600, help="seconds that one run may take")
    add("--binary", type=Path, help="tallyfold, instead of a release build of this checkout")
    add("--tool", type=Path, help="the bench target `tool`, likewise")
    add("--wrap", default="", help="a command to run tallyfold under; nothing is recorded")
    add("--keep", type=Path, metavar="DIR", help="keep topics and running services here for reuse")
    add("--stop", action="store_true", help="only stop the services of --keep")
    add("--report", action="store_true", help="only print what --out holds")
    add("--out", type=Path, default=ROOT / "target/benches", metavar="DIR", help="for results")
    add("--smoke", action="store_true", help="our side only, tiny, on $TALLYFOLD_TEST_* if set")
    if parser.parse_args().smoke:
        parser.set_defaults(**SMOKE)
    options = parser.parse_args()
    if options.stop and not options.keep:
        parser.error("--stop needs --keep DIR")
    return options
