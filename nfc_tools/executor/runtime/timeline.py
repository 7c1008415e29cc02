"""What CUDA's rules say of the order of work in streams, though all of it is done at once here."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from nfc_tools.executor.messages import Place
from nfc_tools.executor.runtime.status import Failure, Status
from nfc_tools.executor.runtime.traces import Trace

_LEGACY_HANDLES, _PER_THREAD_HANDLE = (0, 1), 2
_NON_BLOCKING = 1
# Beyond this many, the stream that has long been given nothing counts as waited for.
_MOST_BUSY_STREAMS = 64


@dataclass(eq=False)
class Work:
    """A launch or a copy."""

    # Such as "the copy".
    name: str
    trace: Trace
    stream: int
    number: int
    # The times of its access records.
    start: int = 0
    end: int = 0
    # For a launch: given a record and its block, the line and the thread that made it.
    author: Callable[[int, int], tuple[Place, str]] | None = None
    # Whether it wrote a flag after a fence, which other work can wait for.
    has_signalled: bool = False


# For each stream, the latest of its work that is known to be complete.
Clock = dict[int, Work]


@dataclass
class Stream:
    number: int
    flags: int = 0
    priority: int = 0
    known: Clock = field(default_factory=dict)


class Order(NamedTuple):
    """What the race check must know of the work that it is about to follow."""

    work: Work
    # For each stream that may be busy, the time up to which its records come before this work.
    until: dict[int, int]


class Timeline:
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        # Until a program has streams that can overlap, each piece of work follows the last.
        self.can_overlap = False
        self._legacy = Stream(0)
        self._per_thread: dict[int, Stream] = {}
        self._created = self._begun = 0
        self._host: Clock = {}
        # The latest work of all streams, and of those that the legacy stream waits for.
        self._latest: Clock = {}
        self._blocking: Clock = {}
        self._recorded: list[Work] = []

    def new_stream(self, flags: int = 0, priority: int = 0) -> Stream:
        self._created += 1
        self.can_overlap |= self._created > 1 or bool(flags & _NON_BLOCKING)
        return Stream(self._created, flags, priority)

    def stream(self, handle: int) -> Stream:
        if handle in _LEGACY_HANDLES:
            return self._legacy
        if handle == _PER_THREAD_HANDLE:
            if threading.get_ident() not in self._per_thread:
                self._per_thread[threading.get_ident()] = self.new_stream()
            return self._per_thread[threading.get_ident()]
        if handle not in self.streams:
            raise Failure(Status.INVALID_HANDLE)
        return self.streams[handle]

    def reach(self, stream: Stream, *awaited: Clock) -> Clock:
        """All that is complete before whatever the stream is given next."""
        if stream is self._legacy:
            awaited += (self._blocking,)
        elif not stream.flags & _NON_BLOCKING:
            awaited += (self._legacy.known,)
        stream.known = self._joined((stream.known, self._host, *awaited))
        if not stream.flags & _NON_BLOCKING:
            self._blocking = self._joined((self._blocking, stream.known))
        return stream.known

    def begin(self, stream: Stream, name: str, trace: Trace) -> Order:
        if len(self._latest) > _MOST_BUSY_STREAMS:
            oldest = min(self._latest.values(), key=lambda work: work.number)
            del self._latest[oldest.stream]
        known = self.reach(stream)
        # The last work may have had nothing to record.
        if self._recorded and not self._recorded[-1].start:
            self._recorded.pop()
        if not self.can_overlap:
            self._recorded.clear()
        busy = self._latest if self._recorded else {}
        until = {number: known[number].end if number in known else 0 for number in busy}
        self._begun += 1
        work = Work(name, trace, stream.number, self._begun)
        work.end = known[stream.number].end if stream.number in known else 0
        self._latest[stream.number] = work
        self.reach(stream, {stream.number: work})
        self._recorded.append(work)
        return Order(work, until)

    def wait_for(self, clock: Clock | None = None) -> None:
        """The host waits for this work, or for all."""
        self._host = self._joined((self._host, self._latest if clock is None else clock))
        if all(map(self.is_complete, self._latest.values())):
            self._latest, self._recorded = {}, []

    def is_complete(self, work: Work) -> bool:
        known = self._host.get(work.stream)
        return work.stream not in self._latest or bool(known and known.number >= work.number)

    def work_at(self, time: int) -> Work:
        return next(work for work in reversed(self._recorded) if 0 < work.start <= time)

    def _joined(self, clocks: Iterable[Clock]) -> Clock:
        joined: Clock = {}
        for number, work in (pair for clock in clocks for pair in clock.items()):
            if number in self._latest and work.number >= joined.get(number, work).number:
                joined[number] = work
        return joined
