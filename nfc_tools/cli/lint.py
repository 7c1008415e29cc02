from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import open_selection, run_stage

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


@options.with_groups
def command(
    scope: options.Scope,
    build: options.Build,
    output: options.Output,
    fix: Fix = False,
    select: Select = None,
    ignore: Ignore = None,
    statistics: Statistics = False,
) -> None:
    """Find faults in kernels and launchers, with no toolkit. ruff checks Python.

    \b
    Examples:
      nfc lint
      nfc lint csrc --select all --statistics
      nfc lint --ignore wrong-stream,E501 --fix
    """
    from nfc_tools.lint import stage

    project, selection = open_selection(scope, build)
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
        output,
    )
