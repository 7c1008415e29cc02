"""Running and timing commands, for the benchmarks."""

import os
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
NFC = str(Path(sysconfig.get_path("scripts"), "nfc"))

# An installed package has its byte code.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def run(*command: str | Path, cwd: Path | None = None, statuses: tuple[int, ...] = (0, 1)) -> str:
    """Its output. A command that fails would make its timing a lie, so it ends the benchmark."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if statuses and done.returncode not in statuses:
        sys.exit(f"{command[0]} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
    return done.stdout


def git(folder, *arguments):
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    run("git", *identity, *arguments, cwd=folder, statuses=(0,))


def on_all_cores(commands, **options) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda command: run(*command, **options), commands))


def quickest(work, rounds: int = 1, before=lambda: None) -> float:
    """The least wall-clock time of `work`, in seconds. `before` prepares each round, untimed."""
    times = []
    for _ in range(rounds):
        before()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def in_turns(works, rounds: int, before=lambda: None) -> list[float]:
    """The least time of each work. They take turns, so that a slow spell falls on all alike."""
    times = [[quickest(work, 1, before) for work in works] for _ in range(rounds)]
    return list(map(min, zip(*times, strict=True)))


def split(files: list[Path]) -> list[list[Path]]:
    """One share of about the same size for each core."""
    by_size = sorted(files, key=lambda file: -file.stat().st_size)
    return [share for core in range(CORES) if (share := by_size[core::CORES])]
