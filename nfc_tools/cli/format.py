"""`nfc format`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Option

from nfc_tools import runner
from nfc_tools.cli import options, session
from nfc_tools.errors import NfcError
from nfc_tools.format import stage
from nfc_tools.format.diffs import unified_diff
from nfc_tools.project.project import Project
from nfc_tools.project.selection import located
from nfc_tools.project.text import MAX_FILE_BYTES, Unreadable, checked_source, decode, encode
from nfc_tools.report import text
from nfc_tools.report.result import Report, StageResult
from nfc_tools.report.wording import printable

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@options.with_groups
def command(
    scope: options.Scope,
    build: options.Build,
    output: options.Output,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and fail if a file would change.")
    ] = False,
    diff: Annotated[
        bool, Option("--diff", help="As --check, and print the changes as a patch.")
    ] = False,
    reorder: Annotated[
        bool,
        Option(
            "--reorder",
            help="Also sort includes and move code as the style asks, where compiling proves it.",
        ),
    ] = False,
    stdin_filename: Annotated[
        Path | None,
        Option(
            "--stdin-filename",
            "--assume-filename",
            metavar="NAME",
            readable=False,
            help="Format standard input to standard output, as if it were this file.",
        ),
    ] = None,
) -> None:
    """Format CUDA, C, C++ and Python, writing only what is proven to be the same program.

    \b
    Examples:
      nfc format
      nfc format --check src
      nfc format --since origin/main        only the lines that changed
      nfc format - --stdin-filename a.cu    for editors; `-` alone is CUDA
    """
    if stdin_filename is not None or Path("-") in (scope.paths or ()):
        if scope.paths not in (None, [], [Path("-")]) or scope.since is not None or reorder:
            raise NfcError("standard input cannot be combined with paths, --since or --reorder")
        name = located(stdin_filename or Path("stdin.cu"))
        project = session.open_project([name.parent], build)
        _format_input(project, name, check=check, diff=diff, output=output)
    project, selection = session.open_selection(scope, build)
    patches: list[bytes] = []

    def run(project: Project) -> StageResult:
        show_diff = patches.append if diff else None
        prover = None
        if reorder:
            from nfc_tools.verify.reorder import prove

            prover = partial(prove, project)
        result = stage.run(
            project, selection, write=not (check or diff), show_diff=show_diff, reorder=prover
        )
        if diff:
            result.data["diff"] = decode(b"".join(patches))
        return result

    if diff and output.is_plain:
        report = Report(
            [runner.run_stage(run, project, configured=False)],
            selection.problems,
            selection.skipped,
        )
        _show_patch(b"".join(patches))
        _finish_aside(report)
    session.run_stage(run, project, selection, output, configured=False)


def _format_input(
    project: Project, path: Path, *, check: bool, diff: bool, output: options.Output
) -> NoReturn:
    file = project.classify(path)
    if file is None:
        raise NfcError(f"{path.name} is not named as a CUDA, C, C++ or Python file")
    try:
        content = checked_source(sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
    except Unreadable as error:
        raise NfcError(f"standard input {error}") from None
    outcome = stage.format_text(project, file, content)
    result = StageResult("format")
    stage.record(path, outcome, result, is_finding=check or diff)
    if diff:
        _show_patch(unified_diff(encode(path.name), content, outcome.content or content))
    elif check:
        session.finish(Report([result]), output)
    else:
        # An editor that ignores the status must get its buffer back, not an empty one.
        sys.stdout.buffer.write(content if outcome.content is None else outcome.content)
    if outcome.refusal:
        line, column = outcome.position or (1, 1)
        raise NfcError(f"{path.name}:{line}:{column}: {outcome.refusal}")
    raise typer.Exit(Report([result]).exit_status)


def _show_patch(patch: bytes) -> None:
    """Exact bytes for a pipe, and colour without control characters for a terminal."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
        return
    for line in decode(patch).split("\n")[:-1]:
        shown = printable(line.removesuffix("\r"))
        session.show(typer.style(shown, fg=_DIFF_COLOURS.get(line[:1])) + "\n")


def _finish_aside(report: Report) -> NoReturn:
    """Standard output holds a patch, so the rest goes to standard error."""
    status = report.exit_status
    session.show(text.render(report), err=True)
    raise typer.Exit(status)
