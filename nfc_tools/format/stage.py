"""The format stage: check, show or write what the formatters change."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from nfc_tools.errors import NfcError
from nfc_tools.format.batch import Batch
from nfc_tools.format.diffs import unified_diff
from nfc_tools.format.outcome import LineRanges, Outcome, Prover
from nfc_tools.project.files import SourceFile
from nfc_tools.project.git import Changes, GitError
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.project.text import Unreadable, read_source
from nfc_tools.project.writes import NotWritten, replace_source
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult
from nfc_tools.report.wording import short_path


def run(
    project: Project,
    selection: Selection,
    *,
    write: bool = False,
    show_diff: Callable[[bytes], None] | None = None,
    reorder: Prover | None = None,
) -> StageResult:
    """Without `write`, each file that would change is a finding.

    With `reorder`, the style's code-moving options apply wherever that proves the result.
    """
    result = StageResult("format")
    contents = {}
    files = selection.for_stage(project, project.settings.format)
    changes = _changes(project, selection)
    if selection.files and not files and selection.shard == (1, 1):
        result.skip_reason = "the setting `format.exclude` covers these files"
    if changes is not None and files:
        files = [file for file in files if file.path.resolve() in changes.paths]
        result.skip_reason = "" if files else "only changed lines are formatted, and there are none"
    for file in files:
        try:
            contents[file] = read_source(file.path)
        except Unreadable as error:
            result.problems.append(Remark(str(file.path), str(error)))
    batch = Batch(project, contents)
    ranges = _changed_lines(changes, contents)
    outcomes = batch.run(ranges, write or show_diff is not None)
    if reorder:
        batch.reorder(outcomes, ranges, reorder)
    result.problems += batch.problems
    result.skipped += batch.skipped

    changed = []
    for file, content in contents.items():
        outcome = outcomes.get(file.path)
        if outcome is None or not record(file.path, outcome, result, is_finding=not write):
            continue
        if outcome.content is not None and show_diff:
            name = os.fsencode(short_path(str(file.path)).lstrip("/"))
            show_diff(unified_diff(name, content, outcome.content))
        if outcome.content is not None and write:
            try:
                replace_source(file.path, content, outcome.content)
            except NotWritten as error:
                result.files -= 1
                result.problems.append(Remark(str(file.path), str(error)))
                continue
        changed.append({"path": str(file.path)})
    result.data["reformatted" if write else "unformatted"] = changed
    parts = [f"{len(changed):,} {'reformatted' if write else 'to reformat'}"] * bool(changed)
    if moved := sum(outcome.is_reordered for outcome in outcomes.values()):
        parts.append(f"{moved:,} with code moved and proven")
    result.summary = ", ".join(parts + ["changed lines only"] * (changes is not None))
    return result


def format_text(project: Project, file: SourceFile, content: bytes) -> Outcome:
    """What formatting would do to `file` if it held `content`, as an editor's buffer does."""
    excludes = project.settings.exclude + project.settings.format.exclude
    if project.matches(excludes, file.path):
        return Outcome()
    batch = Batch(project, {file: content})
    outcomes = batch.run({}, wants_content=True)
    if batch.problems:
        raise NfcError(batch.problems[0].message)
    return outcomes.get(file.path, Outcome())


def record(path: Path, outcome: Outcome, result: StageResult, *, is_finding: bool) -> bool:
    """Enter one file in the stage's result, and say whether formatting changes it."""
    line, column = outcome.position or (1, 1)
    if outcome.refusal:
        rule = "syntax-error" if outcome.refusal.startswith("syntax error") else "format-refused"
        result.findings.append(
            Finding(str(path), line, column, rule, "error", outcome.refusal, outcome.help)
        )
        result.problems.append(Remark(str(path), f"left as it was, because of line {line}"))
        return False
    result.files += 1
    if outcome.remark:
        result.skipped.append(Remark(str(path), outcome.remark))
    if outcome.changes and is_finding:
        message, advice = "this file is not formatted", "run `nfc format`"
        advice = "run `nfc format --reorder`" if outcome.is_reordered else advice
        result.findings.append(
            Finding(str(path), line, column, "unformatted", "error", message, advice)
        )
    return outcome.changes


def _changes(project: Project, selection: Selection) -> Changes | None:
    """What limits formatting to changed lines. Where there is no commit yet, every line is new."""
    if selection.changes is None and project.settings.format.changed_lines_only:
        with suppress(GitError):
            return Changes(project.root, "HEAD")
    return selection.changes


def _changed_lines(changes: Changes | None, files: Iterable[SourceFile]) -> dict[Path, LineRanges]:
    if changes is None:
        return {}
    real = {file.path: file.path.resolve() for file in files}
    found = changes.lines(list(real.values()))
    return {path: tuple(found[target]) for path, target in real.items() if target in found}
