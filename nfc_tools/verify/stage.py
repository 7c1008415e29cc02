"""The verify stage: a verdict for each file of each comparison."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nfc_tools.project.git import git
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Change, Store
from nfc_tools.project.sections.compile import CompileSettings
from nfc_tools.project.settings import SETTINGS_FILES, Language, Settings
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.verdicts import Verdict, tally
from nfc_tools.report.wording import count
from nfc_tools.verify.comparisons import Comparison, source_edits
from nfc_tools.verify.python_batch import PythonJudge
from nfc_tools.verify.sources import Sources
from nfc_tools.verify.triage import NeedsCompiler, still_named_in, triage


def run(
    project: Project,
    store: Store,
    comparisons: Sequence[Comparison],
    *,
    compiles: bool = True,
    runs_tests: bool = False,
    edits: dict[Change, Language] | None = None,
) -> tuple[StageResult, list[Verdict]]:
    """`edits` are the `source_edits` of the comparisons, if the caller has read them ahead."""
    result = StageResult("verify")
    sources = Sources(project, store, comparisons)
    judged: list[dict[Change, Verdict]] = []
    work = []
    if edits is None:
        edits = source_edits(project, store, comparisons)
    triaged = _triaged(sources, comparisons, edits, result)
    for comparison, (settled, pending) in zip(comparisons, triaged, strict=True):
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
    sources: Sources,
    comparisons: Sequence[Comparison],
    edits: dict[Change, Language],
    result: StageResult,
) -> list[tuple[dict[Change, Verdict], dict[Change, Verdict]]]:
    """For each, the verdicts that are settled, and those that only a compiler could improve on."""
    scripts = {each: None for each, language in edits.items() if language == "python"}
    settled: dict[Comparison, dict[Change, Verdict]] = defaultdict(dict)
    pending: dict[Comparison, dict[Change, Verdict]] = defaultdict(dict)
    python = PythonJudge(sources)
    with python.working_ahead(list(scripts)):
        work = [(each, one) for each in comparisons for one in _included(sources, each, result)]
        cpp = (each for _, each in work if each in edits and each not in scripts)
        sources.lex(entry for each in cpp for entry in each.entries)
        for comparison, change in sorted(work, key=lambda each: each[1] in scripts):
            try:
                settled[comparison][change] = triage(sources, python, comparison, change)
            except NeedsCompiler as open_question:
                pending[comparison][change] = open_question.verdict
    return [(settled[each], pending[each]) for each in comparisons]


def _included(sources: Sources, comparison: Comparison, result: StageResult) -> Iterator[Change]:
    result.skipped += comparison.skipped
    excludes = sources.settings(comparison, comparison.old).verify.exclude
    top = sources.store.top
    for change in comparison.changes:
        paths = (change.path, change.old_path)
        if all(sources.project.matches(excludes, top / path) for path in paths):
            result.skipped.append(Remark(str(top / change.path), "excluded by `verify.exclude`"))
        else:
            yield change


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
