"""A file's function bodies and macros, found in the text alone, to spare the parser some work."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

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
_CLASS = re.compile(rb"(?<!enum )\b(?:struct|class)\s+(\w+)\s*(?:<[^;]*>\s*)?(?::(?!:)[^;]*)?$")
_DECLARATION_ENDS = re.compile(rb"\s*;")
_TEMPLATE_HEAD = re.compile(rb"template\s*<(?:[^<>]++|<[^<>]*+>)*+>")
# Device code, code that clang itself evaluates, and a macro that may stand for either.
_MAY_BE_NEEDED = re.compile(
    rb"\b__(?!host__|inline__|forceinline__)|const(?:expr|eval)|\bauto\b|\b[A-Z_]{4,}\b"
)
_DEVICE_CODE = re.compile(rb"<<\s?<|__global__|__device__|Idx\b|DEVICE|KERNEL|cudaLaunch")
_MAX_HOST_STATEMENTS = 20
_NOT_A_NAME = frozenset((b"__launch_bounds__", b"__attribute__", b"decltype", b"sizeof"))


class _Definition(NamedTuple):
    """Of a function, or of a class that is not inside another."""

    head: int
    start: int
    end: int
    # The class that it is, or is in.
    owner: bytes


class _Body(Struct, frozen=True):
    start: int
    # The same length as the body: a semicolon, and the directives that stood in it.
    stand_in: bytes
    # The body is needed if one of the names is reached, and so is its class if it has one.
    names: frozenset[bytes]
    owner: bytes
    # `__global__`, `__device__`, or nothing for code that the host may run.
    side: bytes = b""

    def is_needed(self, reached: set[bytes]) -> bool:
        return not self.names.isdisjoint(reached) and (not self.owner or self.owner in reached)


class Macros(Struct, frozen=True):
    # Each definition's name and text.
    bodies: list[tuple[bytes, bytes]]
    # The words in each macro.
    uses: dict[bytes, set[bytes]]
    with_braces: set[bytes]


class _Outline(Struct, frozen=True):
    bodies: list[_Body]
    # The words in the functions and the classes of each name.
    uses: dict[bytes, set[bytes]]
    # The words outside those.
    other_words: set[bytes]
    tables: list[Range]


def has_device_code(path: str, code: Mapping[str, bytes]) -> bool:
    """Whether a file defines some, or names a header's kernel, if only through a macro."""
    if _DEVICE_CODE.search(code[path]):
        return True
    words = reach(words_in(code[path]), [macros_of(text).uses for text in code.values()])
    bodies = (body for name, text in code.items() if name != path for body in _outline(text).bodies)
    is_named = any(
        each.side == b"__global__" and not each.names.isdisjoint(words) for each in bodies
    )
    return is_named or bool(_DEVICE_CODE.search(b" ".join(words)))


def unused_parts(
    path: str, code: Mapping[str, bytes], *, is_host_only: bool
) -> dict[str, list[tuple[int, bytes]]]:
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
            *(
                (b.start, b.stand_in)
                for b in outline.bodies
                if not b.is_needed(reached) or (b.side and is_host_only)
            ),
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
    functions, classes = _definitions(plain) if _arms_agree(code, plain, lines) else ([], [])
    bodies, never_run = [], []
    placed = [(each.head, each.end) for each in classes]
    for head, start, end, owner in functions:
        names = frozenset(_CALLED.findall(plain, head, start)) - _NOT_A_NAME
        if b"operator" in plain[head:start]:
            names = frozenset([owner] * bool(owner))
        if not names or any(name.isupper() and name != owner for name in names):
            continue
        if _is_long_host_code(plain[head:start], plain[start:end]):
            never_run.append((start, end))
            bodies.append(_Body(start, _stand_in(code[start:end]), frozenset(), owner))
            continue
        specifiers = words_in(plain[head:start])
        is_for_host = b"__host__" in specifiers or b"constexpr" in specifiers
        side = next((each for each in (b"__global__", b"__device__") if each in specifiers), b"")
        bodies.append(
            _Body(start, _stand_in(code[start:end]), names, owner, b"" if is_for_host else side)
        )
        if not owner:
            placed.append((head, end))
            for name in names:
                uses[name].update(words_in(plain[head:end]))
    plain = blanked(plain, never_run)
    for head, _, end, name in classes:
        uses[name].update(words_in(plain[head:end]))
    return _Outline(bodies, dict(uses), words_in(blanked(plain, placed)), tables)


def _definitions(plain: bytes) -> tuple[list[_Definition], list[_Definition]]:
    """The functions, and the classes that declare no variable."""
    functions, classes = [], []
    head = 0
    # For each open brace outside a function, the class that it opens if it is the outermost.
    scopes: list[_Definition | None] = []
    owner = b""
    tokens = _BRACE.finditer(plain)
    for token in tokens:
        sign, at = token[0], token.start()
        if sign == b"{" and _is_function(plain[head:at]):
            functions.append(_Definition(head, at, _end_of_block(tokens) or at + 1, owner))
            at = functions[-1].end - 1
        elif sign == b"{":
            named = None if owner else _CLASS.search(plain, head, at)
            owner = named[1] if named else owner
            scopes.append(named and _Definition(head, at, at, owner))
        elif sign == b"}" and scopes and (opened := scopes.pop()):
            owner = b""
            if _DECLARATION_ENDS.match(plain, at + 1):
                classes.append(opened._replace(end=at + 1))
        head = at + 1 if sign in b"{};" else head
    return functions, classes


def _end_of_block(tokens: Iterator[re.Match[bytes]]) -> int:
    """Takes the tokens up to the end of the block that has just been opened."""
    depth = 1
    for token in tokens:
        depth += (token[0] == b"{") - (token[0] == b"}")
        if not depth:
            return token.end()
    return 0


def _is_long_host_code(head: bytes, body: bytes) -> bool:
    """A header's host function is only ever run in place, and only if it is short."""
    if body.count(b";") <= _MAX_HOST_STATEMENTS:
        return False
    specifiers = _TEMPLATE_HEAD.sub(b"", head).partition(b"(")[0]
    return not _MAY_BE_NEEDED.search(specifiers)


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
