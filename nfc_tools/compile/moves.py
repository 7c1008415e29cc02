"""How each kernel's resources moved since a revision."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.compile.jobs import flags_for
from nfc_tools.errors import NfcError
from nfc_tools.project.files import SourceFile
from nfc_tools.project.git import Changes
from nfc_tools.project.portable import moved
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Revision, Store
from nfc_tools.report.result import Remark, StageResult, Table
from nfc_tools.report.wording import short_path
from nfc_tools.toolchain.builder import Build, Builder
from nfc_tools.toolchain.parallel import in_threads
from nfc_tools.toolchain.resources import Resources, parse_resources


class Move(Struct, frozen=True):
    path: str
    kernel: str
    arch: str
    resource: str
    before: int
    after: int


def add_moves(
    result: StageResult,
    project: Project,
    builder: Builder,
    changes: Changes,
    builds: dict[SourceFile, Build],
    deadline: float,
) -> None:
    """Both sides are built with today's flags, so that what moved is the code's doing."""
    revision = Revision.of_commit(Store(changes.top), changes.base)
    now = {source: parse_resources(str(source.path), build) for source, build in builds.items()}
    old_names = {
        source: os.path.relpath(changes.old_path(source.path), changes.top) for source in now
    }
    sources = [source for source in now if now[source] and old_names[source] in revision.files]
    if not sources:
        return
    read = {os.path.basename(path) for build in builds.values() for path in build.read}
    with TemporaryDirectory(prefix="nfc-") as name:
        top = Path(name).resolve() / "tree"
        wanted = [
            path
            for path in revision.files
            if os.path.basename(path) in read or project.classify(changes.top / path)
        ]
        revision.write(top, wanted, {})
        settings = replace(project.settings, compile_commands=False)
        builder = builder.renewed(
            Project(top / project.root.relative_to(changes.top), settings, project.cache)
        )

        def as_it_was(folder: str) -> str:
            # What git does not hold, such as a folder of generated headers, stays where it is.
            return old if os.path.isdir(old := moved(folder, changes.top, top)) else folder

        def before(source: SourceFile) -> list[Resources] | str:
            options = project.build_options(source.path)
            options = replace(options, include_dirs=tuple(map(as_it_was, options.include_dirs)))
            try:
                job = builder.job(
                    replace(source, path=top / old_names[source]),
                    flags_for(source),
                    options=options,
                )
                build = builder.cached(job) or builder.run(job, deadline=deadline)
            except NfcError as error:
                return str(error)
            return parse_resources("", build) if build.succeeded else "it did not compile then"

        earlier = in_threads(before, sources, jobs=project.jobs, label="compile the base")

    moves: list[Move] = []
    for source, kernels in zip(sources, earlier, strict=True):
        if isinstance(kernels, str):
            result.skipped.append(
                Remark(str(source.path), f"not compared with the base: {kernels}")
            )
        else:
            moves += _between(kernels, now[source])
    result.data["moves"] = moves
    result.summary += f", {len(moves):,} figures moved" if len(moves) != 1 else ", 1 figure moved"
    if moves:
        columns = ("arch", "resource", "before", "after", "file", "kernel")
        rows: list[tuple[str | int, ...]] = [
            (move.arch, move.resource, move.before, move.after, short_path(move.path), move.kernel)
            for move in moves
        ]
        result.tables.append(Table(f"Moved since {changes.base[:9]}", columns, rows))


def _between(old: list[Resources], new: list[Resources]) -> list[Move]:
    # By name too, so that a kernel whose parameters changed is still itself.
    earlier = {(key, each.arch): each for each in old for key in (each.name, each.signature)}
    moves = []
    for kernel in new:
        was = earlier.get((kernel.signature, kernel.arch)) or earlier.get(
            (kernel.name, kernel.arch)
        )
        for figure, before, after in kernel.moves_since(was or kernel):
            moves.append(Move(kernel.path, kernel.name, kernel.arch, figure, before, after))
    return moves
