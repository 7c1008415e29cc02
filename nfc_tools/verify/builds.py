"""Compiling both sides of a plan at one path, and comparing what comes out."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.errors import NfcError
from nfc_tools.project.cache import default_folder, digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.portable import moved
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.text import decode
from nfc_tools.report.finding import Finding
from nfc_tools.source.tokens_proof import line_uses
from nfc_tools.toolchain.builder import Build, Builder
from nfc_tools.toolchain.resources import Resources, parse_resources
from nfc_tools.verify import instrument
from nfc_tools.verify.device_code import device_program
from nfc_tools.verify.host_code import host_program
from nfc_tools.verify.plans import Plan, Side
from nfc_tools.verify.program import Mismatch, Program, mismatches
from nfc_tools.verify.sources import Sources
from nfc_tools.verify.usage import Coverage

# Assembly with line numbers, each symbol in a section of its own. Nothing is assembled or linked.
_HOST_FLAGS = ("-S", "-g1", "-ffunction-sections", "-fdata-sections", "-fno-lto", "-frandom-seed=1")
# The two sides are compiled at different times.
_CLOCK = (
    '__DATE__="Jan 99 1999"',
    '__TIME__="99:99:99"',
    '__TIMESTAMP__="Mon Jan 99 99:99:99 1999"',
)
_SLOTS = 8
_SYMBOLS_OF_A_LARGE_SOURCE = 300


class Compiled(Struct):
    coverage: Coverage
    # The first error, with a path from the top of the repository where it lies in it.
    error: Finding | None = None
    kernels: list[Resources] = []


class Result(Struct):
    plan: Plan
    # Why nothing could be compiled or compared.
    trouble: str = ""
    old: Compiled | None = None
    new: Compiled | None = None
    mismatches: list[Mismatch] = []
    targets: list[str] = []


class Compilers:
    """Threads may share one."""

    def __init__(self, sources: Sources, trusted: Project) -> None:
        """The compilers are those of `trusted`, whose settings come from no revision."""
        self._sources = sources
        self._builder = Builder(trusted)
        self._has_cache = trusted.cache.enabled

    def compare(self, plan: Plan) -> Result:
        # A guess stands for a folder that the real build has. Only the old side shows that it does.
        for folder in set(plan.new.guessed_dirs) - set(plan.old.guessed_dirs):
            name = os.path.relpath(folder, self._sources.store.top)
            return Result(plan, f"it now needs the include folder {name}, which no setting names")
        try:
            result = self._compare(plan, pins_messages=True)
            failed = [each.error for each in (result.old, result.new) if each and each.error]
            if failed and not any("No such file" in error.message for error in failed):
                # The error may be of our own making, and must be shown as the user would get it.
                result = self._compare(plan, pins_messages=False)
            elif _may_be_inlining(result):
                plain = self._compare(plan, pins_messages=True, level="-O0")
                result = plain if plain.targets and not plain.mismatches else result
        except NfcError as error:
            return Result(plan, str(error))
        return result

    def _compare(self, plan: Plan, *, pins_messages: bool, level: str = "-O2") -> Result:
        sides = plan.old, plan.new
        pins_lines = pins_messages and not any(map(self._uses_lines_as_data, sides))
        flags = [level, *[f"-D__LINE__={instrument.ANY_LINE}"] * pins_lines]
        # The name leaves the new side out, so that the old one is cached across edits.
        name = digest(str(self._sources.store.top), plan.old.path, plan.configuration)
        with _folder(name if self._has_cache else None) as folder:
            (old, before), (new, after) = [
                self._compile(side, folder, flags, pins_messages) for side in sides
            ]
        if old.error or new.error:
            return Result(plan, old=old, new=new)
        if before.keys() != after.keys():
            targets = (", ".join(programs) for programs in (before, after))
            return Result(plan, "one side is built for {}, and the other for {}".format(*targets))
        found = [each for target in after for each in mismatches(before[target], after[target])]
        return Result(plan, "", old, new, found, list(after))

    def _uses_lines_as_data(self, side: Side) -> bool:
        return any(
            use.is_data
            for path in (side.path, *side.headers)
            if side.revision.files[path].is_file
            for use in line_uses(
                self._sources.tokens(side.revision.files[path]), self._sources.macros(path)
            )
        )

    def _compile(
        self, side: Side, folder: Path, flags: list[str], pins_messages: bool
    ) -> tuple[Compiled, dict[str, Program]]:
        sources, tree = self._sources, folder / "tree"
        paths = [path for path in (side.path, *side.headers) if side.revision.files[path].is_file]
        edited = {
            path: instrument.instrumented(
                sources.tokens(side.revision.files[path]),
                sources.macros(path),
                number,
                pins_messages=pins_messages,
            )
            for number, path in enumerate(paths)
        }
        # A precompiled header would be taken in the place of the text.
        written = (path for path in sources.cpp_paths(side.revision) if not path.endswith(".gch"))
        side.revision.write(tree, written, edited)
        options = self._relocated(side, tree)
        options = replace(options, defines=(*options.defines, *_CLOCK))
        if pins_messages:
            (folder / "shadows").mkdir(exist_ok=True)
            (folder / "shadows" / "assert.h").write_bytes(instrument.ASSERT_HEADER)
            options = replace(
                options, include_dirs=(*options.include_dirs, str(folder / "shadows"))
            )
        if side.language == "cuda":
            flags = [*flags, "-c", "-lineinfo", "-Xptxas=-v", f"-Xcompiler={','.join(_HOST_FLAGS)}"]
        else:
            flags = [*flags, *_HOST_FLAGS]
        source = SourceFile(tree / side.path, side.language)
        # A builder looks at each path once, and this path holds each revision in turn.
        build = self._builder.renewed().build(
            source, flags, options=options, keep=("output", "*.ptx")
        )
        return _digested(build, side, tree, paths)

    def _relocated(self, side: Side, tree: Path) -> BuildOptions:
        """With the revision's own folders. One that git does not track stays where it is."""
        top = self._sources.store.top

        def place(path: str) -> str:
            there = moved(path, top, tree)
            relative = os.path.relpath(path, top)
            is_tracked = any(
                each == relative or each.startswith(f"{relative}/") for each in side.revision.files
            )
            return there if is_tracked or os.path.lexists(there) else path

        def flags(given: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(place(flag) if os.path.isabs(flag) else flag for flag in given)

        options = side.options
        # Last of all, so that a guess never shadows a header that the compiler would find.
        late = tuple(flag for each in side.guessed_dirs for flag in ("-idirafter", each))
        return replace(
            options,
            include_dirs=tuple(map(place, options.include_dirs)),
            nvcc_flags=flags(options.nvcc_flags + late),
            host_flags=flags(options.host_flags + late),
        )


def _may_be_inlining(result: Result) -> bool:
    """In a large source the inliner's budget runs out, at a place that depends on the order of
    the headers. Unoptimised code has no such noise, and proves as much where it is equal."""
    is_large = (
        result.new is not None and len(result.new.coverage.symbols) > _SYMBOLS_OF_A_LARGE_SOURCE
    )
    return is_large and {each.target for each in result.mismatches} == {"host"}


@contextmanager
def _folder(name: str | None) -> Iterator[Path]:
    """With a name, the same path each time that it is free, since cached results hold it."""
    with ExitStack() as cleanup:
        for slot in range(_SLOTS if name else 0):
            folder = default_folder().resolve() / "nfc-verify" / f"{name}-{slot}"
            try:
                folder.parent.mkdir(parents=True, exist_ok=True)
                lock = cleanup.enter_context(folder.with_suffix(".lock").open("wb"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                continue
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            break
        else:
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="nfc-"))).resolve()
        yield folder


