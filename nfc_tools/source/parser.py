"""Parses CUDA with no toolkit, as plain C++ with nfc's prelude.

In CUDA mode clang drops a launch whose arguments it cannot match, and refuses calls between the
host and the device. So `k<<<a, b>>>(c)` is rewritten, at the same length, to `k($(a, b)) (c)`.
`$` is never declared, which makes clang keep the whole expression as written, unchecked.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from nfc_tools.source import limits
from nfc_tools.source.lexical import Range, blanked, directives, without_comments
from nfc_tools.source.model import Span
from nfc_tools.source.native import ParseFailed, TranslationUnit
from nfc_tools.source.outline import has_device_code, unused_parts
from nfc_tools.source.stubs import Stubs

LAUNCH_MARK = "$"
PRELUDE_PATH = "/nfc-prelude/prelude.h"
STUBS_PATH = "/nfc-prelude/stubs.h"

_MAX_PARSES = 5
_FLAGS = (
    *("-xc++", "-std=c++20", "--target=nvptx64", "-nostdinc", "-fgnuc-version=12", "-w"),
    *("-ferror-limit=0", "-fno-spell-checking", "-fdollars-in-identifiers", "-fdeclspec"),
    *("-Wno-everything", "-include", PRELUDE_PATH, "-include", STUBS_PATH),
)
_LAUNCH = re.compile(rb"(<(?<!operator<)< ?<)(?!<)([^;]{1,2000}?)(>> ?>)(?=[\s\\]*\()")
# Outside CUDA mode, no attribute may follow a lambda's captures.
_LAMBDA_SIDE = re.compile(
    rb"\](?<!\]\])(?:[ \t]*[A-Z_]*DEVICE\b|[\s\\]*__(?:device|host)__)+(?=[\s\\]*[({<])"
)
# clang drops a lambda's `return` of an unchecked value, unless the lambda is a template. The
# prelude's macros make it one.
_CAPTURES = re.compile(
    rb"((?:[(,={};]|return\s|\)(?=[\s\\]*\[[&=]))[\s\\]*)\[([&=*\w, ]*)\](?=[\s\\]*[({])"
)
# clang drops a condition that declares an `auto` variable, if it cannot deduce the type.
_AUTO_CONDITION = re.compile(rb"(if\s*\(\s*(?:const\s+)?)auto(?=\s+\w+\s*=)")
# nvcc lets a macro stand for a directive.
_PRAGMA_MACRO = re.compile(rb"(define[ \t]+\w+[ \t])[ \t]*#[ \t]*pragma\b[^\r\n]*")
# A project's fallback for builds without CUDA would hide its device code.
_SIDE_MACRO = re.compile(rb"#[ \t]*define[ \t]+__(?:device|global|shared)__[ \t]*(?=\r?\n)")
# A call to an undeclared function is kept only if its name is unqualified.
_GLOBAL_CALL = re.compile(rb"::(?<![\w>)]::)(?=\w+\()")
# clang cannot tell that a member of an unknown or a dependent type is a template.
_MEMBER_TYPE_ARGUMENT = re.compile(
    rb"(?:\.|->|>::)\w+(<\s*[\w:]+[\w\s*]*(?:<[\w\s:,*]*>\s*)?(?:,\s*[\w:]+\s*)*>)\("
)


class Request(Struct, frozen=True):
    path: str
    # The content of the file, and of each project header that it may include.
    contents: Mapping[str, bytes]
    # `-I` and `-D` options.
    flags: Sequence[str] = ()


class Parse(Struct):
    unit: TranslationUnit
    # The code of each file, without comments and otherwise as written.
    code: Mapping[str, bytes]
    errors: list[tuple[str, Span, bool]]
    # Whether the file uses nothing from missing headers but the toolkit's and the standard names.
    is_complete: bool


def parse(request: Request, extra_flags: Sequence[str] = ()) -> Parse:
    try:
        return _parse(request, extra_flags)
    except ParseFailed:
        # clang can crash as it deduces a class's template arguments from unchecked values. C++14
        # deduces none, and takes most later syntax as an extension.
        return _parse(request, [*extra_flags, "-std=c++14"])


def _parse(request: Request, extra_flags: Sequence[str]) -> Parse:
    """Parses again for as long as the errors teach of new foreign names."""
    code = {path: without_comments(content) for path, content in request.contents.items()}
    stubs = Stubs({path: _as_plain_cxx(text) for path, text in code.items()})
    flags = (*_FLAGS, *extra_flags, *request.flags)
    attempt = stubs.apply(_prelude())
    is_host_only = not has_device_code(request.path, code)
    unused = unused_parts(request.path, code, is_host_only=is_host_only)
    for parses_left in reversed(range(_MAX_PARSES)):
        files, declarations = attempt
        pruned = {path: _covered(text, unused.get(path, ())) for path, text in files.items()}
        virtual = {**pruned, PRELUDE_PATH: _prelude().encode(), STUBS_PATH: declarations}
        unit = TranslationUnit(request.path, flags, virtual)
        errors = unit.errors()
        if refusal := _past_limit(errors):
            unit.close()
            raise refusal
        # Host code runs little of its headers, so their errors alone are not worth another parse.
        wanted = not is_host_only or any(place.path == request.path for _, place, _ in errors)
        if wanted and stubs.learn(errors, files):
            attempt = stubs.apply(_prelude())
        if not parses_left or attempt == (files, declarations):
            break
        unit.close()
    return Parse(unit, code, errors, is_complete=parses_left == _MAX_PARSES - 1)


def left_out(path: str, code: Mapping[str, bytes], flags: Sequence[str]) -> list[Range]:
    """What a parse would find inactive in a file, from the directives alone and so far sooner."""
    files = {name: _only_directives(text) for name, text in code.items()}
    virtual = {**files, PRELUDE_PATH: _only_directives(_prelude().encode()), STUBS_PATH: b""}
    with closing(TranslationUnit(path, (*_FLAGS, *flags), virtual)) as unit:
        return [(span.start, span.end) for span in unit.inactive_spans()]


@lru_cache(maxsize=256)
def _only_directives(code: bytes) -> bytes:
    kept = [(0, 0), *directives(code), (len(code), 0)]
    return blanked(code, ((end, start) for (_, end), (start, _) in pairwise(kept)))


def _past_limit(errors: list[tuple[str, Span, bool]]) -> limits.TooDeep | None:
    for message, _, _ in errors:
        if message.startswith("bracket nesting level"):
            return limits.TooDeep("brackets", limits.BRACKETS)
        if message.startswith("#include nested too deeply"):
            return limits.TooDeep("includes", limits.INCLUDES)
    return None


def _covered(code: bytes, covers: Sequence[tuple[int, bytes]]) -> bytes:
    result = bytearray(code)
    for start, text in covers:
        result[start : start + len(text)] = text
    return bytes(result)


@cache
def _prelude() -> str:
    return Path(__file__).with_name("prelude.h").read_text()


@lru_cache(maxsize=256)
def _as_plain_cxx(code: bytes) -> bytes:
    def launch(found: re.Match[bytes]) -> bytes:
        return b"($(".ljust(len(found[1])) + found[2] + b"))".ljust(len(found[3]))

    def captures(found: re.Match[bytes]) -> bytes:
        return (found[1] + (b"$c" if found[2] else b"$n")).ljust(len(found[0]))

    def member(found: re.Match[bytes]) -> bytes:
        return found[0].replace(found[1], b" " * len(found[1]))

    code = _LAUNCH.sub(launch, code)
    code = _AUTO_CONDITION.sub(rb"\1$any", code)
    code = _PRAGMA_MACRO.sub(lambda found: found[1].ljust(len(found[0])), code)
    code = _SIDE_MACRO.sub(lambda found: b" " * len(found[0]), code)
    code = _GLOBAL_CALL.sub(b"  ", code)
    code = _LAMBDA_SIDE.sub(lambda found: re.sub(rb"\w", b" ", found[0]), code)
    code = _CAPTURES.sub(captures, code)
    return _MEMBER_TYPE_ARGUMENT.sub(member, code)
