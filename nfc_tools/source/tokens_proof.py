"""The proof that two texts differ only in layout and comments, for `format` and `verify`."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from nfc_tools.source.macros import Macros
from nfc_tools.source.macros_lines import LineUse, LineUses
from nfc_tools.source.tokens import Tokens, closing, find_all, word_at
from nfc_tools.source.tokens_alignment import Alignment

INCLUDES = frozenset((b"include", b"include_next", b"import", b"embed"))
_HEADER_TESTS = frozenset((b"__has_include", b"__has_include_next"))
_line_uses = lru_cache(32)(LineUses)


class Difference(Struct, frozen=True):
    """Tokens of both texts that do not mean the same."""

    old: range
    new: range
    reason: str
    # Whether copying the old tokens, with the layout between them, over the new ones undoes it.
    is_local: bool = False


def differences(alignment: Alignment, macros: Macros) -> list[Difference]:
    """All that keeps two texts from being one program. Empty is the proof."""
    if alignment.mismatch is not None:
        here, there = alignment.mismatch
        return [Difference(range(here, here + 1), range(there, there + 1), "the tokens differ")]
    found = [
        Difference(each.old, each.new, "the tokens differ", is_local=True)
        for each in alignment.regroupings
        if not each.is_harmless
    ]
    found += _moved_directive_ends(alignment)
    found += _respaced_text(alignment, macros)
    found += _moved_line_numbers(alignment, macros)
    return found


def _moved_directive_ends(alignment: Alignment) -> Iterator[Difference]:
    old, new = alignment.old, alignment.new
    expected = [
        (alignment.boundary(each.start), alignment.boundary(each.stop)) for each in old.directives
    ]
    actual = [(each.start, each.stop) for each in new.directives]
    if expected == actual:
        return
    reason = "a preprocessor directive starts or ends elsewhere"
    for directive, bounds in zip(old.directives, expected, strict=True):
        if bounds not in actual:
            yield Difference(*alignment.paired(directive), reason)
            return
    start, stop = min(set(actual) - set(expected))
    before = Alignment(new, old).paired(range(start, stop))[1]
    yield Difference(before, range(start, stop), reason)


def _respaced_text(alignment: Alignment, macros: Macros) -> Iterator[Difference]:
    for span, reason in text_spans(alignment.old, macros):
        if not span:
            continue
        before, after = alignment.paired(span)
        if spelling(alignment.old, before) != spelling(alignment.new, after):
            yield Difference(before, after, reason, is_local=True)


def spelling(tokens: Tokens, span: range) -> bytes:
    """The text that `#` makes of these tokens."""
    return b"".join(
        (
            b" " + tokens.words[index]
            if index > span.start and tokens.is_spaced(index)
            else tokens.words[index]
        )
        for index in span
    )


def text_spans(tokens: Tokens, macros: Macros) -> Iterator[tuple[range, str]]:
    """The runs of tokens between which a space means something, each with the reason."""
    words = tokens.words
    header_name = "the spacing of a header's name differs"
    for directive in tokens.directives:
        keyword, operand = tokens.keyword(directive), directive[2:]
        if keyword in INCLUDES:
            yield operand, header_name
        elif keyword == b"define" and len(operand) > 1:
            body = operand[1:]
            if words[body.start] == b"(":
                yield operand[:2], "a space before `(` decides whether this macro takes arguments"
                if not tokens.is_spaced(body.start):
                    body = range(min(closing(words, body.start) + 1, body.stop), body.stop)
            if words[operand.start] in macros.quoted_bodies:
                yield body, "the spacing differs in a macro that is expanded into a string"
            elif body and (words[body.start], words[body[-1]]) == (b"<", b">"):
                yield body, header_name
    if b"__has_include" in tokens.text:
        for index in find_all(words, _HEADER_TESTS):
            if word_at(words, index + 1) == b"(":
                yield range(index + 2, closing(words, index + 1)), header_name
    for span in macros.quoted_spans(words):
        yield span, "the spacing differs in an argument that a macro turns into a string"


def line_uses(tokens: Tokens, macros: Macros) -> Iterator[LineUse]:
    """The places whose line number reaches the program. A macro's body is no such place."""
    for use in _line_uses(macros).in_words(tokens.words):
        directive = tokens.directive_at(use.span.start)
        if directive is None:
            yield use
            continue
        is_only_tested = b"defined" in tokens.words[use.span.start - 2 : use.span.start]
        if tokens.keyword(directive) in (b"if", b"elif", b"line") and not is_only_tested:
            yield LineUse(use.span, is_data=True)


def renumberings(tokens: Tokens) -> list[range]:
    """The `#line` directives, in either spelling."""
    return [
        directive
        for directive in tokens.directives
        if tokens.keyword(directive) == b"line" or tokens.keyword(directive).isdigit()
    ]


def _moved_line_numbers(alignment: Alignment, macros: Macros) -> Iterator[Difference]:
    old, new = alignment.old, alignment.new
    if not _line_uses(macros).may_be_data(old.words):
        return
    directives = renumberings(old)
    for use in line_uses(old, macros):
        if not use.is_data:
            continue
        for span in (use.span, *(each for each in directives if each.start < use.span.start)):
            before, after = alignment.paired(span)
            if any(old.line(before[end]) != new.line(after[end]) for end in (0, -1)):
                name = old.words[use.span.start].decode(errors="replace")
                reason = f"`{name}` moves to another line, and the program uses its line as data"
                yield Difference(*alignment.paired(use.span), reason)
                return
