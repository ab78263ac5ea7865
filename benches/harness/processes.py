"""Running programs, and what they cost."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

Command = Sequence[str | Path]

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tallyfold"
CORES = sorted(os.sched_getaffinity(0))
ON_SERVICES_CORE = ["taskset", "-c", str(CORES[0])]
ON_CONTESTANT_CORE = ["taskset", "-c", str(CORES[-1])]


class Failed(Exception):
    """A program failed or gave a wrong result."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def output(*command: str | Path) -> str:
    """Runs a program to its end. Its errors go to the terminal."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise Failed(
            f"{Path(command[0]).name} exited with {done.returncode}\n{done.stdout[-2000:]}"
        )
    return done.stdout


@contextmanager
def started(command: Command, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a program with its output in `folder`, and leaves none of it running."""
    with open(folder / "stdout", "w") as stdout, open(folder / "stderr", "w") as stderr:
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, start_new_session=True)
    try:
        yield process
    except Failed as failure:
        log = "\n".join((folder / "stderr").read_text(errors="replace").splitlines()[-30:])
        raise Failed(f"{failure}\n{log}") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def measure(command: Command, folder: Path, timeout_s: float) -> dict[str, float]:
    """Runs a program, which must succeed, and returns what it used.

    Linux counts this process's memory as the child's starting peak, so this one must stay small.
    """
    start = time.perf_counter()
    with started(command, folder) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if time.perf_counter() - start > timeout_s:
                raise Failed(f"still running after {timeout_s:.0f} s")
            time.sleep(0.01)
        wall_s = time.perf_counter() - start
        _, status, used = ended
        if status:
            raise Failed(f"exited with {os.waitstatus_to_exitcode(status)}")
    cpu_s = used.ru_utime + used.ru_stime
    return {"cpu_s": cpu_s, "wall_s": wall_s, "peak_mib": used.ru_maxrss / 1024}


def group_cpu_s(group: int) -> float:
    """The CPU time of a process group's members, its leader's children, and those that ended."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            # Each of PostgreSQL's children makes a group of its own.
            if group in (int(fields[1]), int(fields[2])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
