"""`nfc format --check` against stock clang-format, on the CUDA, C and C++ files of a folder.

    python benchmarks/format.py FOLDER [--files N] [--rounds N]

Both use the same style, files and number of cores. Nothing in the folder is written.
"""

import argparse
import os
import random
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import NFC, on_all_cores, quickest, run

from nfc_tools.format.clang_style import SHIPPED, ClangStyles
from nfc_tools.project.project import Project
from nfc_tools.project.selection import select

FILES_A_CALL = 8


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

    command = [NFC, "format", "--check", *(file.path for file in files)]
    rounds = arguments.rounds
    with TemporaryDirectory() as scratch:
        cache = os.environ["NFC_CACHE_DIR"] = os.path.join(scratch, "cache")
        nfc = partial(run, *command, cwd=folder, statuses=(0, 1, 2))
        rows = {
            "clang-format": quickest(lambda: on_all_cores(commands), rounds),
            "nfc, cold": quickest(nfc, rounds, lambda: shutil.rmtree(cache, ignore_errors=True)),
            "nfc, unchanged files": quickest(nfc, rounds),
        }
        summary = nfc().splitlines()[-1]

    megabytes = sum(file.path.stat().st_size for file in files) / 1e6
    print(f"{folder.name}: {len(files)} files, {megabytes:.1f} MB, {project.jobs} cores\n{summary}")
    for name, seconds in rows.items():
        print(f"{name:<22}{seconds:7.2f} s ({seconds / rows['clang-format']:.3f} of the peer's)")


if __name__ == "__main__":
    main()
