"""The statements of a function, as far as brackets and keywords show them."""

from collections.abc import Iterator

from nfc_tools.source.tokens import CLOSERS, OPENERS, Words, closing, find_all, word_at

CONTROLS = frozenset((b"if", b"for", b"while", b"switch"))


def statement_end(words: Words, at: int) -> int:
    """One past the statement that starts at `at`."""
    word = word_at(words, at)
    if word == b"{":
        return closing(words, at) + 1
    if word == b"do":
        return _simple_end(words, statement_end(words, at + 1))
    if word not in CONTROLS:
        return _simple_end(words, at)
    # A long chain of `else if` must not deepen the stack.
    while True:
        end = statement_end(words, _after_header(words, at))
        if words[at] != b"if" or word_at(words, end) != b"else":
            return end
        if word_at(words, end + 1) != b"if":
            return statement_end(words, end + 1)
        at = end + 1


def controlled_statements(words: Words) -> Iterator[range]:
    """What each `if`, `else` and loop governs."""
    for index in find_all(words, CONTROLS | {b"else", b"do"}):
        start = _after_header(words, index) if words[index] in CONTROLS else index + 1
        if word_at(words, start) != b";":
            yield range(start, min(statement_end(words, start), len(words)))


def regions(words: Words) -> list[range]:
    """The runs of code that a constant condition can leave out, each as a whole."""
    found = list(controlled_statements(words))
    for index in find_all(words, (b"{",)):
        end = closing(words, index)
        # Unlike a list of values, a block ends as a statement does.
        if words[end - 1] in (b";", b"}") and b";" in words[index:end]:
            found.append(range(index, min(end + 1, len(words))))
    for index in find_all(words, (b"case", b"default", b"return")):
        # What follows a `return` in its block is left out too.
        start = end = _simple_end(words, index) if words[index] == b"return" else index
        if words[index] == b"return" and word_at(words, index - 1) not in (b";", b"{", b"}"):
            continue
        while word_at(words, end) not in (b"", b"}") and (
            end == start or words[end] not in (b"case", b"default")
        ):
            end = max(statement_end(words, end), end + 1)
        found.append(range(start, min(end, len(words))))
    return found


def _after_header(words: Words, at: int) -> int:
    opening = at + 1 + (word_at(words, at + 1) == b"constexpr")
    return closing(words, opening) + 1 if word_at(words, opening) == b"(" else opening


def _simple_end(words: Words, at: int) -> int:
    while at < len(words) and words[at] != b";" and words[at] not in CLOSERS:
        at = (closing(words, at) if words[at] in OPENERS else at) + 1
    return at + (word_at(words, at) == b";")
