"""Line by line: keeping a file's line ends, and following changed lines."""

import codecs
from collections import Counter
from collections.abc import Iterator
from itertools import compress, count
from operator import ne

from nfc_tools.format.diffs import LineMatcher
from nfc_tools.format.outcome import LineRanges
from nfc_tools.project.text import Lines

_LINE_ENDS = (b"\n", b"\r\n", b"\r")
# A file that `format` wrote changes under one more pass only where clang-format never settles,
# and by no more lines than this. So a check that sees more needs no second pass.
_MAX_RESTLESS_LINES = 24


def dressed_like(original: bytes, text: bytes) -> bytes:
    """Plain `text` with the byte order mark and the line ends of `original`."""
    mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    if b"\r" not in original:
        return mark + text
    old_lines = original.removeprefix(mark).splitlines(keepends=True)
    old_ends = [line[len(line.rstrip(b"\r\n")) :] for line in old_lines]
    counts = Counter(old_ends)
    usual = max(_LINE_ENDS, key=counts.__getitem__)
    if len(counts.keys() - {b""}) == 1:
        return mark + text.replace(b"\n", usual)
    # With mixed line ends, each new line takes the end of the line that it came from.
    new_lines = text.splitlines()
    new_ends = [usual] * len(new_lines)
    for _, old, new in _pairs(
        [line.strip() for line in old_lines], list(map(bytes.strip, new_lines))
    ):
        for step, index in enumerate(new if old else ()):
            new_ends[index] = old_ends[old[min(step, len(old) - 1)]] or usual
    for index in range(1, len(new_lines)):
        # A lone carriage return and an empty line's line feed would read as one line end.
        if new_ends[index - 1] == b"\r" and not new_lines[index] and new_ends[index] == b"\n":
            new_ends[index] = b"\r"
    if not text.endswith(b"\n"):
        new_ends[-1:] = [b""]
    return mark + b"".join(map(bytes.__add__, new_lines, new_ends))


def followed(ranges: LineRanges, old: bytes, new: bytes) -> LineRanges:
    """Where the lines of `ranges` are in `new`, with every other line that has changed."""
    chosen = {line for first, last in ranges for line in range(first - 1, last)}
    lines: list[int] = []
    for is_equal, before, after in _pairs(old.splitlines(), new.splitlines()):
        if is_equal:
            lines += (there for here, there in zip(before, after, strict=True) if here in chosen)
        else:
            lines += after
    merged: list[tuple[int, int]] = []
    for line in lines:
        first = merged.pop()[0] if merged and merged[-1][1] == line else line + 1
        merged.append((first, line + 1))
    return tuple(merged)


def first_change(old: bytes, new: bytes) -> tuple[int, int]:
    offset = next(compress(count(), map(ne, old, new)), min(len(old), len(new)))
    offset = min(offset, max(len(old) - 1, 0))
    return Lines(old[:offset]).position(offset)


def is_far(old: bytes, new: bytes) -> bool:
    return len(set(old.split(b"\n")).difference(new.split(b"\n"))) > _MAX_RESTLESS_LINES


def _pairs(old: list[bytes], new: list[bytes]) -> Iterator[tuple[bool, range, range]]:
    for tag, *bounds in LineMatcher(old, new).get_opcodes():
        yield tag == "equal", range(*bounds[:2]), range(*bounds[2:])
