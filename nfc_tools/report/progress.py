"""A progress bar on standard error, for work that turns out to be slow."""

import sys
import time
from types import TracebackType
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

# Quick work shows nothing, and does not pay for importing rich.
_QUIET_SECONDS = 0.4


class ProgressBar:
    """Shown only on a terminal, and only with a label. It leaves no trace when it ends."""

    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._started = time.monotonic()
        self._display: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._display is not None:
            self._display.stop()

    @staticmethod
    def can_show(label: str) -> bool:
        return bool(label) and sys.stderr.isatty()

    @property
    def is_full(self) -> bool:
        return self._done == self._total

    def advance(self, steps: int = 1) -> None:
        """Call with 0 while waiting, so that the bar appears before a slow first step ends."""
        self._done += steps
        if self._display is None and self._is_due():
            self._display = self._show()
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=self._done)

    def _is_due(self) -> bool:
        is_slow = time.monotonic() - self._started > _QUIET_SECONDS
        return is_slow and self.can_show(self._label)

    def _show(self) -> "rich.progress.Progress":
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        display.add_task(self._label, total=self._total)
        display.start()
        return display
