"""`nfc verify`."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from nfc_tools.cli import options, session
from nfc_tools.errors import NfcError
from nfc_tools.report import text, verdicts
from nfc_tools.report.result import Report

_SWITCH_SECONDS = 0.0002


@options.with_groups
def command(
    build: options.Build,
    output: options.Output,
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
) -> None:
    """Prove that a change has no functional effect. The status is 0 only if every file is the same.

    \b
    Examples:
      nfc verify                               the work tree
      nfc verify HEAD                          the last commit
      nfc verify origin/main..HEAD             a branch, as a whole
      nfc verify origin/main..HEAD --claimed   its commits that say "[NFC]"
    """
    from nfc_tools.verify import comparisons

    if (staged or commit_msg) and (revision or each or claimed):
        raise NfcError("--staged and --commit-msg verify the index, and take no revision")
    if run_tests and no_compile:
        raise NfcError("--run-tests needs a compiler, so it cannot go with --no-compile")
    started = time.monotonic()
    project = session.open_project(None, build)
    store = comparisons.open_store(project)
    message = comparisons.draft_message(commit_msg) if commit_msg else ""
    # Most commits make no claim, and their hook should be over at once.
    is_idle = commit_msg is not None and not comparisons.claims_no_change(project, message)
    with nullcontext() if is_idle else _loading_the_prover():
        if is_idle:
            chosen = []
        elif commit_msg:
            chosen = [comparisons.of_index(store, message, amends=comparisons.is_amending())]
        elif each or claimed:
            commits = comparisons.named_commits(store, revision or comparisons.range_under_review())
            if claimed:
                commits = [
                    one for one in commits if comparisons.claims_no_change(project, one.message)
                ]
            chosen = comparisons.of_commits(store, commits)
        elif revision is not None:
            chosen = [comparisons.of_revision(store, revision)]
        else:
            chosen = [
                comparisons.of_index(store) if staged else comparisons.of_work_tree(project, store)
            ]
        edits = comparisons.source_edits(project, store, chosen)
    from nfc_tools.verify import stage

    result, found = stage.run(
        project, store, chosen, compiles=not no_compile, runs_tests=run_tests, edits=edits
    )
    if not chosen and (commit_msg or claimed):
        result.skip_reason = "no commit claims to have no functional change"
    result.seconds = time.monotonic() - started
    _finish(Report([result], data={"verdicts": found}), output, summary)


@contextmanager
def _loading_the_prover() -> Iterator[None]:
    """That takes about as long as asking git, which is mostly waiting."""
    interval = sys.getswitchinterval()
    # Or else each answer from git would wait for this thread longer than git took.
    sys.setswitchinterval(_SWITCH_SECONDS)
    loading = Thread(target=_load_prover)
    loading.start()
    try:
        yield
    finally:
        loading.join()
        sys.setswitchinterval(interval)


def _load_prover() -> None:
    # Whatever fails here fails again, and is reported, when it is needed.
    with suppress(Exception):
        import_module("nfc_tools.source.tokens").Tokens(b"")
        for name in ("verify.stage", "verify.python", "toolchain.workers"):
            import_module(f"nfc_tools.{name}")


class _WithoutFindings(Report):
    """In text, the verdicts say all that the findings would."""

    @property
    def findings(self) -> list[NoReturn]:  # type: ignore[override]
        return []


def _finish(report: Report, output: options.Output, summary: Path | None) -> NoReturn:
    found = report.data["verdicts"]
    # The verdicts make a better job summary than the general one that `finish` would write.
    is_for_github = output.output_format is options.Format.github
    if is_for_github and (job_summary := os.environ.pop("GITHUB_STEP_SUMMARY", "")):
        summary = summary or Path(job_summary)
    if summary is not None:
        with summary.open("a", encoding="utf-8") as file:
            file.write(verdicts.as_markdown(found, report))
    readable = verdicts.as_text(found) + text.render(_WithoutFindings(report.stages))
    if output.is_plain:
        session.show(readable)
        raise typer.Exit(report.exit_status)
    session.finish(report, output)
