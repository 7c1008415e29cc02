"""The token proof of a range, against stock clang-format checking the files that it changes.

    python benchmarks/verify.py REPOSITORY A..B [--rounds N]

clang-format gets the CUDA, C and C++ files as they are in B, with B's style files. nfc also judges
the range's other files, and reads the macros of the whole tree.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from nfc_tools.format.clang_style import ClangStyles
from nfc_tools.project.project import Project
from nfc_tools.verify import comparisons


def quickest(commands, rounds, **options):
    """The least time that running all of `commands` at once took, and the last one's output."""
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        running = [
            subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options)
            for each in commands
        ]
        outputs = [each.communicate()[0] for each in running]
        times.append(time.perf_counter() - started)
    return min(times), outputs[-1].decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repository", type=Path)
    parser.add_argument("range")
    parser.add_argument("--rounds", type=int, default=10, help="the quickest round counts")
    arguments = parser.parse_args()

    project = Project.around(arguments.repository, use_cache=False)
    store = comparisons.open_store(project)
    whole = comparisons.of_revision(store, arguments.range)
    changed = {
        each.path: project.classify(store.top / each.path) for each in whole.changes if each.new
    }
    sources = {path: file for path, file in changed.items() if file and file.language != "python"}
    program = ClangStyles(project).of(next(iter(sources.values())), b"").program
    paths = list(sources)

    rows = {}
    with TemporaryDirectory() as name:
        styles = [path for path in whole.new.files if path.endswith("clang-format")]
        whole.new.write(Path(name), [*paths, *styles], {})
        for jobs in dict.fromkeys((1, project.jobs)):
            commands = [
                [program, "--dry-run", *paths[job::jobs]] for job in range(min(jobs, len(paths)))
            ]
            rows[f"clang-format on {jobs} of the cores"] = quickest(
                commands, arguments.rounds, cwd=name
            )[0]

    # An installed package has its byte code.
    environment = {
        key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"
    }
    command = [
        sys.executable,
        "-m",
        "nfc_tools",
        "verify",
        "--no-compile",
        "--no-cache",
        arguments.range,
    ]
    for title, extra in (("nfc verify, whole", []), ("nfc verify, each commit", ["--each"])):
        rows[title], output = quickest(
            [command + extra], arguments.rounds, cwd=store.top, env=environment
        )
        print(output.splitlines()[-1])
    rows["starting nfc alone"] = quickest(
        [[*command[:3], "--version"]], arguments.rounds, env=environment
    )[0]

    print(f"{len(paths)} of the {len(whole.changes)} changed files are CUDA, C or C++")
    peer = next(iter(rows.values()))
    for title, seconds in rows.items():
        print(f"{title:<32}{seconds:7.3f} s ({seconds / peer:.2f} of the first)")


if __name__ == "__main__":
    main()
