import os
from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import finish, open_project
from nfc_tools.project.selection import select


def command(
    paths: options.Paths = None,
    fix: Annotated[bool, Option("--fix", help="Reformat, and apply lint's safe fixes.")] = False,
    since: options.Since = None,
    strict: Annotated[
        bool, Option("--strict", help="Fail when a compiler is missing. On when CI is set.")
    ] = False,
    arch: options.Arch = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    std: options.Std = None,
    configuration: options.Configuration = None,
    shard: options.Shard = None,
    time_budget: options.TimeBudget = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    output_format: options.OutputFormat = options.Format.text,
    output_file: options.OutputFile = None,
) -> None:
    """Check the format, lint, compile and run the kernel tests.

    \b
    Examples:
      nfc check
      nfc check --fix csrc
      nfc check --since origin/main --output-format github
    """
    from nfc_tools.check import check

    project = open_project(
        paths,
        no_cache=no_cache,
        jobs=jobs,
        include_dirs=include_dirs,
        defines=defines,
        std=std,
        arch=arch,
        configuration=configuration,
    )
    selection = select(project, paths or [], since, shard)
    strict = strict or os.environ.get("CI", "").lower() not in ("", "0", "false")
    report = check(project, selection, fix=fix, strict=strict, time_budget=time_budget)
    finish(report, output_format, output_file)
