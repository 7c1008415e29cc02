"""Running a stage in each named configuration, and against the baseline."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from nfc_tools.project.project import Project
from nfc_tools.report.finding import Finding
from nfc_tools.report.result import Remark, StageResult, in_order
from nfc_tools.report.wording import short_path

Stage = Callable[[Project], StageResult]
_Item = Finding | tuple[str, Remark]


def run_stage(stage: Stage, project: Project, *, configured: bool = True) -> StageResult:
    """`configured` is false for a stage that no build option bears on."""
    started = time.monotonic()
    variants = project.variants() if configured else [project]
    results = {variant.configuration: stage(variant) for variant in variants}
    result = _merged(results) if len(results) > 1 else results[variants[0].configuration]
    # The compile stage reads the baseline itself, since a known failure is still no success.
    if result.name == "lint" and result.findings:
        from nfc_tools.project.baseline import Baseline

        found = in_order(result.findings)
        result.findings = Baseline(project.root).unknown("lint", found)
        if known := len(found) - len(result.findings):
            result.summary = ", ".join(filter(None, (result.summary, f"{known:,} in the baseline")))
            result.data["baselined"] = known
    if result.status == "passed" and not result.files:
        result.skip_reason = "no files to check"
    result.seconds = time.monotonic() - started
    return result


def _merged(results: dict[str, StageResult]) -> StageResult:
    """What holds in every configuration is said once, and the rest names where it holds."""
    merged = replace(next(iter(results.values())), tables=[], data={"configurations": {}})
    merged.files = max(result.files for result in results.values())
    merged.summary = "; ".join(
        f"{name}: {result.summary or result.status}" for name, result in results.items()
    )
    merged.skip_reason = "; ".join(
        dict.fromkeys(result.skip_reason for result in results.values() if result.skip_reason)
    )
    holders: dict[_Item, dict[str, None]] = {}
    for name, result in results.items():
        items: list[_Item] = [*result.findings]
        items += [("problem", each) for each in result.problems]
        items += [("skipped", each) for each in result.skipped]
        for item in items:
            holders.setdefault(item, {})[name] = None
        merged.tables += [
            replace(table, title=f"{short_path(table.title)} ({name})") for table in result.tables
        ]
        merged.data["configurations"][name] = {"status": result.status, **result.data}

    merged.findings, merged.problems, merged.skipped = [], [], []
    for item, names in holders.items():
        where = "" if len(names) == len(results) else f"in configuration {', '.join(names)}"
        if isinstance(item, Finding):
            detail = "\n".join(filter(None, (item.detail, where)))
            merged.findings.append(replace(item, detail=detail))
        else:
            kind, remark = item
            remark = replace(remark, message=f"{remark.message} ({where})") if where else remark
            (merged.problems if kind == "problem" else merged.skipped).append(remark)
    return merged
