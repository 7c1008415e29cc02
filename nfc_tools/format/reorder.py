"""What the style file's code-moving options would make of a formatted file."""

from pathlib import Path

from nfc_tools.format.clang_format import run_pass
from nfc_tools.format.clang_style import ClangStyle
from nfc_tools.format.cpp import format_cpp
from nfc_tools.format.lines import dressed_like, followed
from nfc_tools.format.outcome import LineRanges
from nfc_tools.source.macros import Macros
from nfc_tools.source.tokens import plain_text


def reordered(
    path: Path, content: bytes, style: ClangStyle, ranges: LineRanges | None, macros: Macros
) -> bytes | None:
    """The file with those options applied and its layout settled; None if they move nothing."""
    text = plain_text(content)
    moved, _ = run_pass(style.arguments(moves_code=path), text, ranges)
    if moved == run_pass(style.arguments(), text, ranges)[0]:
        return None
    settled = format_cpp(moved, style, ranges and followed(ranges, text, moved), lambda: macros)
    return None if settled.text == text else dressed_like(content, settled.text)
