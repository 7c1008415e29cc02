"""What a worker is given for one file, and what it gives back."""

from collections.abc import Callable, Container

from msgspec import Struct

from nfc_tools.lint.rule import Edit, Fault, span_of
from nfc_tools.lint.suppressions import Suppression
from nfc_tools.project.text import Lines
from nfc_tools.report.finding import Finding, Note


class Job(Struct):
    path: str
    content: bytes
    # The content of each project header that the file may include.
    headers: dict[str, bytes]
    is_cuda: bool
    flags: list[str]
    # The `-D` options of each architecture. Code is read as for the first that reaches it.
    sides: list[list[str]]


class Outcome(Struct):
    # Of every rule and severity, before suppressions, so that it serves any selection.
    findings: list[Finding] = []
    # For each finding, the number of the first that has the same cause.
    leaders: list[int] = []
    # Each with the line and the rule of its finding.
    fixes: list[tuple[int, str, Edit]] = []
    # Of the content that the fixes are for.
    content_digest: str = ""
    suppressions: list[Suppression] = []
    # First and last lines of code that the parser lost, and of code that the preprocessor left out.
    unread: list[tuple[int, int]] = []
    inactive: list[tuple[int, int]] = []
    # Lines of calls whose helpers were too deep or too long to be run in place.
    unfollowed: list[int] = []
    kernel_lines: int = 0
    unread_kernel_lines: int = 0
    inactive_kernel_lines: int = 0
    # Why the file could not be checked at all.
    problem: str = ""


def finding_for(
    rule: str, fault: Fault, lines: Callable[[str], Lines], paths: Container[str]
) -> Finding:
    span = span_of(fault.at)
    line, column = lines(span.path).position(span.start)
    end_line, end_column = lines(span.path).position(span.end)
    places = ((span_of(at), message) for at, message in fault.notes)
    notes = tuple(
        Note(place.path, *lines(place.path).position(place.start), message)
        for place, message in places
        if place.path in paths
    )
    end = end_column if end_line == line and end_column > column else 0
    return Finding(
        span.path, line, column, rule, fault.severity, fault.message, fault.help, notes, end
    )
