"""The start and the end that all commands share."""

import os
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import typer

from nfc_tools import runner
from nfc_tools.cli.options import Build, Format, Output, Scope
from nfc_tools.project.git import top_level
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.selection import Selection, located, select
from nfc_tools.report import text
from nfc_tools.report.result import Report

_BY_DEFAULT = Build()


def open_project(paths: list[Path] | None, build: Build = _BY_DEFAULT) -> Project:
    """The project around the working folder, or around `paths` if they lie in another."""
    given = BuildOptions(
        include_dirs=tuple(build.include_dirs or ()),
        defines=tuple(build.defines or ()),
        std=build.std or "",
        arch=tuple(name for names in build.arch or () for name in names.split(",")),
    )
    start = Path.cwd()
    if existing := [located(path) for path in paths or () if os.path.exists(path)]:
        common = Path(os.path.commonpath(existing))
        common = common if common.is_dir() else common.parent
        if not common.is_relative_to(start) or (top_level(start) is None and top_level(common)):
            start = common
    return Project.around(
        start,
        use_cache=not build.no_cache,
        given=given,
        jobs=build.jobs,
        configuration=build.configuration or "",
    )


def open_selection(scope: Scope, build: Build) -> tuple[Project, Selection]:
    project = open_project(scope.paths, build)
    return project, select(project, scope.paths or [], scope.since, scope.shard)


def run_stage(
    stage: runner.Stage,
    project: Project,
    selection: Selection,
    output: Output,
    *,
    configured: bool = True,
) -> NoReturn:
    """Run the one stage of a command, show its report, and exit."""
    result = runner.run_stage(stage, project, configured=configured)
    finish(Report([result], selection.problems, selection.skipped), output)


def finish(report: Report, output: Output) -> NoReturn:
    output_format, output_file = output
    rendered: str = import_module(f"nfc_tools.report.{output_format}").render(report)
    show(rendered if output_file is None else text.render(report))
    if output_file is not None:
        output_file.parent.mkdir(parents=True, exist_ok=True)
        with output_file.open("w", encoding="utf-8") as file:
            typer.echo(rendered, file, nl=False, color=False)
    if output_format is Format.github and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        from nfc_tools.report import markdown

        with open(summary, "a", encoding="utf-8") as file:
            file.write(markdown.render(report))
    raise typer.Exit(report.exit_status)


def show(styled: str, *, err: bool = False) -> None:
    """Print, with colour only on a terminal and only if NO_COLOR is not set."""
    typer.echo(styled, nl=False, err=err, color=False if os.environ.get("NO_COLOR") else None)
