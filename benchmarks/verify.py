"""The token proof of a range, against stock clang-format checking the files that it changes.

    python benchmarks/verify.py REPOSITORY A..B [--rounds N]

clang-format gets the CUDA, C and C++ files as they are in B, with B's style files. nfc also judges
the range's other files, and reads the macros of the whole tree.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import NFC, on_all_cores, quickest, run, split

from nfc_tools.format.clang_style import ClangStyles
from nfc_tools.project.project import Project
from nfc_tools.verify import comparisons, stage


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

    rounds = arguments.rounds
    with TemporaryDirectory() as name:
        styles = [path for path in whole.new.files if path.endswith("clang-format")]
        whole.new.write(Path(name), [*sources, *styles], {})
        paths = [Path(name, path) for path in sources]
        stock = [program, "--dry-run"]
        shares = [[*stock, *share] for share in split(paths)]
        rows = {
            "clang-format, one call": quickest(lambda: run(*stock, *paths), rounds),
            "clang-format, all cores": quickest(lambda: on_all_cores(shares), rounds),
        }
    nfc = partial(run, NFC, "verify", "--no-compile", "--no-cache", arguments.range, cwd=store.top)
    rows["nfc verify, whole"] = quickest(nfc, rounds)
    rows["nfc verify, each commit"] = quickest(partial(nfc, "--each"), rounds)
    rows["starting nfc alone"] = quickest(lambda: run(NFC, "--version"), rounds)

    # The proof itself, as a running nfc does it: git, lexing, macros and syntax trees.
    def prove():
        fresh = comparisons.open_store(project)
        stage.run(project, fresh, [comparisons.of_revision(fresh, arguments.range)], compiles=False)

    rows["the proof, without start-up"] = quickest(prove, rounds)

    print(nfc().splitlines()[-1])
    print(f"{len(paths)} of the {len(whole.changes)} changed files are CUDA, C or C++")
    peer = rows["clang-format, one call"]
    for title, seconds in rows.items():
        print(f"{title:<30}{seconds:7.3f} s ({seconds / peer:.2f} of the first)")


if __name__ == "__main__":
    main()
