"""Reads a file into the kernel model, on both sides of `__CUDA_ARCH__`, and says what it missed."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from msgspec import Struct

from nfc_tools.source import coverage
from nfc_tools.source.conditions import tests_architecture
from nfc_tools.source.coverage import Range
from nfc_tools.source.declarations import Declarations
from nfc_tools.source.lexical import is_balanced
from nfc_tools.source.model import Function
from nfc_tools.source.parser import Parse, Request, parse

_MISSING_TOKEN = re.compile(r"expected (?:'[;)\]}]'(?! after alias)|expression)")
_LAUNCH = re.compile(rb"<<<[^;{}\"]*>>>")
_BRACES = ("expected '}'", "extraneous closing brace")
_UNFINISHED = ("unterminated", "#endif without", "bracket nesting level")
# A macro, or an operand of inline assembly.
_DOUBTFUL = re.compile(rb'\b_*[A-Z][A-Z0-9]*_[A-Z0-9_]+\b|"=?\w"\s*\(')


class Reading(Struct):
    # The functions that the file defines. One that differs between the two sides is here twice.
    functions: list[Function]
    # Code that clang did not keep.
    unread: list[Range] = []
    # Code that the preprocessor leaves out on both sides.
    inactive: list[Range] = []
    # Each is an offset and a message. Errors that a missing header may explain are left out.
    syntax_errors: list[tuple[int, str]] = []
    # Lines of kernels and device functions: those in force, those of them that are unread, and
    # those that the preprocessor leaves out on both sides.
    kernel_lines: int = 0
    unread_kernel_lines: int = 0
    inactive_kernel_lines: int = 0


@contextmanager
def read(request: Request, arch: int) -> Iterator[Reading]:
    """The model is valid inside the block. `arch` is the device side's `__CUDA_ARCH__`."""
    with ExitStack() as units:
        reading = Reading([])
        device = parse(request, [f"-D__CUDA_ARCH__={arch}"])
        units.callback(device.unit.close)
        code = device.code[request.path]
        inactive = _inactive(device)
        kept = _add_side(reading, device, request.path, [(0, len(code))])
        if inactive and tests_architecture(code, device.code.values()):
            host = parse(request)
            units.callback(host.unit.close)
            on_both_sides = _overlaps(inactive, _inactive(host))
            only_here = coverage.blanked(code, [*on_both_sides, *coverage.directives(code)])
            new = [(start, end) for start, end in inactive if only_here[start:end].strip()]
            kept += _add_side(reading, host, request.path, new)
            inactive = on_both_sides
        _measure(reading, code, kept, inactive)
        yield reading


@contextmanager
def functions_at(request: Request, offsets: list[int]) -> Iterator[list[Function]]:
    """Only the functions around some places, for a file that is not CUDA."""
    side = parse(request)
    with closing(side.unit):
        reading = Reading([])
        _add_side(reading, side, request.path, [(offset, offset + 1) for offset in offsets])
        yield reading.functions


def _add_side(reading: Reading, side: Parse, path: str, wanted: list[Range]) -> list[Range]:
    """Adds the functions that touch `wanted`, and returns where they are."""
    declarations = Declarations(side, path)
    errors = sorted(place.start for _, place, _ in side.errors if place.path == path)
    kept = []
    for cursor in declarations.definitions:
        span = cursor.span()
        if not _overlaps([(span.start, span.end)], wanted):
            continue
        function = declarations.function(cursor)
        reading.functions.append(function)
        if function.definition.body is not None:
            kept.append((span.start, span.end))
            inside = errors[bisect_left(errors, span.start) : bisect_left(errors, span.end)]
            reading.unread += coverage.dropped_statements(function, side.code[path], inside)
    reading.syntax_errors += _syntax_errors(side, path)
    return kept


def _syntax_errors(side: Parse, path: str) -> list[tuple[int, str]]:
    """Only those that neither a missing header nor a laxer compiler can explain."""
    code, found = side.code[path], []
    for message, place, is_syntax in side.errors:
        if not is_syntax or place.path != path:
            continue
        if message.startswith(_BRACES):
            active = coverage.blanked(code, [*_inactive(side), *coverage.directives(code)])
            is_certain = not is_balanced(active)
        else:
            around = code[max(place.start - 40, 0) : place.start + 40]
            is_plain = side.is_complete and not _DOUBTFUL.search(around)
            is_certain = message.startswith(_UNFINISHED) or (
                is_plain and bool(_MISSING_TOKEN.match(message))
            )
        if is_certain:
            found.append((place.start, message))
    return found


def _measure(reading: Reading, code: bytes, kept: list[Range], inactive: list[Range]) -> None:
    reading.inactive = inactive
    plain = coverage.blanked(code, coverage.directives(code))
    active = coverage.blanked(plain, inactive)
    in_text = list(coverage.device_functions(active))
    not_kept = coverage.blanked(active, kept)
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
        left_out = _overlaps(inactive, [*device, *coverage.device_functions(plain)])
        reading.inactive_kernel_lines = coverage.lines_of_code(plain, left_out)


def _inactive(side: Parse) -> list[Range]:
    return [(span.start, span.end) for span in side.unit.inactive_spans()]


def _overlaps(first: list[Range], second: list[Range]) -> list[Range]:
    return [
        (max(start, other_start), min(end, other_end))
        for start, end in first
        for other_start, other_end in second
        if start < other_end and other_start < end
    ]
