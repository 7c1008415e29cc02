"""The work for one file."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from nfc_tools.errors import NfcError
from nfc_tools.format.clang_style import ClangStyle
from nfc_tools.format.lines import dressed_like, first_change
from nfc_tools.format.outcome import Formatted, LineRanges, Outcome, Refused
from nfc_tools.format.python_style import PythonStyle
from nfc_tools.report.result import Remark
from nfc_tools.source.macros_project import WorkTreeMacros
from nfc_tools.source.tokens import Tokens, lexed, plain_text


class Job(Struct, frozen=True):
    path: Path
    content: bytes
    style: ClangStyle | PythonStyle
    # The lines to format; None for all.
    ranges: LineRanges | None
    macros: WorkTreeMacros | None
    wants_content: bool
    # What clang-format is known to make of the whole text, and of that result.
    passes: dict[bytes, bytes] = {}


def do_together(jobs: list[Job]) -> list[Outcome | Remark]:
    """Starting the lexer costs more than lexing a small file, so they share that."""
    texts = [text for job in jobs for pair in list(job.passes.items())[:1] for text in pair]
    tokens = dict(zip(texts, lexed(texts), strict=True))
    outcomes: list[Outcome | Remark] = []
    for job in jobs:
        try:
            outcomes.append(do(job, tokens))
        except NfcError as error:
            outcomes.append(Remark("", str(error)))
    return outcomes


def do(job: Job, tokens: Mapping[bytes, Tokens]) -> Outcome:
    text = plain_text(job.content)
    try:
        formatted = _format(job, text, tokens)
    except Refused as error:
        return Outcome(error.position, str(error), error.help, used_macros=job.macros is not None)
    if formatted.text == text:
        return Outcome(remark=formatted.remark, used_macros=formatted.used_macros)
    return Outcome(
        first_change(text, formatted.text),
        remark=formatted.remark,
        used_macros=formatted.used_macros,
        content=dressed_like(job.content, formatted.text) if job.wants_content else None,
    )


def _format(job: Job, text: bytes, tokens: Mapping[bytes, Tokens]) -> Formatted:
    check_only = not job.wants_content
    if isinstance(job.style, PythonStyle):
        from nfc_tools.format.python import format_python

        return format_python(text, job.style, job.ranges, check_only=check_only)
    from nfc_tools.format.cpp import format_cpp

    macros = job.macros
    assert macros is not None
    return format_cpp(
        text,
        job.style,
        job.ranges,
        lambda: macros.seen_by(job.path),
        check_only=check_only,
        passes=job.passes,
        tokens=tokens,
    )
