import os
from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import finish, open_selection


@options.with_groups
def command(
    scope: options.Scope,
    build: options.Build,
    output: options.Output,
    fix: Annotated[bool, Option("--fix", help="Reformat, and apply lint's safe fixes.")] = False,
    strict: Annotated[
        bool, Option("--strict", help="Fail when a compiler is missing. On when CI is set.")
    ] = False,
    time_budget: options.TimeBudget = None,
) -> None:
    """Check the format, lint, compile and run the kernel tests.

    \b
    Examples:
      nfc check
      nfc check --fix csrc
      nfc check --since origin/main --output-format github
    """
    from nfc_tools.check import check

    project, selection = open_selection(scope, build)
    strict = strict or os.environ.get("CI", "").lower() not in ("", "0", "false")
    report = check(project, selection, fix=fix, strict=strict, time_budget=time_budget)
    finish(report, output)
