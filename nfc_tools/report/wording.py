"""Phrases and spellings that all renderers share."""

import os
import re
from collections import Counter, defaultdict

from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult

# Controls, bidirectional overrides, line separators and undecodable bytes: all that could move
# the cursor, reorder a line or break an encoder, if a file or its name held it.
_UNSAFE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufffe\uffff]"
)
_MOST_NAMED = 10


def printable(line: str) -> str:
    """The line with each unsafe character replaced by one visible one, so columns hold."""
    return _UNSAFE.sub("\ufffd", line)


def short_path(path: str) -> str:
    """Relative to the working folder if it lies below, and else as it is."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def remark_line(remark: Remark) -> str:
    return f"{short_path(remark.path)}: {remark.message}" if remark.path else remark.message


def skip_lines(skipped: list[Remark]) -> list[str]:
    """For people: many files that share a reason are one line, so that findings stay in sight."""
    paths: dict[str, dict[str, None]] = defaultdict(dict)
    for remark in skipped:
        paths[remark.message][remark.path] = None
    lines = []
    for message, shared in paths.items():
        names = [short_path(path) for path in shared if path]
        if len(names) <= _MOST_NAMED:
            lines += [remark_line(Remark(path, message)) for path in shared]
        else:
            lines.append(f"{len(names):,} files, such as {' and '.join(names[:2])}: {message}")
            lines += [message] * ("" in shared)
    return lines


def stage_summary(stage: StageResult) -> str:
    if stage.status == "skipped":
        return stage.skip_reason
    distinct = {(each.place, each.rule, each.message, each.severity) for each in stage.findings}
    severities = Counter(severity for *_, severity in distinct)
    parts = [count(stage.files, "file"), stage.summary]
    parts += [count(severities[name], name) for name in ("error", "warning") if severities[name]]
    if severities["advice"]:
        parts.append(f"{severities['advice']:,} advice")
    if stage.skipped:
        parts.append(f"{len(stage.skipped):,} skipped")
    if stage.problems:
        parts.append(f"{len(stage.problems):,} could not be done")
    return ", ".join(part for part in parts if part)


def explained(finding: Finding) -> str:
    """All that a finding says, with its notes, as printable lines."""
    lines = finding.explanation.splitlines()
    lines += [f"{short_path(note.path)}:{note.line}: {note.message}" for note in finding.notes]
    return "\n".join(map(printable, lines))
