"""The report as Markdown, for a CI job's summary."""

import re

from nfc_tools.report.result import Report
from nfc_tools.report.wording import printable, remark_line, short_path, skip_lines, stage_summary

# GitHub drops a summary of over 1 MiB, and nobody reads that far.
_MOST_ROWS = 200
_LONGEST_CELL = 500


def render(report: Report) -> str:
    parts = [
        table(
            ("Stage", "Status", "Summary"),
            [(stage.name, stage.status, stage_summary(stage)) for stage in report.stages],
        ),
        table(
            ("Place", "Severity", "Rule", "Message"),
            [
                (f"{short_path(each.path)}:{each.line}", each.severity, each.rule, each.message)
                for each in report.findings
            ],
        ),
        table(("Could not be done",), [(remark_line(each),) for each in report.all_problems]),
        table(("Skipped",), [(line,) for line in skip_lines(report.all_skipped)]),
    ]
    return "\n".join(["### nfc\n", *filter(None, parts)])


def table(columns: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    """Nothing, if there are no rows."""
    if not rows:
        return ""
    lines = [" | ".join(columns), " | ".join("---" for _ in columns)]
    lines += [" | ".join(map(escaped, row)) for row in rows[:_MOST_ROWS]]
    rest = f"\nAnd {len(rows) - _MOST_ROWS:,} more.\n" if len(rows) > _MOST_ROWS else ""
    return "".join(f"| {line} |\n" for line in lines) + rest


def escaped(text: str) -> str:
    """One line in which nothing is markup, a link or a mention."""
    line = printable(" ".join(text.split()))
    line = line if len(line) <= _LONGEST_CELL else f"{line[:_LONGEST_CELL]}..."
    # GitHub finds links and mentions after unescaping, so those are broken with a word joiner.
    line = re.sub(r"([@#]|:(?=//)|www(?=\.))", "\\1\u2060", line)
    return re.sub(r"[\\`*_\[\]<>|~&$]", lambda found: f"&#{ord(found[0])};", line)
