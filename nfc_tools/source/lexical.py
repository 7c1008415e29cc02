"""Comments and brackets, found in the text alone, for work that must not pay for a parse."""

import re
from collections.abc import Iterable
from functools import lru_cache

Range = tuple[int, int]

STRING = (
    rb'R"(?P<delimiter>[^\s()\\"]{0,16})\((?s:.*?)\)(?P=delimiter)"'
    rb'|"(?:[^"\\\n]|\\\r?\n|\\.)*+"'
    # A quote after a digit separates digits.
    rb"|'(?<![0-9a-fA-F]')(?:[^'\\\n]|\\.){1,8}'"
)
_COMMENT_OR_STRING = re.compile(rb"//(?:[^\\\r\n]|\\\r?\n|\\)*+|/\*(?s:.*?)(?:\*/|\Z)|" + STRING)
_BLANKS = bytes(byte if byte in b"\r\n" else 32 for byte in range(256))
_NOT_WORD = re.sub(rb"\W", b" ", bytes(range(256)))
_DIRECTIVE = re.compile(rb"#(?:[^\\\r\n]++|\\(?:\r\n?|\n)?)*+")
_BRACKET_OR_STRING = re.compile(rb"[(){}\[\]]|" + STRING)


@lru_cache(maxsize=256)
def comments(content: bytes) -> list[tuple[int, int]]:
    """Where each comment starts and ends."""
    return [found.span() for found in _COMMENT_OR_STRING.finditer(content) if found[0][0] == 47]


@lru_cache(maxsize=256)
def without_comments(content: bytes) -> bytes:
    """With spaces in the place of comments, so that every offset stays as it was."""
    code = bytearray(content)
    for start, end in comments(content):
        # A comment that is never closed stays, for the parser to report.
        if end < len(content) or content.startswith(b"//", start) or content.endswith(b"*/"):
            code[start:end] = b" " * (end - start)
    return bytes(code)


def words_in(text: bytes) -> set[bytes]:
    return set(text.translate(_NOT_WORD).split())


def directives(code: bytes) -> list[Range]:
    """Each from its `#` to the end of its last line."""
    found, position = [], 0
    while directive := _DIRECTIVE.search(code, position):
        start = directive.start()
        line = max(code.rfind(end, position, start) for end in b"\r\n") + 1 or position
        if not code[line:start].strip(b" \t\xef\xbb\xbf"):
            found.append(directive.span())
        position = directive.end()
    return found


def blanked(code: bytes, ranges: Iterable[Range]) -> bytes:
    """With nothing but line ends left in `ranges`."""
    result = bytearray(code)
    for start, end in ranges:
        result[start:end] = code[start:end].translate(_BLANKS)
    return bytes(result)


def is_balanced(code: bytes) -> bool:
    brackets = [found[0] for found in _BRACKET_OR_STRING.finditer(code)]
    return brackets.count(b"{") == brackets.count(b"}")


def closing(code: bytes, opening: int) -> int:
    """The offset just past the bracket that closes the one at `opening`, or the end of `code`."""
    depth = 0
    for found in _BRACKET_OR_STRING.finditer(code, opening):
        depth += (found[0] in b"({[") - (found[0] in b")}]")
        if depth == 0:
            return found.end()
    return len(code)
