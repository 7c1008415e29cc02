"""Comparing a text with its formatted self, in time that grows only with its length."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher

# difflib is quadratic in repetitive code. A formatter moves nothing far, so a window is enough.
_WINDOW_LINES = 200


class LineMatcher(SequenceMatcher[bytes]):
    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for here, there in self._equal_lines():
            if blocks and (last := blocks[-1])[:2] == (here - last.size, there - last.size):
                blocks[-1] = last._replace(size=last.size + 1)
            else:
                blocks.append(Match(here, there, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _equal_lines(self) -> Iterator[tuple[int, int]]:
        old, new = self._old, self._new
        here = there = 0
        while here < len(old) and there < len(new):
            pairs = [(0, 0)] if old[here] == new[there] else _next_pairs(old, here, new, there)
            if not pairs:
                return
            yield from ((here + a, there + b) for a, b in pairs)
            here, there = here + pairs[-1][0] + 1, there + pairs[-1][1] + 1


def _next_pairs(old: list[bytes], here: int, new: list[bytes], there: int) -> list[tuple[int, int]]:
    """Some equal lines, counted from `here` and `there`. Empty if there are no more."""
    size = _WINDOW_LINES
    while True:
        matcher = SequenceMatcher(None, old[here : here + size], new[there : there + size], False)
        blocks = matcher.get_matching_blocks()
        pairs = [(a + step, b + step) for a, b, length in blocks for step in range(length)]
        if here + size >= len(old) and there + size >= len(new):
            return pairs
        if pairs:
            # Near the window's far edge, a line's true partner may lie outside it.
            return pairs[: len(pairs) // 2 + 1]
        size *= 2


def unified_diff(name: bytes, old: bytes, new: bytes) -> bytes:
    """A patch that `git apply` and `patch -p1` take."""
    if old == new:
        return b""
    # A tab ends a name that has spaces in it.
    name += b"\t" * (b" " in name)
    was, now = list(_patch_lines(old)), list(_patch_lines(new))
    patch = [b"--- a/%b\n+++ b/%b\n" % (name, name)]
    for hunk in LineMatcher(was, now).get_grouped_opcodes():
        first, last = hunk[0], hunk[-1]
        patch.append(b"@@ -%b +%b @@\n" % (_span(first[1], last[2]), _span(first[3], last[4])))
        for tag, old_start, old_stop, new_start, new_stop in hunk:
            patch += [(b" " if tag == "equal" else b"-") + line for line in was[old_start:old_stop]]
            patch += [b"+" + line for line in now[new_start:new_stop] if tag != "equal"]
    return b"".join(patch)


def _span(start: int, stop: int) -> bytes:
    return b"%d" % stop if stop - start == 1 else b"%d,%d" % (start + (stop > start), stop - start)


def _patch_lines(content: bytes) -> Iterator[bytes]:
    *whole, last = content.split(b"\n")
    yield from (line + b"\n" for line in whole)
    if last:
        yield last + b"\n\\ No newline at end of file\n"
