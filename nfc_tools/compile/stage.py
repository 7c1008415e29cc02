"""Making a report of what the compilers said."""

import math
import time

from nfc_tools.compile import postponed
from nfc_tools.compile.budgets import over_budget
from nfc_tools.compile.headers import cause_of_failure, with_missing_headers_once
from nfc_tools.compile.jobs import built, chosen_sources
from nfc_tools.project.baseline import Baseline
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.wording import count
from nfc_tools.toolchain.builder import Build, Builder
from nfc_tools.toolchain.resources import Resources, parse_resources, resource_tables


def run(
    project: Project,
    selection: Selection,
    *,
    strict: bool = True,
    tables: bool = True,
    postpones: bool = False,
    deadline: float = math.inf,
) -> StageResult:
    """Unless `strict`, a missing compiler skips the stage. `tables` shows each kernel's figures.

    With `postpones`, sources that the baseline had no time for wait until they change or are named.
    """
    result = StageResult("compile", warnings_fail=False)
    builder = Builder(project)
    sources = chosen_sources(project, selection)
    baseline = Baseline(project.root)
    unnamed = (source for source in sources if postpones and source.path not in selection.paths)
    waiting = postponed.among(project, baseline, unnamed)
    result.skipped += [
        Remark(str(each.path), postponed.REASON) for each in sources if each in waiting
    ]
    due = [source for source in sources if source not in waiting]
    builds = built(project, builder, selection, due, result, strict=strict, deadline=deadline)
    result.skipped += _unreached_headers(project, selection, sources, builds)

    kernels: list[Resources] = []
    judged = {}
    for source, build in builds.items():
        own_kernels = parse_resources(str(source.path), build)
        findings = baseline.unknown(
            "compile", findings_of(project, build, own_kernels), source.path
        )
        if build.succeeded or any(finding.severity == "error" for finding in findings):
            judged[source] = build
        else:
            result.skipped.append(known_failure(project, source, build))
        result.findings += findings
        kernels += own_kernels
    result.findings = with_missing_headers_once(project, result.findings)

    result.files = len(judged)
    if not judged and not result.skip_reason:
        result.skip_reason = "nothing was compiled" if sources else "no CUDA, C or C++ source"
    result.summary = _summary(builder, judged, kernels)
    result.data = {
        "kernels": kernels,
        "sources": [
            {"path": str(source.path), "compiled": build.succeeded, "cached": build.from_cache}
            for source, build in builds.items()
        ],
    }
    if tables:
        result.tables = resource_tables(kernels)
    if tables and selection.changes:
        from nfc_tools.compile.moves import add_moves

        add_moves(result, project, builder, selection.changes, builds, deadline)
    return result


def deadline_for(project: Project, seconds: float | None) -> float:
    """When a stage that starts now must end, with all its configurations."""
    if seconds is None:
        seconds = project.settings.compile.time_budget or math.inf
    return time.monotonic() + seconds


def findings_of(project: Project, build: Build, kernels: list[Resources]) -> list[Finding]:
    return [*build.findings, *(each for kernel in kernels for each in over_budget(project, kernel))]


def known_failure(project: Project, source: SourceFile, build: Build) -> Remark:
    cause = cause_of_failure(project, build)
    return Remark(str(source.path), f"not compiled: a failure in the baseline ({cause})")


def _unreached_headers(
    project: Project,
    selection: Selection,
    sources: list[SourceFile],
    builds: dict[SourceFile, Build],
) -> list[Remark]:
    files = selection.for_stage(project, project.settings.compile)
    headers = [file.path for file in files if file.is_header]
    # One shard cannot tell what the others compile.
    if not headers or selection.shard != (1, 1):
        return []
    names = {header.name for header in headers}
    read = {path for build in builds.values() for path in build.read}
    reached = {(project.root / path).resolve() for path in read if path.rpartition("/")[2] in names}
    # A source that did not compile is reported itself, and its headers need no second mention.
    unbuilt = (each for each in sources if each not in builds or not builds[each].succeeded)
    included = {path for each in unbuilt for path in project.includes.reach(each.path).headers}
    reached.update(path.resolve() for path in included)
    reason = "not compiled: no source includes it"
    return [Remark(str(header), reason) for header in headers if header.resolve() not in reached]


def _summary(builder: Builder, builds: dict[SourceFile, Build], kernels: list[Resources]) -> str:
    parts = []
    if any(source.language == "cuda" for source in builds):
        distinct = {(kernel.path, kernel.symbol) for kernel in kernels}
        archs = ", ".join(dict.fromkeys(kernel.arch for kernel in kernels))
        parts.append(count(len(distinct), "kernel") + (f" for {archs}" if archs else ""))
        parts.append(f"nvcc {builder.nvcc.version}")
    if failed := sum(not build.succeeded for build in builds.values()):
        parts.append(f"{failed:,} failed")
    return ", ".join(parts)
