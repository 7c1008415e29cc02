"""The report as SARIF 2.1.0, for code scanning services."""

import json
import os
from typing import Any
from urllib.parse import quote

from nfc_tools import __version__
from nfc_tools.report.finding import Finding, Note
from nfc_tools.report.result import Report
from nfc_tools.report.wording import remark_line, short_path

_LEVELS = {"error": "error", "warning": "warning", "advice": "note"}


def render(report: Report) -> str:
    findings = report.findings
    notices = [("error", remark_line(problem)) for problem in report.all_problems]
    notices += [("warning", f"skipped {remark_line(skip)}") for skip in report.all_skipped]
    notices += [
        ("warning", f"skipped {stage.name}: {stage.skip_reason}")
        for stage in report.stages
        if stage.status == "skipped"
    ]
    rules = [{"id": rule} for rule in sorted({finding.rule for finding in findings})]
    invocation = {
        "executionSuccessful": report.exit_status != 2,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notices
        ],
    }
    run = {
        "tool": {"driver": {"name": "nfc", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [invocation],
        "results": [_result(finding) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: Finding) -> dict[str, Any]:
    return {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.explanation),
        "locations": [_location(finding)],
        "relatedLocations": [
            {"id": index, "message": _message(note.message), **_location(note)}
            for index, note in enumerate(finding.notes)
        ],
    }


def _location(place: Finding | Note) -> dict[str, Any]:
    path = short_path(place.path)
    uri = ("file://" if os.path.isabs(path) else "") + quote(os.fsencode(path))
    region = {"startLine": max(place.line, 1), "startColumn": max(place.column, 1)}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> dict[str, str]:
    # In SARIF, `[text](target)` is a link, and `a[i](x)` is ordinary C++.
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}
