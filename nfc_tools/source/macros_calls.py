"""Searching a whole project for the calls and the definitions of a few names.

Lexing every file would cost more than the rest of a proof, so this cuts out only the text around
each name, comments included. It may find too much, which only makes a proof stricter.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct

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


class Questions(Struct):
    """What was searched for."""

    calls: list[list[bytes]] = []
    definitions: list[tuple[bytes, int]] = []


class Search:
    """Remembers what it was asked, and what each text contributed to the answers."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        self._texts = texts
        self.questions = Questions()
        self.answers: list[dict[tuple[bytes, int], object]] = [{} for _ in texts]

    def repeat(self, questions: Questions) -> None:
        for names in questions.calls:
            self.calls_of(names)
        for name, position in questions.definitions:
            self.definitions(name, position)

    def calls_of(self, names: Iterable[bytes]) -> Iterator[Words]:
        """Each distinct call of one of `names`, and each call that is handed one of them."""
        wanted = set(names)
        self.questions.calls.append(sorted(wanted))
        calls: set[bytes] = set()
        for text, answers in zip(self._texts, self.answers, strict=True):
            if found := set(_calls(wanted, text)):
                answers[b"", len(self.questions.calls)] = sorted(found)
                calls |= found
        return map(_words, sorted(calls))

    def definitions(self, name: bytes, position: int) -> list[tuple[Words, bytes]]:
        """The body of each function of this name, and what it calls the parameter at `position`."""
        self.questions.definitions.append((name, position))
        bodies = []
        for text, answers in zip(self._texts, self.answers, strict=True):
            if found := list(_definitions(name, position, text)):
                answers[name, position] = found
                bodies += found
        return bodies


def line_parameters(macros: Macros, search: Search) -> dict[tuple[bytes, int], bool]:
    """What the project's functions do with the line numbers that they are given."""
    verdicts: dict[tuple[bytes, int], bool | None] = {}

    def judge(key: tuple[bytes, int]) -> bool | None:
        if key not in verdicts:
            verdicts[key] = None
            each = {uses.of_parameter(*found) for found in search.definitions(*key)}
            if each == {True}:
                verdicts[key] = True
            # A function that keeps the line for later is judged by its name.
            elif False in each or (each and not is_reporting(key[0])):
                verdicts[key] = False
        return verdicts[key]

    uses = LineUses(macros, judge)
    lines = [name for name in (*LINE_NAMES, *macros.names) if uses.of_name(name) == Use.VALUE]
    for words in search.calls_of(lines):
        list(uses.in_words(words))
    return {key: verdict for key, verdict in sorted(verdicts.items()) if verdict is not None}


def _calls(names: Collection[bytes], text: bytes) -> Iterator[bytes]:
    for name, end in _occurrences(names, text):
        if _OPENING.match(text, end):
            yield name + _until_closed(_PARENTHESIS, text, end, depth=0)
            continue
        before = _words(_lines_up_to(text, end))
        opening = enclosing(before, len(before))
        line = _words(text[max(text.rfind(b"\n", 0, end), end - _LONGEST_CALL, 0) : end])
        is_in_string = b'"' in line
        if not is_in_string and opening and before[opening] == b"(":
            rest = _until_closed(_PARENTHESIS, text, end, depth=1)
            yield b" ".join([*before[opening - 1 :], rest])


def _definitions(name: bytes, position: int, text: bytes) -> Iterator[tuple[Words, bytes]]:
    for _, end in _occurrences([name], text) if name in text and is_name(name) else ():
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


def _occurrences(names: Collection[bytes], text: bytes) -> Iterator[tuple[bytes, int]]:
    """Each name that stands as a whole word, with the offset of its end."""
    if len(names) > _MOST_SEARCHES:
        names = set(text.translate(_WORDS_ONLY).split()).intersection(names)
    if len(names) > _MOST_SEARCHES:
        yield from ((each[0], each.end()) for each in _PIECE.finditer(text) if each[0] in names)
        return
    for name in names:
        end = 0
        while (start := text.find(name, end)) >= 0:
            end = start + len(name)
            neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
            if not neighbours.translate(_WORDS_ONLY).strip():
                yield name, end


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
