from typing import Annotated

import typer

from nfc_tools.cli.session import open_project, show
from nfc_tools.report.text import labelled
from nfc_tools.report.wording import printable


def command(
    build: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run this build, and record the flags that it uses."),
    ] = None,
) -> None:
    """Set this repository up: write the settings it needs, and add the hooks.

    Existing settings are kept. Without --build, none of the project's code is run.

    \b
    Examples:
      nfc init
      nfc init --build 'make -B train'
    """
    from nfc_tools.adopt.init import init

    outcome = init(open_project(None), build)
    lines = [*map(printable, outcome.done), "", "Next, from the top of the project:"]
    for step in outcome.steps:
        purpose = typer.style(f"# {step.purpose}", dim=True)
        lines.append(f"  {typer.style(f'{step.command:<20}', bold=True)}  {purpose}")
    show("".join(f"{line}\n" for line in lines))
    for problem in outcome.problems:
        show(labelled("error", problem) + "\n", err=True)
    raise typer.Exit(2 if outcome.problems else 0)
