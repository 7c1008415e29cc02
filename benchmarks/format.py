"""`nfc format --check` against stock clang-format, on the CUDA, C and C++ files of a folder.

    python benchmarks/format.py FOLDER [--files N] [--rounds N]

Both use the same style, files and number of cores. Nothing in the folder is written.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from nfc_tools.format.clang_style import SHIPPED, ClangStyles
from nfc_tools.project.project import Project
from nfc_tools.project.selection import select

FILES_A_CALL = 8


def timed(work):
    """Wall-clock seconds, and the CPU seconds of the programs that `work` ran."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    work()
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def stock_commands(project, files):
    """Several files a call, largest first, and with one complaint a file, which is its quickest."""
    styles = ClangStyles(project)
    shipped = "{" + ", ".join(f"{name}: {value}" for name, value in SHIPPED.items()) + "}"
    groups = {}
    for file in sorted(files, key=lambda file: -file.path.stat().st_size):
        style = styles.of(file, b"")
        groups.setdefault((style.program, "file" if style.folder else shipped), []).append(
            file.path
        )
    for (program, style), paths in groups.items():
        calls = max(len(paths) // FILES_A_CALL, min(project.jobs, len(paths)))
        for call in range(calls):
            yield [
                program,
                "--dry-run",
                "--ferror-limit=1",
                f"--style={style}",
                *paths[call::calls],
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=1000, help="use a seeded sample of this many")
    parser.add_argument("--rounds", type=int, default=2, help="the quickest round counts")
    arguments = parser.parse_args()

    folder = arguments.folder.resolve()
    project = Project.around(folder, use_cache=False)
    files = [file for file in select(project, [folder]).files if file.language != "python"]
    files = random.Random(0).sample(files, min(arguments.files, len(files)))
    commands = list(stock_commands(project, files))

    def stock():
        with ThreadPoolExecutor(project.jobs) as pool:
            list(pool.map(lambda command: subprocess.run(command, capture_output=True), commands))

    def nfc(cache):
        command = [sys.executable, "-m", "nfc_tools", "format", "--check"]
        command += [file.path for file in files]
        environment = {**os.environ, "NFC_CACHE_DIR": cache}
        # An installed package has its byte code.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if not done.stdout:
            sys.exit(done.stderr)
        summaries.append(done.stdout.splitlines()[-1])

    summaries = []
    rows = {"clang-format": [], "nfc, cold": [], "nfc, unchanged files": []}
    for _ in range(arguments.rounds):
        with TemporaryDirectory() as cache:
            rows["clang-format"].append(timed(stock))
            for name in ("nfc, cold", "nfc, unchanged files"):
                rows[name].append(timed(lambda cache=cache: nfc(cache)))

    megabytes = sum(file.path.stat().st_size for file in files) / 1e6
    print(f"{folder.name}: {len(files)} files, {megabytes:.1f} MB, {project.jobs} cores")
    print(summaries[0])
    peer_wall, peer_cpu = min(rows["clang-format"])
    for name, timings in rows.items():
        wall, cpu = min(timings)
        print(
            f"{name:<22}{wall:7.2f} s ({wall / peer_wall:5.3f} of the peer's)"
            f"{cpu:8.2f} s of CPU ({cpu / peer_cpu:5.3f})"
        )


if __name__ == "__main__":
    main()
