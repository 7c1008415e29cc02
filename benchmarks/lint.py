"""`nfc lint` with a cold cache, against cpplint and clang-tidy, on the CUDA files of a folder.

    python benchmarks/lint.py FOLDER [--peers BIN] [-I DIR] [--rounds N] [--tidy-files N]

BIN is a folder that holds `cpplint` and `clang-tidy`; PATH is searched otherwise. Each tool runs as
people run it: cpplint and clang-tidy use one core and nfc uses all, so CPU time is shown as well.
clang-tidy runs its bugprone and analyzer checks on a seeded sample, scaled up by the file count.
It stops at a missing header, so give it those of cuBLAS and the like with -I.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import CORES, NFC

SUFFIXES = (".cu", ".cuh", ".h")


def usage_of(command, environment=None):
    """Wall-clock seconds, CPU seconds, and the megabytes of the largest process."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def peer(name, folder):
    return shutil.which(name, path=folder) or sys.exit(f"{name} was not found; see --peers")


def tidy_command(program, files, include_dirs):
    checks = "--checks=-*,bugprone-*,clang-analyzer-*"
    flags = ["-xcuda", "-std=c++17", "--cuda-gpu-arch=sm_80", "-nocudalib", "-ferror-limit=0"]
    flags += [f"-I{folder}" for folder in include_dirs]
    # The nvcc on PATH may be a wrapper, so it is asked where its toolkit is.
    asked = ["nvcc", "--dryrun", "-c", str(files[0])]
    plan = subprocess.run(asked, capture_output=True, text=True, check=True).stderr
    toolkit = re.search(r"TOP=(.*)", plan)[1]
    flags += [f"--cuda-path={toolkit}", f"-I{toolkit}/include/cccl"]
    # clang does not recognise a toolkit newer than itself, and would then reject every launch.
    flags += ["-Xclang", "-target-sdk-version=12.0"]
    return [program, checks, *files, "--", *flags]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", help="the folder that holds cpplint and clang-tidy")
    parser.add_argument("-I", dest="include", action="append", default=[], help="for clang-tidy")
    parser.add_argument("--rounds", type=int, default=3, help="the quickest round counts")
    parser.add_argument("--tidy-files", type=int, default=6, help="the size of the sample")
    options = parser.parse_args()

    files = sorted(path for path in options.folder.rglob("*") if path.suffix in SUFFIXES)
    sources = [path for path in files if path.suffix == ".cu"]
    sample = random.Random(0).sample(sources, min(options.tidy_files, len(sources)))
    nfc = [NFC, "lint", *files]
    cpplint = [peer("cpplint", options.peers), *files]

    with TemporaryDirectory() as scratch:
        # The first run writes the byte code that an installed package has.
        usage_of([NFC, "lint", files[0], "--no-cache"])
        rounds = {"nfc lint": [], "nfc lint, cached": [], "cpplint": []}
        for number in range(options.rounds):
            environment = {**os.environ, "NFC_CACHE_DIR": f"{scratch}/cache-{number}"}
            rounds["nfc lint"].append(usage_of(nfc, environment))
            rounds["nfc lint, cached"].append(usage_of(nfc, environment))
            rounds["cpplint"].append(usage_of(cpplint))
    results = {name: min(measured) for name, measured in rounds.items()}
    if sample:
        wall, cpu, size = usage_of(
            tidy_command(peer("clang-tidy", options.peers), sample, options.include)
        )
        scale = len(sources) / len(sample)
        results["clang-tidy"] = (wall * scale, cpu * scale, size)

    lines = sum(path.read_bytes().count(b"\n") for path in files)
    print(f"{len(files)} files, {lines:,} lines, {CORES} cores\n")
    print("| Tool | Seconds | Against nfc | CPU seconds | Against nfc | Largest process |")
    print("|---|---|---|---|---|---|")
    own_wall, own_cpu, _ = results["nfc lint"]
    for name, (wall, cpu, size) in results.items():
        times = f"{wall:.2f} | {wall / own_wall:.1f}x | {cpu:.2f} | {cpu / own_cpu:.1f}x"
        print(f"| {name} | {times} | {size:.0f} MB |")


if __name__ == "__main__":
    main()
