"""Comments and brackets, found in the text alone, for work that must not pay for a parse."""

import re
from functools import lru_cache

STRING = (
    rb'R"(?P<delimiter>[^\s()\\"]{0,16})\((?s:.*?)\)(?P=delimiter)"'
    rb'|"(?:[^"\\\n]|\\\r?\n|\\.)*+"'
    # A quote after a digit separates digits.
    rb"|'(?<![0-9a-fA-F]')(?:[^'\\\n]|\\.){1,8}'"
)
_COMMENT_OR_STRING = re.compile(rb"//(?:[^\\\r\n]|\\\r?\n|\\)*+|/\*(?s:.*?)(?:\*/|\Z)|" + STRING)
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
