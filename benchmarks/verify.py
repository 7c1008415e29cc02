"""The token proof of a range, against stock clang-format checking the files that it changes.

    python benchmarks/verify.py REPOSITORY A..B [--rounds N]

clang-format gets the CUDA, C and C++ files as they are in B, with B's style files. nfc also judges
the range's other files, and reads the macros of the whole tree.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import NFC, in_turns, on_all_cores, run, split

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

    nfc = partial(run, NFC, "verify", "--no-compile", "--no-cache", arguments.range, cwd=store.top)

    # The proof itself, as a running nfc does it: git, lexing, macros and syntax trees.
    def prove():
        fresh = comparisons.open_store(project)
        stage.run(project, fresh, [comparisons.of_revision(fresh, arguments.range)], compiles=False)

    with TemporaryDirectory() as name:
        styles = [path for path in whole.new.files if path.endswith("clang-format")]
        whole.new.write(Path(name), [*sources, *styles], {})
        paths = [Path(name, path) for path in sources]
        stock = [program, "--dry-run"]
        work = {
            "clang-format, one call": partial(run, *stock, *paths),
            "clang-format, all cores": partial(on_all_cores, [[*stock, *s] for s in split(paths)]),
            "nfc verify, whole": nfc,
            "nfc verify, each commit": partial(nfc, "--each"),
            "starting nfc alone": partial(run, NFC, "--version"),
            "the proof, without start-up": prove,
        }
        rows = dict(zip(work, in_turns(work.values(), arguments.rounds), strict=True))

    print(nfc().splitlines()[-1])
    print(f"{len(paths)} of the {len(whole.changes)} changed files are CUDA, C or C++")
    peer = rows["clang-format, one call"]
    for title, seconds in rows.items():
        print(f"{title:<30}{seconds:7.3f} s ({seconds / peer:.2f} of the first)")


if __name__ == "__main__":
    main()
