"""The start and the end that all commands share."""

import os
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import typer

from nfc_tools import runner
from nfc_tools.cli.options import Format
from nfc_tools.project.git import top_level
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions
from nfc_tools.project.selection import Selection, located
from nfc_tools.report import markdown, text
from nfc_tools.report.result import Report


def open_project(
    paths: list[Path] | None,
    *,
    no_cache: bool = False,
    jobs: int | None = None,
    include_dirs: list[str] | None = None,
    defines: list[str] | None = None,
    std: str | None = None,
    arch: list[str] | None = None,
    configuration: str | None = None,
) -> Project:
    """The project around the working folder, or around `paths` if they lie in another."""
    given = BuildOptions(
        include_dirs=tuple(include_dirs or ()),
        defines=tuple(defines or ()),
        std=std or "",
        arch=tuple(name for names in arch or () for name in names.split(",")),
    )
    start = Path.cwd()
    if existing := [located(path) for path in paths or () if os.path.exists(path)]:
        common = Path(os.path.commonpath(existing))
        common = common if common.is_dir() else common.parent
        if not common.is_relative_to(start) or (top_level(start) is None and top_level(common)):
            start = common
    project = Project.around(
        start, use_cache=not no_cache, given=given, jobs=jobs, configuration=configuration or ""
    )
    project.cache.prune()
    return project


def run_stage(
    stage: runner.Stage,
    project: Project,
    selection: Selection,
    output_format: Format,
    output_file: Path | None,
    *,
    configured: bool = True,
) -> NoReturn:
    """Run the one stage of a command, show its report, and exit."""
    result = runner.run_stage(stage, project, configured=configured)
    finish(Report([result], selection.problems, selection.skipped), output_format, output_file)


def finish(report: Report, output_format: Format, output_file: Path | None) -> NoReturn:
    rendered: str = import_module(f"nfc_tools.report.{output_format}").render(report)
    show(rendered if output_file is None else text.render(report))
    if output_file is not None:
        output_file.parent.mkdir(parents=True, exist_ok=True)
        with output_file.open("w", encoding="utf-8") as file:
            typer.echo(rendered, file, nl=False, color=False)
    if output_format is Format.github and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(markdown.render(report))
    raise typer.Exit(report.exit_status)


def show(styled: str, *, err: bool = False) -> None:
    """Print, with colour only on a terminal and only if NO_COLOR is not set."""
    typer.echo(styled, nl=False, err=err, color=False if os.environ.get("NO_COLOR") else None)
