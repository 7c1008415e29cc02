from typing import Annotated

from typer import Option

from nfc_tools.cli import options
from nfc_tools.cli.session import finish, open_project
from nfc_tools.project.selection import select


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

    project = open_project(paths, no_cache=no_cache, jobs=jobs)
    selection = select(project, paths or [])
    report = record(project, selection, compile=not no_compile, time_budget=time_budget)
    finish(report, options.Format.text, None)
