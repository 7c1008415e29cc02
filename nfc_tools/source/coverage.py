"""Which code clang did not keep, so that it is never taken for clean."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from nfc_tools.source.lexical import Range, closing
from nfc_tools.source.native import Cursor, Kind, clang

_DEVICE_FUNCTION = re.compile(rb"__(?:global|device)__[^;{}=#]*\)[\w\s]*\{")
_INITIALIZER = re.compile(rb"\s*[=({]")
_MACRO_CALL = re.compile(rb"\w+\s*\(")
_DECLARATION_GOES_ON = re.compile(rb"\s*[=({\[;)]")
# Punctuation, directives, imports of names, macros without arguments, such as for unrolling, and
# the name of a macro whose statement starts at its first argument.
_NO_CODE = re.compile(
    rb"(?:[\s;{}(),\\]|#.*|(?:using|namespace|static_assert)\b[^;]*;|_Pragma\s*\(.*?\)"
    rb"|[A-Z_0-9]+\b(?=\(?\s*$))*+"
)


def dropped_code(
    doubtful: list[Cursor], path: str, code: bytes, errors: list[int]
) -> Iterator[Range]:
    """Lost initialisers, and the text between a block's statements that holds an error."""
    for cursor in doubtful if errors else ():
        whole = cursor.span()
        if whole.path != path:
            continue
        if cursor.kind != Kind.COMPOUND:
            if _INITIALIZER.match(code, whole.end) and _lost_initializer(cursor):
                yield whole.start, whole.end
        elif holds(errors, whole.start, whole.end) and code.startswith(b"{", whole.start):
            kept = [_kept_part(statement, code) for statement in cursor.children]
            for (_, start), (end, _) in pairwise([(0, whole.start), *kept, (whole.end, 0)]):
                if holds(errors, start, end) and not _NO_CODE.fullmatch(code, start, end):
                    yield start, end


def device_functions(code: bytes) -> Iterator[Range]:
    """Where the text defines device code, whatever the parser made of it."""
    for found in _DEVICE_FUNCTION.finditer(code):
        yield found.start(), closing(code, found.end() - 1)


def lines_of_code(code: bytes, ranges: Iterable[Range]) -> int:
    """How many lines hold code within `ranges`, which may overlap."""
    count = reached = 0
    for start, end in sorted(ranges):
        count += sum(1 for line in code[max(start, reached) : end].splitlines() if line.strip())
        reached = max(reached, end)
    return count


def _kept_part(statement: Cursor, code: bytes) -> Range:
    """After a name that nothing proper follows, clang skips to the `;` and counts all that in."""
    span = statement.span()
    # Inside a macro's argument, the code of another macro has no extent.
    if span.start == span.end and (call := _MACRO_CALL.match(code, span.start)):
        return span.start, closing(code, call.end() - 1)
    if statement.kind == Kind.DECLARATION and statement.children:
        last = statement.children[-1]
        end = last.span().end
        is_inside = last.kind == Kind.VARIABLE and span.start < end < span.end
        if is_inside and not _DECLARATION_GOES_ON.match(code, end):
            return span.start, end
    return span.start, span.end


def _lost_initializer(variable: Cursor) -> bool:
    if variable.kind != Kind.VARIABLE:
        return False
    return not clang.Cursor_getVarDeclInitializer(variable).is_expression


def holds(offsets: Sequence[int], start: int, end: int) -> bool:
    """`offsets` is sorted."""
    return bisect_left(offsets, start) < bisect_left(offsets, end)
