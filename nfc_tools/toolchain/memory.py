"""Keeping the compilers that run at once within the machine's memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

GIB = 2**30

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    import psutil

    limits = [Path(name).read_text().strip() for name in _CONTAINER_LIMITS if Path(name).exists()]
    return min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, limits))])


class MemoryBudget:
    """A job waits until what it claims is free. One that claims too much runs alone."""

    def __init__(self) -> None:
        self._total = 0
        self._claimed = 0
        self._changed = threading.Condition()

    @contextmanager
    def claim(self, size: int | None) -> Iterator[None]:
        """With None, claim everything."""
        with self._changed:
            self._total = self._total or available_memory()
            share = min(size or self._total, self._total)
            self._changed.wait_for(lambda: self._claimed + share <= self._total)
            self._claimed += share
        try:
            yield
        finally:
            with self._changed:
                self._claimed -= share
                self._changed.notify_all()
