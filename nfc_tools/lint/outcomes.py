"""The outcome for each C, C++ or CUDA file: from the cache, or else from a worker."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from nfc_tools.lint.outcome import Job, Outcome
from nfc_tools.project.cache import code_digest, digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.portable import portable, restored
from nfc_tools.project.project import Project
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.toolchain.architectures import Architecture, architecture
from nfc_tools.toolchain.parallel import in_processes

# The first reaches most code, and the host side reaches the fallbacks.
_DEFAULT_ARCHS = [
    *(Architecture(90), Architecture(100, "a"), Architecture(120, "a"), Architecture(90, "a")),
    *(Architecture(89), Architecture(80), Architecture(75)),
]
_LIBRARY_HEADERS = [
    "cuda_runtime.h",
    "cublas_v2.h",
    "curand.h",
    "cub/cub.cuh",
    "thrust/version.h",
    "ATen/ATen.h",
    "torch/all.h",
    "pybind11/pybind11.h",
    "paddle/extension.h",
    "cutlass/cutlass.h",
    "Python.h",
    "stdio.h",
]


def outcomes_of(project: Project, files: Sequence[SourceFile]) -> dict[Path, Outcome]:
    outcomes: dict[Path, Outcome] = {}
    missing: list[tuple[Job, str]] = []
    content_of = cache(read_source)
    for file in files:
        try:
            job = _job(project, file, content_of(file.path))
        except Unreadable as error:
            outcomes[file.path] = Outcome(problem=str(error))
            continue
        settings = portable((job.path, job.is_cuda, job.flags, job.sides), project.root)
        headers = project.includes.headers_digest(file.path)
        key = digest(code_digest("lint", "source"), settings, job.content, headers)
        if known := restored(project.cache.get_bytes(key), Outcome, project.root):
            outcomes[file.path] = known
            continue
        is_keyed = _add_headers(project, job, content_of)
        key = key if is_keyed else ""
        missing.append((job, key))

    # The largest first, so that no worker is left with one at the end.
    missing.sort(key=lambda each: -len(each[0].content))
    for (job, key), outcome in zip(
        missing, _lint([job for job, _ in missing], project), strict=True
    ):
        outcomes[Path(job.path)] = outcome
        if key and not outcome.problem:
            project.cache.put_bytes(key, portable(outcome, project.root))
    return {file.path: outcomes[file.path] for file in files}


def _add_headers(project: Project, job: Job, content_of: Callable[[Path], bytes]) -> bool:
    """Returns whether the cache key covers all that the parser will read."""
    path, graph = Path(job.path), project.includes
    _, libraries = _include_dirs(project, path)
    is_keyed = not graph.scan(path).has_computed_include
    for header in graph.reach(path).headers:
        if any(map(header.is_relative_to, libraries)):
            continue
        try:
            content = content_of(header)
        except Unreadable:
            content = b""
        job.headers[str(header)] = content
        # The header may have been edited since it was scanned.
        scan = graph.scan(header)
        is_keyed &= digest(content) == scan.digest and not scan.has_computed_include
    return is_keyed


def _include_dirs(project: Project, path: Path) -> tuple[list[str], list[str]]:
    """The folders to search, and those of libraries, whose headers the prelude stands in for."""
    given = project.build_options(path).include_dirs
    folders = (*given, *project.includes.reach(path).guessed_dirs)
    libraries = [each for each in folders if _is_library(each) and not path.is_relative_to(each)]
    return [each for each in folders if each not in libraries], libraries


@cache
def _is_library(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in _LIBRARY_HEADERS)


def _job(project: Project, file: SourceFile, content: bytes) -> Job:
    options = project.build_options(file.path)
    folders, _ = _include_dirs(project, file.path)
    flags = [part for folder in folders for part in ("-I", folder)]
    flags += [f"-D{define}" for define in options.defines]
    return Job(str(file.path), content, {}, file.language == "cuda", flags, _sides(options.arch))


@cache
def _sides(names: tuple[str, ...]) -> list[list[str]]:
    archs = sorted(filter(None, map(architecture, names)), reverse=True) or _DEFAULT_ARCHS
    return [[f"-D{macro}" for macro in each.macros] for each in archs]


def _lint(jobs: list[Job], project: Project) -> list[Outcome]:
    if not jobs:
        return []
    from nfc_tools.lint.engine import crashed, lint_file

    return in_processes(lint_file, jobs, jobs=project.jobs, label="lint", crashed=crashed)
