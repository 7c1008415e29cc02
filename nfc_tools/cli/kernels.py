import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, style

from nfc_tools.catalog.families import families, named
from nfc_tools.cli import options
from nfc_tools.cli.session import finish, open_project, show
from nfc_tools.project.selection import located
from nfc_tools.report.result import Report
from nfc_tools.report.wording import count, printable, short_path

command = Typer(no_args_is_help=True, help="List, copy or time the reference kernels.")


class ListFormat(StrEnum):
    text = "text"
    json = "json"


class Dtype(StrEnum):
    float32 = "float32"
    float16 = "float16"
    bfloat16 = "bfloat16"


def _complete(start: str) -> list[str]:
    return [family.name for family in families() if family.name.startswith(start)]


_NAMES = Argument(metavar="NAME...", help="Families of kernels.", autocompletion=_complete)
_OutputFormat = Annotated[ListFormat, Option("--output-format", help="The form of the report.")]


@command.command("list")
def list_families(output_format: _OutputFormat = ListFormat.text) -> None:
    """Show the families of kernels."""
    found = families()
    if output_format is ListFormat.json:
        listed = [{"name": family.name, "summary": family.summary} for family in found]
        show(json.dumps({"families": listed}, indent=2) + "\n")
        return
    width = max(len(family.name) for family in found)
    for family in found:
        show(f"{style(family.name.ljust(width), bold=True)}  {family.summary}\n")


@command.command()
def add(
    names: Annotated[list[str], _NAMES],
    into: Annotated[Path, Option(metavar="DIR", help="The folder to copy into.")] = Path("kernels"),
) -> None:
    """Copy families into this project, with their tests and the files they need.

    The copies follow the project's formatting style. No file is overwritten.

    \b
    Examples:
      nfc kernels add softmax
      nfc kernels add layer_norm dropout --into csrc
    """
    from nfc_tools.catalog import copying

    folder = located(into)
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    copied = copying.add(open_project([nearest]), named(names), folder)
    for path in sorted(copied.added):
        show(f"{style('added', fg='green')}  {_shown(path)}\n")
    for path in copied.kept:
        show(
            f"{style('kept', fg='yellow')}   {_shown(path)}, which differs from the shipped file\n"
        )
    summary = f"{count(len(copied.added), 'file')} added"
    summary += f", {len(copied.present)} already there" if copied.present else ""
    show(f"{summary}. To test them: nfc check {shlex.quote(_shown(folder))}\n")


@command.command()
def bench(
    names: Annotated[list[str] | None, _NAMES] = None,
    dtype: Annotated[Dtype, Option(help="The element type.")] = Dtype.bfloat16,
    output_format: _OutputFormat = ListFormat.text,
    output_file: options.OutputFile = None,
) -> None:
    """Time families on a GPU, beside a copy and beside PyTorch. With no NAME, all of them.

    \b
    Examples:
      nfc kernels bench
      nfc kernels bench softmax layer_norm --dtype float32
    """
    from nfc_tools.catalog.bench import Workload, run

    result = run(named(names) if names else families(), Workload(dtype.value))
    finish(Report([result]), options.Output(options.Format(output_format), output_file))


def _shown(path: Path) -> str:
    return printable(short_path(str(path)))
