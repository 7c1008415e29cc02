"""Pairing the tokens of two texts, across the ways in which one program can be cut into tokens."""

import re
from bisect import bisect_right

from msgspec import Struct

from nfc_tools.source.tokens import (
    CLOSERS,
    OPENERS,
    Tokens,
    Words,
    enclosing,
    is_name,
    is_string,
    word_at,
)

_CHUNK = 256
_LONGEST_REGROUPING = 16
_PLAIN_STRING = re.compile(rb'(u8|[uUL]|)"(.*)"', re.DOTALL)
# A cut inside an escape or a multi-byte character would change it.
_CHARACTER = re.compile(
    rb"\\(?:\w\{[^}]*\}|x[0-9A-Fa-f]+|[0-7]{1,3}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)|\?\?.|.",
    re.DOTALL,
)
_CLASS_NAME = re.compile(rb"[A-Z][a-z]{2}")
_ASM = frozenset((b"asm", b"__asm", b"__asm__"))
_ASM_QUALIFIERS = frozenset((b"volatile", b"__volatile", b"__volatile__", b"goto", b"inline"))
_TYPE_WORDS = frozenset(b"bool char short int long unsigned float double void const * &".split())


class Regrouping(Struct, frozen=True):
    """Tokens of the old text that the new one cuts differently."""

    old: range
    new: range
    is_harmless: bool


class Alignment:
    """Between regroupings, both texts have equal tokens, as far as `mismatch` if it is set."""

    def __init__(self, old: Tokens, new: Tokens) -> None:
        self.old, self.new = old, new
        self.regroupings: list[Regrouping] = []
        self.mismatch: tuple[int, int] | None = None
        here = there = 0
        while True:
            equal = _equal_run(old.words, here, new.words, there)
            here, there = here + equal, there + equal
            if (here, there) == (len(old), len(new)):
                break
            found = regrouping(old, here, new, there)
            if found is None:
                self.mismatch = here, there
                break
            self.regroupings.append(found)
            here, there = found.old.stop, found.new.stop

    def boundary(self, index: int) -> int | None:
        """Where the gap before an old token lies in the new text; None inside a regrouping."""
        found = bisect_right(self.regroupings, index - 1, key=lambda each: each.old.start) - 1
        if found < 0:
            return index
        last = self.regroupings[found]
        return None if index < last.old.stop else index + last.new.stop - last.old.stop

    def paired(self, span: range) -> tuple[range, range]:
        """Old tokens, widened to whole regroupings, and the new tokens that stand for them."""
        start, stop = span.start, span.stop
        while (new_start := self.boundary(start)) is None:
            start -= 1
        while (new_stop := self.boundary(stop)) is None:
            stop += 1
        return range(start, stop), range(new_start, new_stop)


def regrouping(old: Tokens, here: int, new: Tokens, there: int) -> Regrouping | None:
    """The tokens from these two on that stand for each other, if the texts meet again."""
    return _strings(old, here, new, there) or _punctuation(old, here, new, there)


def _equal_run(old: Words, here: int, new: Words, there: int) -> int:
    most = min(len(old) - here, len(new) - there)
    length = 0
    for step in (_CHUNK, 1):
        while length + step <= most and (
            old[here + length : here + length + step] == new[there + length : there + length + step]
        ):
            length += step
    return length


def _strings(old: Tokens, here: int, new: Tokens, there: int) -> Regrouping | None:
    before, after = _string_run(old, here), _string_run(new, there)
    if not before or not after:
        return None
    value = _string_value(old.words[before.start : before.stop])
    is_equal = value is not None and value == _string_value(new.words[after.start : after.stop])
    # These take one literal, and do not join several.
    directive = old.directive_at(here)
    is_single = (directive is not None and old.keyword(directive) != b"define") or word_at(
        old.words, here - 1
    ) in (b"extern", b"operator")
    return Regrouping(before, after, is_equal and not is_single)


def _string_run(tokens: Tokens, first: int) -> range:
    directive = tokens.directive_at(first)
    limit = directive.stop if directive else len(tokens)
    stop = first
    while stop < limit and is_string(tokens.words[stop]):
        stop += 1
    return range(first, stop)


def _string_value(literals: Words) -> tuple[set[bytes], list[bytes]] | None:
    prefixes, characters = set(), []
    for literal in literals:
        match = _PLAIN_STRING.fullmatch(literal)
        if match is None:
            return None
        prefixes.add(match[1])
        characters += _CHARACTER.findall(match[2])
    return prefixes - {b""}, characters


def _punctuation(old: Tokens, here: int, new: Tokens, there: int) -> Regrouping | None:
    """Tokens that spell the same characters, such as `> >` and `>>`."""
    spelled = [b"", b""]
    stops = [here, there]
    for _ in range(_LONGEST_REGROUPING):
        side = int(len(spelled[0]) > len(spelled[1]))
        words = (old, new)[side].words
        if stops[side] == len(words):
            return None
        # An unclosed quote makes one token of the rest of its line, spaces and all.
        spelled[side] += b"".join(words[stops[side]].split())
        stops[side] += 1
        if spelled[0] == spelled[1]:
            before, after = range(here, stops[0]), range(there, stops[1])
            return Regrouping(before, after, _is_harmless(old.words, before, spelled[0]))
    return None


def _is_harmless(words: Words, span: range, spelled: bytes) -> bool:
    if not spelled.strip(b">"):
        return _closes_templates(words, span, len(spelled))
    if not spelled.strip(b":"):
        return _is_in_asm(words, span.start) and not is_name(word_at(words, span.stop))
    return False


def _is_in_asm(words: Words, index: int) -> bool:
    before = (enclosing(words, index) or 0) - 1
    while word_at(words, before) in _ASM_QUALIFIERS:
        before -= 1
    return word_at(words, before) in _ASM


def _closes_templates(words: Words, span: range, open_lists: int) -> bool:
    """Whether each `>` ends a template's arguments, rather than a shift, a launch or a name."""
    following = word_at(words, span.stop)
    if word_at(words, span.start - 1) == b"operator" or following[:1].isdigit():
        return False
    depth = 0
    # Read as an expression, `a < b, c < d >> e` is valid too.
    could_be_shift = False
    for index in range(span.start - 1, 0, -1):
        word = words[index]
        depth += (word in CLOSERS) - (word in OPENERS)
        if depth < 0 or word == b";":
            break
        if depth:
            continue
        if word in (b"<<<", b"<<"):
            break
        could_be_shift |= word in (b",", b"&&", b"||", b"==", b"!=", b"?", b"|", b"^", b"=")
        if not word.strip(b">"):
            open_lists += len(word)
        elif word == b"<" and is_name(words[index - 1]):
            open_lists -= 1
            if open_lists == 0:
                return (
                    not could_be_shift
                    or following in (b"::", b",", b";", b")", b"{", b"...")
                    or words[span.start - 1] in _TYPE_WORDS
                    or words[index - 1] == b"template"
                    or word_at(words, index - 2) in (b"::", b"typedef", b"typename")
                    or _CLASS_NAME.match(words[index - 1]) is not None
                )
    return False
