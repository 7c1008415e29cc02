"""A C, C++ or CUDA text as the preprocessor first sees it: tokens, and the directives they form."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, count
from typing import TYPE_CHECKING

from nfc_tools.project.text import Lines

if TYPE_CHECKING:
    from nfc_tools.source.tokens_lexer import Extents

HASHES = frozenset((b"#", b"%:"))
PASTES = frozenset((b"##", b"%:%:"))
OPENERS = frozenset((b"(", b"[", b"{"))
CLOSERS = frozenset((b")", b"]", b"}"))

SPLICE = re.compile(rb"\\[ \t\f\v]*\n")
_HASH = re.compile(rb"[#%]")
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.DOTALL)
_HEADER_WITH_SLASHES = re.compile(rb"include\w*[ \t]*(<[^>\n]*/[/*][^>\n]*>)")
_NAME = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
_STRING = re.compile(rb'(?:u8|[uUL])?R?".*"', re.DOTALL)
_RAW_STRING = re.compile(rb'(?:u8|[uUL])?R"')

Words = Sequence[bytes]


def plain_text(content: bytes) -> bytes:
    """Without a byte order mark, and with each line end a line feed, as compilers read it."""
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


class Tokens:
    """Token `i` is `text[starts[i]:ends[i]]`, and `words[i]` is that without line splices."""

    def __init__(self, content: bytes, extents: "Extents | None" = None) -> None:
        """`extents` is for `lexed`."""
        self.text = text = plain_text(content) if extents is None else content
        self.starts, self.ends = extents or _extents([text])[0]
        self.words = [text[start:end] for start, end in zip(self.starts, self.ends, strict=True)]
        self._remove_splices()
        self._keep_unclosed_comment()
        self._keep_slashes_in_header_names()

    def __len__(self) -> int:
        return len(self.words)

    def gap(self, index: int) -> bytes:
        """The white space and comments before a token, or after the last one."""
        return self.text[slice(*self.gap_extent(index))]

    def gap_extent(self, index: int) -> tuple[int, int]:
        return self.ends[index - 1] if index else 0, self.offset(index)

    def offset(self, index: int) -> int:
        return self.starts[index] if index < len(self.starts) else len(self.text)

    def is_spaced(self, index: int) -> bool:
        """Whether `#` would put a space before this token."""
        gap = self.text[self.ends[index - 1] if index else 0 : self.offset(index)]
        return bool(SPLICE.sub(b"", gap) if gap.startswith(b"\\") else gap)

    def position(self, index: int) -> tuple[int, int]:
        return self._lines.position(self.offset(index))

    def line(self, index: int) -> int:
        return bisect_right(self._lines.starts, self.offset(index))

    @cached_property
    def directives(self) -> list[range]:
        """The tokens of each preprocessor directive, from its `#` on."""
        # Searching the text is much quicker than looking at each token.
        marks = (bisect_right(self.starts, each.start()) - 1 for each in _HASH.finditer(self.text))
        hashes = [index for index in dict.fromkeys(marks) if word_at(self.words, index) in HASHES]
        return [range(first, self._line_stop(first)) for first in hashes if self._opens_line(first)]

    def directive_at(self, index: int) -> range | None:
        found = bisect_right(self.directives, index, key=lambda each: each.start) - 1
        return self.directives[found] if found >= 0 and index in self.directives[found] else None

    def keyword(self, directive: range) -> bytes:
        return self.words[directive[1]] if len(directive) > 1 else b""

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.text)

    def _opens_line(self, index: int) -> bool:
        if index == 0:
            return True
        gap = self.text[self.ends[index - 1] : self.starts[index]]
        return b"\n" in (gap if gap.isspace() else _bare(gap))

    def _line_stop(self, index: int) -> int:
        while (newline := self.text.find(b"\n", self.ends[index])) >= 0:
            index = bisect_right(self.starts, newline)
            if index == len(self) or self._opens_line(index):
                return index
        return len(self)

    def _remove_splices(self) -> None:
        for splice in SPLICE.finditer(self.text):
            index = bisect_right(self.starts, splice.start()) - 1
            if index < 0 or splice.start() >= self.ends[index]:
                continue
            # The lexer counts a splice to the token that follows it without a space.
            if splice.start() == self.starts[index]:
                self.starts[index] = splice.end()
            word = self.text[self.starts[index] : self.ends[index]]
            self.words[index] = word if _RAW_STRING.match(word) else SPLICE.sub(b"", word)

    def _keep_unclosed_comment(self) -> None:
        """The lexer drops it in silence, and a file that has one does not compile."""
        if _bare(self.gap(len(self))).strip():
            self.starts.append(self.text.rfind(b"/*"))
            self.ends.append(len(self.text))
            self.words.append(b"/*")

    def _keep_slashes_in_header_names(self) -> None:
        """The lexer takes the rest of `<a//b.h>` for a comment."""
        for match in _HEADER_WITH_SLASHES.finditer(self.text):
            index = bisect_right(self.starts, match.start(1)) - 1
            if index >= 0 and self.starts[index] == match.start(1):
                self.words[index] = match[1]


def lexed(contents: Iterable[bytes]) -> list[Tokens]:
    """Much quicker than lexing each alone."""
    texts = list(map(plain_text, contents))
    return list(map(Tokens, texts, _extents(texts))) if texts else []


def _extents(texts: list[bytes]) -> "list[Extents]":
    from nfc_tools.source.tokens_lexer import token_extents

    return token_extents(texts)


def _bare(gap: bytes) -> bytes:
    return _COMMENT.sub(b" ", SPLICE.sub(b"", gap))


def find_all(words: Words, wanted: Collection[bytes]) -> Iterator[int]:
    return compress(count(), map(wanted.__contains__, words))


def word_at(words: Words, index: int) -> bytes:
    return words[index] if 0 <= index < len(words) else b""


def is_name(word: bytes) -> bool:
    return _NAME.fullmatch(word) is not None


def is_string(word: bytes) -> bool:
    return _STRING.fullmatch(word) is not None


def closing(words: Words, opening: int) -> int:
    """The index of the bracket that closes the one at `opening`, or the end if there is none."""
    opener = words[opening]
    closer = {b"(": b")", b"[": b"]", b"{": b"}"}[opener]
    depth = 0
    for index in range(opening, len(words)):
        depth += (words[index] == opener) - (words[index] == closer)
        if depth == 0:
            return index
    return len(words)


def enclosing(words: Words, index: int, *, across_statements: bool = False) -> int | None:
    """The index of the innermost open bracket around a token, by default within a `;`."""
    depth = 0
    for before in range(index - 1, -1, -1):
        word = words[before]
        if word == b";" and depth == 0 and not across_statements:
            break
        depth += (word in CLOSERS) - (word in OPENERS)
        if depth < 0:
            return before
    return None


def arguments(words: Words, opening: int) -> list[range]:
    """The arguments of a macro call. Only parentheses protect a comma from the preprocessor."""
    found = []
    first = index = opening + 1
    while index < len(words) and words[index] != b")":
        if words[index] == b",":
            found.append(range(first, index))
            first = index + 1
        index = (closing(words, index) if words[index] == b"(" else index) + 1
    return [*found, range(first, min(index, len(words)))]
