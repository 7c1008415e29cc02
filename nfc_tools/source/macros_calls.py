"""Searching a whole project for the calls and the definitions of a few names.

Lexing every file would cost more than the rest of a proof, so this cuts out only the text around
each name, comments included. It may find too much, which only makes a proof stricter.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from nfc_tools.source.macros import LINE_NAMES, Macros
from nfc_tools.source.macros_lines import LineUses, Use, is_reporting
from nfc_tools.source.tokens import Words, arguments, enclosing, is_name

_OPAQUE = rb"""/\*.*?\*/|//[^\n]*+|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])+'"""
_PARENTHESIS = re.compile(_OPAQUE + rb"|[()]", re.S)
_PIECE = re.compile(_OPAQUE + rb"|[\w$]+|<<|::|->|##|&&|\|\||[-+^|=!<>]=|\S", re.S)
_OPENING = re.compile(rb"(?:\s|/\*.*?\*/)*+\(", re.S)
# A name in a comment can be followed by a lone parenthesis.
_LONGEST_CALL = 2**14
_CONTEXT = 400
# Beyond this many names, one pass over a text is quicker than a search for each.
_MOST_SEARCHES = 40
_WORDS_ONLY = re.sub(rb"[^\w$]", b" ", bytes(range(256)))
_BRACE = re.compile(_OPAQUE + rb"|[{}]", re.S)
_BODY = re.compile(rb"(?:\s|const\b|noexcept\b)*+\{")


def calls_of(names: Iterable[bytes], texts: Sequence[bytes]) -> Iterator[Words]:
    """Each distinct call of one of `names`, and each call that is handed one of them."""
    calls = set()
    for name, text, end in _occurrences(set(names), texts):
        if _OPENING.match(text, end):
            calls.add(name + _until_closed(_PARENTHESIS, text, end, depth=0))
            continue
        before = _words(_lines_up_to(text, end))
        opening = enclosing(before, len(before))
        line = _words(text[max(text.rfind(b"\n", 0, end), end - _LONGEST_CALL, 0) : end])
        is_in_string = b'"' in line
        if not is_in_string and opening and before[opening] == b"(":
            rest = _until_closed(_PARENTHESIS, text, end, depth=1)
            calls.add(b" ".join([*before[opening - 1 :], rest]))
    return map(_words, sorted(calls))


def line_parameters(macros: Macros, texts: Sequence[bytes]) -> dict[tuple[bytes, int], bool]:
    """What the project's functions do with the line numbers that they are given."""
    verdicts: dict[tuple[bytes, int], bool | None] = {}

    def judge(key: tuple[bytes, int]) -> bool | None:
        if key not in verdicts:
            verdicts[key] = None
            each = {uses.of_parameter(*found) for found in _definitions(*key, texts)}
            if each == {True}:
                verdicts[key] = True
            # A function that keeps the line for later is judged by its name.
            elif False in each or (each and not is_reporting(key[0])):
                verdicts[key] = False
        return verdicts[key]

    uses = LineUses(macros, judge)
    lines = [name for name in (*LINE_NAMES, *macros.names) if uses.of_name(name) == Use.VALUE]
    for words in calls_of(sorted(lines), texts):
        list(uses.in_words(words))
    return {key: verdict for key, verdict in sorted(verdicts.items()) if verdict is not None}


def _definitions(
    name: bytes, position: int, texts: Sequence[bytes]
) -> Iterator[tuple[Words, bytes]]:
    """The body of each function of this name, and what it calls the parameter at `position`."""
    for _, text, end in _occurrences([name], texts) if is_name(name) else ():
        if not _OPENING.match(text, end):
            continue
        head = _until_closed(_PARENTHESIS, text, end, depth=0)
        if not _BODY.match(text, end + len(head)):
            continue
        words = _words(head)
        for parameter in arguments(words, 0)[position : position + 1]:
            declared = words[parameter.start : parameter.stop]
            declared = declared[: declared.index(b"=")] if b"=" in declared else declared
            if len(declared) > 1 and is_name(declared[-1]):
                yield _words(_until_closed(_BRACE, text, end + len(head), depth=0)), declared[-1]


def _occurrences(
    names: Collection[bytes], texts: Sequence[bytes]
) -> Iterator[tuple[bytes, bytes, int]]:
    """Each name that stands as a whole word, with its text and the offset of its end."""
    for text in texts:
        present = names
        if len(names) > _MOST_SEARCHES:
            present = set(text.translate(_WORDS_ONLY).split()).intersection(names)
        if len(present) > _MOST_SEARCHES:
            yield from (
                (each[0], text, each.end()) for each in _PIECE.finditer(text) if each[0] in present
            )
            continue
        for name in present:
            end = 0
            while (start := text.find(name, end)) >= 0:
                end = start + len(name)
                neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
                if not neighbours.translate(_WORDS_ONLY).strip():
                    yield name, text, end


def _lines_up_to(text: bytes, end: int) -> bytes:
    """Some whole lines, so as not to begin inside a string, and the rest of the last one."""
    start = max(end - _CONTEXT, 0)
    return text[max(text.rfind(b"\n", 0, start), end - _LONGEST_CALL, 0) : end]


def _words(text: bytes) -> list[bytes]:
    return [piece for piece in _PIECE.findall(text) if not piece.startswith((b"//", b"/*"))]


def _until_closed(marks: re.Pattern[bytes], text: bytes, start: int, depth: int) -> bytes:
    limit = start + _LONGEST_CALL
    for mark in marks.finditer(text, start, limit):
        depth += (mark[0] in (b"(", b"{")) - (mark[0] in (b")", b"}"))
        if depth == 0 and len(mark[0]) == 1:
            return text[start : mark.end()]
    return text[start:limit]
