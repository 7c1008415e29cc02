"""Which code clang did not keep, so that it is never taken for clean."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise

from nfc_tools.source.lexical import closing
from nfc_tools.source.model import Function
from nfc_tools.source.native import Cursor, Kind, clang

Range = tuple[int, int]

_BLANKS = bytes(byte if byte in b"\r\n" else 32 for byte in range(256))
_DEVICE_FUNCTION = re.compile(rb"__(?:global|device)__[^;{}=#]*\)[\w\s]*\{")
_INITIALIZER = re.compile(rb"\s*[=({]")
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:\\\r?\n|.)*", re.MULTILINE)
# Punctuation, directives, imports of names, and macros without arguments, such as for unrolling.
_NO_CODE = re.compile(
    rb"(?:[\s;{}(),\\]|#.*|(?:using|namespace|static_assert)\b[^;]*;|_Pragma\s*\(.*?\)|[A-Z_0-9]+\b(?=\s*$))*+"
)


def dropped_statements(function: Function, code: bytes, errors: list[int]) -> Iterator[Range]:
    """The text between a lowered function's statements that holds an error."""
    assert isinstance(function.origin, Cursor)
    pending = [function.origin] if errors else []
    while pending:
        cursor = pending.pop()
        if cursor.kind in (Kind.VARIABLE, Kind.COMPOUND):
            whole = cursor.span()
            is_initialized = _INITIALIZER.match(code, whole.end)
            if cursor.kind == Kind.VARIABLE and is_initialized and _lost_initializer(cursor):
                yield whole.start, whole.end
            if not _holds(errors, whole.start, whole.end):
                continue
            if cursor.kind == Kind.COMPOUND and code.startswith(b"{", whole.start):
                kept = [(span.start, span.end) for span in map(Cursor.span, cursor.children)]
                for (_, start), (end, _) in pairwise([(0, whole.start), *kept, (whole.end, 0)]):
                    if _holds(errors, start, end) and not _NO_CODE.fullmatch(code, start, end):
                        yield start, end
        pending += cursor.children


def directives(code: bytes) -> list[Range]:
    return [found.span() for found in _DIRECTIVE.finditer(code)]


def device_functions(code: bytes) -> Iterator[Range]:
    """Where the text defines device code, whatever the parser made of it."""
    for found in _DEVICE_FUNCTION.finditer(code):
        yield found.start(), closing(code, found.end() - 1)


def blanked(code: bytes, ranges: Iterable[Range]) -> bytes:
    """With nothing but line ends left in `ranges`."""
    result = bytearray(code)
    for start, end in ranges:
        result[start:end] = code[start:end].translate(_BLANKS)
    return bytes(result)


def lines_of_code(code: bytes, ranges: Iterable[Range]) -> int:
    """How many lines hold code within `ranges`, which may overlap."""
    count = reached = 0
    for start, end in sorted(ranges):
        count += sum(1 for line in code[max(start, reached) : end].splitlines() if line.strip())
        reached = max(reached, end)
    return count


def _lost_initializer(variable: Cursor) -> bool:
    if not clang.isInvalidDeclaration(variable):
        return False
    return not clang.Cursor_getVarDeclInitializer(variable).is_expression


def _holds(offsets: list[int], start: int, end: int) -> bool:
    """`offsets` is sorted."""
    return bisect_left(offsets, start) < bisect_left(offsets, end)
