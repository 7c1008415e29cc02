"""The report as workflow commands, which GitHub Actions shows as annotations."""

from nfc_tools.report.result import Report
from nfc_tools.report.wording import (
    explained,
    printable,
    remark_line,
    short_path,
    skip_lines,
    stage_summary,
)

_LEVELS = {"error": "error", "warning": "warning", "advice": "notice"}
_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = {**_MESSAGE_ESCAPES, ":": "%3A", ",": "%2C"}


def render(report: Report) -> str:
    lines = [
        _command(
            _LEVELS[finding.severity],
            explained(finding),
            file=short_path(finding.path),
            line=str(finding.line),
            col=str(finding.column),
            title=f"nfc ({finding.rule})",
        )
        for finding in report.findings
    ]
    for level, title, remarks in (
        ("warning", "nfc (skipped)", skip_lines(report.all_skipped)),
        ("error", "nfc", map(remark_line, report.all_problems)),
    ):
        lines += [_command(level, printable(line), title=title) for line in remarks]
    # As commands, since a plain line that quotes a user's text could itself be read as one.
    lines += [
        _command("notice", printable(stage_summary(stage)), title=f"{stage.name} {stage.status}")
        for stage in report.stages
    ]
    return "".join(f"{line}\n" for line in lines)


def _command(level: str, message: str, **properties: str) -> str:
    fields = ",".join(
        f"{name}={printable(value).translate(str.maketrans(_PROPERTY_ESCAPES))}"
        for name, value in properties.items()
    )
    return f"::{level} {fields}::{message.translate(str.maketrans(_MESSAGE_ESCAPES))}"
