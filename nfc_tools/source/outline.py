"""A file's function bodies and macros, found in the text alone, to spare the parser some work."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from nfc_tools.source.lexical import STRING, Range, blanked, directives, words_in

_BRACE = re.compile(rb"[{};]|" + STRING)
_CALLED = re.compile(rb"(\w+)\s*\(")
_AFTER_PARAMETERS = re.compile(rb"\)\s*(?:(?:const|noexcept|override)\s*)*$")
# A lambda, a constructor with initialisers, and a class with a computed base.
_NO_FUNCTION = re.compile(rb"\]\s*\(|\)\s*:(?!:)|\b(?:struct|class|union|enum)\b[^(>]*:[^:]")
_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)((?:[^\\\n]++|\\\r?\n|\\)*+)")
_CONDITION = re.compile(rb"\s*#\s*(if|el|endif)")
_NUMBERS = re.compile(rb",(?:\s*+-?\d[\w.]*+\s*+,){200,}+")
_NOT_A_NAME = frozenset((b"__launch_bounds__", b"__attribute__", b"decltype", b"sizeof"))


class _Body(Struct, frozen=True):
    start: int
    # The same length as the body: a semicolon, and the directives that stood in it.
    stand_in: bytes
    names: frozenset[bytes]


class Macros(Struct, frozen=True):
    # Each definition's name and text.
    bodies: list[tuple[bytes, bytes]]
    # The words in each macro.
    uses: dict[bytes, set[bytes]]
    with_braces: set[bytes]


class _Outline(Struct, frozen=True):
    bodies: list[_Body]
    # The words in the functions of each name.
    uses: dict[bytes, set[bytes]]
    # The words outside those.
    other_words: set[bytes]
    tables: list[Range]


def unused_parts(path: str, code: Mapping[str, bytes]) -> dict[str, list[tuple[int, bytes]]]:
    """For each header, text to put over long tables, and over bodies that `path` cannot reach."""
    outlines = {name: _outline(text) for name, text in code.items() if name != path}
    if not outlines:
        return {}
    words = words_in(code[path]).union(*(each.other_words for each in outlines.values()))
    uses = [each.uses for each in outlines.values()] + [
        macros_of(code[name]).uses for name in outlines
    ]
    reached = reach(words, uses)
    return {
        name: [
            *((start, b" " * (end - start)) for start, end in outline.tables),
            *((b.start, b.stand_in) for b in outline.bodies if b.names.isdisjoint(reached)),
        ]
        for name, outline in outlines.items()
    }


def reach(words: set[bytes], uses: Sequence[dict[bytes, set[bytes]]]) -> set[bytes]:
    """The words, and those that they lead to, at any depth."""
    reached, pending = set(words), words
    while pending:
        pending = set().union(*(each[name] for each in uses for name in pending & each.keys()))
        pending -= reached
        reached |= pending
    return reached


@lru_cache(maxsize=512)
def macros_of(code: bytes) -> Macros:
    bodies = _DEFINE.findall(code)
    uses = defaultdict(set)
    for name, body in bodies:
        uses[name].update(words_in(body))
    return Macros(bodies, dict(uses), {name for name, body in bodies if b"{" in body})


@lru_cache(maxsize=512)
def _outline(code: bytes) -> _Outline:
    """`code` has no comments."""
    lines = directives(code)
    tables = [(found.start() + 1, found.end()) for found in _NUMBERS.finditer(code)]
    plain = blanked(code, [*lines, *tables])
    uses: dict[bytes, set[bytes]] = defaultdict(set)
    bodies, rest, position = [], [], 0
    for head, start, end in _definitions(plain) if _arms_agree(code, plain, lines) else ():
        names = frozenset(_CALLED.findall(plain, head, start)) - _NOT_A_NAME
        is_plain = (
            not any(name.isupper() for name in names) and b"operator" not in plain[head:start]
        )
        if not names or not is_plain:
            continue
        words = words_in(plain[head:end])
        for name in names:
            uses[name].update(words)
        bodies.append(_Body(start, _stand_in(code[start:end]), names))
        rest.append(plain[position:head])
        position = end
    other_words = words_in(b" ".join([*rest, plain[position:]]))
    return _Outline(bodies, dict(uses), other_words, tables)


def _definitions(plain: bytes) -> list[tuple[int, int, int]]:
    """Where each function's head starts, and where its body starts and ends."""
    found = []
    head = depth = start = 0
    for token in _BRACE.finditer(plain):
        sign, at = token[0], token.start()
        if depth:
            depth += (sign == b"{") - (sign == b"}")
            if not depth:
                found.append((head, start, at + 1))
                head = at + 1
        elif sign == b"{" and _is_function(plain[head:at]):
            depth, start = 1, at
        elif sign in b"{};":
            head = at + 1
    return found


def _is_function(head: bytes) -> bool:
    is_closed = head.count(b"(") == head.count(b")")
    return (
        is_closed and bool(_AFTER_PARAMETERS.search(head[-80:])) and not _NO_FUNCTION.search(head)
    )


def _arms_agree(code: bytes, plain: bytes, lines: list[Range]) -> bool:
    """Whether braces can be matched without knowing which arm of each `#if` is taken."""
    opened: list[int] = []
    depth = position = 0
    for start, _ in lines:
        if found := _CONDITION.match(code, start):
            depth += plain.count(b"{", position, start) - plain.count(b"}", position, start)
            position = start
            if found[1] == b"if":
                opened.append(depth)
            elif not opened or (found[1] == b"el" and opened[-1] != depth):
                return False
            elif found[1] == b"endif":
                opened.pop()
    return plain.count(b"{") == plain.count(b"}")


def _stand_in(body: bytes) -> bytes:
    kept = bytearray(blanked(body, [(0, len(body))]))
    for start, end in directives(body) if b"#" in body else ():
        if b"pragma" not in body[start:end]:
            kept[start:end] = body[start:end]
    kept[0] = ord(";")
    return bytes(kept)
