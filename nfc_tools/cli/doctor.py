from typer import style

from nfc_tools.cli.session import open_project, show
from nfc_tools.report.wording import printable


def command() -> None:
    """Show each tool that was found, and how to get one that was not."""
    from nfc_tools.adopt.doctor import examine

    tools = list(examine(open_project(None)))
    width = max(len(tool.name) for tool in tools)
    for tool in tools:
        state = style("found  ", fg="green") if tool.found else style("missing", fg="yellow")
        show(f"{tool.name:<{width}}  {state}  {printable(tool.detail)}\n")
