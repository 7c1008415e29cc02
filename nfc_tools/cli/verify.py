"""`nfc verify`."""

import os
import time
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from nfc_tools.cli import options, session
from nfc_tools.cli.options import Format
from nfc_tools.errors import NfcError
from nfc_tools.report import text, verdicts
from nfc_tools.report.result import Report


def command(
    revision: Annotated[
        str | None,
        Argument(
            metavar="[REV|A..B]",
            help="A commit against its parent, or a range. With none, the work tree against HEAD.",
            show_default=False,
        ),
    ] = None,
    staged: Annotated[bool, Option("--staged", "--cached", help="The index against HEAD.")] = False,
    each: Annotated[bool, Option("--each", help="A range commit by commit, not whole.")] = False,
    claimed: Annotated[
        bool, Option("--claimed", help="For CI: each commit whose subject claims no change.")
    ] = False,
    commit_msg: Annotated[
        Path | None,
        Option(
            "--commit-msg",
            metavar="FILE",
            help="For a commit-msg hook: the index, if the message in FILE claims no change.",
        ),
    ] = None,
    no_compile: Annotated[bool, Option("--no-compile", help="Compare tokens only.")] = False,
    run_tests: Annotated[
        bool,
        Option("--run-tests", help="Compare kernel tests' outputs on both sides. Runs the code."),
    ] = False,
    summary: Annotated[
        Path | None, Option("--summary", metavar="FILE", help="Add a Markdown summary to FILE.")
    ] = None,
    include_dirs: options.IncludeDirs = None,
    defines: options.Defines = None,
    std: options.Std = None,
    arch: options.Arch = None,
    configuration: options.Configuration = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    output_format: options.OutputFormat = Format.text,
    output_file: options.OutputFile = None,
) -> None:
    """Prove that a change has no functional effect. The status is 0 only if every file is the same.

    \b
    Examples:
      nfc verify                               the work tree
      nfc verify HEAD                          the last commit
      nfc verify origin/main..HEAD             a branch, as a whole
      nfc verify origin/main..HEAD --claimed   its commits that say "[NFC]"
    """
    from nfc_tools.verify import comparisons, stage

    if (staged or commit_msg) and (revision or each or claimed):
        raise NfcError("--staged and --commit-msg verify the index, and take no revision")
    if run_tests and no_compile:
        raise NfcError("--run-tests needs a compiler, so it cannot go with --no-compile")
    started = time.monotonic()
    project = session.open_project(
        None,
        no_cache=no_cache,
        jobs=jobs,
        include_dirs=include_dirs,
        defines=defines,
        std=std,
        arch=arch,
        configuration=configuration,
    )
    store = comparisons.open_store(project)
    if commit_msg:
        message = comparisons.draft_message(commit_msg)
        claims = comparisons.claims_no_change(project, message)
        chosen = (
            [comparisons.of_index(store, message, amends=comparisons.is_amending())]
            if claims
            else []
        )
    elif each or claimed:
        commits = comparisons.named_commits(store, revision or comparisons.range_under_review())
        if claimed:
            commits = [one for one in commits if comparisons.claims_no_change(project, one.message)]
        chosen = comparisons.of_commits(store, commits)
    elif revision is not None:
        chosen = [comparisons.of_revision(store, revision)]
    else:
        chosen = [
            comparisons.of_index(store) if staged else comparisons.of_work_tree(project, store)
        ]

    result, found = stage.run(project, store, chosen, compiles=not no_compile, runs_tests=run_tests)
    if not chosen and (commit_msg or claimed):
        result.skip_reason = "no commit claims to have no functional change"
    result.seconds = time.monotonic() - started
    _finish(Report([result], data={"verdicts": found}), output_format, output_file, summary)


class _WithoutFindings(Report):
    """In text, the verdicts say all that the findings would."""

    @property
    def findings(self) -> list[NoReturn]:  # type: ignore[override]
        return []


def _finish(
    report: Report, form: Format, output_file: Path | None, summary: Path | None
) -> NoReturn:
    found = report.data["verdicts"]
    # The verdicts make a better job summary than the general one that `finish` would write.
    if form is Format.github and (job_summary := os.environ.pop("GITHUB_STEP_SUMMARY", "")):
        summary = summary or Path(job_summary)
    if summary is not None:
        with summary.open("a", encoding="utf-8") as file:
            file.write(verdicts.as_markdown(found, report))
    readable = verdicts.as_text(found) + text.render(_WithoutFindings(report.stages))
    if form is Format.text and output_file is None:
        session.show(readable)
        raise typer.Exit(report.exit_status)
    session.finish(report, form, output_file)
