"""Lints the selected files, and puts the findings of all rules and of ruff in one result."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nfc_tools.lint.choice import Choice
from nfc_tools.lint.outcome import Outcome
from nfc_tools.lint.outcomes import outcomes_of
from nfc_tools.lint.review import Review, by_cause
from nfc_tools.lint.rule import Edit
from nfc_tools.project.cache import digest
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.project.writes import NotWritten, replace_source
from nfc_tools.report.result import Remark, StageResult, Table, in_order
from nfc_tools.report.wording import count

# One fix can uncover another finding, such as a suppression that is no longer needed.
_MAX_FIX_ROUNDS = 4
_MAX_PLACES = 5


def run(
    project: Project,
    selection: Selection,
    *,
    fix: bool = False,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    statistics: bool = False,
    is_for_baseline: bool = False,
) -> StageResult:
    choice = Choice(project.settings.lint, select, ignore)
    files = selection.for_stage(project, project.settings.lint)
    sources = [file for file in files if file.language != "python"]
    if selection.changes:
        sources = _with_includers(project, selection, sources)
    scripts = [file.path for file in files if file.language == "python"]
    result = StageResult("lint")

    review, fixed = _review(project, selection, sources, choice, result.problems, fix)
    # A baseline knows each line. Folded into a finding that it covers, a new fault would not show.
    is_by_line = is_for_baseline or (bool(review.findings) and _has_baseline(project))
    result.findings = (
        review.findings if is_by_line else by_cause(review.findings, review.outcomes.values())
    )
    for path, outcome in review.outcomes.items():
        if outcome.problem:
            result.problems.append(Remark(str(path), outcome.problem))
        elif outcome.unread:
            result.skipped.append(Remark(str(path), _unread(outcome)))
        if outcome.unfollowed:
            result.skipped.append(Remark(str(path), _unfollowed(outcome)))
        result.files += not outcome.problem
    if scripts and (options := choice.ruff_options) is not None:
        from nfc_tools.lint import python

        fixed += python.check(scripts, options, result, fix=fix, jobs=project.jobs)
    _summarise(result, list(review.outcomes.values()), fixed, statistics)
    return result


def _has_baseline(project: Project) -> bool:
    from nfc_tools.project.baseline import FILE_NAME

    return (project.root / FILE_NAME).exists()


def _with_includers(
    project: Project, selection: Selection, changed: list[SourceFile]
) -> list[SourceFile]:
    """A constant in a header can break a launch in a file that has not changed."""
    candidates = [
        file
        for file in project.sources
        if file.language != "python"
        and any(map(file.path.is_relative_to, selection.paths))
        and not project.matches(project.settings.lint.exclude, file.path)
    ]
    return list(dict.fromkeys((*changed, *selection.affected(project, candidates))))


def _review(
    project: Project,
    selection: Selection,
    sources: list[SourceFile],
    choice: Choice,
    problems: list[Remark],
    fix: bool,
) -> tuple[Review, int]:
    """The findings that are left, and how many were fixed."""
    fixed = 0
    for rounds_left in reversed(range(_MAX_FIX_ROUNDS)):
        review = Review(project, selection, choice, outcomes_of(project, sources))
        if not fix or not review.fixes or not rounds_left or problems:
            break
        for path, edits in review.fixes.items():
            try:
                fixed += _apply(path, review.outcomes[path], edits)
            except (NotWritten, Unreadable) as error:
                problems.append(Remark(str(path), str(error)))
        project.forget_contents()
    return review, fixed


def _apply(path: Path, outcome: Outcome, edits: list[Edit]) -> int:
    old = new = read_source(path)
    if digest(old) != outcome.content_digest:
        raise NotWritten("was edited during the run, so it was left alone; run nfc again")
    applied, limit = 0, len(old)
    for edit in sorted(set(edits), key=lambda each: each.start, reverse=True):
        if edit.end <= limit:
            new = new[: edit.start] + edit.text.encode() + new[edit.end :]
            applied, limit = applied + 1, edit.start - 1
    replace_source(path, old, new)
    return applied


def _unread(outcome: Outcome) -> str:
    places = [str(first) if first == last else f"{first}-{last}" for first, last in outcome.unread]
    return (
        f"not checked, as it could not be parsed: line {_listed(places)}. "
        "If it needs a header or a macro, supply that with -I or -D"
    )


def _unfollowed(outcome: Outcome) -> str:
    lines = _listed(list(map(str, outcome.unfollowed)))
    return (
        f"the helpers that line {lines} calls are too deep or too long, so were only checked alone"
    )


def _listed(places: list[str]) -> str:
    places = list(dict.fromkeys(places))
    return ", ".join(places[:_MAX_PLACES]) + (", ..." if len(places) > _MAX_PLACES else "")


def _summarise(result: StageResult, outcomes: list[Outcome], fixed: int, statistics: bool) -> None:
    total = sum(outcome.kernel_lines for outcome in outcomes)
    read = total - sum(outcome.unread_kernel_lines for outcome in outcomes)
    inactive = sum(outcome.inactive_kernel_lines for outcome in outcomes)
    # Rounded down, so that only all of it is 100%.
    share = f"{read * 1000 // total / 10:g}%" if total else "100%"
    parts = [f"{fixed:,} fixed"] * bool(fixed) + [f"{share} of kernel code read"] * (read < total)
    parts += [f"{count(inactive, 'kernel line')} left out by #if"] * bool(inactive)
    result.summary = ", ".join(parts)
    result.data = {
        "kernel_lines": total,
        "kernel_lines_read": read,
        "kernel_lines_inactive": inactive,
    }
    if statistics:
        counts = Counter((each.rule, each.severity) for each in in_order(result.findings))
        rows: list[tuple[str | int, ...]] = [(*key, number) for key, number in counts.most_common()]
        result.data["statistics"] = [
            dict(zip(("rule", "severity", "count"), row, strict=True)) for row in rows
        ]
        result.tables += [Table("Findings", ("rule", "severity", "count"), rows)] * bool(rows)
        columns = ("lines", "read", "share", "left out by #if")
        result.tables.append(Table("Kernel code", columns, [(total, read, share, inactive)]))
