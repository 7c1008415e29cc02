"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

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
Since = Annotated[
    str | None,
    Option("--since", metavar="REV", help="Only what changed since the work branched off REV."),
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached results.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="Jobs at once. By default, one a core."),
]
OutputFormat = Annotated[Format, Option("--output-format", help="The form of the report.")]
OutputFile = Annotated[
    Path | None,
    Option("--output-file", metavar="FILE", help="Write the report to FILE, and show it as text."),
]
IncludeDirs = Annotated[
    list[str] | None, Option("-I", metavar="DIR", help="Look for headers in DIR. Repeatable.")
]
Defines = Annotated[
    list[str] | None, Option("-D", metavar="NAME[=VALUE]", help="Define a macro. Repeatable.")
]
Std = Annotated[
    str | None, Option("--std", "-std", metavar="STD", help="The C++ standard, such as c++17.")
]
Arch = Annotated[
    list[str] | None,
    Option(
        "--arch", "-arch", metavar="ARCH", help="A GPU architecture, such as sm_80. Repeatable."
    ),
]
Configuration = Annotated[
    str | None,
    Option("--configuration", metavar="NAME", help="Only this named configuration, not each one."),
]
Shard = Annotated[
    str | None, Option("--shard", metavar="K/N", help="Only the Kth of N parts of the files.")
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
