"""Options that several commands share, alone and in groups."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option


class Format(StrEnum):
    """Each is a module of `nfc_tools.report` with a `render` function."""

    text = "text"
    json = "json"
    sarif = "sarif"
    github = "github"
    junit = "junit"


Paths = Annotated[
    list[Path] | None,
    Argument(
        help="Files and folders. With none, the working folder.", show_default=False, readable=False
    ),
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached results.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="Jobs at once. By default, one a core."),
]
OutputFile = Annotated[
    Path | None,
    Option("--output-file", metavar="FILE", help="Write the report to FILE, and show it as text."),
]
TimeBudget = Annotated[
    float | None,
    Option(
        "--time-budget",
        min=0,
        metavar="SECONDS",
        help="Stop compiling after this long, and report what was left.",
    ),
]


class Scope(NamedTuple):
    """Which files to work on."""

    paths: Paths = None
    since: Annotated[
        str | None,
        Option("--since", metavar="REV", help="Only what changed since the work branched off REV."),
    ] = None
    shard: Annotated[
        str | None, Option("--shard", metavar="K/N", help="Only the Kth of N parts of the files.")
    ] = None


class Build(NamedTuple):
    """How to read and build them."""

    include_dirs: Annotated[
        list[str] | None, Option("-I", metavar="DIR", help="Look for headers in DIR. Repeatable.")
    ] = None
    defines: Annotated[
        list[str] | None, Option("-D", metavar="NAME[=VALUE]", help="Define a macro. Repeatable.")
    ] = None
    std: Annotated[
        str | None, Option("--std", "-std", metavar="STD", help="The C++ standard, such as c++17.")
    ] = None
    arch: Annotated[
        list[str] | None,
        Option(
            "--arch", "-arch", metavar="ARCH", help="A GPU architecture, such as sm_80. Repeatable."
        ),
    ] = None
    configuration: Annotated[
        str | None,
        Option(metavar="NAME", help="Only this named configuration, not each one."),
    ] = None
    jobs: Jobs = None
    no_cache: NoCache = False


class Output(NamedTuple):
    """Where the report goes."""

    output_format: Annotated[Format, Option(help="The form of the report.")] = Format.text
    output_file: OutputFile = None

    @property
    def is_plain(self) -> bool:
        return self.output_format is Format.text and self.output_file is None


_GROUPS = (Scope, Build, Output)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer must see it, with each field of a group as a parameter of its own."""
    parameters = inspect.signature(command).parameters.values()
    groups = {each.name: each.annotation for each in parameters if each.annotation in _GROUPS}

    @wraps(command)
    def flat(**given: Any) -> None:
        grouped = {name: kind(*map(given.pop, kind._fields)) for name, kind in groups.items()}
        command(**given, **grouped)

    fields = [each for each in parameters if each.name not in groups]
    for kind in groups.values():
        fields += inspect.signature(kind).parameters.values()
    flat.__annotations__ = {each.name: each.annotation for each in fields}
    vars(flat)["__signature__"] = inspect.Signature(fields)
    return flat
