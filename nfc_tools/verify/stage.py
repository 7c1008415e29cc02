"""The verify stage: a verdict for each file of each comparison."""

from collections.abc import Sequence

from msgspec.structs import replace

from nfc_tools.project.git import git
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Change, Store
from nfc_tools.project.sections.compile import CompileSettings
from nfc_tools.project.settings import SETTINGS_FILES, Settings
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.verdicts import Verdict, tally
from nfc_tools.report.wording import count
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.sources import Sources
from nfc_tools.verify.triage import NeedsCompiler, still_named_in, triage


def run(
    project: Project,
    store: Store,
    comparisons: Sequence[Comparison],
    *,
    compiles: bool = True,
    runs_tests: bool = False,
) -> tuple[StageResult, list[Verdict]]:
    result = StageResult("verify")
    sources = Sources(project, store, comparisons)
    changes = (change for comparison in comparisons for change in comparison.changes)
    texts = (change for change in changes if project.classify(store.top / change.path))
    store.load(
        entry.id for each in texts for entry in (each.old, each.new) if entry and entry.is_file
    )
    judged: list[dict[Change, Verdict]] = []
    work = []
    for comparison in comparisons:
        result.skipped += comparison.skipped
        settled, pending = _triaged(sources, comparison, result)
        judged.append(settled)
        if pending and compiles:
            work.append((comparison, pending, settled))
        else:
            for change, verdict in pending.items():
                settled[change] = replace(verdict, reason=f"{verdict.reason}; nothing was compiled")
    if work:
        from nfc_tools.verify.generated import judge_all

        trusted = _trusted(project, store)
        outcomes = judge_all(sources, trusted, [each[:2] for each in work], runs_tests=runs_tests)
        for (_, _, settled), outcome in zip(work, outcomes, strict=True):
            settled.update(outcome)

    verdicts = [
        _completed(sources, comparison, change, settled[change])
        for comparison, settled in zip(comparisons, judged, strict=True)
        for change in comparison.changes
        if change in settled
    ]
    result.files = len(verdicts)
    result.findings = [verdict.as_finding() for verdict in verdicts if not verdict.passes]
    commits = count(len(comparisons), "commit") if len(comparisons) > 1 else ""
    result.summary = ", ".join(filter(None, (commits, tally(verdicts) or "nothing differs")))
    return result, verdicts


def _triaged(
    sources: Sources, comparison: Comparison, result: StageResult
) -> tuple[dict[Change, Verdict], dict[Change, Verdict]]:
    """The verdicts that are settled, and those that only a compiler could improve on."""
    settled, pending = {}, {}
    excludes = sources.settings(comparison, comparison.old).verify.exclude
    top = sources.store.top
    for change in comparison.changes:
        if all(
            sources.project.matches(excludes, top / each) for each in (change.path, change.old_path)
        ):
            result.skipped.append(Remark(str(top / change.path), "excluded by `verify.exclude`"))
            continue
        try:
            settled[change] = triage(sources, comparison, change)
        except NeedsCompiler as open_question:
            pending[change] = open_question.verdict
    return settled, pending


def _completed(
    sources: Sources, comparison: Comparison, change: Change, verdict: Verdict
) -> Verdict:
    is_renamed_code = change.path != change.old_path and verdict.evidence != "prose"
    needs_search = verdict.verdict == "same" and is_renamed_code
    if needs_search and (script := still_named_in(sources, comparison, change)):
        reason = f"renamed from {change.old_path}, which {script} still names"
        verdict = Verdict(verdict.path, "unproven", "none", reason)
    is_accepted = verdict.verdict == "unproven" and change.path in comparison.accepted
    return replace(verdict, accepted=is_accepted, commit=comparison.commit, title=comparison.title)


def _trusted(project: Project, store: Store) -> Project:
    """The work tree may be a checkout of the revision, so tracked settings name no program."""
    files = [str(project.root / name) for name in SETTINGS_FILES if (project.root / name).exists()]
    own = project.settings
    is_tracked = bool(files) and bool(git(store.top, "ls-files", "--", files[0]))
    settings = Settings(
        nvcc="" if is_tracked else own.nvcc,
        host_compiler="" if is_tracked else own.host_compiler,
        compile=CompileSettings(timeout=own.compile.timeout),
        compile_commands=False,
    )
    return Project(project.root, settings, project.cache, jobs=project.jobs)
