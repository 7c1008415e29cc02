from typing import Annotated

from typer import Argument, Option

from nfc_tools.cli.session import show


def command(
    name: Annotated[str | None, Argument(help="A rule. With none, list them all.")] = None,
    every: Annotated[bool, Option("--all", help="Print every rule's page, as Markdown.")] = False,
) -> None:
    """Explain a lint rule, with an example of the fault and of its fix.

    \b
    Examples:
      nfc rule
      nfc rule shared-race
    """
    from nfc_tools.lint import pages

    show(pages.manual() if every else pages.page(name) if name else pages.listing())