def _digested(
    build: Build, side: Side, tree: Path, paths: list[str]
) -> tuple[Compiled, dict[str, Program]]:
    def relative(path: str) -> str:
        real = os.path.realpath(path)
        return real.removeprefix(f"{tree}/") if real.startswith(f"{tree}/") else path

    coverage = Coverage({path for path in map(relative, build.read) if path in side.revision.files})
    if not build.succeeded:
        error = next(each for each in build.findings if each.severity == "error")
        message = error.message.replace(f"{tree}/", "")
        return Compiled(coverage, replace(error, path=relative(error.path), message=message)), {}
    for number, index in instrument.taken_arms(build.log):
        if number < len(paths):
            coverage.arms[paths[number]].add(index)
    ptx = sorted(name for name in build.files if name.endswith(".ptx"))
    assembly = build.files.get("output", b"")
    if b".file" not in assembly or (side.language == "cuda" and not ptx):
        raise NfcError("the compiler gave no code to compare")
    programs = [device_program(decode(build.files[name])) for name in ptx]
    programs.append(host_program(assembly.decode("latin-1")))
    for program in programs:
        coverage.symbols.update(program.units)
        for path, lines in program.lines.items():
            coverage.lines[relative(path)] |= lines
    kernels = parse_resources(side.path, build)
    return Compiled(coverage, kernels=kernels), {each.target: each for each in programs}
