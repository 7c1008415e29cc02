import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nfc_tools.cli import options
from nfc_tools.cli.session import finish, open_project
from nfc_tools.cli.test import Unchecked
from nfc_tools.errors import NfcError
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.selection import located
from nfc_tools.report.result import Report


@options.with_groups
def command(
    build: options.Build,
    output: options.Output,
    words: Annotated[
        list[str],
        Argument(metavar="SOURCES [-- ARGS]", help="The program's sources, and its arguments."),
    ],
    unchecked: Unchecked = False,
    max_launches: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Stop the program when it wants more than N launches."),
    ] = None,
) -> None:
    """Build a whole CUDA program, and run it on the CPU under race and memory checks.

    The exit status is 1 if there are findings, 2 if the program could not be run, and otherwise
    the program's own. The program has the standard output, and the report goes to the standard
    error; a report for machines, unless it has a file, takes the standard output instead.

    \b
    Examples:
      nfc run reduce.cu
      nfc run main.cpp kernels.cu -I include -- --size 4096
      nfc run benchmark.cu --max-launches 10
    """
    from nfc_tools.testing.choices import require_extra

    require_extra()
    from nfc_tools.executor import program
    from nfc_tools.executor.messages import Options

    # Typer drops the `--` itself.
    arguments = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    paths = [Path(word) for word in words[: len(words) - len(arguments)]]
    if not paths:
        raise NfcError("name the program's sources before `--`")
    project = open_project(paths, build).variants()[0]
    sources = list(dict.fromkeys(_source(project, path) for path in paths))
    steps = project.settings.test.step_limit
    chosen = Options(False, not unchecked, False, steps, max_launches, project.jobs)
    is_for_machines = output.output_format is not options.Format.text and not output.output_file
    started = time.monotonic()
    descriptor = sys.stderr.fileno() if is_for_machines else None
    result = program.run(project, sources, arguments, chosen, output=descriptor)
    result.seconds = time.monotonic() - started
    try:
        with redirect_stdout(sys.stdout if is_for_machines else sys.stderr):
            finish(Report([result]), output)
    except typer.Exit as ending:
        raise typer.Exit(ending.exit_code or result.data["exit_status"] or 0) from None


def _source(project: Project, path: Path) -> SourceFile:
    if not path.is_file():
        raise NfcError(f"{path}: no such file; the program's own arguments go after `--`")
    source = project.classify(located(path))
    if source is None or source.is_header or source.language == "python":
        raise NfcError(f"{path} is not a CUDA, C or C++ source; arguments go after `--`")
    return source
