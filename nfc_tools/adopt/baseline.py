"""Writing today's lint findings and compile failures into the baseline."""

from collections import Counter, defaultdict

from nfc_tools.compile import jobs, postponed
from nfc_tools.compile import stage as compiling
from nfc_tools.lint import stage as linting
from nfc_tools.project.baseline import Baseline, Entry
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.report.result import Report, StageResult
from nfc_tools.runner import run_stage
from nfc_tools.toolchain.builder import Builder
from nfc_tools.toolchain.resources import parse_resources


def record(
    project: Project, selection: Selection, *, compile: bool, time_budget: float | None
) -> Report:
    """Entries for files outside the selection, or that could not be checked, are kept."""
    baseline = Baseline(project.root)
    found: dict[str, Counter[Entry]] = defaultdict(Counter)

    def lint(variant: Project) -> StageResult:
        result = linting.run(variant, selection, is_for_baseline=True)
        troubled = {remark.path for remark in result.problems}
        if "" not in troubled:
            checked = [file.path for file in selection.files if str(file.path) not in troubled]
            found["lint"] |= baseline.describe("lint", result.findings)
            baseline.replace("lint", checked, found["lint"])
        result.findings, result.summary = [], f"{found['lint'].total():,} recorded"
        return result

    def build(variant: Project) -> StageResult:
        result = StageResult("compile")
        sources = jobs.chosen_sources(variant, selection)
        builds = jobs.built(
            variant, Builder(variant), selection, sources, result, strict=False, deadline=deadline
        )
        for source, outcome in builds.items():
            kernels = parse_resources(str(source.path), outcome)
            findings = compiling.findings_of(variant, outcome, kernels)
            found["compile"] |= baseline.describe("compile", findings, source.path)
            if not outcome.succeeded:
                result.skipped.append(compiling.known_failure(variant, source, outcome))
        unfinished = {each.path for each in result.skipped if each.message == jobs.OUT_OF_TIME}
        late = [source for source in sources if str(source.path) in unfinished]
        postponed.forget(baseline, variant, late)
        found["waiting"] |= postponed.entries_for(variant, late)
        checked = [source.path for source in builds]
        baseline.replace("compile", checked, found["compile"] | found["waiting"])
        failed = sum(not outcome.succeeded for outcome in builds.values())
        result.files = len(builds)
        result.summary = (
            f"{found['compile'].total():,} recorded, {failed:,} will show as not compiled"
        )
        if late:
            result.summary += f", {len(late):,} left for the next `nfc baseline`"
        if late and not builds:
            result.skip_reason = result.summary
        return result

    stages = [run_stage(lint, project)]
    # Compiling can take long, and what lint found should survive a Ctrl-C.
    baseline.save()
    if compile:
        deadline = compiling.deadline_for(project, time_budget)
        stages.append(run_stage(build, project))
        baseline.save()
    return Report(stages, selection.problems, selection.skipped)
