from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import open_project, run_stage
from nfc_tools.project import selection as selecting

Fix = Annotated[bool, Option("--fix", help="Apply the fixes that are certain.")]
Select = Annotated[
    list[str] | None,
    Option(
        "--select",
        metavar="RULES",
        help="Only these rules, with their advice. Takes names, ruff codes, `default` and `all`.",
    ),
]
Ignore = Annotated[list[str] | None, Option("--ignore", metavar="RULES", help="Not these rules.")]
Statistics = Annotated[
    bool, Option("--statistics", help="Count findings by rule, and show how much code was read.")
]


def command(
    paths: options.Paths = None,
    fix: Fix = False,
    select: Select = None,
    ignore: Ignore = None,
    statistics: Statistics = False,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    std: options.Std = None,
    arch: options.Arch = None,
    since: options.Since = None,
    configuration: options.Configuration = None,
    shard: options.Shard = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    output_format: options.OutputFormat = options.Format.text,
    output_file: options.OutputFile = None,
) -> None:
    """Find faults in kernels and launchers, with no toolkit. ruff checks Python.

    \b
    Examples:
      nfc lint
      nfc lint csrc --select all --statistics
      nfc lint --ignore wrong-stream,E501 --fix
    """
    from nfc_tools.lint import stage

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
    selection = selecting.select(project, paths or [], since, shard)
    run_stage(
        lambda each: stage.run(
            each,
            selection,
            fix=fix,
            select=select or (),
            ignore=ignore or (),
            statistics=statistics,
        ),
        project,
        selection,
        output_format,
        output_file,
    )
