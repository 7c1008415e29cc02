"""Reads a file into the kernel model, on each side of `__CUDA_ARCH__`, and says what it missed."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate

from msgspec import Struct

from nfc_tools.source import coverage
from nfc_tools.source.conditions import tests_architecture
from nfc_tools.source.declarations import Declarations
from nfc_tools.source.lexical import Range, blanked, directives, is_balanced, without_comments
from nfc_tools.source.model import Function
from nfc_tools.source.parser import Parse, Request, left_out, parse
from nfc_tools.source.relevance import defines_nothing, with_cuda

_MISSING_TOKEN = re.compile(r"expected (?:'[;)\]}]'(?! after alias)|expression)")
_LAUNCH = re.compile(rb"<<<[^;{}\"]*>>>")
_BRACES = ("expected '}'", "extraneous closing brace")
_UNFINISHED = ("unterminated", "#endif without")
# A macro, or an operand of inline assembly.
_DOUBTFUL = re.compile(rb'\b_*[A-Z][A-Z0-9]*_[A-Z0-9_]+\b|"=?\w"\s*\(')


class Reading(Struct):
    # The functions that the file defines. One that differs between sides is here for each.
    functions: list[Function]
    # Code that clang did not keep.
    unread: list[Range] = []
    # Code that the preprocessor leaves out on every side.
    inactive: list[Range] = []
    # Each is an offset and a message. Errors that a missing header may explain are left out.
    syntax_errors: list[tuple[int, str]] = []
    # Lines of kernels and device functions: those in force, those of them that are unread, and
    # those that the preprocessor leaves out on every side.
    kernel_lines: int = 0
    unread_kernel_lines: int = 0
    inactive_kernel_lines: int = 0


@contextmanager
def read(
    request: Request, sides: Sequence[list[str]], places: Sequence[int] = ()
) -> Iterator[Reading]:
    """The model is valid inside the block. Later `sides` add what the first leaves out.

    Host functions with no sign of CUDA are left out, unless they hold one of the `places`.
    """
    reading = Reading([])
    code = {path: without_comments(content) for path, content in request.contents.items()}
    if defines_nothing(request.path, code):
        yield reading
        return
    with ExitStack() as stack:
        own = code[request.path]
        plain = blanked(own, directives(own))
        first, *others = sides
        side = _side(stack, request, first)
        inactive = _inactive(side.parsed)
        kept = _add_side(reading, side, [(0, len(own))], places)
        for flags in ([], *others) if inactive and tests_architecture(own, code.values()) else ():
            if not _gained(plain, inactive, []):
                break
            if _gained(plain, inactive, left_out(request.path, code, (*flags, *request.flags))):
                side = _side(stack, request, flags)
                here = _inactive(side.parsed)
                kept += _add_side(reading, side, _gained(plain, inactive, here), places)
                inactive = _overlaps(inactive, here)
        _measure(reading, plain, kept, inactive)
        yield reading


@contextmanager
def functions_at(request: Request, offsets: list[int]) -> Iterator[list[Function]]:
    """Only the functions around some places, for a file that is not CUDA."""
    with ExitStack() as stack:
        reading, wanted = Reading([]), [(offset, offset + 1) for offset in offsets]
        _add_side(reading, _side(stack, request, []), wanted, offsets)
        yield reading.functions


def _side(stack: ExitStack, request: Request, flags: list[str]) -> Declarations:
    parsed = parse(request, flags)
    stack.callback(parsed.unit.close)
    declarations = Declarations(parsed, request.path)
    stack.callback(declarations.release)
    return declarations


def _add_side(
    reading: Reading, side: Declarations, wanted: list[Range], places: Sequence[int]
) -> list[Range]:
    """Adds the functions that touch `wanted`, and returns where they are."""
    path, code = side.path, side.code[side.path]
    errors = sorted(place.start for _, place, _ in side.parsed.errors if place.path == path)
    spans = ((side.function(cursor), cursor.span()) for cursor in side.definitions)
    found = [(function, (span.start, span.end)) for function, span in spans]
    hosts = [(each.name, code[start:end]) for each, (start, end) in found if each.side == "host"]
    uses_cuda = iter(with_cuda(hosts, side.code))
    ends = [end for _, end in wanted]
    kept = []
    for function, (start, end) in found:
        is_needed = function.side != "host" or next(uses_cuda) or coverage.holds(places, start, end)
        nearest = bisect_right(ends, start)
        if not is_needed or nearest == len(wanted) or wanted[nearest][0] >= end:
            continue
        reading.functions.append(function)
        if function.definition.body is not None:
            kept.append((start, end))
    reading.unread += coverage.dropped_code(side.doubtful, path, code, errors)
    reading.syntax_errors += _syntax_errors(side.parsed, path)
    return kept


def _syntax_errors(side: Parse, path: str) -> list[tuple[int, str]]:
    """Only those that neither a missing header nor a laxer compiler can explain."""
    code, found = side.code[path], []
    for message, place, is_syntax in side.errors:
        if not is_syntax or place.path != path:
            continue
        if message.startswith(_BRACES):
            active = blanked(code, [*_inactive(side), *directives(code)])
            is_certain = not is_balanced(active)
        else:
            statement = code.rfind(b";", max(place.start - 1000, 0), place.start)
            around = code[max(min(statement, place.start - 40), 0) : place.start + 40]
            is_plain = side.is_complete and not _DOUBTFUL.search(around)
            is_certain = message.startswith(_UNFINISHED) or (
                is_plain and bool(_MISSING_TOKEN.match(message))
            )
        if is_certain:
            found.append((place.start, message))
    return found


def _measure(reading: Reading, plain: bytes, kept: list[Range], inactive: list[Range]) -> None:
    """`plain` has neither comments nor directives."""
    reading.inactive = inactive
    active = blanked(plain, inactive)
    in_text = list(coverage.device_functions(active))
    not_kept = blanked(active, kept)
    lost = [(start, end) for start, end in in_text if not_kept[start:end] == active[start:end]]
    # A launcher that is lost whole shows by its launch.
    lost += [found.span() for found in _LAUNCH.finditer(not_kept)]
    reading.unread = sorted(
        (start, end) for start, end in {*reading.unread, *lost} if active[start:end].strip()
    )
    spans = (function.origin.span() for function in reading.functions if function.side != "host")
    device = in_text + [(span.start, span.end) for span in spans]
    reading.kernel_lines = coverage.lines_of_code(active, device)
    reading.unread_kernel_lines = coverage.lines_of_code(active, _overlaps(reading.unread, device))
    if inactive:
        in_kernels = _overlaps(inactive, [*device, *coverage.device_functions(plain)])
        reading.inactive_kernel_lines = coverage.lines_of_code(plain, in_kernels)


def _gained(plain: bytes, inactive: list[Range], on_this_side: list[Range]) -> list[Range]:
    """Those of the ranges that were inactive so far in which this side has code."""
    active = blanked(plain, on_this_side)
    return [(start, end) for start, end in inactive if active[start:end].strip()]


def _inactive(side: Parse) -> list[Range]:
    return [(span.start, span.end) for span in side.unit.inactive_spans()]


def _overlaps(first: list[Range], second: list[Range]) -> list[Range]:
    ordered = sorted(second)
    ends = list(accumulate((end for _, end in ordered), max))
    starts = [start for start, _ in ordered]
    return [
        (max(start, other_start), min(end, other_end))
        for start, end in first
        for other_start, other_end in ordered[bisect_right(ends, start) : bisect_left(starts, end)]
        if start < other_end
    ]
