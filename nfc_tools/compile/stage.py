"""Compiling the selected sources, and those that include a selected header."""

from collections import defaultdict

from msgspec.structs import replace

from nfc_tools.compile.headers import needs_toolkit, with_missing_headers_once
from nfc_tools.compile.resources import parse_resources, resource_table
from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.report.finding import Finding, Note
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.wording import count
from nfc_tools.toolchain.builder import Build, Builder
from nfc_tools.toolchain.parallel import in_threads


def run(
    project: Project, selection: Selection, *, strict: bool = True, tables: bool = True
) -> StageResult:
    """Unless `strict`, a missing compiler skips the stage. `tables` shows each kernel's figures."""
    result = StageResult("compile", warnings_fail=False)
    sources = _sources(project, selection)
    builder = Builder(project)

    def attempt(source: SourceFile) -> Build | NfcError:
        try:
            return _compile(builder, source)
        except NfcError as error:
            return error

    builds: dict[SourceFile, Build] = {}
    lacking: dict[str, list[SourceFile]] = defaultdict(list)
    outcomes = in_threads(attempt, sources, jobs=project.jobs, label="compile")
    for source, outcome in zip(sources, outcomes, strict=True):
        if isinstance(outcome, Build):
            builds[source] = outcome
        elif isinstance(outcome, MissingTool):
            lacking[str(outcome)].append(source)
        else:
            result.problems.append(Remark(str(source.path), str(outcome)))

    reasons = [f"{count(len(each), 'file')} not compiled: {why}" for why, each in lacking.items()]
    if strict:
        result.problems += [Remark("", reason) for reason in reasons]
    else:
        result.skipped += [Remark("", reason) for reason in reasons if builds]
        result.skip_reason = "; ".join(reasons)
    if not sources:
        result.skip_reason = "no CUDA, C or C++ source to compile"
    result.skipped += _unreached_headers(project, selection, sources, builds)
    _add_builds(result, project, builder, builds)
    if not tables:
        result.tables = []
    return result


def _sources(project: Project, selection: Selection) -> list[SourceFile]:
    everything = Selection(list(dict.fromkeys((*selection.files, *project.sources))))
    candidates = [
        file
        for file in everything.for_stage(project, project.settings.compile)
        if file.language != "python" and not file.is_header
    ]
    return selection.affected(project, candidates)


def _compile(builder: Builder, source: SourceFile) -> Build:
    build = builder.build(source, ("-c", "-Xptxas=-v") if source.language == "cuda" else ("-c",))
    if any(map(needs_toolkit, build.findings)):
        # With no toolkit, this raises: the file is then not faulty, only not compiled.
        _ = builder.nvcc
    return build


def _unreached_headers(
    project: Project,
    selection: Selection,
    sources: list[SourceFile],
    builds: dict[SourceFile, Build],
) -> list[Remark]:
    files = selection.for_stage(project, project.settings.compile)
    headers = [file.path for file in files if file.is_header]
    if not headers:
        return []
    names = {header.name for header in headers}
    read = {path for build in builds.values() for path in build.read}
    reached = {(project.root / path).resolve() for path in read if path.rpartition("/")[2] in names}
    # A source that did not compile is reported itself, and its headers need no second mention.
    for source in sources:
        if source not in builds or not builds[source].succeeded:
            reached.update(path.resolve() for path in project.includes.reach(source.path).headers)
    reason = "not compiled, since no compiled source includes it"
    return [Remark(str(header), reason) for header in headers if header.resolve() not in reached]


def _add_builds(
    result: StageResult, project: Project, builder: Builder, builds: dict[SourceFile, Build]
) -> None:
    kernels = []
    for source, build in builds.items():
        path = str(source.path)
        result.findings += [_traced(finding, path) for finding in build.findings]
        if build.succeeded and (found := parse_resources(path, build.log)):
            kernels += found
            result.tables.append(resource_table(path, found))
    result.findings = with_missing_headers_once(project, result.findings)
    result.files = len(builds)
    result.data = {
        "kernels": kernels,
        "sources": [
            {"path": str(source.path), "compiled": build.succeeded, "cached": build.from_cache}
            for source, build in builds.items()
        ],
    }
    parts = []
    if any(source.language == "cuda" for source in builds):
        distinct = {(kernel.path, kernel.symbol) for kernel in kernels}
        archs = ", ".join(dict.fromkeys(kernel.arch for kernel in kernels))
        parts.append(count(len(distinct), "kernel") + (f" for {archs}" if archs else ""))
        parts.append(f"nvcc {builder.nvcc.version}")
    if failed := sum(not build.succeeded for build in builds.values()):
        parts.append(f"{failed:,} failed")
    result.summary = ", ".join(parts)


def _traced(finding: Finding, source: str) -> Finding:
    """An error in a header is often the fault of the source, so it names that too."""
    if source in (finding.path, *(note.path for note in finding.notes)):
        return finding
    return replace(finding, notes=(*finding.notes, Note(source, 1, 1, "while compiling this file")))
