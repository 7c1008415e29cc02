"""Host code that touches pinned or managed memory before it has waited for the work on it.

A page is closed to the host while unfinished work uses all of the buffer's bytes in it. So a touch
that the system traps is a race, and no correct program is disturbed.
"""

import mmap
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nfc_tools.executor.runtime.memory import Allocation
from nfc_tools.executor.runtime.system import libc
from nfc_tools.executor.runtime.timeline import Work

_PAGE = mmap.PAGESIZE
# Every guard is lifted and set again around each launch and copy, so there are few, and short.
_MOST_GUARDS = 16
_MOST_PAGES = 16


class Guard(NamedTuple):
    buffer: Allocation
    pages: range
    work: Work
    is_written: bool


def whole_pages(buffer: Allocation, start: int, end: int) -> Iterator[range]:
    """The buffer's bytes in each of the first pages that have none outside these bounds."""
    first = start // _PAGE * _PAGE
    for page in range(first, min(end, first + _MOST_PAGES * _PAGE), _PAGE):
        part = range(max(page, buffer.base), min(page + _PAGE, buffer.base + buffer.size))
        if start <= part.start and part.stop <= end:
            yield part


class Guards:
    def __init__(self) -> None:
        self._guards: deque[Guard] = deque(maxlen=_MOST_GUARDS)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        self._protect(lambda guard: mmap.PROT_READ | mmap.PROT_WRITE)
        try:
            yield
        finally:
            self._protect(lambda guard: 0 if guard.is_written else mmap.PROT_READ)

    def add(self, buffer: Allocation, part: range, work: Work, is_written: bool) -> None:
        """Only while they are lifted. `part` is one of `whole_pages`."""
        page = part.start // _PAGE * _PAGE
        guard = Guard(buffer, range(page, page + _PAGE), work, is_written)
        last = self._guards[-1] if self._guards else None
        if last and last.work is work and (last.pages.stop, last.is_written) == (page, is_written):
            guard = guard._replace(pages=range(self._guards.pop().pages.start, page + _PAGE))
        self._guards.append(guard)

    def drop(self, is_over: Callable[[Guard], bool]) -> None:
        if over := [guard for guard in self._guards if is_over(guard)]:
            with self.lifted():
                for guard in over:
                    self._guards.remove(guard)

    def at(self, address: int) -> Guard | None:
        """The one that has stopped a touch of this address."""
        found = [guard for guard in self._guards if address in guard.pages]
        return max(reversed(found), key=lambda guard: guard.is_written, default=None)

    def _protect(self, protection: Callable[[Guard], int]) -> None:
        # Where two overlap, the stricter comes last.
        for guard in sorted(self._guards, key=lambda guard: guard.is_written):
            if guard.buffer.freed is None:
                libc.mprotect(
                    guard.pages.start, guard.pages.stop - guard.pages.start, protection(guard)
                )
