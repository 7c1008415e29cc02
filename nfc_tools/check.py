"""The main job: every stage over one selection of files, in one report."""

from functools import cache

from nfc_tools.compile import stage as compiling
from nfc_tools.errors import MissingTool, NfcError
from nfc_tools.format import stage as formatting
from nfc_tools.lint import stage as linting
from nfc_tools.project.project import Project
from nfc_tools.project.selection import Selection
from nfc_tools.report.result import Remark, Report, StageResult
from nfc_tools.runner import Stage, run_stage
from nfc_tools.testing import stage as testing


def check(
    project: Project,
    selection: Selection,
    *,
    fix: bool = False,
    strict: bool = False,
    time_budget: float | None = None,
) -> Report:
    """With `strict`, a stage that lacks a tool is an error. Otherwise it is shown as skipped."""
    # The budget starts with the compile stage, and its configurations share it.
    deadline = cache(lambda: compiling.deadline_for(project, time_budget))
    stages: dict[str, Stage] = {
        "format": lambda each: formatting.run(each, selection, write=fix),
        "lint": lambda each: linting.run(each, selection, fix=fix),
        "compile": lambda each: compiling.run(
            each, selection, strict=strict, tables=False, postpones=True, deadline=deadline()
        ),
        "test": lambda each: testing.run(each, selection),
    }
    if fix:
        # Lint's fixes may need formatting, and formatting moves the lines that lint reports. So
        # lint fixes first, and reports from its usual place.
        _attempt("lint", stages["lint"], project, strict)
    results = []
    for name, stage in stages.items():
        if fix:
            project.forget_contents()
        results.append(_attempt(name, stage, project, strict))
    return Report(results, selection.problems, selection.skipped)


def _attempt(name: str, stage: Stage, project: Project, strict: bool) -> StageResult:
    """One stage's trouble does not keep the others from running."""
    try:
        return run_stage(stage, project, configured=name != "format")
    except NfcError as error:
        if isinstance(error, MissingTool) and not strict:
            return StageResult(name, skip_reason=str(error))
        return StageResult(name, problems=[Remark("", str(error))])
