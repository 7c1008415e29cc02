"""Each speed goal of nfc as a ratio to its peer, from one run on a folder of CUDA code.

    python benchmarks/table.py FOLDER [--sources N] [--rows NAME ...]

The peers must be on PATH: pre-commit, cpplint, clang-tidy and ccache. The work is done on a copy of
the folder, with its nfc.toml if it has one. Rows that need kernel tests use shipped kernels.
"""

import argparse
import itertools
import json
import os
import random
import shlex
import shutil
import sys
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from format import stock_commands
from lint import tidy_command
from measure import CORES, NFC, git, in_turns, on_all_cores, quickest, run, split

from nfc_tools.format.clang_style import ClangStyles
from nfc_tools.project.project import Project
from nfc_tools.toolchain.builder import Builder
from nfc_tools.toolchain.commands import arch_flags

ARCH = "sm_80"
MANY_FILES = 1000
SECONDS_A_ROW = 10


class Bench:
    def __init__(self, folder: Path, scratch: Path, sample_size: int) -> None:
        self.scratch, self.root = scratch, scratch / "tree"
        self.sample_size = sample_size
        shutil.copytree(folder, self.root, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        git(self.root, "init")
        self.project = Project.around(self.root, use_cache=False)
        self.builder = Builder(self.project)
        self.files = [file for file in self.project.sources if file.language != "python"]
        self.edits = itertools.count()
        self.empty_cache()

    def nfc(self, *arguments, **options):
        return run(NFC, *arguments, **{"cwd": self.root, **options})

    def empty_cache(self):
        os.environ["NFC_CACHE_DIR"] = mkdtemp(dir=self.scratch)

    def add_comment(self, path):
        path.write_bytes(b"// Edit %d.\n" % next(self.edits) + path.read_bytes())

    @cached_property
    def sample(self) -> list[Path]:
        """A seeded choice of the CUDA sources that define a kernel and compile."""
        sources = [file.path for file in self.files if file.path.suffix == ".cu"]
        sources = [path for path in sources if b"__global__" in path.read_bytes()]
        random.Random(0).shuffle(sources)
        compiling = (path for path in sources if self.compiles(path))
        return list(itertools.islice(compiling, self.sample_size)) or sys.exit("nothing compiles")

    def compiles(self, path):
        report = json.loads(self.nfc("compile", f"--arch={ARCH}", "--output-format=json", path))
        return [each["compiled"] for each in report["stages"]["compile"]["sources"]] == [True]

    def options(self, path):
        return self.builder.job(self.project.classify(path), ()).options

    def common_flags(self, path):
        options = self.options(path)
        flags = [f"-I{each}" for each in options.include_dirs]
        return (
            flags + [f"-D{each}" for each in options.defines] + [f"-std={options.std or 'c++17'}"]
        )

    def nvcc(self, path):
        flags = list(self.options(path).nvcc_flags)
        for index, flag in enumerate(flags):
            flags[index] = "-isystem" if flag == "-idirafter" else flag
        output = self.scratch / f"{path.stem}.o"
        command = [*self.builder.nvcc.command, *self.common_flags(path), *flags, *arch_flags(ARCH)]
        return [*command, "-c", path, "-o", output]

    def tidy(self, path):
        options = self.options(path)
        folders = [*options.include_dirs, *filter(os.path.isdir, options.nvcc_flags)]
        defines = [f"-D{each}" for each in options.defines]
        return [*map(str, tidy_command("clang-tidy", [path], folders)), *defines]

    def cpplint(self, paths):
        return partial(on_all_cores, [("cpplint", "--quiet", *share) for share in split(paths)])

    def cold(self, ours, peer):
        """Both times. Quick work is repeated more often, since it is the noisier."""
        first = in_turns((ours, peer), 1, self.empty_cache)
        rounds = min(round(SECONDS_A_ROW / sum(first)), 9) or 1
        return map(min, first, in_turns((ours, peer), rounds, self.empty_cache))


def commit(bench):
    path = bench.sample[0]
    program = ClangStyles(bench.project).of(bench.project.classify(path), b"").program
    # Each runs in full and none stops the commit, whatever it finds in a stranger's file.
    peers = [
        f'{program} --dry-run "$@"',
        'cpplint --quiet "$@"',
        shlex.join(bench.tidy(path)),
    ]
    run(NFC, "format", path, cwd=bench.root)
    git(bench.root, "add", "--all")
    git(bench.root, "commit", "--no-verify", "--message=Start")
    run("pre-commit", "install", cwd=bench.root)

    def timed(commands):
        hooks = [
            {
                "id": "hook",
                "name": "hook",
                "language": "system",
                "types": ["cuda"],
                "entry": shlex.join(("sh", "-c", f"{command}; true", "-")),
            }
            for command in commands
        ]
        config = {"repos": [{"repo": "local", "hooks": hooks}]}
        (bench.root / ".pre-commit-config.yaml").write_text(json.dumps(config))

        def edit():
            bench.add_comment(path)
            git(bench.root, "add", "--all")

        return quickest(partial(git, bench.root, "commit", "--message=Edit"), 3, edit)

    ours = timed([f'{NFC} format "$@"', f'{NFC} lint "$@"'])
    peer = timed(peers)
    yield "git commit of one kernel file", ours, "clang-format, cpplint, clang-tidy", peer, 3


def format_cold(bench):
    work = partial(bench.nfc, "format", "--check", *(file.path for file in bench.files))
    commands = list(stock_commands(bench.project, bench.files))
    ours, peer = bench.cold(work, partial(on_all_cores, commands, statuses=()))
    yield f"format check of {len(bench.files)} files, cold", ours, "clang-format", peer, 1 / 1.15


def unchanged(bench):
    """A small folder is repeated, each copy with a comment of its own, until it is large enough."""
    top = bench.scratch / "many"
    paths = []
    for index, file in zip(range(MANY_FILES), itertools.cycle(bench.files)):
        copy = top / str(index // len(bench.files)) / file.path.relative_to(bench.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        bench.add_comment(shutil.copyfile(file.path, copy))
        paths.append(copy)

    def work():
        bench.nfc("format", "--check", cwd=top)
        bench.nfc("lint", cwd=top)

    work()
    project = Project.around(top, use_cache=False)
    commands = list(stock_commands(project, project.sources))
    peer = quickest(partial(on_all_cores, commands, statuses=())) + quickest(bench.cpplint(paths))
    what = f"format and lint of {MANY_FILES:,} unchanged files"
    yield what, quickest(work, 3), "clang-format, cpplint", peer, 50


def lint_cold(bench):
    paths = [file.path for file in bench.files if file.language == "cuda"]
    ours, peer = bench.cold(partial(bench.nfc, "lint", *paths), bench.cpplint(paths))
    yield f"lint of {len(paths)} files, cold", ours, "cpplint", peer, 2
    paths = bench.sample
    tidy = partial(on_all_cores, list(map(bench.tidy, paths)))
    ours, peer = bench.cold(partial(bench.nfc, "lint", *paths), tidy)
    yield f"lint of {len(paths)} files, cold", ours, "clang-tidy", peer, 20


def compiling(bench):
    paths = bench.sample
    work = partial(bench.nfc, "compile", f"--arch={ARCH}", *paths, statuses=(0,))
    ours, peer = bench.cold(work, partial(on_all_cores, [*map(bench.nvcc, paths)], statuses=(0,)))
    yield f"compile of {len(paths)} files, cold", ours, "nvcc -c", peer, 1 / 1.1

    os.environ["CCACHE_DIR"] = mkdtemp(dir=bench.scratch)
    ccache = partial(on_all_cores, [["ccache", *bench.nvcc(each)] for each in paths], statuses=(0,))
    ccache()
    work()
    for path in paths:
        bench.add_comment(path)
    yield "compile after a layout edit", quickest(work), "ccache nvcc", quickest(ccache), 5


def testing(bench):
    top = bench.scratch / "kernels"
    top.mkdir()
    nfc = partial(bench.nfc, cwd=top, statuses=(0,))
    for family in ("softmax", "layer_norm", "bias_gelu"):
        nfc("kernels", "add", family)
    cold = quickest(partial(nfc, "check"), 1, bench.empty_cache)
    yield "check with nothing changed", quickest(partial(nfc, "check"), 3), "cold check", cold, 50

    source = next(top.rglob("softmax.cu"))
    test = next(source.parent.glob("test_*.py"))

    def edit():
        source.write_text(source.read_text() + f"__device__ int edit{next(bench.edits)};\n")

    ours = quickest(partial(nfc, "test", test, "-k", "test_fully_masked_rows"), 2, edit)
    compile_it = partial(run, *bench.builder.nvcc.command, "-c", source, cwd=top, statuses=(0,))
    yield "one kernel test after an edit", ours, "nvcc -c", quickest(compile_it, 2), 1 / 2


def start_up(bench):
    works = partial(run, NFC, "--version"), partial(run, sys.executable, "-c", "import typer")
    ours, peer = in_turns(works, 20)
    yield "nfc --version", ours, "import typer", peer, 1 / 1.2


ROWS = {
    row.__name__: row
    for row in (format_cold, unchanged, lint_cold, compiling, commit, testing, start_up)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sources", type=int, default=6, help="how many sources to compile")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    print(f"{arguments.folder.resolve().name}, {CORES} cores\n")
    print("| Work | nfc | Peer | Peer's time | Times faster | Goal | Met |\n" + "|---" * 7 + "|")
    with TemporaryDirectory() as scratch:
        bench = Bench(arguments.folder, Path(scratch).resolve(), arguments.sources)
        for name in arguments.rows:
            for work, ours, peer, theirs, goal in ROWS[name](bench):
                cells = (work, f"{ours:.3g} s", peer, f"{theirs:.3g} s", f"{theirs / ours:.3g}")
                verdict = "yes" if theirs / ours >= goal else "no"
                print(f"| {' | '.join(cells)} | {goal:.2g} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
