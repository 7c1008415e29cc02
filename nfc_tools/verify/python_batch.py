"""Judging the edited Python files on other cores, while this one proves the C++."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain

from nfc_tools.project.revisions import Change
from nfc_tools.report.verdicts import Verdict
from nfc_tools.verify.sources import Sources

# Parsing this much takes about as long as starting a worker.
_BYTES_A_WORKER = 20_000


class PythonJudge:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._ahead: Callable[[], dict[Change, Verdict]] = dict

    @contextmanager
    def working_ahead(self, changes: Sequence[Change]) -> Iterator[None]:
        """`verdict` waits for all of `changes`, so ask for those last."""
        size = sum(len(content) for change in changes for content in self._contents(change))
        count = min(self._sources.project.jobs - 1, size // _BYTES_A_WORKER, len(changes))
        if not count:
            yield
            return
        from nfc_tools.toolchain.workers import Workers

        shares = [changes[start::count] for start in range(count)]
        with Workers(lambda share: list(map(self._judged, share)), shares, count) as workers:
            self._ahead = cache(
                lambda: dict(zip(chain(*shares), chain(*workers.results()), strict=True))
            )
            yield

    def verdict(self, change: Change) -> Verdict:
        return self._ahead().get(change) or self._judged(change)

    def _judged(self, change: Change) -> Verdict:
        from nfc_tools.verify.python import judge_python

        return judge_python(self._sources.absolute(change.path), *self._contents(change))

    def _contents(self, change: Change) -> list[bytes]:
        return [self._sources.store.read(each.id) for each in change.entries]
