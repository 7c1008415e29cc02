"""The report as one JSON object, for scripts."""

import json
from typing import Any

import msgspec

from nfc_tools.report.result import Report, StageResult
from nfc_tools.report.wording import short_path


def render(report: Report) -> str:
    document = {
        "findings": report.findings,
        "stages": {stage.name: _stage(stage) for stage in report.stages},
        "verdicts": [],
        "problems": report.problems,
        "skipped": report.skipped,
        **report.data,
    }
    # The standard encoder, unlike msgspec's, can write a file name that is not UTF-8.
    return json.dumps(_shorten_paths(msgspec.to_builtins(document)), indent=2) + "\n"


def _stage(stage: StageResult) -> dict[str, Any]:
    return {
        "status": stage.status,
        "files": stage.files,
        "reason": stage.skip_reason,
        "summary": stage.summary,
        "seconds": round(stage.seconds, 3),
        "problems": stage.problems,
        "skipped": stage.skipped,
        **stage.data,
    }


def _shorten_paths(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _shorten_paths(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shorten_paths(item) for item in value]
    return short_path(value) if key == "path" and isinstance(value, str) else value
