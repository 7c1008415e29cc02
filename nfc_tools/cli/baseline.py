from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import finish, open_selection


def command(
    paths: options.Paths = None,
    no_compile: Annotated[
        bool, Option("--no-compile", help="Record lint's findings only.")
    ] = False,
    time_budget: options.TimeBudget = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
) -> None:
    """Accept today's findings, so that only new ones fail.

    They go into nfc-baseline.json, which belongs in version control.

    \b
    Examples:
      nfc baseline
      nfc baseline --no-compile csrc/legacy
    """
    from nfc_tools.adopt.baseline import record

    build = options.Build(jobs=jobs, no_cache=no_cache)
    project, selection = open_selection(options.Scope(paths), build)
    report = record(project, selection, compile=not no_compile, time_budget=time_budget)
    finish(report, options.Output())
