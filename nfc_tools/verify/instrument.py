"""Preparing a file to be compiled for a proof. Every token stays on its line.

Two things are added. A `#warning` in each arm of each `#if` makes the compiler say which arms it
took. And what may shift in a failure message is replaced by a constant, so that it cannot differ.
"""

import re
from collections.abc import Iterator

from nfc_tools.source.macros import Macros, parse_definition
from nfc_tools.source.macros_lines import LineUses, is_reporting
from nfc_tools.source.tokens import HASHES, Tokens, Words, find_all, word_at
from nfc_tools.source.tokens_proof import renumberings, text_spans
from nfc_tools.verify.notes import macro_calls
from nfc_tools.verify.outline import CONDITIONALS

# Unlike any number that an edit would put in the place of a line.
ANY_LINE = 7_654_321
ASSERT_HEADER = b"""\
#include_next <assert.h>
#if !defined(NDEBUG) && defined(__linux__)
#undef assert
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail("", "", 0, __func__))
#endif
"""

_PROBE = re.compile(r"warning: (?:#warning )?nfc_arm_(\d+)_(\d+)\b")

# Offsets in the text, and what to put between them.
_Patch = tuple[int, int, bytes]


def instrumented(tokens: Tokens, macros: Macros, number: int, *, pins_messages: bool) -> bytes:
    """`number` names this file in what `taken_arms` returns."""
    patches = list(_probes(tokens, number))
    if pins_messages:
        patches += [*_message_constants(tokens, macros), *_even_spacing(tokens, macros)]
    pieces: list[bytes] = []
    done = 0
    for start, stop, text in sorted(set(patches)):
        if start >= done:
            pieces += tokens.text[done:start], text
            done = stop
    return b"".join([*pieces, tokens.text[done:]])


def taken_arms(log: str) -> set[tuple[int, int]]:
    """For each arm that was compiled, its file's number and the first token of its directive."""
    return {(int(number), int(index)) for number, index in _PROBE.findall(log)}


def _probes(tokens: Tokens, number: int) -> Iterator[_Patch]:
    if renumberings(tokens):
        return
    for directive in tokens.directives:
        if tokens.keyword(directive) in CONDITIONALS:
            last = directive[-1]
            probe = b"\n#warning nfc_arm_%d_%d" % (number, directive.start)
            probe = b"" if tokens.keyword(directive) == b"endif" else probe
            # What is left of the directive's line is at most a comment, and keeps its number.
            text = probe + b"\n#line %d\n" % tokens.line(last)
            yield tokens.ends[last], tokens.ends[last], text


def _message_constants(tokens: Tokens, macros: Macros) -> Iterator[_Patch]:
    uses = LineUses(macros)

    def patches(words: Words, origin: int, quoted: frozenset[bytes]) -> Iterator[_Patch]:
        def patch(span: range, text: bytes) -> Iterator[_Patch]:
            start, stop = tokens.starts[origin + span.start], tokens.ends[origin + span[-1]]
            if b"\n" not in tokens.text[start:stop] and uses.feeds_message(words, span):
                yield start, stop, text

        for index in find_all(words, (b"__LINE__", b"__FILE__")):
            is_line = words[index] == b"__LINE__"
            # A file's name is pinned only beside its line, as the place of a failure.
            if is_line or b"__LINE__" in words[max(index - 4, 0) : index + 5]:
                yield from patch(
                    range(index, index + 1), b"%d" % ANY_LINE if is_line else b'"file"'
                )
        if not quoted:
            return
        for index in find_all(words, HASHES):
            if word_at(words, index + 1) in quoted:
                yield from patch(range(index, index + 2), b'"<%b>"' % words[index + 1])
        for span in macros.quoted_spans(words):
            if len(span) == 1 and words[span.start] in quoted:
                yield from patch(span, b"nfc_quoted_" + words[span.start])

    code_start = 0
    for directive in (*tokens.directives, range(len(tokens), len(tokens))):
        yield from patches(tokens.words[code_start : directive.start], code_start, frozenset())
        code_start = directive.stop
        if definition := parse_definition(tokens, directive):
            quoting = macros.quoting(definition.name)
            evaluated = frozenset(
                name
                for position, name in enumerate(definition.parameters or ())
                if position not in quoting.positions
                and (quoting.rest is None or position < quoting.rest)
            )
            yield from patches(definition.body, directive.stop - len(definition.body), evaluated)


def _even_spacing(tokens: Tokens, macros: Macros) -> Iterator[_Patch]:
    """A space between all tokens of arguments that a macro both evaluates and quotes."""
    kept = {index for span, _ in text_spans(tokens, macros) for index in span[1:]}
    for name, span in macro_calls(tokens, macros):
        if name in macros.names or is_reporting(name):
            for index in span[1:]:
                if index not in kept and not tokens.is_spaced(index):
                    yield tokens.starts[index], tokens.starts[index], b" "
